//! Picks the highest scores.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

/// An item with a score or a count.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Scored {
    /// Which item.
    pub item: u32,
    /// Higher is better.
    pub score: f32,
}

/// Orders items of equal score by a hash, so that an id's spelling never decides a list.
#[derive(Clone, Default)]
pub(crate) struct Tiebreaks {
    pub stored: u32,
    /// Each process numbers later items in its own order, so these go by their names' hashes.
    pub later: Vec<u64>,
}

impl Tiebreaks {
    pub fn of(&self, item: u32) -> u64 {
        match item.checked_sub(self.stored) {
            Some(later) => self.later[later as usize],
            None => u64::from(item).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        }
    }

    /// The better one comes first.
    pub fn order(&self, a: &Scored, b: &Scored) -> Ordering {
        b.score.total_cmp(&a.score).then_with(|| self.of(a.item).cmp(&self.of(b.item)))
    }

    /// The best `count` of those that `keep` passes, best first. It is asked only about contenders.
    pub fn best(
        &self,
        count: usize,
        all: impl IntoIterator<Item = Scored>,
        keep: impl Fn(u32) -> bool,
    ) -> Vec<Scored> {
        self.best_above(f32::MIN, count, all, keep)
    }

    /// As [`Self::best`], of those whose scores exceed `floor`.
    pub fn best_above(
        &self,
        floor: f32,
        count: usize,
        all: impl IntoIterator<Item = Scored>,
        keep: impl Fn(u32) -> bool,
    ) -> Vec<Scored> {
        let (mut best, mut least) = (Vec::with_capacity(2 * count + 1), floor.next_up());
        for one in all {
            if one.score >= least && keep(one.item) {
                best.push(one);
                if best.len() > 2 * count {
                    least = best.select_nth_unstable_by(count, |a, b| self.order(a, b)).1.score;
                    best.truncate(count);
                }
            }
        }
        best.sort_unstable_by(|a, b| self.order(a, b));
        best.truncate(count);
        best
    }
}
