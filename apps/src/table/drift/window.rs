//! The latest rows, by the time of their arrival.
//!
//! Rows that arrived together leave together, once enough later ones are there. So what is kept
//! depends on the rows alone, and not on the order or the groups in which they are added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Few enough that a calm past soon stops hiding a shift, and enough to measure one.
const ROWS: u64 = 1000;

/// Some rows that arrived together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Group {
    rows: u64,
    /// Each row's bins, while that takes less room than counts.
    listed: Vec<u8>,
    /// The other rows, in all columns' bins end to end; empty if there are none.
    counts: Vec<u64>,
}

impl Group {
    pub fn of_row(bins: Vec<u8>) -> Self {
        Self { rows: 1, listed: bins, counts: Vec::new() }
    }

    /// Visits bins with a number of rows, perhaps more than once. `starts` is the profile's.
    pub fn for_each(&self, starts: &[usize], mut visit: impl FnMut(usize, u64)) {
        for row in self.listed.chunks(starts.len() - 1) {
            row.iter().zip(starts).for_each(|(&bin, start)| visit(start + usize::from(bin), 1));
        }
        self.counts.iter().enumerate().filter(|it| *it.1 > 0).for_each(|(bin, &it)| visit(bin, it));
    }

    fn merge(&mut self, other: Self, starts: &[usize]) {
        let bins = starts[starts.len() - 1];
        self.rows += other.rows;
        let is_small = self.listed.len() + other.listed.len() < bins * size_of::<u64>();
        if is_small && other.counts.is_empty() {
            self.listed.extend(other.listed);
        } else {
            self.counts.resize(bins, 0);
            other.for_each(starts, |bin, count| self.counts[bin] += count);
        }
    }
}

#[derive(Default)]
pub(super) struct Window {
    groups: BTreeMap<i64, Group>,
    rows: u64,
}

impl Window {
    /// Adds rows, and gives `leave` each group that is no longer among the latest.
    pub fn add(
        &mut self,
        arrived_ms: i64,
        group: Group,
        starts: &[usize],
        mut leave: impl FnMut(Group),
    ) {
        self.rows += group.rows;
        self.groups.entry(arrived_ms).or_default().merge(group, starts);
        while let Some(oldest) = self.groups.first_entry()
            && self.rows - oldest.get().rows >= ROWS
        {
            self.rows -= oldest.get().rows;
            leave(oldest.remove());
        }
    }

    pub fn into_groups(self) -> impl Iterator<Item = (i64, Group)> {
        self.groups.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn the_latest_rows_are_kept_in_whatever_order_and_parts_they_come() {
        let (starts, mut random) = ([0, 3, 7], Random::new(1));
        for arrivals in [1, 7, 300, 100_000] {
            let mut row =
                |_| (random.below(arrivals) as i64, [3, 4].map(|it| random.below(it) as u8));
            let rows = Vec::from_iter((0..3000).map(&mut row));
            let mut times = Vec::from_iter(rows.iter().map(|row| row.0));
            times.sort_unstable();
            let mut expected = [0; 7];
            for (_, [first, second]) in rows.iter().filter(|row| row.0 >= times[2000]) {
                expected[usize::from(*first)] += 1;
                expected[3 + usize::from(*second)] += 1;
            }
            for part in [1, 170, 3000] {
                let mut whole = Window::default();
                for rows in rows.chunks(part) {
                    let mut own = Window::default();
                    rows.iter()
                        .for_each(|it| own.add(it.0, Group::of_row(it.1.into()), &starts, drop));
                    own.into_groups()
                        .for_each(|(time, group)| whole.add(time, group, &starts, drop));
                }
                let mut counts = [0; 7];
                for (_, group) in whole.into_groups() {
                    group.for_each(&starts, |bin, count| counts[bin] += count);
                }
                assert_eq!(counts, expected, "{arrivals} arrivals in parts of {part}");
            }
        }
    }
}
