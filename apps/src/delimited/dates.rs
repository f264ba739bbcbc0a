//! Dates as files spell them. One without a zone is UTC.

use engine::{BadRecord, Config, ConfigError};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

const PLAIN_DATES: [&str; 16] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %b %y",
    "%b %d, %y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %B %d, %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const CLOCKS: [&str; 9] = [
    "",
    " %H:%M",
    " %H:%M:%S%.f",
    " %H:%M:%S%.f UTC",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
    " %I:%M %p",
    " %I:%M:%S %p",
    ", %I:%M:%S %p",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DateOrder {
    Unknown,
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub const NAMES: [(&str, Self); 3] =
        [("auto", Self::Unknown), ("day-first", Self::DayFirst), ("month-first", Self::MonthFirst)];

    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.choice("input.date-order", &Self::NAMES)
    }

    /// Whether the text begins as `3/4/` or `03-04-` does.
    pub fn matters_to(text: &str) -> bool {
        let mut parts = text.splitn(3, ['/', '-']);
        let mut is_short =
            || parts.next().is_some_and(|it| it.len() <= 2 && it.parse::<u8>().is_ok());
        is_short() && is_short() && parts.next().is_some()
    }

    /// The order of a date that can have only one.
    pub fn shown_by(text: &str) -> Option<Self> {
        let is_past_12 = |part: &str| part.parse::<u8>().is_ok_and(|it| it > 12);
        let at = text.splitn(3, ['/', '-']).take(2).position(is_past_12)?;
        let (order, patterns) = [(Self::DayFirst, DAY_FIRST), (Self::MonthFirst, MONTH_FIRST)][at];
        by_patterns(text, &patterns).map(|_| order)
    }
}

/// A day that is written as in 20200131.
pub(crate) fn compact_date(text: &str) -> Option<i64> {
    let is_compact = text.len() == 8 && matches!(text.parse(), Ok(19_710_101..21_000_000));
    is_compact.then(|| parse_date(text, DateOrder::Unknown).ok()?)?
}

/// Whether it is a date in some order.
pub(crate) fn is_date(text: &str) -> bool {
    parse_date(text, DateOrder::Unknown) != Ok(None)
}

/// Milliseconds since 1970; `None` if it is no date. It fails only for want of an order.
pub(crate) fn parse_date(text: &str, order: DateOrder) -> Result<Option<i64>, BadRecord> {
    if !(6..=80).contains(&text.len()) || text.bytes().filter(u8::is_ascii_digit).count() < 3 {
        return Ok(None);
    }
    if !DateOrder::matters_to(text) {
        let zoned = || text.parse::<jiff::Timestamp>().ok();
        let iso = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let mail = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
        let time = zoned().or_else(iso).or_else(mail).map(|time| time.as_millisecond());
        // A month stands for its first day. Anything shorter than 01.01.20 is likelier to be a version.
        let month = || by_patterns(&format!("{text} 1"), &["%Y-%m %d", "%b %Y %d", "%B %Y %d"]);
        let day = || (text.len() >= 8).then(|| by_patterns(text, &PLAIN_DATES))?;
        return Ok(time.or_else(day).or_else(month));
    }
    let [day_first, month_first] =
        [DAY_FIRST, MONTH_FIRST].map(|it| move || by_patterns(text, &it));
    match order {
        DateOrder::DayFirst => Ok(day_first()),
        DateOrder::MonthFirst => Ok(month_first()),
        DateOrder::Unknown => match (day_first(), month_first()) {
            (Some(one), Some(other)) if one != other => Err(BadRecord::new(format_args!(
                "the date {text} may have its day or its month first; set -D oryx.input.date-order=day-first or month-first"
            ))),
            (one, other) => Ok(one.or(other)),
        },
    }
}

fn by_patterns(text: &str, dates: &[&str]) -> Option<i64> {
    dates.iter().find_map(|date| {
        let (day, used) = BrokenDownTime::parse_prefix(date, text).ok()?;
        // A two-digit year must not be read as one in the first century.
        let day = day.to_date().ok().filter(|day| day.year() > 1000)?;
        let clock =
            CLOCKS.iter().find_map(|clock| BrokenDownTime::parse(clock, &text[used..]).ok())?;
        let time = if used == text.len() { Time::midnight() } else { clock.to_time().ok()? };
        Some(
            clock
                .offset()
                .unwrap_or(Offset::UTC)
                .to_timestamp(day.to_datetime(time))
                .ok()?
                .as_millisecond(),
        )
    })
}
