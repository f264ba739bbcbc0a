//! One row, from a message.

use std::borrow::Cow;

use engine::BadRecord;
use operators::kmeans::MAX_MAGNITUDE;

use super::{Kind, Schema, dates};
use crate::delimited::{
    DateOrder, DecimalMark, each_plain_field, name_list, parse_date, parse_number, short_decimal,
    split_message, trim,
};

/// Keeps sums of weights finite, also in single precision.
const MAX_WEIGHT: f64 = 1e15;

/// The values of one row, in the order of [`Schema::columns`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// NaN for a category, and where a value is missing.
    pub numbers: Vec<f64>,
    /// The categories that are present, each with the index of its column in `numbers`.
    pub labels: Vec<(usize, Cow<'a, str>)>,
    /// How much the row counts; 1 if it does not say.
    pub weight: f64,
    /// The number in the time column, or its date in milliseconds since 1970.
    pub time: Option<f64>,
}

/// As a category, `null` may be a word like any other.
pub(super) fn is_missing(field: &str, kind: Kind) -> bool {
    matches!(field, "" | "NA" | "?")
        || kind == Kind::Numeric
            && ["nan", "n/a", "#n/a", "null", "none", r"\N"]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(field))
}

impl Schema {
    /// Parses a message of the input topic, and checks it against `oryx.input-schema.ranges`.
    #[inline]
    pub fn parse_record<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        let row = self.parse_fields(message, self.has_weight() || self.has_time())?;
        for (column, range) in &self.ranges {
            let number = self.place(*column).map_or(f64::NAN, |place| row.numbers[place]);
            if !number.is_nan() && !range.contains(&number) {
                return Err(BadRecord::new(format_args!(
                    "column {column} ({:?}): {number:?} is outside its range in \
                     oryx.input-schema.ranges, {} to {}",
                    self.names[*column],
                    range.start(),
                    range.end()
                )));
            }
        }
        Ok(row)
    }

    /// Parses a row, which may lie outside the stated ranges, without its weight and time.
    #[inline]
    pub(crate) fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        self.parse_fields(message, false)
    }

    #[inline]
    fn parse_fields<'a>(&self, message: &'a str, with_roles: bool) -> Result<Row<'a>, BadRecord> {
        let numbers = vec![f64::NAN; self.active.len()];
        let mut row = Row { numbers, labels: Vec::new(), weight: 1.0, time: None };
        if !with_roles && !self.has_dates && self.parse_plain(message, &mut row) {
            return Ok(row);
        }
        row.numbers.fill(f64::NAN);
        row.labels.clear();
        let mut fault = None;
        let width = split_message(message, |column, field| {
            if with_roles && let Err(cause) = self.read_role(column, trim(&field), &mut row) {
                fault.get_or_insert(cause);
            }
            match (self.places[..self.width].get(column).copied().flatten(), self.kinds.get(column))
            {
                (Some(place), _) if self.is_date(column) => {
                    match self.date(column, trim(&field), self.date_orders[1]) {
                        Ok(time) => time
                            .into_iter()
                            .for_each(|it| self.set_date(&mut row.numbers[place..], it)),
                        Err(cause) => _ = fault.get_or_insert(cause),
                    }
                }
                (Some(place), Some(Kind::Numeric)) => match self.number(column, &field) {
                    Ok(number) => row.numbers[place] = number,
                    Err(cause) => _ = fault.get_or_insert(cause),
                },
                (Some(place), _) if !is_missing(trim(&field), Kind::Categorical) => {
                    row.labels.push((place, trimmed(field)))
                }
                _ => {}
            }
            Ok(())
        })?;
        // A wrong width explains the other faults.
        self.check_width(width).and(fault.map_or(Ok(row), Err))
    }

    /// The quick way, for a message of plain numbers and categories. Says whether it was one.
    #[inline]
    fn parse_plain<'a>(&self, message: &'a str, row: &mut Row<'a>) -> bool {
        let (places, kinds) = (&self.places[..self.width], &self.kinds[..self.width]);
        let count = each_plain_field(message, (0, 0), |column, span| match places.get(column) {
            Some(&Some(place)) if kinds[column] == Kind::Numeric => {
                let number = short_decimal(message.as_bytes(), span.clone());
                let number = number.or_else(|| Self::plain_number(&message[span]));
                number.map(|it| row.numbers[place] = it).is_some()
            }
            Some(&Some(place)) => {
                let label = trim(&message[span]);
                if !is_missing(label, Kind::Categorical) {
                    row.labels.push((place, label.into()));
                }
                true
            }
            place => place.is_some(),
        });
        count == Some(self.width)
    }

    /// A number as programs write it, or NaN for an empty field.
    #[inline]
    pub(super) fn plain_number(field: &str) -> Option<f64> {
        match field {
            "" => Some(f64::NAN),
            _ => fast_float2::parse(field).ok().filter(|it: &f64| it.abs() <= MAX_MAGNITUDE),
        }
    }

    /// Milliseconds since 1970; `None` if it is missing.
    pub(super) fn date(
        &self,
        column: usize,
        field: &str,
        order: DateOrder,
    ) -> Result<Option<i64>, BadRecord> {
        if is_missing(field.trim(), Kind::Numeric) || field == "NaT" {
            return Ok(None);
        }
        let name = &self.names[column];
        parse_date(field, order)?.map(Some).ok_or_else(|| {
            BadRecord::new(format_args!(
                "column {column} ({name:?}): {field:?} is not a date, such as 2020-01-31"
            ))
        })
    }

    fn set_date(&self, numbers: &mut [f64], time_ms: i64) {
        let parts = self.date_parts.iter().map(|part| part.of(time_ms));
        let values = [dates::days(time_ms)].into_iter().chain(parts);
        numbers.iter_mut().zip(values).for_each(|(number, value)| *number = value);
    }

    /// Takes the field if it is the row's weight or time.
    #[inline]
    fn read_role(&self, column: usize, field: &str, row: &mut Row) -> Result<(), BadRecord> {
        let is_weight = self.weight == Some(column);
        if !is_weight && self.time != Some(column) || is_missing(field, Kind::Numeric) {
            return Ok(());
        }
        let refuse = |rule| {
            BadRecord::new(format_args!(
                "column {column} ({:?}): {field:?} {rule}",
                self.names[column]
            ))
        };
        let number = parse_number(field).filter(|it| it.is_finite());
        if is_weight {
            let weight = number.filter(|it| (0.0..=MAX_WEIGHT).contains(it));
            row.weight =
                weight.ok_or_else(|| refuse("is not a weight, which is from 0 to 1e15"))?;
        } else {
            let rule = "is not a time, which is a number or a date such as 2020-01-31 or 2020-01-31T09:05:00Z";
            let date = || parse_date(field, self.date_orders[1]).ok()?.map(|it| it as f64);
            row.time = Some(number.or_else(date).ok_or_else(|| refuse(rule))?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn number(&self, column: usize, field: &str) -> Result<f64, BadRecord> {
        match parse_number(field) {
            Some(number) if number.abs() <= MAX_MAGNITUDE => Ok(number),
            _ if is_missing(field.trim(), Kind::Numeric) => Ok(f64::NAN),
            _ => self.written_number(column, field),
        }
    }

    /// A number with a unit or with groups, as a row in a path or from Kafka may have.
    #[cold]
    fn written_number(&self, column: usize, field: &str) -> Result<f64, BadRecord> {
        // A file's mark was applied when it was read, and `3,5` may be left because of it.
        let mark = if self.decimal_marks[0] == DecimalMark::Point {
            DecimalMark::Point
        } else {
            self.decimal_marks[1]
        };
        let fault = match parse_number(&mark.plain(field)?) {
            Some(number) if number.abs() <= MAX_MAGNITUDE => return Ok(number),
            Some(_) => "is beyond the limit of 1e90",
            None => {
                "is not a number; leave it empty if it is missing, or name the column in --categorical"
            }
        };
        Err(BadRecord::new(format_args!(
            "column {column} ({:?}): {field:?} {fault}",
            self.names[column]
        )))
    }

    fn check_width(&self, width: usize) -> Result<(), BadRecord> {
        if self.takes_width(width) {
            Ok(())
        } else {
            Err(self.wrong_width(width, self.width, true))
        }
    }

    pub(super) fn wrong_width(&self, width: usize, due: usize, shows_names: bool) -> BadRecord {
        let names =
            if shows_names { format!(": {}", name_list(self.own_names())) } else { String::new() };
        BadRecord::new(format_args!("it has {width} columns, not {due}{names}"))
    }
}

fn trimmed(field: Cow<'_, str>) -> Cow<'_, str> {
    match field {
        Cow::Borrowed(text) => trim(text).into(),
        Cow::Owned(text) => text.trim().to_owned().into(),
    }
}
