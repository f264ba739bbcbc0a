//! Times as files spell them. One without a zone is UTC.

use engine::{BadRecord, Config, ConfigError};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use crate::delimited::parse_number;

/// Far beyond any real time, and safe from overflow.
pub(crate) const MAX_TIME_MS: i64 = 1 << 53;

const PLAIN_DATES: [&str; 9] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
];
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
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.choice(
            "input.date-order",
            &[
                ("auto", Self::Unknown),
                ("day-first", Self::DayFirst),
                ("month-first", Self::MonthFirst),
            ],
        )
    }
}

/// Milliseconds since 1970.
#[inline]
pub(crate) fn parse(text: &str, order: DateOrder) -> Result<i64, BadRecord> {
    let time = match text.parse() {
        Ok(count) => Some(from_count(count)),
        Err(_) => spelt(text, order)?,
    };
    time.filter(|time| (1..MAX_TIME_MS).contains(time)).ok_or_else(|| {
        BadRecord::new(format_args!("the time {text:?} is not seconds or milliseconds since 1970, nor a later date such as 2020-01-31T09:05:00Z"))
    })
}

/// Infers a number's unit from its size. One too small for seconds since 1979 only orders events.
#[inline]
fn from_count(count: i64) -> i64 {
    match count {
        300_000_000..100_000_000_000 => count * 1000,
        100_000_000_000_000..100_000_000_000_000_000 => count / 1000,
        100_000_000_000_000_000.. => count / 1_000_000,
        _ => count,
    }
}

fn spelt(text: &str, order: DateOrder) -> Result<Option<i64>, BadRecord> {
    if let Some(count) = parse_number(text) {
        let is_seconds = (3e8..1e11).contains(&count);
        // Spreadsheets shorten a long number to a few digits, and a day's number is not a time.
        let is_exact = !text.contains(['e', 'E']) && (is_seconds || count.fract() == 0.0);
        return Ok(is_exact.then(|| {
            if is_seconds { (count * 1e3).round() as i64 } else { from_count(count as i64) }
        }));
    }
    let zoned = text.parse::<jiff::Timestamp>().ok();
    let iso = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let mail = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    if let Some(time) = zoned.or_else(iso).or_else(mail) {
        return Ok(Some(time.as_millisecond()));
    }
    if let Some(time) = by_patterns(text, &PLAIN_DATES) {
        return Ok(Some(time));
    }
    let day_first = by_patterns(text, &["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]);
    let month_first = by_patterns(text, &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]);
    match (order, day_first.zip(month_first)) {
        (DateOrder::DayFirst, _) => Ok(day_first),
        (DateOrder::MonthFirst, _) => Ok(month_first),
        (_, Some((one, other))) if one != other => Err(BadRecord::new(format_args!(
            "the date {text} may have its day or its month first; set -D oryx.input.date-order=day-first or month-first"
        ))),
        _ => Ok(day_first.or(month_first)),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_moment_is_the_same() {
        for text in [
            "1580461500",
            "1580461500.0",
            "1580461500000",
            "1580461500000000",
            "2020-01-31T09:05:00Z",
            "2020-01-31T10:05:00+01:00",
            "2020-01-31 09:05",
            "2020/01/31 09:05:00",
            "31.01.2020 09:05",
            "31/01/2020 09:05",
            "1/31/2020 9:05 AM",
            "1/31/20 9:05",
            "Jan 31, 2020 09:05",
            "31 January 2020 09:05:00 UTC",
            "Fri, 31 Jan 2020 09:05:00 GMT",
        ] {
            assert_eq!(parse(text, DateOrder::Unknown), Ok(1_580_461_500_000), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_date_names_the_setting_that_settles_it() {
        assert!(
            parse("03/04/2020", DateOrder::Unknown).unwrap_err().to_string().contains("date-order")
        );
        assert_eq!(
            parse("03/04/2020", DateOrder::DayFirst),
            parse("2020-04-03", DateOrder::Unknown)
        );
        assert_eq!(
            parse("03/04/2020", DateOrder::MonthFirst),
            parse("2020-03-04", DateOrder::Unknown)
        );
        assert!(
            ["0", "-5", "soon", "1.58E+12", "43861.4"].iter().all(|text| parse(
                text,
                DateOrder::Unknown
            )
            .is_err())
        );
    }
}
