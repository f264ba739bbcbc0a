//! Adds the pairs that a generation lacks to its counts.

use std::collections::BTreeSet;

use engine::{AppError, Events, Frame, Generation, Quality, Speed};
use hashbrown::HashMap;
use operators::cooccurrence::PairFinder;
use operators::team::Team;

use super::Wordcount;
use super::checkpoint::{Lexicon, known_pairs};
use super::text::Text;
use crate::ids::Names;

/// One worker's part of a run. All workers find pairs; worker 0 numbers words and keeps the tally.
pub struct LiveCounter {
    finder: PairFinder,
    lexicon: Lexicon,
    /// The partners that each word has gained since the generation.
    gained: HashMap<u32, u32>,
    touched: BTreeSet<u32>,
}

impl Speed<Wordcount> for LiveCounter {
    fn open(
        _app: &Wordcount,
        team: &mut Team,
        generation: &Generation,
        _erased: &[String],
    ) -> Result<Self, AppError> {
        let (known, lexicon) = (known_pairs(generation)?, Lexicon::open(generation)?);
        Ok(Self {
            finder: PairFinder::install(team, Box::new(known)),
            lexicon,
            gained: HashMap::new(),
            touched: BTreeSet::new(),
        })
    }

    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<Wordcount>,
        _quality: &mut Quality,
    ) -> Result<(), AppError> {
        let (text, words) = Text::read(team, events)?;
        let number = |words: Names| {
            Vec::from_iter(words.iter().map(|word| self.lexicon.words.find_or_add(word)))
        };
        let numbers =
            team.gather(words.into_names()).map(|all| all.into_iter().map(number).collect());
        let numbers = team.scatter(numbers);
        let mut gains = HashMap::<u32, u32>::new();
        for word in
            self.finder.advance(team, text.lines(&numbers)).iter().flat_map(|pair| pair.members())
        {
            *gains.entry(word).or_default() += 1;
        }
        for (word, gain) in team.gather(Vec::from_iter(gains)).into_iter().flatten().flatten() {
            *self.gained.entry(word).or_default() += gain;
            self.touched.insert(word);
        }
        Ok(())
    }

    fn emit(&mut self, _team: &mut Team, frame: &mut Frame) {
        for word in std::mem::take(&mut self.touched) {
            let count = self.lexicon.count(word).saturating_add(self.gained[&word]);
            frame.up(&format!("{},{count}", self.lexicon.words.name(word)));
        }
    }
}
