//! Finds a row's separators, and checks and reads its numbers, many bytes at a time. Fields are short and of
//! uneven length, so a loop over their bytes would mispredict many branches.

use std::ops::Range;

use wide::u8x16;

const ONES: u64 = u64::MAX / 0xff;
const LOW_BITS: u64 = 0x7f * ONES;

/// The high bit of each byte of `word` that is `byte`.
#[inline(always)]
fn matches(word: u64, byte: u8) -> u64 {
    let difference = word ^ (ONES * u64::from(byte));
    !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
}

/// For each of some `tests`, a bit for each of the 64 bytes of `row` from `start` that passes it.
/// `None` if the row is shorter than a vector.
#[inline(always)]
fn masks<const N: usize>(
    row: &[u8],
    start: usize,
    tests: impl Fn(u8x16) -> [u8x16; N],
) -> Option<[u64; N]> {
    let last = row.last_chunk()?;
    let (vectors, rest) = row[start..row.len().min(start + 64)].as_chunks::<16>();
    let mut masks = [0; N];
    let mut scan = |nth: usize, bytes: &[u8; 16], overlap: usize| {
        for (mask, passed) in masks.iter_mut().zip(tests(u8x16::from(*bytes))) {
            *mask |= u64::from(passed.to_bitmask()) >> overlap << (16 * nth);
        }
    };
    vectors.iter().enumerate().for_each(|(nth, bytes)| scan(nth, bytes, 0));
    if !rest.is_empty() {
        scan(vectors.len(), last, 16 - rest.len());
    }
    Some(masks)
}

#[inline(always)]
fn are(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// A bit for each `separator` among the 64 bytes of `row` from `start`. `None` if a quote or a
/// backslash is among them, or if the row is very short.
#[inline(always)]
pub(super) fn separators(row: &[u8], start: usize, separator: u8) -> Option<u64> {
    let [found, special] =
        masks(row, start, |it| [are(it, separator), are(it, b'"') | are(it, b'\\')])?;
    (special == 0).then_some(found)
}

/// How many of a row's first fields are surely empty or decimals of under 64 bytes, and where the
/// others start. That is past the row's end if there are none.
#[inline]
pub(crate) fn leading_decimals(row: &[u8]) -> (usize, usize) {
    let tests = |bytes: u8x16| {
        let value = bytes - u8x16::splat(b'0');
        [
            value.min(u8x16::splat(9)).simd_eq(value),
            are(bytes, b','),
            are(bytes, b'.'),
            are(bytes, b'-'),
        ]
    };
    let (mut count, mut start) = (0, 0);
    // Each window begins with a field.
    while start <= row.len()
        && let Some([digits, commas, points, minuses]) = masks(row, start, tests)
    {
        let ends = commas | 1_u64.unbounded_shl((row.len() - start).min(64) as u32);
        // The sum carries each point's bit past the digits that follow it.
        let faults = !(digits | ends | points | minuses)
            | minuses & !(ends << 1 | 1)
            | (minuses | points) & !(digits >> 1)
            | (points << 1).wrapping_add(digits) & points;
        let sound = ends & faults.wrapping_sub(1) & !faults;
        if sound == 0 {
            break;
        }
        count += sound.count_ones() as usize;
        start += 64 - sound.leading_zeros() as usize;
    }
    (count, start)
}

/// Gives `take` the span of each field of a row that has only commas, while it returns true, and
/// counts the fields. It begins after `count` of them, at `start`. `None` for a row that needs the general way.
#[inline(always)]
pub(crate) fn each_plain_field(
    row: &str,
    (mut count, mut start): (usize, usize),
    mut take: impl FnMut(usize, Range<usize>) -> bool,
) -> Option<usize> {
    let mut scanned = start;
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
            let count = each_plain_field(&row, (0, 0), |_, span| {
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
    fn leading_decimals_end_at_the_first_field_that_is_not_plainly_one() {
        let mut random = Random::new(1);
        let is_digits = |text: &str| text.bytes().all(|it| it.is_ascii_digit());
        let is_plain = |field: &&str| {
            let unsigned = field.strip_prefix('-').unwrap_or(field);
            let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
            let is_whole = !field.starts_with('-') || !whole.is_empty();
            is_digits(whole)
                && is_digits(fraction)
                && !fraction.is_empty()
                && is_whole
                && field.len() < 64
        };
        let long = "9".repeat(64);
        let odd = ["-", ".", "1.", "-.5", "1.2.3", "1-2", "--1", "1e3", " 1", "é", ":", "/", &long];
        for _ in 0..5_000 {
            let field = |_| match random.below(30) {
                0 => odd[random.below(odd.len())].to_owned(),
                1 => ["", ".5"][random.below(2)].into(),
                _ => ((random.below(100_000) as f64 - 50_000.0) / 100.0).to_string(),
            };
            let row = Vec::from_iter((0..40).map(field)).join(",");
            let plain = Vec::from_iter(row.split(',').take_while(is_plain));
            let bytes = plain.iter().map(|it| it.len() + 1).sum();
            assert_eq!(leading_decimals(row.as_bytes()), (plain.len(), bytes), "{row}");
        }
    }

    #[test]
    fn it_finds_what_a_plain_loop_finds() {
        let mut random = Random::new(1);
        for length in (16..200).chain(16..200) {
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
