//! Where the schema's columns stand in a file, and which others it has.

use engine::InputError;

use super::row::is_missing;
use super::{Kind, Schema};
use crate::delimited::{Reader, is_name, parse_number, plain_name};

/// The most names that a message lists.
const SHOWN_NAMES: usize = 40;

pub(super) struct Header {
    pub names: Vec<String>,
    /// Where each of the schema's columns stands among those.
    pub order: Vec<Option<usize>>,
}

impl Header {
    /// Takes the file's header, if it has one. A query needs no target, weight or time.
    pub fn take(reader: &mut Reader, schema: &Schema, is_query: bool) -> Option<Self> {
        let names = reader.take_header(|row, below| {
            // A lone row is a header only if it has the columns' names; otherwise it is a bad row.
            let is_own = |field: &String| {
                field.is_empty()
                    || schema.names.iter().any(|name| plain_name(name) == plain_name(field))
            };
            schema.order(row, is_query).is_some() && (!below.is_empty() || row.iter().all(is_own))
        })?;
        Some(Self { order: schema.order(&names, is_query)?, names })
    }

    /// The places of the columns that the schema lacks. A separator at the end starts none.
    pub fn unknown(&self) -> Vec<usize> {
        let known = foldhash::HashSet::from_iter(self.order.iter().flatten());
        (0..without_blank_end(&self.names).len()).filter(|at| !known.contains(at)).collect()
    }
}

/// Where each column to `keep` stands among `names`. It is given by name or by number.
pub(super) fn find_kept(keep: &[String], names: &[String]) -> Result<Vec<usize>, InputError> {
    let find = |given: &str| {
        let named = names.iter().position(|name| name == given);
        let found = named
            .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(given)))
            .or_else(|| given.parse().ok().filter(|&at| at < names.len()));
        found.ok_or_else(|| {
            InputError::new(format_args!(
                "--keep names {given:?}, which is none of its {} columns: {}",
                names.len(),
                name_list(names)
            ))
        })
    };
    // One name may hold a comma.
    let given = keep.iter().flat_map(|given| match names.contains(given) {
        true => vec![given.as_str()],
        false => given.split(',').map(str::trim).collect(),
    });
    given.map(find).collect()
}

/// Some names for a message.
pub(super) fn name_list(names: &[String]) -> String {
    let shown = names[..names.len().min(SHOWN_NAMES)].join(", ").escape_debug().to_string();
    match names.len().saturating_sub(SHOWN_NAMES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn without_blank_end(row: &[String]) -> &[String] {
    &row[..row.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)]
}

impl Schema {
    /// If `row` is a header: where each column stands in it.
    fn order(&self, row: &[String], is_query: bool) -> Option<Vec<Option<usize>>> {
        let is_word =
            |field: &String| parse_number(field).is_none() && !is_missing(field, Kind::Numeric);
        let is_same = |at: usize| row[at].eq_ignore_ascii_case(&self.names[at]);
        // Inference names a nameless or repeated column by its number.
        let is_numbered = |at: usize| self.names[at].ends_with(&at.to_string());
        if row.len() == self.names.len() && (0..row.len()).all(|at| is_same(at) || is_numbered(at))
        {
            let numeric: Vec<_> =
                (0..row.len()).filter(|&at| self.kinds[at] == Kind::Numeric).collect();
            let has_words_for_numbers = numeric.len() > 2
                && numeric.iter().all(|&at| is_word(&row[at]) && row[at].len() > 1)
                && foldhash::HashSet::from_iter(numeric.iter().map(|&at| &row[at])).len()
                    == numeric.len();
            let reads_as_name = |&at: &usize| {
                is_same(at)
                    || row[at].is_empty()
                    || is_name(&row[at]) && is_word(&row[at])
                    || self.names[at] == format!("{}_{at}", row[at])
            };
            if numeric.iter().all(reads_as_name)
                && (has_words_for_numbers
                    || (0..row.len()).any(|at| is_same(at) && is_word(&row[at])))
            {
                return Some((0..row.len()).map(Some).collect());
            }
        }
        let row = without_blank_end(row);
        let as_inferred = |(at, name): (usize, &String)| match self.names.get(at) {
            Some(own) if name.is_empty() && *own == at.to_string() => plain_name(own),
            Some(own) if *own == format!("{name}_{at}") && row[..at].contains(name) => {
                plain_name(own)
            }
            _ => plain_name(name),
        };
        let places: foldhash::HashMap<String, usize> =
            row.iter().enumerate().map(as_inferred).zip(0..).collect();
        let named: Vec<_> =
            self.names.iter().map(|name| places.get(&plain_name(name)).copied()).collect();
        let is_optional = |column: usize| {
            let is_added = self.earlier_widths.first().is_some_and(|&width| column >= width);
            match [self.target, self.weight, self.time].contains(&Some(column)) {
                true => is_query || is_added,
                false => self.kinds[column] == Kind::Ignored || is_added,
            }
        };
        let has_all = (0..named.len()).all(|column| named[column].is_some() || is_optional(column));
        (has_all
            && places.len() == row.len()
            && named.iter().flatten().any(|&at| is_word(&row[at])))
        .then_some(named)
    }
}
