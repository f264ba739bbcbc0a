//! Adds the pairs that a generation lacks to its counts.
//!
//! ```text
//! lines ─► NewWords ─broadcast─► Number ─► first pairs ─► Gains ─by word─► Counts ─► updates
//!   └───────────────────────────────┘
//! ```

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use engine::{AppError, Epochs, Generation, PerEpoch, SpeedDataflow, SpeedInput, Update};
use hashbrown::HashMap;
use operators::collectives::Collectives;
use operators::cooccurrence::{Cooccurrence, Group, Pair};
use operators::differential_dataflow::difference::Present;
use operators::differential_dataflow::{AsCollection, VecCollection};
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::vec::Map;
use operators::timely::dataflow::operators::{Concat, Exchange};

use super::Wordcount;
use super::checkpoint::{Lexicon, known_pairs};

pub struct LiveCounter {
    lexicon: Lexicon,
    is_known: Box<dyn Fn(Pair) -> bool>,
}

/// One worker's copy. All workers add the same words in the same order, so their numbers agree.
type SharedLexicon = Rc<RefCell<Lexicon>>;

/// A line's words: those that had a number when it was parsed, and the others.
#[derive(Clone, Default)]
struct Line {
    numbers: Vec<u32>,
    new_words: Vec<String>,
}

impl SpeedDataflow<Wordcount> for LiveCounter {
    fn open(_app: &Wordcount, generation: &Generation) -> Result<Self, AppError> {
        Ok(Self {
            lexicon: Lexicon::open(generation)?,
            is_known: Box::new(known_pairs(generation)?),
        })
    }

    fn build<'s>(self, input: SpeedInput<'s, Wordcount>) -> StreamVec<'s, u64, Update> {
        let lexicon = Rc::new(RefCell::new(self.lexicon));
        let known = Rc::clone(&lexicon);
        let lines = input.events.map(move |event| {
            let (words, mut line) = (&known.borrow().words, Line::default());
            for word in event.record.iter() {
                match words.find(word) {
                    Some(number) => line.numbers.push(number),
                    None => line.new_words.push(word.to_owned()),
                }
            }
            line
        });
        let pairs = number(lines, &input.epochs, Rc::clone(&lexicon)).first_pairs(self.is_known);
        let gains = gains(pairs, &input.epochs).exchange(|(word, _)| u64::from(*word));
        counts(gains, &input.epochs, lexicon)
    }
}

/// Tells all workers each epoch's new words, and yields each line as a group of numbers.
fn number<'s>(
    lines: StreamVec<'s, u64, Line>,
    epochs: &Epochs<'s>,
    lexicon: SharedLexicon,
) -> VecCollection<'s, u64, Group, Present> {
    enum Input {
        Line(Line),
        NewWords(Arc<BTreeSet<String>>),
    }
    let new_words = lines.clone().per_epoch(epochs, "NewWords", |_, lines, output| {
        let words = BTreeSet::from_iter(lines.into_iter().flat_map(|line| line.new_words));
        output.extend((!words.is_empty()).then_some(words));
    });
    let inputs = lines.map(Input::Line).concat(new_words.broadcast_shared().map(Input::NewWords));
    let groups = inputs.per_epoch(epochs, "Number", move |epoch, inputs, output| {
        let (words, mut lines, mut sets) =
            (&mut lexicon.borrow_mut().words, Vec::new(), Vec::new());
        for input in inputs {
            match input {
                Input::Line(line) => lines.push(line),
                Input::NewWords(set) => sets.push(set),
            }
        }
        sets.sort_unstable();
        sets.iter().flat_map(|set| set.iter()).for_each(|word| _ = words.find_or_add(word));
        for Line { numbers, new_words } in lines {
            let added = new_words.iter().map(|word| words.find_or_add(word));
            output.push((numbers.into_iter().chain(added).collect(), epoch.number, Present));
        }
    });
    groups.as_collection()
}

/// Yields once a frame how many partners each word has gained among this worker's pairs.
fn gains<'s>(
    pairs: VecCollection<'s, u64, Pair, Present>,
    epochs: &Epochs<'s>,
) -> StreamVec<'s, u64, (u32, u32)> {
    let mut gains = HashMap::<u32, u32>::new();
    pairs.per_epoch(epochs, "Gains", move |epoch, pairs, output| {
        for word in pairs.into_iter().flat_map(|(pair, _)| pair.members()) {
            *gains.entry(word).or_default() += 1;
        }
        if epoch.ends_frame {
            output.extend(std::mem::take(&mut gains));
        }
    })
}

fn counts<'s>(
    gains: StreamVec<'s, u64, (u32, u32)>,
    epochs: &Epochs<'s>,
    lexicon: SharedLexicon,
) -> StreamVec<'s, u64, Update> {
    let mut totals = HashMap::<u32, u32>::new();
    gains.per_epoch(epochs, "Counts", move |_, gains, output| {
        let (lexicon, mut changed) = (lexicon.borrow(), BTreeMap::new());
        for (word, gain) in gains {
            let total = totals.entry(word).or_insert_with(|| lexicon.count(word));
            *total = total.saturating_add(gain);
            changed.insert(word, *total);
        }
        let update = |(word, count)| Update::up(format!("{},{count}", lexicon.words.name(word)));
        output.extend(changed.into_iter().map(update));
    })
}
