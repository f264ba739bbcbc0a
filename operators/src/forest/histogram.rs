//! The two loops that touch every row at every level: summing histograms, and partitioning rows.

use std::slice::ChunksExactMut;

use serde::{Deserialize, Serialize};

use super::bins::{Bins, MISSING, Rule};
use super::criterion::Criterion;
use super::encoding::{Code, RowCodes};
use super::search::Cut;

/// Rows whose codes are all read before any cell is written. A store whose address is
/// still being loaded stalls the loads after it.
const RUN: usize = 32;

/// A row of one tree's bootstrap sample.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sample<L> {
    pub row: u32,
    /// How often the row was drawn.
    pub weight: u16,
    pub label: L,
}

/// The cells of the histograms of `features`, one after another, with a tally for each code.
pub(super) fn cells(bins: &[Bins], features: &[u32], criterion: impl Criterion) -> usize {
    features.iter().map(|&feature| bins[feature as usize].codes()).sum::<usize>()
        * criterion.width()
}

/// Features that are summed together, which shares the cost of finding a row among them.
const GROUP: usize = 6;

/// One class's counts for a group of features with one-byte codes. Since its size is fixed, adding
/// to it needs no arithmetic and no check of bounds.
type Table<T> = [[T; 256]; GROUP];

/// Adds `samples`, whose codes are in `by_row`, to the `histograms` of `features`.
pub(super) fn fill<B: Code, C: Criterion>(
    histograms: &mut [C::Cell],
    criterion: C,
    bins: &[Bins],
    features: &[u32],
    by_row: RowCodes<'_, B>,
    samples: &[Sample<C::Label>],
) {
    /// Few enough rows for the first pass to leave them in the cache for the others.
    const BLOCK: usize = 128;
    /// With fewer rows for each class, tables cost more to clear and copy than they save.
    const TABLE_ROWS: usize = 256;
    let (width, groups) = (criterion.width(), features.len().div_ceil(GROUP));
    let uses_tables = size_of::<B>() == 1
        && criterion.only_cell(C::Label::default(), 0).is_some()
        && samples.len() >= TABLE_ROWS * width;
    let count = if uses_tables { groups * width } else { 0 };
    let mut tables = vec![[[C::Cell::default(); 256]; GROUP]; count];
    for (start, block) in (0..).step_by(BLOCK).zip(samples.chunks(BLOCK)) {
        let upcoming = samples.get(start + BLOCK..).unwrap_or_default();
        let mut pass = Pass {
            histograms,
            start: 0,
            tables: tables.chunks_exact_mut(width),
            criterion,
            bins,
            by_row,
            block,
            upcoming,
        };
        let (whole, rest) = features.as_chunks::<GROUP>();
        whole.iter().for_each(|&group| pass.add(group));
        match *rest {
            [a, b, c, d, e] => pass.add([a, b, c, d, e]),
            [a, b, c, d] => pass.add([a, b, c, d]),
            [a, b, c] => pass.add([a, b, c]),
            [a, b] => pass.add([a, b]),
            [a] => pass.add([a]),
            _ => {}
        }
    }
    let mut tallies = histograms.chunks_exact_mut(width);
    for (tables, group) in tables.chunks_exact(width).zip(features.chunks(GROUP)) {
        for (place, &feature) in group.iter().enumerate() {
            for (code, tally) in (0..bins[feature as usize].codes()).zip(&mut tallies) {
                tally.iter_mut().zip(tables).for_each(|(cell, table)| *cell += table[place][code]);
            }
        }
    }
}

/// A block of rows on its way into one histogram after another.
struct Pass<'a, B, C: Criterion> {
    histograms: &'a mut [C::Cell],
    /// Where the next histogram starts.
    start: usize,
    /// For each group, a table for each class, if tables stand in for the histograms.
    tables: ChunksExactMut<'a, Table<C::Cell>>,
    criterion: C,
    bins: &'a [Bins],
    by_row: RowCodes<'a, B>,
    block: &'a [Sample<C::Label>],
    /// The rows that are prefetched while the first histograms are filled.
    upcoming: &'a [Sample<C::Label>],
}

