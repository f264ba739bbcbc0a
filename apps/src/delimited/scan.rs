//! Finds a row's separators eight bytes at a time. Fields are short and of uneven length, so a
//! search that stops at each would mispredict many branches.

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

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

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
