//! Searches items by the dot product of their vectors.

use operators::topn::{Items, Mask, Metric, Query, Rescore, build_index};

use crate::best::Scored;

/// Only so many items are searched, the most popular ones, which bounds the cost of a request.
/// The others have too few events for a good vector, and are found by counts and content.
pub(crate) const SEARCHED: usize = 32_768;

#[derive(Clone)]
pub(crate) struct VectorIndex {
    items: Vec<u32>,
    search: Items,
}

impl VectorIndex {
    /// `append` writes an item's `width` values.
    pub fn new(items: &[u32], width: usize, append: impl Fn(u32, &mut Vec<f32>)) -> Self {
        let mut vectors = Vec::with_capacity(items.len() * width);
        items.iter().for_each(|&item| append(item, &mut vectors));
        let index = build_index(&vectors, width);
        let search = Items::new(width, vectors, index).expect("the index is of these vectors");
        Self { items: items.to_vec(), search }
    }

    /// As [`Self::best`], and faster where few items pass.
    pub fn best_of_few(
        &self,
        vector: &[f32],
        count: usize,
        keep: &impl Fn(u32) -> bool,
    ) -> Vec<Scored> {
        let mut allowed = Mask::default();
        let kept = (0..).zip(&self.items).filter(|&(_, &item)| keep(item));
        kept.for_each(|(row, _)| allowed.insert(self.search.slot(row)));
        self.best_among(allowed, vector, count, &|_| true)
    }

    pub fn best(&self, vector: &[f32], count: usize, keep: &dyn Fn(u32) -> bool) -> Vec<Scored> {
        self.best_among(self.search.all(), vector, count, keep)
    }

    fn best_among(
        &self,
        allowed: Mask,
        vector: &[f32],
        count: usize,
        keep: &dyn Fn(u32) -> bool,
    ) -> Vec<Scored> {
        if count == 0 || vector.iter().all(|&value| value == 0.0) {
            return Vec::new();
        }
        let query = Query { vector: vector.to_vec(), metric: Metric::Dot, count, allowed };
        let score = |row: u32, score| if keep(self.items[row as usize]) { score } else { f64::NAN };
        let hits = self.search.search_rescored(query, Rescore { score: &score, may_raise: false });
        let scored = hits
            .iter()
            .map(|hit| Scored { item: self.items[hit.row as usize], score: hit.score as f32 });
        scored.collect()
    }
}
