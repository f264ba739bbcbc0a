//! An event's time: a count since 1970, or a date.

use engine::BadRecord;

use crate::delimited::{DateOrder, parse_date, parse_number};

/// Far beyond any real time, and safe from overflow.
pub(crate) const MAX_TIME_MS: i64 = 1 << 53;

/// Milliseconds since 1970.
#[inline]
pub(crate) fn parse(text: &str, order: DateOrder) -> Result<i64, BadRecord> {
    let time = match text.parse() {
        Ok(count) => Some(from_count(count)),
        Err(_) => spelt(text, order)?,
    };
    time.filter(|time| (1..MAX_TIME_MS).contains(time)).ok_or_else(|| {
        BadRecord::new(format_args!("the time {text:?} is not seconds or milliseconds since 1970, nor a later date; in a spreadsheet, format it as one such as 2020-01-31 09:05"))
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
    parse_date(text, order)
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
