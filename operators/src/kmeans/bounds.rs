//! One worker's share of Lloyd's rounds, skipping the points that cannot have changed cluster.
//!
//! Each point keeps Hamerly's two bounds: at most how far its centre is, and at least how far all
//! others are. When centres move, the triangle inequality loosens both, and only the points whose
//! bounds then meet are searched again.

use std::ops::Range;

use super::grid::Grid;
use super::rows::add_offset;
use super::search::{Nearest, Search};
use super::{DenseRows, Space};
use crate::simd::{Level, Vnni, prefetch};

/// Points are checked and searched in blocks of this many, whose bounds stay in the cache.
const BLOCK: usize = 2048;
/// How many points ahead to prefetch.
const AHEAD: usize = 8;
/// The share by which distances are widened, far above their rounding error.
const SLACK: f64 = 1e-9;
const UNASSIGNED: Nearest = Nearest { centre: u32::MAX, upper: f64::INFINITY, lower: 0.0 };

/// Which centre each of a worker's points belongs to, and what the members add up to.
pub(super) struct Assignment {
    nearest: Vec<Nearest>,
    centres: Option<DenseRows>,
    /// Given up where it decides little, as when columns have very unequal scales.
    grid: Option<Grid>,
    /// For each cluster, the sum of its members' offsets from the columns' means.
    pub sums: DenseRows,
    pub sizes: Vec<u64>,
}

/// What the centres' last move means for the points of one cluster.
#[derive(Clone, Copy)]
struct Shift {
    own: f64,
    /// The longest move of another centre.
    others: f64,
    /// The nearest other centre is at least this far from this one.
    gap: f64,
}

impl Assignment {
    pub(super) fn new(points: &DenseRows, grid: Grid, k: usize) -> Self {
        Assignment {
            nearest: vec![UNASSIGNED; points.len()],
            centres: None,
            grid: Some(grid),
            sums: DenseRows::zeros(points.width(), k),
            sizes: vec![0; k],
        }
    }

    /// Gives each point to the nearest of `centres`, and returns how many changed cluster.
    pub(super) fn update(&mut self, space: &Space, points: &DenseRows, centres: &DenseRows) -> u64 {
        let (search, level) = (Search::new(space, centres), Level::current());
        let shifts =
            self.centres.replace(centres.clone()).map(|old| shifts(space, &search, &old, centres));
        let grid = self.grid.take().map(|grid| (grid.place(space, centres), grid));
        let (mut unsure, mut undecided, mut reassigned) = (Vec::new(), Vec::new(), Vec::new());
        let (mut screened, mut searched, mut moved) = (0, 0, 0);
        for start in (0..points.len()).step_by(BLOCK) {
            self.list_unsure(
                start..points.len().min(start + BLOCK),
                shifts.as_deref(),
                &mut unsure,
            );
            let mut found = |row: usize, nearest: Nearest| {
                let was = std::mem::replace(&mut self.nearest[row], nearest).centre;
                if was != nearest.centre {
                    reassigned.push((row, was));
                }
            };
            undecided.clear();
            match &grid {
                Some((placed, grid)) => {
                    grid.screen(
                        level,
                        Vnni::detect(),
                        placed,
                        &unsure,
                        |row, nearest| match nearest {
                            Some(nearest) => found(row, nearest),
                            None => undecided.push(row),
                        },
                    );
                }
                None => undecided.extend(&unsure),
            }
            search.some(points, &undecided, found);
            (screened, searched) = (screened + unsure.len(), searched + undecided.len());
            moved += reassigned.len() as u64;
            // In the order of the rows, the sums do not depend on who found a point's centre.
            reassigned.sort();
            level.vectorise(
                #[inline(always)]
                || {
                    for (at, &(row, was)) in reassigned.iter().enumerate() {
                        if let Some(&(later, _)) = reassigned.get(at + AHEAD) {
                            prefetch(points.row(later));
                        }
                        self.transfer(space, points.row(row), was, self.nearest[row].centre);
                    }
                },
            );
            reassigned.clear();
        }
        self.grid = grid.map(|(_, grid)| grid).filter(|_| 2 * searched <= screened);
        moved
    }

