//! Numbers as Java, spreadsheets and accountants write them.

use std::borrow::Cow;

use engine::{BadRecord, Config, ConfigError};

/// Of two that begin or end alike, the longer comes first.
const CURRENCIES: [&str; 44] = [
    "US$", "CA$", "AU$", "NZ$", "HK$", "MX$", "R$", "A$", "C$", "$", "€", "£", "¥", "￥", "₹", "₩",
    "₽", "₺", "₪", "₫", "฿", "₴", "₦", "₱", "USD ", "EUR ", "GBP ", "CHF ", "INR ", " USD", " EUR",
    " GBP", " CHF", " INR", "Rs.", "Rs ", " SEK", " NOK", " DKK", " PLN", " CZK", " kr", " zł",
    " Kč",
];
/// Where these stand, a comma groups thousands.
const WITH_POINT: [&str; 6] = ["$", "US$", "£", "¥", "￥", "₹"];
/// These group thousands wherever they stand.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Reads a real number, with the blanks and the `f` or `d` that Java allows. It may be NaN or infinite.
#[inline]
pub(crate) fn parse_number(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok().or_else(|| {
        let text = text.trim();
        fast_float2::parse(text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text)).ok()
    })
}

/// Whether it is a number under some decimal mark.
pub(crate) fn is_number(text: &str) -> bool {
    DecimalMark::Either.plain(text).is_ok_and(|plain| parse_number(&plain).is_some())
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

pub(crate) fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// A number's currency or `%`.
pub(crate) fn unit_of(text: &str) -> Option<&'static str> {
    Written::of(text)?.unit.map(str::trim)
}

/// A number without its sign and its unit.
struct Written<'a> {
    is_negative: bool,
    unit: Option<&'static str>,
    digits: &'a str,
}

impl<'a> Written<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (mut digits, mut signs, mut is_negative, mut unit) = (text.trim(), 0, false, None);
        // A sign may stand on either side of the unit, and brackets are an accountant's minus.
        for _ in 0..2 {
            let bracketed = digits.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
            if let Some(rest) = bracketed.or_else(|| digits.strip_prefix(['-', '−', '+'])) {
                (is_negative, signs, digits) = (!digits.starts_with('+'), signs + 1, rest.trim());
            }
            let without =
                |it: &'static str| Some((it, digits.strip_prefix(it).or(digits.strip_suffix(it))?));
            let is_bare = digits.bytes().all(|byte| matches!(byte, b','..=b'9'));
            if unit.is_none()
                && !is_bare
                && let Some((own, rest)) = CURRENCIES.into_iter().chain(["%"]).find_map(without)
            {
                (unit, digits) = (Some(own), rest.trim());
            }
        }
        let is_digit = |c: char| c.is_ascii_digit() || c == '.' || c == ',';
        let is_sound = signs < 2 && digits.starts_with(is_digit) && has_digit(digits);
        is_sound.then_some(Self { is_negative, unit, digits })
    }

    /// The decimal mark, if this number can have only one.
    fn mark(&self) -> Option<char> {
        let digits = self.digits;
        let last = digits.chars().rfind(|c| ['.', ','].contains(c))?;
        let other = if last == '.' { ',' } else { '.' };
        if digits.contains(other) || !is_grouped(digits, &[last]) {
            Some(last)
        } else if digits.matches(last).count() > 1 {
            Some(other)
        } else {
            self.unit.filter(|unit| WITH_POINT.contains(unit)).map(|_| '.')
        }
    }

    fn plain(&self, mark: char) -> Option<String> {
        let (whole, fraction) = self.digits.split_once(mark).unwrap_or((self.digits, ""));
        let groupers = [&[if mark == '.' { ',' } else { '.' }][..], &GAPS].concat();
        if whole.contains(&groupers[..]) && !is_grouped(whole, &groupers) {
            return None;
        }
        let (sign, whole) =
            (if self.is_negative { "-" } else { "" }, whole.replace(&groupers[..], ""));
        let plain =
            format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." });
        // Moving the point keeps 7.1% just what 0.071 would be.
        match self.unit {
            Some("%") => (plain + "e-2").parse::<f64>().ok().map(|share| share.to_string()),
            _ => plain.parse::<f64>().is_ok().then_some(plain),
        }
    }
}

