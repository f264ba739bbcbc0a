//! Sums the gradients of a node's rows by the code of every feature.

use super::matrix::{GROUP, Matrix};
use super::sums::Sums;
use crate::simd::prefetch;

/// After this many rows of a group, some rows of the next block are fetched. So waiting for
/// memory, which takes as long as adding, overlaps with it.
const RUN: usize = 16;

/// The histograms of one group. They fit the fastest cache, and a byte needs no bounds check.
type GroupHistograms = [[Sums; 256]; GROUP];

/// The scratch space for one histogram after another.
pub(super) struct HistogramBuilder {
    /// All zeros between calls.
    dense: Vec<GroupHistograms>,
    /// A block of rows, gathered: each group's codes, and the gradients.
    codes: Vec<[u8; GROUP]>,
    gradients: Vec<Sums>,
}

impl HistogramBuilder {
    pub fn new(matrix: &Matrix) -> Self {
        let groups = matrix.dense.len().div_ceil(GROUP);
        // Not a power of two, at which the groups would compete for the same cache lines.
        let block = (4000 / groups.max(1)).clamp(200, 1000);
        HistogramBuilder {
            dense: vec![[[Sums::ZERO; 256]; GROUP]; groups],
            codes: vec![[0; GROUP]; block * groups],
            gradients: vec![Sums::ZERO; block],
        }
    }

    /// The histogram of `rows`, laid out as [`Matrix::cells`] says, and their total.
    pub fn build(&mut self, matrix: &Matrix, rows: &[u32], by_row: &[Sums]) -> (Vec<Sums>, Sums) {
        let mut histogram = vec![Sums::ZERO; matrix.cells.last().map_or(0, |cells| cells.end)];
        let (block, mut total) = (self.gradients.len(), Sums::ZERO);
        for (start, own) in (0..).step_by(block).zip(rows.chunks(block)) {
            total += self.gather(matrix, own, by_row);
            let gradients = &self.gradients[..own.len()];
            let next = &rows[start + own.len()..rows.len().min(start + 2 * block)];
            let mut upcoming = next.chunks(RUN.div_ceil(self.dense.len().max(1)));
            let groups = self.dense.iter_mut().zip(self.codes.chunks(block));
            for ((histograms, codes), features) in groups.zip(matrix.dense.chunks(GROUP)) {
                let add = [add::<2>, add::<4>, add::<6>, add::<8>][(features.len() - 1) / 2];
                for (codes, gradients) in codes.chunks(RUN).zip(gradients.chunks(RUN)) {
                    for &row in upcoming.next().unwrap_or_default() {
                        prefetch(matrix.dense_row(row));
                        prefetch(std::slice::from_ref(&by_row[row as usize]));
                    }
                    add(histograms, codes, gradients);
                }
            }
            if !matrix.listed.is_empty() {
                add_listed(&mut histogram, matrix, own, gradients);
            }
        }
        for (cells, &feature) in self.dense.as_flattened_mut().iter_mut().zip(&matrix.dense) {
            let own = &mut histogram[matrix.cells[feature].clone()];
            own.swap_with_slice(&mut cells[..own.len()]);
        }
        for &(feature, commonest) in &matrix.listed {
            let others = &histogram[matrix.cells[feature].clone()];
            histogram[commonest] = others.iter().fold(total, |rest, &cell| rest - cell);
        }
        (histogram, total)
    }

    /// Copies `rows` into the block, and returns their total.
    #[inline(never)]
    fn gather(&mut self, matrix: &Matrix, rows: &[u32], by_row: &[Sums]) -> Sums {
        let (block, mut total) = (self.gradients.len(), Sums::ZERO);
        for (at, (gradient, &row)) in self.gradients.iter_mut().zip(rows).enumerate() {
            *gradient = by_row[row as usize];
            total += *gradient;
            for (group, &codes) in matrix.dense_row(row).iter().enumerate() {
                self.codes[group * block + at] = codes;
            }
        }
        total
    }
}

#[inline(never)]
fn add<const FEATURES: usize>(
    histograms: &mut GroupHistograms,
    codes: &[[u8; GROUP]],
    gradients: &[Sums],
) {
    for (codes, &gradient) in codes.iter().zip(gradients) {
        for feature in 0..FEATURES {
            histograms[feature][usize::from(codes[feature])] += gradient;
        }
    }
}

#[inline(never)]
fn add_listed(histogram: &mut [Sums], matrix: &Matrix, rows: &[u32], gradients: &[Sums]) {
    let starts = &matrix.listed_starts;
    for (&row, &gradient) in rows.iter().zip(gradients) {
        for &cell in &matrix.listed_cells[starts[row as usize]..starts[row as usize + 1]] {
            histogram[cell as usize] += gradient;
        }
    }
}
