//! A column of dates as a model sees it: the days since 1970, and the parts of the calendar in UTC.

use jiff::Timestamp;
use jiff::tz::Offset;

const DAY_MS: f64 = 86_400_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DatePart {
    Month,
    Day,
    /// From 1 for Monday.
    Weekday,
    Hour,
}

impl DatePart {
    pub const NAMES: [(&str, Self); 4] = [
        ("month", Self::Month),
        ("day", Self::Day),
        ("weekday", Self::Weekday),
        ("hour", Self::Hour),
    ];

    pub fn of(self, time_ms: i64) -> f64 {
        let Ok(time) = Timestamp::from_millisecond(time_ms) else { return f64::NAN };
        let time = Offset::UTC.to_datetime(time);
        f64::from(match self {
            Self::Month => time.month(),
            Self::Day => time.day(),
            Self::Weekday => time.weekday().to_monday_one_offset(),
            Self::Hour => time.hour(),
        })
    }
}

pub(super) fn days(time_ms: i64) -> f64 {
    time_ms as f64 / DAY_MS
}

pub(super) fn from_days(days: f64) -> i64 {
    (days * DAY_MS) as i64
}

pub(super) fn has_clock(time_ms: i64) -> bool {
    time_ms % DAY_MS as i64 != 0
}

/// As a message has it.
pub(super) fn iso(time_ms: i64) -> String {
    match Timestamp::from_millisecond(time_ms) {
        Ok(time) if has_clock(time_ms) => time.to_string(),
        Ok(time) => Offset::UTC.to_datetime(time).date().to_string(),
        Err(_) => String::new(),
    }
}
