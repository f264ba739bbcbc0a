//! Choosing a few distinct points from those of all workers.

use serde::{Deserialize, Serialize};

use super::DenseRows;

/// The distinct points with the lowest keys seen so far.
///
/// The contents do not depend on how the points were spread over pools that are later merged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pool {
    capacity: usize,
    /// Ascending by key.
    entries: Vec<(f64, Vec<f64>)>,
}

impl Pool {
    pub(super) fn new(capacity: usize) -> Self {
        Pool { capacity, entries: Vec::new() }
    }

    /// A key must be below this to get in.
    #[inline]
    pub(super) fn threshold(&self) -> f64 {
        match self.entries.last() {
            _ if self.entries.len() < self.capacity => f64::INFINITY,
            Some((key, _)) => *key,
            None => f64::NEG_INFINITY,
        }
    }

    #[inline]
    pub(super) fn offer(&mut self, key: f64, point: &[f64]) {
        if key < self.threshold() {
            self.insert(key, point);
        }
    }

    pub(super) fn merge(&mut self, other: &Pool) {
        other.entries.iter().for_each(|(key, point)| self.offer(*key, point));
    }

    /// The points, lowest key first.
    pub(super) fn rows(&self, width: usize) -> DenseRows {
        DenseRows::collect(width, self.entries.iter().map(|(_, point)| point.as_slice()))
    }

    fn insert(&mut self, key: f64, point: &[f64]) {
        match self.entries.iter().position(|(_, held)| held == point) {
            Some(twin) if self.entries[twin].0 <= key => return,
            Some(twin) => drop(self.entries.remove(twin)),
            None => self.entries.truncate(self.capacity - 1),
        }
        let place = self.entries.partition_point(|(held, _)| *held <= key);
        self.entries.insert(place, (key, point.to_vec()));
    }
}
