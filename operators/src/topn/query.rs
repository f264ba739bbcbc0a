//! Queries and their results.

use super::Mask;

/// What is ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The dot product.
    Dot,
    /// The cosine of the angle; 0 where either vector is zero.
    Cosine,
}

/// A search of [`Items`](super::Items).
#[derive(Clone, Debug)]
pub struct Query {
    /// As long as the items' vectors. Nothing matches one that is not finite.
    pub vector: Vec<f32>,
    /// What is ranked.
    pub metric: Metric,
    /// The most items to return.
    pub count: usize,
    /// [`Items::all`](super::Items::all), or a part of it.
    pub allowed: Mask,
}

/// An item of an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// Which item.
    pub row: u32,
    /// Its exact score.
    pub score: f64,
}

/// A change of scores before ranking.
#[derive(Clone, Copy)]
pub struct Rescore<'a> {
    /// Maps a row and its score to the new score. NaN drops the item.
    pub score: &'a dyn Fn(u32, f64) -> f64,
    /// Whether a new score can exceed the old. If so no bound holds, and every item is scored.
    pub may_raise: bool,
}