impl<B: Code, C: Criterion> Pass<'_, B, C> {
    #[inline(never)]
    fn add<const N: usize>(&mut self, features: [u32; N]) {
        let (criterion, by_row) = (self.criterion, self.by_row);
        let features = features.map(|feature| feature as usize);
        let starts = features.map(|feature| {
            let start = self.start;
            self.start += self.bins[feature].codes() * criterion.width();
            start
        });
        let mut upcoming = std::mem::take(&mut self.upcoming).iter();
        let mut prefetch = || upcoming.next().map(|later| by_row.prefetch(later.row));
        let (histograms, mut tables) = (&mut *self.histograms, self.tables.next());
        let mut found = [[B::default(); N]; RUN];
        for run in self.block.chunks(RUN) {
            for (codes, sample) in found.iter_mut().zip(run) {
                let row = by_row.row(sample.row);
                for place in 0..N {
                    codes[place] = row[features[place]];
                }
            }
            if let Some(tables) = &mut tables {
                for (&codes, &Sample { weight, label, .. }) in found.iter().zip(run) {
                    prefetch();
                    let Some((class, count)) = criterion.only_cell(label, weight) else { break };
                    for (counts, code) in tables[class].iter_mut().zip(codes) {
                        counts[Into::<usize>::into(code)] += count;
                    }
                }
            } else {
                for (&codes, &Sample { weight, label, .. }) in found.iter().zip(run) {
                    prefetch();
                    for (start, code) in starts.into_iter().zip(codes) {
                        let cell = start + Into::<usize>::into(code) * criterion.width();
                        criterion.add(histograms, cell, label, weight);
                    }
                }
            }
        }
    }
}

/// Partitions rows by a [`Cut`], without a branch for each.
pub(super) struct Partitioner<T> {
    /// 1 for the codes that pass, while a set is being applied; otherwise all 0.
    members: Vec<u8>,
    passed: Vec<T>,
}

impl<T: Copy + Default> Partitioner<T> {
    pub fn new() -> Self {
        Partitioner { members: vec![0; 1 << 16], passed: Vec::new() }
    }

    /// Moves the rows that fail `cut` to the front and returns their number. Both sides keep
    /// their order, so later passes still read memory front to back.
    pub fn partition(&mut self, rows: &mut [T], cut: &Cut, code_of: impl Fn(&T) -> u16) -> usize {
        if self.passed.len() < rows.len() {
            self.passed.resize(rows.len(), T::default());
        }
        match &cut.rule {
            Rule::Above(last_to_fail) => {
                // Taking 1 away wraps the missing code round to the top.
                let shift = u16::from(cut.missing_passes);
                let bound = last_to_fail - shift;
                partition_by(rows, &mut self.passed, |row| code_of(row).wrapping_sub(shift) > bound)
            }
            Rule::In(codes) => {
                let members = &mut self.members[..1 << 16];
                members[usize::from(MISSING)] = cut.missing_passes.into();
                codes.iter().for_each(|&code| members[usize::from(code)] = 1);
                let passes = |row: &T| members[usize::from(code_of(row))] != 0;
                let failed = partition_by(rows, &mut self.passed, passes);
                codes.iter().for_each(|&code| members[usize::from(code)] = 0);
                failed
            }
        }
    }
}

#[inline(never)]
fn partition_by<T: Copy>(rows: &mut [T], spare: &mut [T], passes: impl Fn(&T) -> bool) -> usize {
    let (mut failed, mut passed) = (0, 0);
    let whole = rows.len() - rows.len() % 64;
    for start in (0..whole).step_by(64) {
        let run: [T; 64] = *rows[start..].first_chunk().expect("the run is whole");
        let bits = run.iter().rev().fold(0, |bits, row| bits << 1 | u64::from(passes(row)));
        passed += copy_marked(&run, bits, &mut spare[passed..]);
        failed += copy_marked(&run, !bits, &mut rows[failed..]);
    }
    for index in whole..rows.len() {
        let (row, has_passed) = (rows[index], passes(&rows[index]));
        (rows[failed], spare[passed]) = (row, row);
        (failed, passed) = (failed + usize::from(!has_passed), passed + usize::from(has_passed));
    }
    rows[failed..].copy_from_slice(&spare[..passed]);
    failed
}

/// Copies the rows whose bit is set, and returns their number.
#[inline(always)]
fn copy_marked<T: Copy>(run: &[T; 64], mut bits: u64, to: &mut [T]) -> usize {
    let count = bits.count_ones() as usize;
    for place in &mut to[..count] {
        *place = run[bits.trailing_zeros() as usize % 64];
        bits &= bits.wrapping_sub(1);
    }
    count
}
