//! Adds the pairs that a generation lacks to its counts.

use std::collections::BTreeSet;

use engine::{AppError, Events, Frame, Generation, Quality, Speed};
use hashbrown::HashMap;
use operators::cooccurrence::PairFinder;
use operators::team::Team;

use super::Wordcount;
use super::checkpoint::{KnownPairs, Lexicon};
use super::text::Text;

/// One worker's part of a run. All workers find pairs; worker 0 numbers words and keeps the tally.
pub struct LiveCounter {
    finder: PairFinder,
    vocabulary: Vocabulary,
    /// By id, the partners that each word has gained since the generation.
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
        let (known, lexicon) = (KnownPairs::open(generation)?, Lexicon::open(generation)?);
        Ok(Self {
            finder: PairFinder::install(team, move |pair| known.contains(pair)),
            vocabulary: Vocabulary { lexicon, new_ids: HashMap::new(), new_words: Vec::new() },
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
        let text = Text::read(team, events, |by_worker| {
            let number =
                |words: Vec<_>| words.into_iter().map(|word| self.vocabulary.id(word)).collect();
            by_worker.into_iter().map(number).collect()
        })?;
        let mut gains = HashMap::<u32, u32>::new();
        for id in self.finder.advance(team, text.lines()).iter().flat_map(|pair| pair.members()) {
            *gains.entry(id).or_default() += 1;
        }
        for (id, gain) in team.gather(Vec::from_iter(gains)).into_iter().flatten().flatten() {
            *self.gained.entry(id).or_default() += gain;
            self.touched.insert(id);
        }
        Ok(())
    }

    fn emit(&mut self, _team: &mut Team, frame: &mut Frame) {
        for id in std::mem::take(&mut self.touched) {
            let (word, count) = self.vocabulary.entry(id);
            frame.up(&format!("{word},{}", count.saturating_add(self.gained[&id])));
        }
    }
}

/// The generation's words, and after them those that came later.
struct Vocabulary {
    lexicon: Lexicon,
    new_ids: HashMap<String, u32>,
    new_words: Vec<String>,
}

impl Vocabulary {
    fn id(&mut self, word: String) -> u32 {
        self.lexicon.id(&word).unwrap_or_else(|| {
            *self.new_ids.entry(word).or_insert_with_key(|word| {
                self.new_words.push(word.clone());
                self.lexicon.len() + self.new_words.len() as u32 - 1
            })
        })
    }

    /// The word with this id, and its count in the generation.
    fn entry(&self, id: u32) -> (&str, u32) {
        let new_word = || (self.new_words[(id - self.lexicon.len()) as usize].as_str(), 0);
        self.lexicon.entry(id).unwrap_or_else(new_word)
    }
}