/// In threes, or as in India in twos before the last three.
fn is_grouped(whole: &str, marks: &[char]) -> bool {
    let groups = Vec::from_iter(whole.split(marks));
    let [first, middle @ .., last] = &groups[..] else { return false };
    let are_all = |length| middle.iter().all(|group| group.len() == length);
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (are_all(3) || are_all(2) && first.len() < 3 && whole.contains(','))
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
    pub const NAMES: [(&str, Self); 3] =
        [("auto", Self::Unknown), ("comma", Self::Comma), ("point", Self::Point)];

    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.choice("input.decimal-mark", &Self::NAMES)
    }

    /// The mark of those `values` that can have only one, if they agree.
    pub fn shown_by<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let shown = |it: Written| it.mark().filter(|&mark| it.plain(mark).is_some());
        let mut marks =
            values.filter(|it| it.contains(['.', ','])).filter_map(|it| shown(Written::of(it)?));
        match marks.next() {
            Some(first) if marks.take(100).any(|other| other != first) => Self::Unknown,
            Some('.') => Self::Point,
            Some(_) => Self::Comma,
            None => Self::Unknown,
        }
    }

    /// A number with a decimal point, and no grouping or unit. Other text stays as it is.
    #[inline]
    pub fn plain(self, text: &str) -> Result<Cow<'_, str>, BadRecord> {
        let is_plain =
            |byte: u8| byte.is_ascii_digit() || byte == b'-' || byte == b'.' && self != Self::Comma;
        // A spreadsheet's accounting format has a dash for 0.
        if text.ends_with('-') && CURRENCIES.contains(&text.trim_end_matches('-').trim()) {
            return Ok("0".into());
        }
        if text.bytes().all(is_plain) || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return Ok(text.into());
        }
        self.rewritten(text).map(|plain| plain.map_or(text.into(), Cow::Owned))
    }

    fn rewritten(self, text: &str) -> Result<Option<String>, BadRecord> {
        let Some(written) = Written::of(text) else { return Ok(None) };
        let mark = match (self, written.mark(), written.digits.contains(',')) {
            (Self::Point, ..) => '.',
            (Self::Comma, _, true) if is_grouped(written.digits, &[',']) => ',',
            (_, Some(own), _) => own,
            (Self::Comma, ..) | (Self::Either, _, true) => ',',
            (Self::Unknown, _, true) => {
                return Err(BadRecord::new(format_args!(
                    "the comma in {text} may be decimal or group thousands; set -D oryx.input.decimal-mark=comma or point"
                )));
            }
            _ => '.',
        };
        Ok(written.plain(mark))
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::DecimalMark::*;
    use super::*;

    #[test]
    fn an_ambiguous_comma_is_refused_until_the_mark_is_known() {
        assert!(Unknown.plain("1,234").unwrap_err().to_string().contains("decimal-mark"));
        for (mark, text, plain) in [
            (Unknown, "3,5", "3.5"),
            (Unknown, "0,125", "0.125"),
            (Unknown, "1,5e-3", "1.5e-3"),
            (Unknown, "a,b", "a,b"),
            (Unknown, "$244,523", "244523"),
            (Unknown, "12,34,567.5", "1234567.5"),
            (Unknown, "7.1 %", "0.071"),
            (Unknown, "5-10%", "5-10%"),
            (Unknown, "1,2,3", "1,2,3"),
            (Unknown, "12 34", "12 34"),
            (Either, "1,234", "1.234"),
            (Point, "1,234.5", "1234.5"),
            (Point, "3,5", "3,5"),
            (Comma, "-1.234,5", "-1234.5"),
            (Comma, "1.234", "1234"),
            (Comma, "2.5", "2.5"),
        ] {
            assert_eq!(mark.plain(text).unwrap(), plain);
        }
    }

    #[test]
    fn an_amount_in_any_style_is_the_same_number() {
        let mut random = Random::new(1);
        for _ in 0..5_000 {
            let most = 10_usize.pow(random.below(10) as u32);
            let (whole, cents) = (random.below(most).to_string(), random.below(100));
            let styles = [(",", '.'), (".", ','), ("\u{a0}", ','), ("'", '.'), ("", ',')];
            let (gap, mark) = styles[random.below(5)];
            let groups = whole.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
            let digits = format!("{}{mark}{cents:02}", Vec::from_iter(groups).join(gap));
            let forms = ["#", "$#", "# €", "EUR #", "-#", "-$#", "$-#", "($#)", "$ (#)", "−# kr"];
            let form = random.below(forms.len());
            let text = forms[form].replace('#', &digits);
            let sign = if form < 4 { "" } else { "-" };
            assert_eq!(
                Unknown.plain(&text).unwrap(),
                format!("{sign}{whole}.{cents:02}"),
                "{text}"
            );
            let shown = DecimalMark::shown_by([&*text].into_iter());
            assert_eq!(shown, if mark == '.' { Point } else { Comma }, "{text}");
        }
    }
}