    /// Lists the `rows` whose bounds no longer prove their centre.
    fn list_unsure(
        &mut self,
        rows: Range<usize>,
        shifts: Option<&[Shift]>,
        unsure: &mut Vec<usize>,
    ) {
        unsure.clear();
        unsure.extend(rows.clone());
        let Some(shifts) = shifts else { return };
        // Without a branch, which the processor would often guess wrong.
        let mut kept = 0;
        for (row, nearest) in rows.clone().zip(&mut self.nearest[rows]) {
            unsure[kept] = row;
            kept += usize::from(!loosen(nearest, shifts));
        }
        unsure.truncate(kept);
    }

    /// The cluster of each point.
    pub(super) fn clusters(&self) -> impl Iterator<Item = usize> {
        self.nearest.iter().map(|nearest| nearest.centre as usize)
    }

    #[inline(always)]
    fn transfer(&mut self, space: &Space, point: &[f64], from: u32, to: u32) {
        let (from, to) = (from as usize, to as usize);
        if let Some(size) = self.sizes.get_mut(from) {
            *size -= 1;
            add_offset(self.sums.row_mut(from), -1.0, point, space.means());
            if *size == 0 {
                // What is left is rounding error, which the next member should not inherit.
                self.sums.row_mut(from).fill(0.0);
            }
        }
        self.sizes[to] += 1;
        add_offset(self.sums.row_mut(to), 1.0, point, space.means());
    }
}

fn shifts(space: &Space, search: &Search, old: &DenseRows, new: &DenseRows) -> Vec<Shift> {
    let distance = |(old, new)| space.metric().squared(old, new).sqrt() * (1.0 + SLACK);
    let moves: Vec<f64> = old.iter().zip(new.iter()).map(distance).collect();
    let mut longest_first = moves.clone();
    longest_first.sort_by(|a, b| b.total_cmp(a));
    let (longest, next) = (longest_first[0], longest_first.get(1).copied().unwrap_or(0.0));
    let mut shifts = Vec::with_capacity(moves.len());
    // A centre is nearest to itself, so its lower bound is the gap to its neighbour.
    search.all(new, |centre, nearest| {
        let own = moves[centre];
        let others = if own == longest { next } else { longest };
        shifts.push(Shift { own, others, gap: nearest.lower * (1.0 - SLACK) });
    });
    shifts
}

/// Loosens a point's bounds, and tells whether they still prove its centre the nearest.
#[inline(always)]
fn loosen(nearest: &mut Nearest, shifts: &[Shift]) -> bool {
    let shift = shifts[nearest.centre as usize];
    nearest.upper = nearest.upper * (1.0 + SLACK) + shift.own;
    let (loosened, by_gap) =
        (nearest.lower * (1.0 - SLACK) - shift.others, shift.gap - nearest.upper);
    // `max` would spend instructions on NaN.
    nearest.lower = if loosened > by_gap { loosened } else { by_gap };
    nearest.upper < nearest.lower
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kmeans::space::Moments;
    use crate::random::Random;

    #[test]
    fn bounds_never_change_an_assignment() {
        for seed in 0..12 {
            let mut random = Random::new(seed);
            let (width, k) = (1 + random.below(5), 1 + random.below(9));
            let points =
                DenseRows::new(width, (0..width * 200).map(|_| random.below(9) as f64).collect());
            let space = Space::new(&Moments::of(&points), seed % 2 == 0);
            let mut centres = DenseRows::collect(width, points.iter().take(k));
            let mut assignment = Assignment::new(&points, Grid::new(&space, &points, 200), k);
            for round in 0..10 {
                assignment.update(&space, &points, &centres);
                let plain =
                    points.iter().map(|point| space.metric().nearest(point, centres.iter()).0);
                assert!(assignment.clusters().eq(plain), "seed {seed}, round {round}");
                assert_eq!(assignment.sizes.iter().sum::<u64>(), 200);
                let step = [0.25, 0.25, 3.0][round % 3];
                let centre = centres.row_mut(random.below(k));
                centre.iter_mut().for_each(|value| *value += step * (random.below(3) as f64 - 1.0));
            }
        }
    }
}
