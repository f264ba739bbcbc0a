//! One row, from a message.

use std::borrow::Cow;

use engine::BadRecord;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use operators::kmeans::MAX_MAGNITUDE;

use super::{Kind, Schema};
use crate::delimited::{parse_number, split_message, trim};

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

impl Row<'_> {
    /// Makes it the row that a generation knew, from which `schema` has
    /// [`gained`](Schema::gained_since) some predictors.
    pub fn drop_gained(&mut self, schema: &Schema, gained: usize) {
        let end = schema.predictors().len();
        let dropped = end - gained..end;
        self.labels.retain_mut(|(place, _)| {
            let is_kept = !dropped.contains(place);
            *place -= if *place >= end { gained } else { 0 };
            is_kept
        });
        self.numbers.drain(dropped);
    }
}

/// As a category, `null` may be a word like any other.
pub(super) fn is_missing(field: &str, kind: Kind) -> bool {
    matches!(field, "" | "NA" | "?")
        || kind == Kind::Numeric
            && ["nan", "n/a", "#n/a", "null"].iter().any(|it| it.eq_ignore_ascii_case(field))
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
        let mut fault = None;
        let width = split_message(message, |column, field| {
            if with_roles && let Err(cause) = self.read_role(column, trim(&field), &mut row) {
                fault.get_or_insert(cause);
            }
            match (self.places.get(column).copied().flatten(), self.kinds.get(column)) {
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
            row.time = Some(number.or_else(|| parse_date(field)).ok_or_else(|| refuse(rule))?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn number(&self, column: usize, field: &str) -> Result<f64, BadRecord> {
        match parse_number(field) {
            Some(number) if number.abs() <= MAX_MAGNITUDE => Ok(number),
            _ if is_missing(field.trim(), Kind::Numeric) => Ok(f64::NAN),
            number => {
                let fault = if number.is_some() {
                    "is beyond the limit of 1e90"
                } else {
                    "is not a number"
                };
                Err(BadRecord::new(format_args!(
                    "column {column} ({:?}): {field:?} {fault}",
                    self.names[column]
                )))
            }
        }
    }

    fn check_width(&self, width: usize) -> Result<(), BadRecord> {
        if self.takes_width(width) {
            Ok(())
        } else {
            Err(BadRecord::new(format_args!("it has {width} columns, not {}", self.names.len())))
        }
    }
}

fn trimmed(field: Cow<'_, str>) -> Cow<'_, str> {
    match field {
        Cow::Borrowed(text) => trim(text).into(),
        Cow::Owned(text) => text.trim().to_owned().into(),
    }
}

/// Milliseconds since 1970. A time without a zone is UTC.
fn parse_date(text: &str) -> Option<f64> {
    let unzoned = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<jiff::Timestamp>().ok().or_else(unzoned)?;
    Some(time.as_millisecond() as f64)
}
