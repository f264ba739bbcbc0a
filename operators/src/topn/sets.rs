//! Sets of items: lasting ones such as a tag's, and the mask that one query searches.

use std::iter;

use super::codes::{BLOCKS, STRIPE};

/// An item's place in the order of the scan. It lasts as long as its [`Items`](super::Items).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(super) u32);

/// For sets over any other dense numbers.
impl From<u32> for Slot {
    fn from(number: u32) -> Self {
        Self(number)
    }
}

impl From<Slot> for u32 {
    fn from(slot: Slot) -> Self {
        slot.0
    }
}

impl Slot {
    fn word(self) -> usize {
        (self.0 / u32::BITS) as usize
    }

    fn bit(self) -> u32 {
        1 << (self.0 % u32::BITS)
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(super) fn bits(mut word: u32) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        position
    })
}

/// So many words are counted together, which skips the empty parts of a sparse mask.
const RUN: usize = 128;

#[inline(always)]
fn count_bits(words: &[u32]) -> usize {
    match words.iter().fold(0, |any, word| any | word) {
        0 => 0,
        _ => words.iter().map(|word| word.count_ones()).sum::<u32>() as usize,
    }
}

/// A bit for each slot: the items that a query may return.
#[derive(Clone, Debug, Default)]
pub struct Mask(Vec<u32>);

impl Mask {
    /// The slots below `count`.
    pub fn first(count: usize) -> Self {
        let mut mask = Mask(vec![u32::MAX; count / 32]);
        (count / 32 * 32..count).for_each(|slot| mask.insert(Slot(slot as u32)));
        mask
    }

    /// Whether `slot` is in the mask.
    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0.get(slot.word()).is_some_and(|word| word & slot.bit() != 0)
    }

    /// Adds `slot`.
    #[inline]
    pub fn insert(&mut self, slot: Slot) {
        if self.0.len() <= slot.word() {
            self.0.resize(slot.word() + 1, 0);
        }
        self.0[slot.word()] |= slot.bit();
    }

    /// Takes `slot` out.
    #[inline]
    pub fn remove(&mut self, slot: Slot) {
        if let Some(word) = self.0.get_mut(slot.word()) {
            *word &= !slot.bit();
        }
    }

    /// Takes out every slot of `set`.
    pub fn remove_all(&mut self, set: &SlotSet) {
        match &set.0 {
            Members::Few(slots) => slots.iter().for_each(|&slot| self.remove(slot)),
            Members::Many(mask) => self.0.iter_mut().zip(&mask.0).for_each(|(a, b)| *a &= !b),
        }
    }

    /// Keeps only the slots that are in at least one of `sets`.
    pub fn keep_any<'a>(&mut self, sets: impl IntoIterator<Item = &'a SlotSet>) {
        let mut union = Mask(vec![0; self.0.len()]);
        for set in sets {
            match &set.0 {
                Members::Few(slots) => slots.iter().for_each(|&slot| union.insert(slot)),
                Members::Many(mask) => union.0.iter_mut().zip(&mask.0).for_each(|(a, b)| *a |= b),
            }
        }
        self.0.iter_mut().zip(&union.0).for_each(|(a, b)| *a &= b);
    }

    /// Keeps only the slots that `other` has too.
    pub fn keep_all(&mut self, other: &Mask) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= b);
    }

    /// Keeps, of each block of 32 slots that has any, those whose bits `keep` gives for its number.
    #[inline]
    pub fn keep_by_block(&mut self, keep: impl Fn(usize) -> u32) {
        let used = self.0.iter_mut().enumerate().filter(|(_, word)| **word != 0);
        used.for_each(|(block, word)| *word &= keep(block));
    }

    /// The slot that so many others precede.
    pub fn nth(&self, mut skipped: usize) -> Option<Slot> {
        for (run, words) in self.0.chunks(RUN).enumerate() {
            if let Some(left) = skipped.checked_sub(count_bits(words)) {
                skipped = left;
                continue;
            }
            let words = (run * RUN..).zip(words);
            let mut slots = words.flat_map(|(at, &word)| bits(word).map(move |bit| at * 32 + bit));
            return slots.nth(skipped).map(|slot| Slot(slot as u32));
        }
        None
    }

    /// The number of slots.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.chunks(RUN).map(count_bits).sum()
    }

    /// The slots, in order.
    #[inline(always)]
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let words = self.0.iter().enumerate();
        words.flat_map(|(at, &word)| bits(word).map(move |bit| Slot((at * 32 + bit) as u32)))
    }

    /// Whether any slot of a stripe is in the mask.
    #[inline(always)]
    pub(super) fn touches_stripe(&self, stripe: usize) -> bool {
        self.0.iter().skip(stripe * (STRIPE / 32)).take(BLOCKS).any(|&word| word != 0)
    }

    /// The bits of one block.
    #[inline(always)]
    pub(super) fn block(&self, block: usize) -> u32 {
        self.0.get(block).copied().unwrap_or(0)
    }
}

/// A set that takes four bytes a member, or a bit a slot once that is less.
#[derive(Clone, Debug)]
pub struct SlotSet(Members);

#[derive(Clone, Debug)]
enum Members {
    /// In order.
    Few(Vec<Slot>),
    Many(Mask),
}

impl Default for SlotSet {
    fn default() -> Self {
        SlotSet(Members::Few(Vec::new()))
    }
}

impl SlotSet {
    /// A list this short is kept whatever its slots, since later ones may lie far apart.
    const ALWAYS_FEW: usize = 256;

    /// Adds `slot`.
    pub fn insert(&mut self, slot: Slot) {
        match &mut self.0 {
            Members::Many(mask) => mask.insert(slot),
            Members::Few(slots) => {
                if let Err(at) = slots.binary_search(&slot) {
                    slots.insert(at, slot);
                }
                if slots.len() > Self::ALWAYS_FEW.max(slots[slots.len() - 1].word()) {
                    let mut mask = Mask::default();
                    slots.iter().rev().for_each(|&slot| mask.insert(slot));
                    self.0 = Members::Many(mask);
                }
            }
        }
    }

    /// Takes `slot` out.
    pub fn remove(&mut self, slot: Slot) {
        match &mut self.0 {
            Members::Many(mask) => mask.remove(slot),
            Members::Few(slots) => {
                if let Ok(at) = slots.binary_search(&slot) {
                    slots.remove(at);
                }
            }
        }
    }

    /// Whether `slot` is a member.
    pub fn contains(&self, slot: Slot) -> bool {
        match &self.0 {
            Members::Many(mask) => mask.contains(slot),
            Members::Few(slots) => slots.binary_search(&slot).is_ok(),
        }
    }

    /// The members, in order.
    pub fn slots(&self) -> Box<dyn Iterator<Item = Slot> + '_> {
        match &self.0 {
            Members::Many(mask) => Box::new(mask.slots()),
            Members::Few(slots) => Box::new(slots.iter().copied()),
        }
    }

    /// The number of members.
    pub fn count(&self) -> usize {
        match &self.0 {
            Members::Many(mask) => mask.count(),
            Members::Few(slots) => slots.len(),
        }
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        match &self.0 {
            Members::Many(mask) => mask.0.iter().all(|&word| word == 0),
            Members::Few(slots) => slots.is_empty(),
        }
    }

    /// The bytes that the members take.
    #[cfg(test)]
    pub(super) fn bytes(&self) -> usize {
        match &self.0 {
            Members::Many(mask) => mask.0.capacity() * size_of::<u32>(),
            Members::Few(slots) => slots.capacity() * size_of::<Slot>(),
        }
    }
}
