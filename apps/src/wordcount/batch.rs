//! Finds every pair of words in all of history.

use engine::{AppError, Artifacts, Build, Events, Params, Progress, Rows, Trainer};
use operators::cooccurrence::{Pair, PairFinder};
use operators::team::{Pending, Team};

use super::text::Text;
use super::{Wordcount, checkpoint};

/// One worker's part of a build.
pub struct Counter {
    text: Text,
    /// All words in order, so that an id does not depend on the workers. Only worker 0 has them.
    words: Vec<String>,
}

impl Trainer<Wordcount> for Counter {
    type Fitted = Vec<Pair>;

    fn load(
        _app: &Wordcount,
        team: &mut Team,
        _build: &Build,
        events: Events<Wordcount>,
    ) -> Result<Self, AppError> {
        let mut words = Vec::new();
        let text = Text::read(team, events, |by_worker| {
            let mut ids: Vec<_> = by_worker.iter().map(|words| vec![0; words.len()]).collect();
            let places = by_worker.into_iter().zip(&mut ids);
            let mut places: Vec<_> =
                places.flat_map(|(words, ids)| words.into_iter().zip(ids)).collect();
            places.sort_unstable();
            for (word, id) in places {
                if words.last() != Some(&word) {
                    words.push(word);
                }
                *id = words.len() as u32 - 1;
            }
            ids
        })?;
        Ok(Self { text, words })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        _params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Vec<Pair>>, AppError> {
        // Counts are exact, so there is nothing to score.
        if rows == Rows::Training {
            return Ok(Pending::ready(Vec::new()));
        }
        let lines = self.text.lines();
        let total = lines.len();
        let lines = lines.enumerate().map(|(done, line)| {
            if done % 4096 == 0 {
                progress.set(done, total);
            }
            line
        });
        Ok(Pending::ready(PairFinder::install(team, |_| false).advance(team, lines)))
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
        let mut counts = vec![0; self.words.len()];
        for id in pairs.iter().flat_map(|pair| pair.members()) {
            counts[id as usize] += 1;
        }
        checkpoint::write(out, &self.words, &counts, &pairs)
    }
}
