//! One worker's rows as codes, laid out for histograms and for splits.

use std::ops::Range;

use crate::forest::TrainingSet;
use crate::forest::bins::Bins;
use crate::forest::encoding;

/// The dense features whose codes share one word of a row.
pub(super) const GROUP: usize = 8;
/// A feature is sparse if at most one row in this many differs from its commonest code.
const SPARSE: usize = 8;
const CACHE_LINE: usize = 64;

/// One feature's code in every row.
pub(super) enum Column {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl Column {
    #[inline(always)]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Column::Narrow(codes) => codes[row].into(),
            Column::Wide(codes) => codes[row].into(),
        }
    }
}

pub(super) struct Matrix {
    /// A split reads one feature of many rows.
    pub columns: Vec<Column>,
    /// Each feature's cells in a histogram of all features.
    pub cells: Vec<Range<usize>>,
    /// The features that have a byte in every row of `groups`.
    pub dense: Vec<usize>,
    /// Row after row, since a histogram reads all features of scattered rows.
    groups: Vec<[u8; GROUP]>,
    /// Where the first row starts: on a cache line, so that short rows do not straddle two.
    first_group: usize,
    /// The other features, which are sparse or have many codes, each with its commonest cell.
    pub listed: Vec<(usize, usize)>,
    /// Row after row, the cells of those features, but for the commonest.
    pub listed_cells: Vec<u32>,
    /// Where each row starts in `listed_cells`, and the last ends; empty if nothing is listed.
    pub listed_starts: Vec<usize>,
}

impl Matrix {
    pub fn new(rows: &dyn TrainingSet, bins: &[Bins]) -> Self {
        let (count, columns) = (rows.count(), encode(rows, bins));
        let (mut cells, mut dense, mut listed) = (Vec::<Range<usize>>::new(), vec![], vec![]);
        for (feature, (column, bins)) in columns.iter().zip(bins).enumerate() {
            let start = cells.last().map_or(0, |before| before.end);
            cells.push(start..start + bins.codes());
            // The layout changes only the speed, so a sample decides it.
            let mut counts = vec![0; bins.codes()];
            (0..count).step_by(1 + count / 4096).for_each(|row| counts[column.get(row)] += 1);
            let commonest = (0..counts.len()).max_by_key(|&code| counts[code]).unwrap_or(0);
            let seen: usize = counts.iter().sum();
            match column {
                Column::Narrow(_) if (seen - counts[commonest]) * SPARSE > seen => {
                    dense.push(feature)
                }
                _ => listed.push((feature, start + commonest)),
            }
        }
        let width = dense.len().div_ceil(GROUP);
        let mut groups = vec![[0; GROUP]; count * width + CACHE_LINE / GROUP];
        let first_group = groups.as_ptr().addr().wrapping_neg() % CACHE_LINE / GROUP;
        for block in blocks(count) {
            for (place, &feature) in dense.iter().enumerate() {
                for row in block.clone() {
                    groups[first_group + row * width + place / GROUP][place % GROUP] =
                        columns[feature].get(row) as u8;
                }
            }
        }
        let (mut listed_cells, mut listed_starts) = (Vec::new(), Vec::new());
        if !listed.is_empty() {
            listed_starts.push(0);
            for row in 0..count {
                for &(feature, commonest) in &listed {
                    let cell = cells[feature].start + columns[feature].get(row);
                    listed_cells.extend((cell != commonest).then_some(cell as u32));
                }
                listed_starts.push(listed_cells.len());
            }
        }
        Matrix { columns, cells, dense, groups, first_group, listed, listed_cells, listed_starts }
    }

    /// The codes of a row's dense features.
    #[inline(always)]
    pub fn dense_row(&self, row: u32) -> &[[u8; GROUP]] {
        let width = self.dense.len().div_ceil(GROUP);
        &self.groups[self.first_group + row as usize * width..][..width]
    }

    /// Moves the rows whose code of `feature` does not pass to the front, and returns their number.
    /// Both sides keep their order, so later passes still read memory front to back.
    pub fn partition(
        &self,
        feature: usize,
        passes: &[bool],
        rows: &mut [u32],
        spare: &mut [u32],
    ) -> usize {
        match &self.columns[feature] {
            Column::Narrow(codes) => partition(codes, passes, rows, spare),
            Column::Wide(codes) => partition(codes, passes, rows, spare),
        }
    }
}

/// Stretches of rows that stay in the cache while each of their features is visited.
fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    const BLOCK: usize = 256;
    (0..rows).step_by(BLOCK).map(move |start| start..rows.min(start + BLOCK))
}

fn encode(rows: &dyn TrainingSet, bins: &[Bins]) -> Vec<Column> {
    let empty = |bins: &Bins| match bins.codes() {
        ..=256 => Column::Narrow(Vec::with_capacity(rows.count())),
        _ => Column::Wide(Vec::with_capacity(rows.count())),
    };
    let mut columns = Vec::from_iter(bins.iter().map(empty));
    encoding::encode(rows, bins, |_, feature, codes| match &mut columns[feature] {
        Column::Narrow(column) => column.extend(codes.iter().map(|&code| code as u8)),
        Column::Wide(column) => column.extend_from_slice(codes),
    });
    columns
}

#[inline(never)]
fn partition<C: Copy + Into<usize>>(
    codes: &[C],
    passes: &[bool],
    rows: &mut [u32],
    spare: &mut [u32],
) -> usize {
    /// Rows that are all looked up before any is moved, so that no store waits for its address.
    const RUN: usize = 64;
    let (mut passed, mut verdicts) = (0, [false; RUN]);
    for start in (0..rows.len()).step_by(RUN) {
        let run = start..rows.len().min(start + RUN);
        for (verdict, &row) in verdicts.iter_mut().zip(&rows[run.clone()]) {
            *verdict = passes[codes[row as usize].into()];
        }
        for (index, &verdict) in run.zip(&verdicts) {
            let row = rows[index];
            rows[index - passed] = row;
            spare[passed] = row;
            passed += usize::from(verdict);
        }
    }
    let failed = rows.len() - passed;
    rows[failed..].copy_from_slice(&spare[..passed]);
    failed
}
