//! Finds a row's separators, and reads its numbers, eight bytes at a time. Fields are short and of
//! uneven length, so a loop over their bytes would mispredict many branches.

use std::ops::Range;

const ONES: u64 = u64::MAX / 0xff;
const LOW_BITS: u64 = 0x7f * ONES;

/// The high bit of each byte of `word` that is `byte`.
#[inline(always)]
fn matches(word: u64, byte: u8) -> u64 {
    let difference = word ^ (ONES * u64::from(byte));
    !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
}

/// A bit for each `separator` among the 64 bytes of `row` from `start`. `None` if a quote or a
/// backslash is among them, or if the row is shorter than a word.
#[inline(always)]
pub(super) fn separators(row: &[u8], start: usize, separator: u8) -> Option<u64> {
    let last = u64::from_le_bytes(*row.last_chunk()?);
    let (words, rest) = row[start..row.len().min(start + 64)].as_chunks::<8>();
    let (mut found, mut special) = (0, 0);
    let mut scan = |nth: usize, word: u64| {
        special |= matches(word, b'"') | matches(word, b'\\');
        // The product gathers the eight high bits in the top byte.
        found |=
            (matches(word, separator) >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * nth);
    };
    words.iter().enumerate().for_each(|(nth, word)| scan(nth, u64::from_le_bytes(*word)));
    if !rest.is_empty() {
        scan(words.len(), last >> (64 - 8 * rest.len()));
    }
    (special == 0).then_some(found)
}

/// Gives `take` the span of each field of a row that has only commas, while it returns true, and
/// counts the fields. `None` for a row that needs the general way.
#[inline(always)]
pub(crate) fn each_plain_field(
    row: &str,
    mut take: impl FnMut(usize, Range<usize>) -> bool,
) -> Option<usize> {
    let (mut start, mut scanned, mut count) = (0, 0, 0);
    // It may be a JSON array.
    row.as_bytes().first().filter(|&&first| first != b'[')?;
    while start <= row.len() {
        let mut ends = separators(row.as_bytes(), scanned, b',')?;
        ends |= 1_u64.unbounded_shl((row.len() - scanned).min(64) as u32);
        while ends != 0 {
            let end = scanned + ends.trailing_zeros() as usize;
            take(count, start..end).then_some(())?;
            (start, count, ends) = (end + 1, count + 1, ends & (ends - 1));
        }
        scanned += 64;
    }
    Some(count)
}

/// The number at `span`, if it has at most eight digits and points after any minus. Both the digits
/// and their power of ten are exact, so one division rounds it rightly.
#[inline(always)]
pub(crate) fn short_decimal(row: &[u8], span: Range<usize>) -> Option<f64> {
    /// By the number of decimals, or 8 without a point.
    const DIVISORS: [f64; 9] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1.0];
    let is_negative = *row.get(span.start)? == b'-';
    let length = (span.end - span.start).wrapping_sub(usize::from(is_negative));
    if !(1..=8).contains(&length) {
        return None;
    }
    // The field ends in the word's top byte, and zeros pad it.
    let word = match row.get(..span.end)?.last_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => u64::from_le_bytes(*row.first_chunk()?) << (64 - 8 * span.end),
    };
    let word = (word ^ (ONES * u64::from(b'0'))) & (u64::MAX << (64 - 8 * length));
    let point = matches(word, b'.' ^ b'0');
    // The digits before the point move up into its place.
    let moved = if point == 0 { 0 } else { point ^ (point - 1) };
    let digits = (word << 8 & moved) | (word & !moved);
    if (digits | digits.wrapping_add(0x76 * ONES)) & !LOW_BITS != 0 || length == 1 && point != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let whole = (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32;
    let size = f64::from(whole) / DIVISORS[point.leading_zeros() as usize / 8];
    Some(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63))
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn a_short_decimal_is_what_the_standard_library_reads() {
        let mut random = Random::new(1);
        for _ in 0..5_000 {
            let letter = |_| char::from(b"00123456789..--,,,e/:"[random.below(21)]);
            let (row, mut spans) = (String::from_iter((0..70).map(letter)), Vec::new());
            let count = each_plain_field(&row, |_, span| {
                spans.push(span);
                true
            });
            assert_eq!(count, Some(row.split(',').count()));
            for (span, field) in spans.into_iter().zip(row.split(',')) {
                let is_short = field.trim_start_matches('-').len() <= 8 && !field.contains('e');
                let expected = field.parse().ok().filter(|_| is_short).map(f64::to_bits);
                assert_eq!(
                    short_decimal(row.as_bytes(), span).map(f64::to_bits),
                    expected,
                    "{field}"
                );
            }
        }
    }

    #[test]
    fn it_finds_what_a_plain_loop_finds() {
        let mut random = Random::new(1);
        for length in (8..200).chain(8..200) {
            let byte =
                |_| if random.below(300) == 0 { b'"' } else { b",+-\xac\0a"[random.below(6)] };
            let row = Vec::from_iter((0..length).map(byte));
            for (start, window) in (0..).step_by(64).zip(row.chunks(64)) {
                let plain =
                    window.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte == b','));
                assert_eq!(
                    separators(&row, start, b','),
                    (!window.contains(&b'"')).then_some(plain)
                );
            }
        }
    }
}
