//! Rows in order of a number that keeps changing, such as items by their count of users.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::float_key::{float_key, key_float};

/// A number for each row of a generation, and later changes. The top is read without a scan.
#[derive(Clone)]
pub(crate) struct Ranking {
    stored: Arc<Stored>,
    changed: HashMap<u32, Rank>,
    changed_in_order: BTreeSet<Rank>,
}

struct Stored {
    rows: u32,
    value: Box<dyn Fn(u32) -> f64 + Send + Sync>,
    /// Sorted when first asked for, so that a server starts without it.
    in_order: OnceLock<Vec<u32>>,
}

/// Orders rows by falling value. Among equals the stored rows come first, by number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    value: Reverse<u64>,
    tiebreak: u64,
    row: u32,
}

impl Rank {
    fn new(row: u32, value: f64, tiebreak: u64) -> Self {
        Self { value: Reverse(float_key(value)), tiebreak, row }
    }

    fn entry(self) -> (u32, f64) {
        (self.row, key_float(self.value.0))
    }
}

impl Stored {
    fn rank(&self, row: u32) -> Rank {
        Rank::new(row, (self.value)(row), row.into())
    }

    fn in_order(&self) -> &[u32] {
        self.in_order.get_or_init(|| {
            let mut ranks: Vec<_> = (0..self.rows).map(|row| self.rank(row)).collect();
            ranks.sort_unstable();
            ranks.iter().map(|rank| rank.row).collect()
        })
    }
}

impl Ranking {
    /// Starts from the `value` of each of a generation's `rows`.
    pub fn new(rows: usize, value: impl Fn(u32) -> f64 + Send + Sync + 'static) -> Self {
        let stored =
            Stored { rows: rows as u32, value: Box::new(value), in_order: OnceLock::new() };
        Self { stored: stored.into(), changed: HashMap::default(), changed_in_order: [].into() }
    }

    /// The value of `row`, unless it is new and was never given one.
    pub fn get(&self, row: u32) -> Option<f64> {
        self.rank(row).map(|rank| rank.entry().1)
    }

    /// Sets the value of `row`. `tiebreak` orders it among equals if it is not a stored one.
    pub fn set(&mut self, row: u32, value: f64, tiebreak: u32) {
        let tiebreak =
            if row < self.stored.rows { row.into() } else { 1 << 32 | u64::from(tiebreak) };
        let rank = Rank::new(row, value, tiebreak);
        if let Some(before) = self.changed.insert(row, rank) {
            self.changed_in_order.remove(&before);
        }
        self.changed_in_order.insert(rank);
    }

    /// Every row with its value, greatest first.
    pub fn descending(&self) -> impl Iterator<Item = (u32, f64)> {
        self.descending_where(|_| true)
    }

    /// Those of them that `keep` passes.
    pub fn descending_where(&self, keep: impl Fn(u32) -> bool) -> impl Iterator<Item = (u32, f64)> {
        let (mut stored, mut changed) =
            (self.stored.in_order().iter(), self.changed_in_order.iter());
        let (mut next_stored, mut next_changed) = (None, None);
        iter::from_fn(move || {
            let is_due = |row: &&u32| keep(**row) && !self.changed.contains_key(row);
            next_stored =
                next_stored.or_else(|| stored.find(is_due).map(|&row| self.stored.rank(row)));
            next_changed = next_changed.or_else(|| changed.find(|rank| keep(rank.row)).copied());
            let earlier =
                next_changed.take_if(|next| next_stored.is_none_or(|other| *next < other));
            earlier.or_else(|| next_stored.take()).map(Rank::entry)
        })
    }

    /// Some rows with their values, in the order of [`descending`](Self::descending).
    pub fn descending_among(&self, rows: impl Iterator<Item = u32>) -> Vec<(u32, f64)> {
        let mut ranks: Vec<_> = rows.filter_map(|row| self.rank(row)).collect();
        ranks.sort_unstable();
        ranks.into_iter().map(Rank::entry).collect()
    }

    fn rank(&self, row: u32) -> Option<Rank> {
        let stored = || (row < self.stored.rows).then(|| self.stored.rank(row));
        self.changed.get(&row).copied().or_else(stored)
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn the_order_is_that_of_sorting_after_any_changes() {
        let random = &mut Random::new(1);
        let mut draw = |below: usize| random.below(below) as u32;
        let mut values: Vec<f64> = (0..50).map(|_| f64::from(draw(9)) - 4.5).collect();
        let stored = values.clone();
        let mut ranking = Ranking::new(stored.len(), move |row| stored[row as usize]);
        for _ in 0..200 {
            let (row, value) = (draw(values.len() + 1), f64::from(draw(9)) - 4.5);
            values.resize(values.len().max(row as usize + 1), 0.0);
            values[row as usize] = value;
            ranking.set(row, value, row);

            let mut expected: Vec<(u32, f64)> = (0..).zip(values.iter().copied()).collect();
            expected.sort_by(|a, b| b.1.total_cmp(&a.1));
            assert_eq!(ranking.descending().collect::<Vec<_>>(), expected);
            assert_eq!(ranking.descending_among((0..300).rev()), expected);
        }
    }
}
