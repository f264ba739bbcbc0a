//! Finds every pair of words in all of history.

use engine::{AppError, Artifacts, Build, Events, Params, Progress, Rows, Shards, Trainer};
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
        self.publish_shards(team, pairs, &mut out.into())
    }

    fn publish_shards(
        self,
        team: &mut Team,
        pairs: Vec<Pair>,
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        drop(self.text);
        let mut counts = vec![0; self.words.count];
        for id in pairs.iter().flat_map(|pair| pair.members()) {
            counts[id as usize] += 1;
        }
        let (counts, pairs) = (team.all_sum(counts), team.sort_by_key(pairs, |&pair| pair));
        checkpoint::write_pairs(team, shards, pairs)?;
        shards
            .artifacts(team)
            .map_or(Ok(()), |out| checkpoint::write_words(out, &self.words.names, &counts))
    }
}
