//! Reads the fields of one file's events by their roles.

use std::borrow::Cow;

use engine::{BadRecord, ColumnPreview, Config, ConfigError, Format, InputError};

use super::columns::Columns;
use super::guess::Uses;
use super::id_column::{IdColumn, is_missing};
use super::roles::{Role, named};
use super::time;
use crate::delimited::{
    ABSENT, DateOrder, DecimalMark, Mapping, Reader, column, compact_date, kind_of, parse_date,
    preview,
};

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
    ids: [IdColumn; 2],
    /// Whether times are days such as 20200131.
    has_compact_dates: bool,
    /// An export's values are exact.
    is_export: bool,
    /// Where an event that has no name has its strength.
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
        let ids = [Role::User, Role::Item]
            .map(|it| IdColumn::new(reader, &columns, it, settings.keeps_fractions));
        let times = || time.iter().flat_map(|&at| column(reader.sample(), at));
        let has_compact_dates = columns.is_certain()
            && times().next().is_some()
            && times().all(|it| compact_date(it).is_some());
        let is_like_a_day =
            |it: &str| compact_date(it).is_some() || matches!(it.parse(), Ok(30_000..60_000));
        let day = times().next().filter(|_| !has_compact_dates && times().all(is_like_a_day));
        if let Some(day) = day {
            reader.lines.warn(format!(
                "times such as {day} only put the events in order; if they are days, write them as 2020-01-31"
            ));
        }
        let is_number = |name: &String| {
            named(name).is_some_and(|it| it.role == Role::Strength && !it.names_events())
        };
        let has_names =
            !columns.is_mapped && columns.named(Role::Strength).is_some_and(|it| it.names_events());
        let numbers = columns.header.iter().flatten().position(is_number).filter(|_| has_names);
        let mark = marks.first().copied().unwrap_or(DecimalMark::Unknown);
        Ok(Self { columns, mark, date_order, ids, has_compact_dates, is_export, numbers })
    }

    /// `None` for a row `without` a user or an item, which is counted there. `text` is the row as the file has it.
    #[inline]
    pub fn fields<'a>(
        &self,
        fields: &'a [Cow<str>],
        text: &str,
        without: &mut [u64; 2],
    ) -> Result<Option<Fields<'a>>, BadRecord> {
        let Columns { places, header, .. } = &self.columns;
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
        let (user, item) = match (self.ids[0].read(fields)?, self.ids[1].read(fields)?) {
            (Some(user), Some(item)) => (user, item),
            (user, _) => {
                without[usize::from(user.is_some())] += 1;
                return Ok(None);
            }
        };
        // As in Oryx, an empty strength deletes the pair, and one of blanks is the default.
        let is_blanks = || {
            places[2] == Some(2)
                && text.split(',').nth(2).is_some_and(|it| !it.is_empty() && it.trim().is_empty())
        };
        let strength = match (field(Role::Strength), self.numbers) {
            (Some("" | ABSENT), Some(at)) => fields.get(at).map(|it| &**it),
            (given, _) => given,
        };
        let strength = strength
            .filter(|&it| it != ABSENT && (!it.is_empty() || self.is_export || !is_blanks()));
        let is_given = |text: &&str| !text.is_empty() && *text != ABSENT;
        let time_ms = field(Role::Time).filter(is_given).map(|it| self.time(it)).transpose()?;
        let basket = field(Role::Basket).filter(|it| self.is_export || !is_missing(it));
        Ok(Some(Fields { user, item, strength, time_ms, basket }))
    }

    #[inline]
    fn time(&self, text: &str) -> Result<i64, BadRecord> {
        if self.has_compact_dates
            && let Some(day) = compact_date(text)
        {
            return Ok(day);
        }
        match self.is_export.then(|| parse_date(text, self.date_order)) {
            Some(Ok(Some(exact))) => Ok(exact),
            _ => time::parse(text, self.date_order),
        }
    }

    pub fn preview(&self, rows: &[Vec<String>]) -> Vec<ColumnPreview> {
        let Columns { places, header, width, .. } = &self.columns;
        let show = |at| {
            let role = places.iter().position(|it| *it == Some(at)).map(|it| Role::ALL[it]);
            let role = role
                .or(self.numbers.filter(|&it| self.is_export && it == at).map(|_| Role::Strength));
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
                role => Some(self.ids.get(role as usize)?.understood(value).into()),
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
