//! The files of a generation: words in order with their counts, and the pairs behind the counts.

use engine::{AppError, Array, Artifacts, Generation, Shards};
use operators::cooccurrence::Pair;
use operators::team::Team;

use crate::ids::{Ids, Names};

/// Writes every worker's consecutive `pairs`, which are in order. A collective.
pub(super) fn write_pairs(
    team: &mut Team,
    shards: &mut Shards,
    pairs: Vec<Pair>,
) -> Result<(), AppError> {
    shards.array(team, "pairs", bytemuck::cast_vec::<_, u64>(pairs))
}

/// Writes a generation that knows no pair.
pub(super) fn write_without_pairs(
    out: &mut Artifacts,
    words: &Names,
    counts: &[u32],
) -> Result<(), AppError> {
    out.array::<u64>("pairs", &[])?;
    write_words(out, words, counts)
}

/// `words` are in order, and a word's place is its number.
pub(super) fn write_words(
    out: &mut Artifacts,
    words: &Names,
    counts: &[u32],
) -> Result<(), AppError> {
    words.write(out, "word")?;
    out.array("counts", counts)?;
    let counted = words.iter().zip(counts).filter(|(_, count)| **count > 0);
    out.json("model.json", &std::collections::BTreeMap::from_iter(counted))
}

/// A generation's words and counts. Later words are added with a count of 0.
#[derive(Clone)]
pub(super) struct Lexicon {
    pub words: Ids,
    counts: Array<u32>,
}

impl Lexicon {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        Ok(Self { words: Ids::open(generation, "word")?, counts: generation.array("counts")? })
    }

    pub fn count(&self, word: u32) -> u32 {
        self.counts.get(word as usize).copied().unwrap_or(0)
    }
}

/// Tells whether a generation has a pair.
pub(super) fn known_pairs(
    generation: &Generation,
) -> Result<impl Fn(Pair) -> bool + use<>, AppError> {
    let pairs: Array<u64> = generation.array("pairs")?;
    Ok(move |pair| pairs.binary_search(&bytemuck::cast(pair)).is_ok())
}
