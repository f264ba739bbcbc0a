//! The ids in a file's column of users or of items.

use std::borrow::Cow;

use engine::{BadRecord, Format};

use super::columns::Columns;
use super::roles::{Fit, Role, named};
use crate::delimited::{ABSENT, Reader, column, is_digits};

/// What databases, R and spreadsheets write for a missing id.
const NO_ID: [&str; 8] = ["NULL", "null", "NaN", "NA", "N/A", "#N/A", r"\N", "(not set)"];

pub(super) struct IdColumn {
    role: Role,
    at: Option<usize>,
    /// JSON objects may spell the field's name in several ways.
    spares: Vec<usize>,
    /// Whether a value is the id as it stands: in an export, and where no header says what it is.
    is_exact: bool,
    /// Whether the format has lists of its own.
    has_lists: bool,
    /// pandas writes 17850 as `17850.0` in a column that has a blank.
    drops_fractions: bool,
}

#[inline]
pub(super) fn is_missing(id: &str) -> bool {
    !id.starts_with(|c: char| c.is_ascii_digit())
        && (id.is_empty() || id == ABSENT || NO_ID.contains(&id))
}

impl IdColumn {
    pub fn new(reader: &mut Reader, columns: &Columns, role: Role, keeps_fractions: bool) -> Self {
        let (at, format) = (columns.places[role as usize], reader.lines.format());
        let (is_json, is_exact) =
            (reader.separator().is_none(), !columns.is_certain() || format == Format::Export);
        let word = columns.named(role).map(|it| (it.word, it.fit.max(Fit::Word)));
        let is_spare = |(other, name): &(usize, &String)| {
            let own = || named(name).map(|it| (it.word, it.fit.max(Fit::Word)));
            is_json && Some(*other) != at && word.is_some() && own() == word
        };
        let spares =
            columns.header.iter().flatten().enumerate().filter(is_spare).map(|it| it.0).collect();

        let ids = || {
            at.into_iter().flat_map(|at| column(reader.sample(), at)).filter(|id| !is_missing(id))
        };
        let drops_fractions = !is_exact && !keeps_fractions && ids().all(|id| is_digits(whole(id)));
        let name = role.name();
        let changed = ids().find(|id| drops_fractions && whole(id) != *id);
        let changed = changed
            .map(|id| format!("the {name} {id} is read as {}, and others likewise", whole(id)));
        let shortened = ids().find(|id| is_shortened(id)).map(|id| {
            format!("the {name} {id} looks like a long number that lost its last digits; save such ids as text")
        });
        changed.into_iter().chain(shortened).for_each(|it| reader.lines.warn(it));
        Self {
            role,
            at,
            spares,
            is_exact,
            has_lists: is_json || format == Format::Parquet,
            drops_fractions,
        }
    }

    /// `None` if the row says that it has none.
    #[inline]
    pub fn read<'a>(&self, fields: &'a [Cow<str>]) -> Result<Option<&'a str>, BadRecord> {
        let Some(mut id) = self.at.and_then(|at| fields.get(at)) else {
            return Err(BadRecord::new(
                "it needs at least a user and an item, with a comma, tab, semicolon or :: between them",
            ));
        };
        if self.is_exact {
            return Ok(Some(id));
        }
        if id == ABSENT {
            id = self
                .spares
                .iter()
                .filter_map(|&at| fields.get(at))
                .find(|it| *it != ABSENT)
                .unwrap_or(id);
        }
        if id.starts_with('[') && self.is_list(id) {
            let role = self.role.name();
            return Err(BadRecord::new(format_args!(
                "the {role} is a list; write a row for each {role}"
            )));
        }
        Ok((!is_missing(id)).then(|| self.understood(id)))
    }

    #[inline]
    pub fn understood<'a>(&self, id: &'a str) -> &'a str {
        if self.drops_fractions { whole(id) } else { id }
    }

    #[cold]
    fn is_list(&self, id: &str) -> bool {
        let is_quoted = id[1..].starts_with(['\'', '"']) && id.ends_with(']');
        is_quoted || self.has_lists && serde_json::from_str::<serde::de::IgnoredAny>(id).is_ok()
    }
}

/// `17850` for `17850.0`; any other id stays as it is.
#[inline]
fn whole(id: &str) -> &str {
    match id.as_bytes() {
        [.., b'.' | b',', b'0'] if is_digits(&id[..id.len() - 2]) => &id[..id.len() - 2],
        _ => id,
    }
}

/// As in `9.78044E+12`.
fn is_shortened(id: &str) -> bool {
    id.contains(['.', ','])
        && id.to_ascii_lowercase().contains("e+")
        && id.replace(',', ".").parse::<f64>().is_ok()
}
