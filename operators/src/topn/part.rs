//! Where an item's row, length and vector lie.

use super::codes::STRIPE;
use super::{Items, Slot};
use crate::simd::Integers;

/// The index or the overlay.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub items: &'a Items,
    pub stripes: &'a [u64],
    vectors: &'a [f32],
    /// The overlay's slots. In the index an entry's number is its slot, and vectors lie by row.
    pub slots: Option<&'a [Slot]>,
}

impl<'a> Part<'a> {
    pub fn index(items: &'a Items) -> Self {
        let stripes = &items.index[..items.layout.words(items.indexed)];
        Part { items, stripes, vectors: items.indexed_vectors(), slots: None }
    }

    pub fn overlay(items: &'a Items) -> Self {
        let overlay = &items.overlay;
        Part {
            items,
            stripes: &overlay.stripes,
            vectors: &overlay.vectors,
            slots: Some(&overlay.slots),
        }
    }

    /// None for the padding of the last stripe.
    #[inline(always)]
    pub fn slot(self, entry: usize) -> Option<Slot> {
        match self.slots {
            None => (entry < self.items.indexed).then_some(Slot(entry as u32)),
            Some(slots) => slots.get(entry).copied(),
        }
    }

    /// An entry's row, length and vector.
    #[inline(always)]
    pub fn entry(self, entry: usize) -> (u32, f64, &'a [f32]) {
        let (head, _) = self.items.layout.stripe(self.stripes, entry / STRIPE);
        let (row, features) = (head.rows[entry % STRIPE], self.items.features());
        let number = if self.slots.is_some() { entry } else { row as usize };
        (row, head.lengths[entry % STRIPE], &self.vectors[number * features..][..features])
    }

    #[inline(always)]
    pub fn prefetch_entry(self, lanes: impl Integers, entry: usize) {
        let (head, _) = self.items.layout.stripe(self.stripes, entry / STRIPE);
        lanes.prefetch((&raw const head.rows[entry % STRIPE]).cast());
        lanes.prefetch((&raw const head.lengths[entry % STRIPE]).cast());
    }

    #[inline(always)]
    pub fn prefetch_vector(self, lanes: impl Integers, entry: usize) {
        let (_, _, vector) = self.entry(entry);
        for value in vector.iter().step_by(16).chain(vector.last()) {
            lanes.prefetch((&raw const *value).cast());
        }
    }
}
