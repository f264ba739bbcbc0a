//! Reads the fields of one file's events by their roles.

use std::borrow::Cow;

use engine::{BadRecord, ColumnPreview, Config, ConfigError, Format, InputError};

use super::columns::Columns;
use super::guess::Uses;
use super::roles::Role;
use super::time;
use crate::delimited::{
    ABSENT, DateOrder, DecimalMark, Mapping, Reader, column, kind_of, parse_date, preview,
};

/// What databases, R and spreadsheets write for a missing id.
const NO_ID: [&str; 8] = ["NULL", "null", "NaN", "NA", "N/A", "#N/A", r"\N", "(not set)"];

/// The settings under `oryx.input` that bear on events.
pub(crate) struct FileSettings {
    decimal_mark: DecimalMark,
    date_order: DateOrder,
    pub columns: Option<Mapping>,
    /// An earlier release's folder may have users such as `17850.0`, who must not get a second id.
    keeps_fractions: bool,
}

impl FileSettings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            decimal_mark: DecimalMark::read(config)?,
            date_order: DateOrder::read(config)?,
            columns: Mapping::read(config, "input.columns", &Role::NAMES)?,
            keeps_fractions: config.get::<String>("ml.defaults")? == "earlier",
        })
    }
}

/// One row's fields by their roles.
pub(crate) struct Fields<'a> {
    pub user: &'a str,
    pub item: &'a str,
    /// `None` if there is none, and empty to delete the pair.
    pub strength: Option<&'a str>,
    pub time_ms: Option<i64>,
    /// If empty, the event is in none, whatever its time.
    pub basket: Option<&'a str>,
}

/// How one file's rows are read.
pub(super) struct Layout {
    pub columns: Columns,
    pub mark: DecimalMark,
    date_order: DateOrder,
    /// For the user and the item: whether all ids end in `.0`, as pandas writes those beside a blank.
    has_fractions: [bool; 2],
    /// An export's values are exact.
    is_export: bool,
    /// An export has numbers here, and names in the strength's column.
    numbers: Option<usize>,
}

impl Layout {
    pub fn find(
        reader: &mut Reader,
        settings: &FileSettings,
        uses: &Uses,
    ) -> Result<Self, InputError> {
        let is_export = reader.lines.format() == Format::Export;
        let columns = match is_export && reader.lines.columns().is_none() {
            true => Columns::of_export(reader, uses)?,
            false => Columns::find(reader, uses, settings.columns.as_ref())?,
        };
        let [strength, time] = [2, 3].map(|role| Vec::from_iter(columns.places[role]));
        let marks = reader.decimal_marks(&strength, [settings.decimal_mark, DecimalMark::Unknown]);
        let date_order = reader.date_order(&time, [settings.date_order, DateOrder::Unknown])?;
        let may_change = columns.is_certain && !is_export && !settings.keeps_fractions;
        let has_fractions = [Role::User, Role::Item].map(|role| {
            let ids = columns.places[role as usize]
                .into_iter()
                .flat_map(|at| column(reader.sample(), at));
            let ids = Vec::from_iter(ids.filter(|id| !NO_ID.contains(id)));
            let has_them = may_change && !ids.is_empty() && ids.iter().all(|id| whole(id) != *id);
            let example =
                ids.first().filter(|_| has_them).map(|id| (id.to_string(), whole(id).to_owned()));
            if let Some((id, whole)) = example {
                reader.lines.warn(format_args!(
                    "the {} {id} is read as {whole}, and the others likewise",
                    role.name()
                ));
            }
            has_them
        });
        let mut names = columns.header.iter().flatten();
        let numbers = names.position(|name| name == "strength").filter(|_| is_export);
        let mark = marks.first().copied().unwrap_or(DecimalMark::Unknown);
        Ok(Self { columns, mark, date_order, has_fractions, is_export, numbers })
    }

