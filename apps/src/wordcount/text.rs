//! Lines of words as groups of numbers.

use engine::{AppError, Events};
use operators::cooccurrence::Group;
use operators::team::Team;

use super::Wordcount;
use crate::ids::Interner;

/// One worker's lines.
#[derive(Default)]
pub(super) struct Text {
    /// Every word of every line, by this worker's own numbers.
    tokens: Vec<u32>,
    line_lengths: Vec<u32>,
}

impl Text {
    /// A collective.
    pub fn read(team: &mut Team, events: Events<Wordcount>) -> Result<(Self, Interner), AppError> {
        let (mut text, mut words) = (Self::default(), Interner::default());
        events.for_each(team, |event| {
            let start = text.tokens.len();
            text.tokens.extend(event.record.iter().map(|word| words.intern(word)));
            text.line_lengths.push((text.tokens.len() - start) as u32);
        })?;
        Ok((text, words))
    }

    /// `numbers` has the team's number for each of this worker's own.
    pub fn lines(&self, numbers: &[u32]) -> impl ExactSizeIterator<Item = Group> {
        let mut rest = &self.tokens[..];
        self.line_lengths.iter().map(move |&length| {
            let line;
            (line, rest) = rest.split_at(length as usize);
            line.iter().map(|&own| numbers[own as usize]).collect()
        })
    }
}
