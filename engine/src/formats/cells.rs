//! Typed values as the fields of a CSV row.

use std::io::Write;

use jiff::Timestamp;

use super::rows::ROW_END;
use crate::InputError;

/// A larger one is quoted, as [`Lines::holds_numbers`](crate::Lines::holds_numbers) promises.
const MAX_BARE_NUMBER: f64 = 1e40;

/// Blanks around the text last only if it `keeps_blanks`, as between a CSV file's quotes.
#[inline]
pub(super) fn push_text(
    row: &mut Vec<u8>,
    text: &[u8],
    keeps_blanks: bool,
) -> Result<(), InputError> {
    let is_special =
        |byte: &u8| matches!(*byte, b',' | b'"' | b'\\' | b'[' | b'\n' | b'\r' | ROW_END);
    let is_bare = |end: Option<&u8>| end.is_none_or(u8::is_ascii_graphic);
    let has_bare_ends = is_bare(text.first()) && is_bare(text.last());
    if has_bare_ends && !text.iter().any(is_special) {
        row.extend_from_slice(text);
        return Ok(());
    }
    if text.contains(&ROW_END) {
        return Err(InputError::new("a cell holds a NUL character; remove it"));
    }
    let trimmed = || str::from_utf8(text).map_or(text, |it| it.trim().as_bytes());
    let kept = if keeps_blanks { text } else { trimmed() };
    match keeps_blanks || kept.iter().any(is_special) {
        true => push_quoted(row, kept),
        false => row.extend_from_slice(kept),
    }
    Ok(())
}

pub(super) fn push_quoted(row: &mut Vec<u8>, text: &[u8]) {
    row.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        row.extend_from_slice(piece);
        row.extend(piece.last().filter(|&&last| last == b'"'));
    }
    row.push(b'"');
}

#[inline]
pub(super) fn push_integer(row: &mut Vec<u8>, integer: impl itoa::Integer) {
    row.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// The shortest text that gives the number back. A whole one has no fraction, as it may be an id.
/// NaN is a missing value.
#[inline]
pub(super) fn push_number(row: &mut Vec<u8>, number: f64) {
    ShortNumber::of(number).push_or(row, number)
}

/// The text of a number with a few digits, as most have. It takes a third of the time of the general
/// search. The top byte holds the length, which is 0 if the number is not short.
#[derive(Clone, Copy, Default)]
pub(super) struct ShortNumber(u128);

impl ShortNumber {
    #[inline(always)]
    pub fn of(number: f64) -> Self {
        // Adding 2⁵² rounds a number to a whole one, which is then its low bits.
        let shifted = number.abs() * 1e8 + (1_u64 << 52) as f64;
        let scaled = shifted.to_bits() & ((1 << 52) - 1);
        if !(number.abs() < 1e5 && (shifted - (1_u64 << 52) as f64) / 1e8 == number.abs()) {
            return Self::default();
        }
        let (whole, fraction) = (scaled / 100_000_000, digits(scaled % 100_000_000));
        let (whole, length) =
            if whole < 10 { (whole, 1) } else { without_leading_zeros(digits(whole)) };
        let (zeros, sign) = (u64::from_le_bytes([b'0'; 8]), usize::from(number < 0.0));
        // These have at most a sign, five digits and the point.
        let head = (whole | zeros >> (64 - 8 * length)) | u64::from(b'.') << (8 * length);
        let (head, length) =
            (head << (8 * sign) | (u64::from(b'-') * sign as u64), sign + length + 1);
        let text = u128::from(head) | u128::from(fraction | zeros) << (8 * length);
        let unneeded = fraction.leading_zeros() as usize / 8 + usize::from(fraction == 0);
        Self(text | ((length + 8 - unneeded) as u128) << 120)
    }

    /// `number` is the one that this was made of.
    #[inline(always)]
    pub fn push_or(&self, row: &mut Vec<u8>, number: f64) {
        let length = (self.0 >> 120) as usize;
        if length == 0 {
            return push_any_number(row, number);
        }
        let end = row.len() + length;
        row.extend_from_slice(&self.0.to_le_bytes());
        row.truncate(end);
    }
}

#[inline]
fn without_leading_zeros(digits: u64) -> (u64, usize) {
    let zeros = digits.trailing_zeros() as usize / 8;
    (digits >> (8 * zeros), 8 - zeros)
}

fn push_any_number(row: &mut Vec<u8>, number: f64) {
    if number.abs() <= (1_u64 << 53) as f64 && number as i64 as f64 == number {
        push_integer(row, number as i64);
    } else if number.abs() > MAX_BARE_NUMBER {
        push_quoted(row, zmij::Buffer::new().format(number).as_bytes());
    } else if !number.is_nan() {
        row.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
    }
}

/// As [`push_number`], so that 0.1 does not become 0.10000000149.
#[inline]
pub(super) fn push_single(row: &mut Vec<u8>, number: f32) {
    if !number.is_finite() || number as i32 as f32 == number {
        push_number(row, number.into());
    } else {
        row.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
    }
}

/// The eight digits of a number below 10⁸, one in each byte, from the lowest byte on. Each step
/// halves all groups of digits at once, and divides by a multiplication and a shift.
#[inline]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
}

/// A time in ISO's form, or its number if no calendar reaches that far.
pub(super) fn push_time(row: &mut Vec<u8>, time_ms: i64) {
    match Timestamp::from_millisecond(time_ms) {
        Ok(time) => _ = write!(row, "{time}"),
        Err(_) => push_integer(row, time_ms),
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn a_number_reads_back_exactly_and_a_short_one_looks_as_rust_prints_it() {
        let mut random = Random::new(1);
        let text = |number| {
            let mut row = Vec::new();
            push_number(&mut row, number);
            String::from_utf8(row).unwrap()
        };
        for _ in 0..50_000 {
            let most = 10_usize.pow(random.below(8) as u32);
            let short = random.below(most) as f64 - random.below(most) as f64;
            let short = short / 10_f64.powi(random.below(9) as i32);
            assert_eq!(text(short), short.to_string());
            let any = f64::from_bits(random.bits());
            assert_eq!(
                text(any).trim_matches('"').parse().ok(),
                Some(any).filter(|it| !it.is_nan())
            );
        }
        assert_eq!(text(1_700_000_000_123.0), "1700000000123");
    }
}
