//! The items that are searched: an index that never changes, and an overlay of later changes.

use std::num::NonZero;
use std::ops::Deref;
use std::sync::Arc;
use std::thread;

use bytemuck::{cast_slice, cast_slice_mut};
use foldhash::HashMap;

use super::codes::{Layout, STRIPE, length};
use super::passes::Passes;
use super::{Hit, Mask, Query, Slot};

/// The index of `vectors`, which holds one row of `features` finite values after another.
///
/// It is one plain array, a byte for each value and 16 for each item, that [`Items::new`] uses as
/// it is. The scan is fastest when the array starts on a 64-byte boundary.
///
/// # Panics
///
/// If `features` is 0.
pub fn build_index(vectors: &[f32], features: usize) -> Vec<u64> {
    let layout = Layout { features };
    let mut order: Vec<(f64, u32)> = vectors.chunks_exact(features).map(length).zip(0..).collect();
    order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));

    let mut index = vec![0; index_words(layout, order.len())];
    let (stripes, slots) = index.split_at_mut(layout.words(order.len()));
    let slots: &mut [u32] = cast_slice_mut(slots);
    for (slot, &(_, row)) in order.iter().enumerate() {
        layout.write(stripes, slot, row, &vectors[row as usize * features..][..features]);
        slots[row as usize] = slot as u32;
    }
    index
}

/// The stripes, longest items first, and then each row's slot.
fn index_words(layout: Layout, items: usize) -> usize {
    layout.words(items) + items.div_ceil(2)
}

/// An index was given with other vectors than it was built from.
#[derive(Debug, thiserror::Error)]
#[error(
    "a top-N index of {words} words does not fit {values} values of {features} features; \
     build the model again"
)]
pub struct IndexMismatch {
    words: usize,
    values: usize,
    features: usize,
}

type Array<T> = Arc<dyn Deref<Target = [T]> + Send + Sync>;

/// Item vectors by row, ready for searching and open to changes. A clone shares the index.
#[derive(Clone)]
pub struct Items {
    pub(super) layout: Layout,
    vectors: Array<f32>,
    pub(super) index: Array<u64>,
    /// Rows in the index. Later rows are their own slots.
    pub(super) indexed: usize,
    /// How many of them a search by dot product looks at, once its list is full.
    pub(super) sampled: usize,
    pub(super) overlay: Overlay,
    /// For each later row, what orders it among equal scores.
    tiebreaks: Vec<u32>,
    /// The slots that have a vector.
    live: Mask,
    pub(super) passes: Passes<Query, Vec<Hit>>,
}

/// Vectors that were set after the index was built, coded like it but in order of arrival.
#[derive(Clone, Default)]
pub(super) struct Overlay {
    entries: HashMap<u32, u32>,
    pub slots: Vec<Slot>,
    /// The same slots: the scan of the index skips them.
    pub covered: Mask,
    pub vectors: Vec<f32>,
    pub stripes: Vec<u64>,
}

impl Items {
    /// Takes `vectors` and their [`build_index`] without reading either, so both may be mapped.
    pub fn new(
        features: usize,
        vectors: impl Deref<Target = [f32]> + Send + Sync + 'static,
        index: impl Deref<Target = [u64]> + Send + Sync + 'static,
    ) -> Result<Self, IndexMismatch> {
        let (layout, values, words) = (Layout { features }, vectors.len(), index.len());
        let indexed = values
            .checked_div(features)
            .filter(|&rows| rows * features == values && index_words(layout, rows) == words)
            .ok_or(IndexMismatch { words, values, features })?;
        Ok(Items {
            layout,
            vectors: Arc::new(vectors),
            index: Arc::new(index),
            indexed,
            sampled: indexed,
            overlay: Overlay::default(),
            tiebreaks: Vec::new(),
            live: Mask::first(indexed),
            passes: Passes::new(thread::available_parallelism().map_or(1, NonZero::get)),
        })
    }

