//! The files of a generation: words in order with their counts, and the pairs behind the counts.

use std::collections::BTreeMap;

use engine::{AppError, Array, Artifacts, Generation};
use operators::cooccurrence::Pair;

/// Writes a generation. `words` and `pairs` are in order, and a word's place is its id.
pub(super) fn write(
    out: &mut Artifacts,
    words: &[String],
    counts: &[u32],
    pairs: &[Pair],
) -> Result<(), AppError> {
    out.array("words", words.concat().as_bytes())?;
    out.array("word_starts", &starts(words.iter().map(|word| word.len() as u64)))?;
    out.array("counts", counts)?;

    let mut lengths = vec![0; words.len()];
    let mut partners = Vec::with_capacity(pairs.len());
    for [lower, higher] in pairs.iter().map(|pair| pair.members()) {
        lengths[lower as usize] += 1;
        partners.push(higher);
    }
    out.array("partners", &partners)?;
    out.array("partner_starts", &starts(lengths))?;

    let counted = words.iter().zip(counts).filter(|(_, count)| **count > 0);
    out.json("model.json", &counted.collect::<BTreeMap<_, _>>())
}

/// Where each of some lists starts when they are joined, and where the last one ends.
fn starts(lengths: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

fn list<'a, T>(joined: &'a [T], starts: &[u64], index: usize) -> Option<&'a [T]> {
    joined.get(*starts.get(index)? as usize..*starts.get(index + 1)? as usize)
}

/// A generation's words and counts.
#[derive(Clone)]
pub(super) struct Lexicon {
    words: Array<u8>,
    starts: Array<u64>,
    counts: Array<u32>,
}

impl Lexicon {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        Ok(Self {
            words: generation.array("words")?,
            starts: generation.array("word_starts")?,
            counts: generation.array("counts")?,
        })
    }

    pub fn len(&self) -> u32 {
        self.counts.len() as u32
    }

    pub fn id(&self, word: &str) -> Option<u32> {
        let (words, starts) = (&*self.words, &*self.starts);
        let (mut low, mut high) = (0, self.counts.len());
        while low < high {
            let middle = low.midpoint(high);
            match list(words, starts, middle)?.cmp(word.as_bytes()) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle as u32),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// The word with this id, and its count.
    pub fn entry(&self, id: u32) -> Option<(&str, u32)> {
        let word = str::from_utf8(list(&self.words, &self.starts, id as usize)?).ok()?;
        Some((word, *self.counts.get(id as usize)?))
    }
}

/// A generation's pairs: for each word, its partners of higher id, in order.
pub(super) struct KnownPairs {
    partners: Array<u32>,
    starts: Array<u64>,
}

impl KnownPairs {
    pub fn open(generation: &Generation) -> Result<Self, AppError> {
        let starts = generation.array("partner_starts")?;
        Ok(Self { partners: generation.array("partners")?, starts })
    }

    pub fn contains(&self, pair: Pair) -> bool {
        let [lower, higher] = pair.members();
        list(&self.partners, &self.starts, lower as usize)
            .is_some_and(|partners| partners.binary_search(&higher).is_ok())
    }
}