    /// `None` for a row `without` a user or an item, which is counted there. `text` is the row as the file has it.
    #[inline]
    pub fn fields<'a>(
        &self,
        fields: &'a [Cow<str>],
        text: &str,
        without: &mut [u64; 2],
    ) -> Result<Option<Fields<'a>>, BadRecord> {
        let Columns { places, header, is_certain, .. } = &self.columns;
        if let Some(header) = header {
            // Here a decimal comma would shift the fields, and the row would be misread.
            if fields.iter().skip(header.len()).any(|extra| !extra.is_empty()) {
                return Err(BadRecord::new(format_args!(
                    "it has {} fields, more than the header; quote those that hold a separator",
                    fields.len()
                )));
            }
            if header == fields && !self.is_export {
                return Err(BadRecord::new("it repeats the header; give each file on its own"));
            }
        }
        let field = |role: Role| Some(&**fields.get(places[role as usize]?)?);
        let (Some(user), Some(item)) = (field(Role::User), field(Role::Item)) else {
            return Err(BadRecord::new(
                "it needs at least a user and an item, with a comma, tab, semicolon or :: between them",
            ));
        };
        if *is_certain && !self.is_export {
            for (id, count) in [user, item].into_iter().zip(without) {
                if id.is_empty() || id == ABSENT || NO_ID.contains(&id) {
                    *count += 1;
                    return Ok(None);
                }
            }
        }
        let [user, item] = [(user, 0), (item, 1)]
            .map(|(id, at)| if self.has_fractions[at] { whole(id) } else { id });
        // As in Oryx, an empty strength deletes the pair, and one of blanks is the default.
        let is_blanks = || {
            places[2] == Some(2)
                && text.split(',').nth(2).is_some_and(|it| !it.is_empty() && it.trim().is_empty())
        };
        let strength = match field(Role::Strength) {
            Some("") if self.is_export => {
                self.numbers.and_then(|at| fields.get(at)).map(|it| &**it)
            }
            given => given.filter(|&it| it != ABSENT && (!it.is_empty() || !is_blanks())),
        };
        let is_given = |text: &&str| !text.is_empty() && *text != ABSENT;
        let time_ms = field(Role::Time).filter(is_given).map(|it| self.time(it)).transpose()?;
        let basket =
            field(Role::Basket).filter(|it| self.is_export || is_given(it) && !NO_ID.contains(it));
        Ok(Some(Fields { user, item, strength, time_ms, basket }))
    }

    #[inline]
    fn time(&self, text: &str) -> Result<i64, BadRecord> {
        match self.is_export.then(|| parse_date(text, self.date_order)) {
            Some(Ok(Some(exact))) => Ok(exact),
            _ => time::parse(text, self.date_order),
        }
    }

    pub fn preview(&self, rows: &[Vec<String>]) -> Vec<ColumnPreview> {
        let Columns { places, header, width, .. } = &self.columns;
        let show = |at| {
            let role = places.iter().position(|it| *it == Some(at)).map(|it| Role::ALL[it]);
            let role = role.or(self.numbers.filter(|it| *it == at).map(|_| Role::Strength));
            let kind = match role {
                Some(Role::User | Role::Item | Role::Basket) => "id",
                Some(Role::Time) => "date",
                _ => kind_of(rows, at),
            };
            let understand = |value: &str| match role? {
                Role::Strength => self.mark.plain(value).ok().map(Cow::into_owned),
                Role::Time => Some(
                    jiff::Timestamp::from_millisecond(self.time(value).ok()?).ok()?.to_string(),
                ),
                role => (self.has_fractions.get(role as usize) == Some(&true))
                    .then(|| whole(value).into()),
            };
            preview(
                (header.as_deref(), rows),
                at,
                (role.map_or("ignored", Role::name), kind),
                understand,
            )
        };
        (0..*width).map(show).collect()
    }
}

/// `17850` for `17850.0`; any other id stays as it is.
fn whole(id: &str) -> &str {
    let is_whole =
        |digits: &&str| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
    id.strip_suffix(".0").filter(is_whole).unwrap_or(id)
}