    /// Gives up exactness for speed: a search by dot product with a full list ends after the
    /// longest `rate` of the indexed items. Length says nothing of a cosine, so those stay exact.
    #[must_use]
    pub fn sampling(mut self, rate: f64) -> Self {
        self.sampled = (self.indexed as f64 * rate).ceil() as usize;
        self
    }

    /// The length of every vector.
    pub fn features(&self) -> usize {
        self.layout.features
    }

    /// The number of rows, with and without a vector.
    pub fn rows(&self) -> usize {
        self.indexed + self.tiebreaks.len()
    }

    /// The items that have a vector: the mask of an unfiltered query.
    pub fn all(&self) -> Mask {
        self.live.clone()
    }

    /// All rows, also those that have no vector. A query must not allow these.
    pub fn every_row(&self) -> Mask {
        Mask::first(self.rows())
    }

    /// The slot by which masks and sets know `row`.
    #[inline]
    pub fn slot(&self, row: u32) -> Slot {
        if row as usize >= self.indexed {
            return Slot(row);
        }
        Slot(cast_slice(&self.index[self.layout.words(self.indexed)..])[row as usize])
    }

    /// The row in `slot`.
    pub fn row(&self, slot: Slot) -> u32 {
        match slot.0 as usize {
            at if at < self.indexed => {
                self.layout.stripe(&self.index, at / STRIPE).0.rows[at % STRIPE]
            }
            _ => slot.0,
        }
    }

    /// The vector of `row`, if it has one.
    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        let slot = self.slot(row);
        self.live.contains(slot).then(|| match self.overlay.covered.contains(slot) {
            true => self.nth(&self.overlay.vectors, self.overlay.entries[&row] as usize),
            false => self.indexed_vector(row),
        })
    }

    /// Adds a row without a vector. Among equal scores, added rows follow the indexed ones in
    /// order of `tiebreak`; a hash of the id makes answers independent of the order of arrival.
    pub fn add_row(&mut self, tiebreak: u32) -> u32 {
        self.tiebreaks.push(tiebreak);
        (self.rows() - 1) as u32
    }

    /// Gives `row` a vector of finite values.
    ///
    /// # Panics
    ///
    /// If there is no such row, or the vector has another length.
    pub fn set(&mut self, row: u32, vector: &[f32]) {
        assert!((row as usize) < self.rows() && vector.len() == self.features());
        let (slot, layout) = (self.slot(row), self.layout);
        let Overlay { entries, slots, covered, vectors, stripes } = &mut self.overlay;
        let entry = *entries.entry(row).or_insert_with(|| {
            slots.push(slot);
            covered.insert(slot);
            vectors.resize(slots.len() * layout.features, 0.0);
            stripes.resize(layout.words(slots.len()), 0);
            (slots.len() - 1) as u32
        }) as usize;
        vectors[entry * layout.features..][..layout.features].copy_from_slice(vector);
        layout.write(stripes, entry, row, vector);
        self.live.insert(slot);
    }

    /// Takes away the vector of `row`.
    pub fn unset(&mut self, row: u32) {
        self.live.remove(self.slot(row));
    }

    #[inline(always)]
    pub(super) fn indexed_vector(&self, row: u32) -> &[f32] {
        self.nth(self.indexed_vectors(), row as usize)
    }

    #[inline(always)]
    pub(super) fn indexed_vectors(&self) -> &[f32] {
        &self.vectors
    }

    #[inline(always)]
    fn nth<'a>(&self, vectors: &'a [f32], number: usize) -> &'a [f32] {
        &vectors[number * self.features()..][..self.features()]
    }

    /// Of two equal scores, the one with the lower rank comes first.
    #[inline(always)]
    pub(super) fn rank(&self, slot: Slot) -> u64 {
        match (slot.0 as usize).checked_sub(self.indexed) {
            None => slot.0.into(),
            Some(added) => 1 << 32 | u64::from(self.tiebreaks[added]),
        }
    }
}
