//! A line of text as its words.

use engine::BadRecord;
use hashbrown::HashSet;

/// The most distinct words in a line. Its pairs, and so its cost, grow with their square.
const MAX_WORDS: usize = 2_000;

/// A line that is within the limit.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, BadRecord> {
        let words = Self(line);
        // A word and its space take two bytes, so most lines need no counting.
        if line.len() > 2 * MAX_WORDS && words.iter().collect::<HashSet<_>>().len() > MAX_WORDS {
            return Err(BadRecord::new(format_args!(
                "more than the limit of {MAX_WORDS} distinct words in a line; split the text into shorter lines"
            )));
        }
        Ok(words)
    }

    /// What stands between spaces, with its case and punctuation.
    pub(super) fn iter(self) -> impl Iterator<Item = &'a str> {
        self.0.split(' ').filter(|word| !word.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spaces_part_words() {
        let words: Vec<_> = Words::parse(" a  B,\tc é ").unwrap().iter().collect();
        assert_eq!(words, ["a", "B,\tc", "é"]);
    }

    #[test]
    fn the_limit_is_on_distinct_words() {
        let line = |words| (0..words).map(|word| format!("w{word} ")).collect::<String>();
        assert!(Words::parse(&line(MAX_WORDS).repeat(3)).is_ok());
        let refusal = Words::parse(&line(MAX_WORDS + 1)).unwrap_err();
        assert!(refusal.to_string().contains("2000 distinct words"), "{refusal}");
    }
}
