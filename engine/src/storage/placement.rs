//! Which process of a cluster keeps which rows of a generation.

use std::ops::Range;
use std::sync::Arc;

/// Consecutive rows for each process, from [`Generation::placement`](crate::Generation::placement).
#[derive(Clone, Debug)]
pub struct Placement {
    /// The first row of each process, and then the number of rows.
    starts: Arc<[usize]>,
    process: usize,
}

impl Placement {
    /// Deals out whole shards if there are enough, so that no two processes fetch the same one.
    pub(super) fn new(shards: &[usize], rows: usize, (process, processes): (usize, usize)) -> Self {
        let start = |process: usize| match shards.len() >= processes {
            true => shards[process * shards.len() / processes],
            false => process * rows / processes,
        };
        Self { starts: (0..processes).map(start).chain([rows]).collect(), process }
    }

    /// The rows of this process.
    pub fn own(&self) -> Range<usize> {
        self.starts[self.process]..self.starts[self.process + 1]
    }

    /// The first row of each process, and then the number of rows.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The one of so many `workers` that keeps a row. A key past the rows may go to any process.
    #[inline]
    pub fn worker(&self, key: u64, workers: usize) -> u64 {
        let processes = self.starts.len() - 1;
        let process = self.starts.partition_point(|&start| start as u64 <= key) - 1;
        let each = (workers / processes) as u64;
        if process < processes { process as u64 * each + key % each } else { key % workers as u64 }
    }
}
