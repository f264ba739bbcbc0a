//! Finds every pair of words in all of history.

use engine::{AppError, Artifacts, Build, Events, Params, Progress, Rows, Trainer};
use operators::cooccurrence::{Pair, PairFinder};
use operators::team::{Pending, Team};

use super::text::Text;
use super::{Wordcount, checkpoint};
use crate::ids::Numbering;

/// One worker's part of a build.
pub struct Counter {
    text: Text,
    words: Numbering,
}

impl Trainer<Wordcount> for Counter {
    type Fitted = Vec<Pair>;

    fn load(
        _app: &Wordcount,
        team: &mut Team,
        _build: &Build,
        events: Events<Wordcount>,
    ) -> Result<Self, AppError> {
        let (text, words) = Text::read(team, events)?;
        Ok(Self { text, words: words.number(team) })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        _params: &Params,
        _rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Vec<Pair>>, AppError> {
        let lines = self.text.lines(&self.words.numbers);
        let total = lines.len();
        let lines = lines.enumerate().map(|(done, line)| {
            if done % 4096 == 0 {
                progress.set(done, total);
            }
            line
        });
        Ok(Pending::ready(PairFinder::install(team, Box::new(|_| false)).advance(team, lines)))
    }

    fn publish(
        self,
        team: &mut Team,
        pairs: Vec<Pair>,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let (Some(by_worker), Some(out)) = (team.gather(pairs), out) else { return Ok(()) };
        let mut pairs: Vec<Pair> = by_worker.into_iter().flatten().collect();
        // Each worker's pairs are in order, and the stable sort merges such runs.
        pairs.sort();
        let mut counts = vec![0; self.words.count];
        for id in pairs.iter().flat_map(|pair| pair.members()) {
            counts[id as usize] += 1;
        }
        checkpoint::write(out, &self.words.names, &counts, &pairs)
    }
}
