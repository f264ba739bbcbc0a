//! Numbers as Java and spreadsheets write them.

use std::borrow::Cow;

use engine::{BadRecord, Config, ConfigError};

/// Reads a real number, with the blanks and the `f` or `d` that Java allows. It may be NaN or infinite.
#[inline]
pub(crate) fn parse_number(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| {
        let text = text.trim();
        fast_float2::parse(text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text)).ok()
    })
}

/// What a comma within a number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    /// It is decimal, unless it could just as well group thousands.
    Unknown,
    /// It is decimal, and so is a point.
    Either,
    /// It is decimal, and points group thousands.
    Comma,
    /// It groups thousands.
    Point,
}

impl DecimalMark {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.choice(
            "input.decimal-mark",
            &[("auto", Self::Unknown), ("comma", Self::Comma), ("point", Self::Point)],
        )
    }

    /// A number with a decimal point and no grouping. Other text stays as it is.
    #[inline]
    pub fn plain(self, text: &str) -> Result<Cow<'_, str>, BadRecord> {
        if self != Self::Comma && !text.bytes().any(|byte| byte == b',') {
            return Ok(text.into());
        }
        let is_grouped = |whole: &str, mark| {
            let mut groups = whole.trim_start_matches(['-', '+']).split(mark);
            groups
                .next()
                .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| {
                    group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit())
                })
        };
        let before = |mark| text.split(mark).next().unwrap_or(text);
        let plain = match self {
            Self::Unknown
                if is_grouped(before('.'), ',')
                    && parse_number(&text.replace(',', "")).is_some() =>
            {
                return Err(BadRecord::new(format_args!(
                    "the comma in {text} may be decimal or group thousands; set -D oryx.input.decimal-mark=comma or point"
                )));
            }
            Self::Point if is_grouped(before('.'), ',') => text.replace(',', ""),
            Self::Point => return Ok(text.into()),
            Self::Comma if is_grouped(before(','), '.') => text.replace('.', "").replace(',', "."),
            _ => text.replace(',', "."),
        };
        Ok(if parse_number(&plain).is_some() { plain.into() } else { text.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::*;

    #[test]
    fn an_ambiguous_comma_is_refused_until_the_mark_is_known() {
        assert!(Unknown.plain("1,234").unwrap_err().to_string().contains("decimal-mark"));
        for (mark, text, plain) in [
            (Unknown, "3,5", "3.5"),
            (Unknown, "0,125", "0.125"),
            (Unknown, "a,b", "a,b"),
            (Either, "1,234", "1.234"),
            (Point, "1,234.5", "1234.5"),
            (Point, "3,5", "3,5"),
            (Comma, "-1.234,5", "-1234.5"),
        ] {
            assert_eq!(mark.plain(text).unwrap(), plain);
        }
    }
}
