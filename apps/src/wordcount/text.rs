//! Turns lines of words into groups of numbers that mean the same on every worker.

use engine::{AppError, Events};
use hashbrown::HashMap;
use operators::cooccurrence::Group;
use operators::team::Team;

use super::Wordcount;

/// One worker's lines.
pub(super) struct Text {
    /// Every word of every line, by this worker's own numbers.
    tokens: Vec<u32>,
    line_lengths: Vec<u32>,
    /// The team's id for each of those numbers.
    ids: Vec<u32>,
}

impl Text {
    /// Reads the events. `number` runs on worker 0 alone: given each worker's distinct words, it
    /// returns their ids in the same shape. A collective.
    pub fn read(
        team: &mut Team,
        events: Events<Wordcount>,
        number: impl FnOnce(Vec<Vec<String>>) -> Vec<Vec<u32>>,
    ) -> Result<Self, AppError> {
        let mut numbers = HashMap::<String, u32>::new();
        let (mut tokens, mut line_lengths) = (Vec::new(), Vec::new());
        events.for_each(team, |event| {
            let start = tokens.len();
            tokens.extend(event.record.iter().map(|word| {
                let next = numbers.len() as u32;
                *numbers.entry_ref(word).or_insert(next)
            }));
            line_lengths.push((tokens.len() - start) as u32);
        })?;

        let mut words = vec![String::new(); numbers.len()];
        for (word, number) in numbers {
            words[number as usize] = word;
        }
        let ids = team.gather(words).map(number);
        Ok(Self { tokens, line_lengths, ids: team.scatter(ids) })
    }

    pub fn lines(&self) -> impl ExactSizeIterator<Item = Group> {
        let mut rest = &self.tokens[..];
        self.line_lengths.iter().map(move |&length| {
            let line;
            (line, rest) = rest.split_at(length as usize);
            line.iter().map(|&number| self.ids[number as usize]).collect()
        })
    }
}
