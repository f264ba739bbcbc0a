//! A worker's share of a sparse matrix, and how shares are cut and transposed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::team::Team;

/// What a row costs to solve beyond its pairs, in pairs.
const ROW_COST: u64 = 32;

/// The pairs of one user or item.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row<'a> {
    /// The numbers of the pairs' other ends, ascending.
    pub columns: &'a [u32],
    /// The strength of each pair.
    pub strengths: &'a [f32],
}

impl<'a> Row<'a> {
    /// Each pair's column and strength.
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (u32, f32)> + Clone + 'a {
        self.columns.iter().copied().zip(self.strengths.iter().copied())
    }

    /// The strength of the pair with `column`, if there is one.
    pub fn strength(self, column: u32) -> Option<f32> {
        self.columns.binary_search(&column).ok().map(|at| self.strengths[at])
    }
}

/// Consecutive rows of a sparse matrix, in compressed form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SparseRows {
    first: u32,
    starts: Vec<usize>,
    columns: Vec<u32>,
    strengths: Vec<f32>,
}

impl SparseRows {
    /// No rows yet, with room for `pairs`; the first row will have the number `first`.
    pub fn starting_at(first: u32, pairs: usize) -> Self {
        let (columns, strengths) = (Vec::with_capacity(pairs), Vec::with_capacity(pairs));
        SparseRows { first, starts: vec![0], columns, strengths }
    }

    /// Appends a pair. Pairs come in order of row, then column.
    #[inline]
    pub fn push(&mut self, row: u32, column: u32, strength: f32) {
        self.extend_to(row + 1);
        self.columns.push(column);
        self.strengths.push(strength);
        self.starts[(row + 1 - self.first) as usize] += 1;
    }

    /// Appends empty rows until all those before `end` exist.
    #[inline]
    pub fn extend_to(&mut self, end: u32) {
        let length = (end - self.first) as usize + 1;
        if self.starts.len() < length {
            self.starts.resize(length, self.columns.len());
        }
    }

    /// The numbers of these rows.
    pub fn numbers(&self) -> Range<u32> {
        self.first..self.first + (self.starts.len() - 1) as u32
    }

    /// The row with this number, which must be among [`SparseRows::numbers`].
    pub fn row(&self, number: u32) -> Row<'_> {
        let at = (number - self.first) as usize;
        let pairs = self.starts[at]..self.starts[at + 1];
        Row { columns: &self.columns[pairs.clone()], strengths: &self.strengths[pairs] }
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.numbers().map(|number| self.row(number))
    }

    /// The pairs of all rows, end to end.
    pub fn flattened(&self) -> Row<'_> {
        Row { columns: &self.columns, strengths: &self.strengths }
    }

    /// The same pairs with other strengths.
    pub fn map_strengths(&self, map: impl Fn(f32) -> f32) -> SparseRows {
        let mut mapped = self.clone();
        mapped.strengths.iter_mut().for_each(|strength| *strength = map(*strength));
        mapped
    }

    /// This worker's share of the transposed matrix, which has `columns` rows, balanced by pairs.
    ///
    /// All workers call this together, and their rows follow each other in worker order.
    pub fn transpose(&self, team: &mut Team, columns: usize) -> SparseRows {
        let counts = self.column_counts(columns);
        let totals = team.all_sum(counts.clone());
        let shares = balance(&totals, team.peers());
        let pieces = team.exchange(self.transposed_pieces(&counts, &shares));
        SparseRows::side_by_side(pieces, shares[team.index()].clone())
    }

    /// The transpose of these rows alone, which has `columns` rows.
    pub fn transposed(&self, columns: usize) -> SparseRows {
        let whole = 0..columns as u32;
        self.transposed_pieces(&self.column_counts(columns), &[whole]).remove(0)
    }

    /// The pairs' columns and strengths, end to end, with no copy.
    pub fn into_flattened(self) -> (Vec<u32>, Vec<f32>) {
        (self.columns, self.strengths)
    }

    /// Adds to every column, and wraps around.
    pub(super) fn shift_columns(&mut self, by: u32) {
        self.columns.iter_mut().for_each(|column| *column = column.wrapping_add(by));
    }

    pub(super) fn column_counts(&self, columns: usize) -> Vec<u64> {
        let mut counts = vec![0; columns];
        self.columns.iter().for_each(|&column| counts[column as usize] += 1);
        counts
    }

    /// The transpose of these rows alone, cut into `shares`, by a counting sort.
    pub(super) fn transposed_pieces(
        &self,
        counts: &[u64],
        shares: &[Range<u32>],
    ) -> Vec<SparseRows> {
        let mut pieces = Vec::with_capacity(shares.len());
        let mut cursors = Vec::with_capacity(counts.len());
        for (owner, share) in shares.iter().enumerate() {
            let (mut starts, mut pairs) = (vec![0], 0);
            for column in share.clone() {
                cursors.push((owner, pairs));
                pairs += counts[column as usize] as usize;
                starts.push(pairs);
            }
            let (columns, strengths) = (vec![0; pairs], vec![0.0; pairs]);
            pieces.push(SparseRows { first: share.start, starts, columns, strengths });
        }
        for (number, row) in self.numbers().zip(self.iter()) {
            for (column, strength) in row.pairs() {
                let (owner, at) = &mut cursors[column as usize];
                pieces[*owner].columns[*at] = number;
                pieces[*owner].strengths[*at] = strength;
                *at += 1;
            }
        }
        pieces
    }

    /// Joins pieces that hold different columns of the rows `numbers`.
    pub(super) fn side_by_side(mut pieces: Vec<SparseRows>, numbers: Range<u32>) -> SparseRows {
        if pieces.len() == 1 {
            return pieces.remove(0);
        }
        let pairs = pieces.iter().map(|piece| piece.columns.len()).sum();
        let mut joined = SparseRows::starting_at(numbers.start, pairs);
        for number in numbers {
            for row in pieces.iter().map(|piece| piece.row(number)) {
                joined.columns.extend_from_slice(row.columns);
                joined.strengths.extend_from_slice(row.strengths);
            }
            joined.starts.push(joined.columns.len());
        }
        joined
    }
}

/// Cuts rows with these numbers of `pairs` into `parts` consecutive ranges of about equal work.
///
/// Each range takes its share of what the ranges before it left, so after one huge row the rest
/// is still spread evenly.
pub fn balance(pairs: &[u64], parts: usize) -> Vec<Range<u32>> {
    let cost = |row: usize| pairs[row] + ROW_COST;
    let mut left: u64 = (0..pairs.len()).map(cost).sum();
    let mut end = 0;
    let cut = |parts_left: u64| {
        let (start, due, mut taken) = (end, left / parts_left, 0);
        while end < pairs.len() && (end == start || taken + cost(end) / 2 <= due) {
            taken += cost(end);
            end += 1;
        }
        left -= taken;
        start as u32..end as u32
    };
    (1..=parts as u64).rev().map(cut).collect()
}
