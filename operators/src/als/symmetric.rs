//! Small symmetric matrices: sums of outer products, and their factorisation.

use pulp::{Simd, WithSimd};

use crate::simd::{Level, MultiplyAdd};

/// Vectors whose products are summed in `f32` before the sum moves to `f64`.
const CHUNK: usize = 128;
/// Matrix rows and SIMD vectors in a tile of sums, which stays in registers.
const TILE: (usize, usize) = (4, 2);
/// Rows are padded to whole tiles of the widest instruction set.
const PADDING: usize = TILE.1 * 16;
/// A pivot that lost all but this share of its diagonal entry is rounding noise. Being a share, the
/// test does not depend on the scale of the vectors.
const NEGLIGIBLE_PIVOT: f64 = 1e-6;

/// A symmetric matrix. Only entries on and above the diagonal mean anything.
#[derive(Clone, Debug)]
pub(super) struct Symmetric {
    level: Level,
    size: usize,
    stride: usize,
    entries: Vec<f64>,
}

impl Symmetric {
    pub fn zero(level: Level, size: usize) -> Self {
        let stride = size.next_multiple_of(PADDING);
        Symmetric {
            level,
            size,
            stride,
            entries: vec![0.0; stride * size.next_multiple_of(TILE.0)],
        }
    }

    /// Takes over a full matrix, given row by row.
    pub fn from_full(level: Level, size: usize, full: &[f64]) -> Self {
        let mut matrix = Symmetric::zero(level, size);
        for (row, given) in matrix.entries.chunks_mut(matrix.stride).zip(full.chunks(size)) {
            row[..size].copy_from_slice(given);
        }
        matrix
    }

    pub fn to_full(&self) -> Vec<f64> {
        let entry = |i: usize, j: usize| self.entries[i.min(j) * self.stride + i.max(j)];
        (0..self.size * self.size).map(|at| entry(at / self.size, at % self.size)).collect()
    }

    pub fn add_to_diagonal(&mut self, value: f64) {
        self.entries.iter_mut().step_by(self.stride + 1).take(self.size).for_each(|e| *e += value);
    }

    /// Adds `weight * v vᵀ` for each `(v, weight)`. No weight is negative.
    pub fn add_outer<'a>(&mut self, vectors: impl Iterator<Item = (&'a [f32], f32)>) {
        let mut vectors = vectors.peekable();
        let mut packed = Vec::with_capacity(CHUNK * self.stride);
        while vectors.peek().is_some() {
            packed.clear();
            for (vector, weight) in vectors.by_ref().take(CHUNK) {
                let root = weight.sqrt();
                packed.extend(vector[..self.size].iter().map(|value| value * root));
                packed.resize(packed.len() + self.stride - self.size, 0.0);
            }
            self.level.dispatch(AddOuter { matrix: self, packed: &packed });
        }
    }

    /// Factorises a positive semi-definite matrix.
    pub fn factorise(mut self) -> Factorised {
        let inverse_pivots = self.level.dispatch(Eliminate(&mut self));
        Factorised { upper: self, inverse_pivots }
    }
}

/// A matrix as `Uᵀ D⁻¹ U`, with `U` upper triangular and `D` its diagonal: Cholesky without roots.
#[derive(Clone, Debug)]
pub(super) struct Factorised {
    upper: Symmetric,
    /// Zero for a direction in which the matrix is singular.
    inverse_pivots: Vec<f64>,
}

impl Factorised {
    /// Solves `A x = b`. Where `A` is singular, the unknowns that it leaves free are zero.
    pub fn solve(&self, mut values: Vec<f64>) -> Vec<f64> {
        let Symmetric { size, stride, ref entries, .. } = self.upper;
        let beyond_diagonal = |i: usize| &entries[i * stride..][i + 1..size];
        for i in 0..size {
            let factor = values[i] * self.inverse_pivots[i];
            values[i + 1..].iter_mut().zip(beyond_diagonal(i)).for_each(|(v, u)| *v -= factor * u);
        }
        for i in (0..size).rev() {
            let known: f64 =
                values[i + 1..].iter().zip(beyond_diagonal(i)).map(|(v, u)| v * u).sum();
            values[i] = (values[i] - known) * self.inverse_pivots[i];
        }
        values
    }
}

struct AddOuter<'a> {
    matrix: &'a mut Symmetric,
    packed: &'a [f32],
}

impl WithSimd for AddOuter<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Symmetric { size, stride, ref mut entries, .. } = *self.matrix;
        let width = TILE.1 * S::F32_LANES;
        for top in (0..size).step_by(TILE.0) {
            for left in (top / width * width..size).step_by(width) {
                let mut tile = [[simd.splat_f32s(0.0); TILE.1]; TILE.0];
                for vector in self.packed.chunks_exact(stride) {
                    let across = S::as_simd_f32s(&vector[left..left + width]).0;
                    for (sums, &down) in tile.iter_mut().zip(&vector[top..top + TILE.0]) {
                        let down = simd.splat_f32s(down);
                        for (sum, &across) in sums.iter_mut().zip(across) {
                            *sum = simd.multiply_add(down, across, *sum);
                        }
                    }
                }
                for (row, sums) in (top..).zip(tile) {
                    let entries = &mut entries[row * stride + left..][..width];
                    for (entry, &sum) in
                        entries.iter_mut().zip(bytemuck::cast_slice::<_, f32>(&sums))
                    {
                        *entry += f64::from(sum);
                    }
                }
            }
        }
    }
}

/// Gaussian elimination in place, which yields the inverse pivots.
struct Eliminate<'a>(&'a mut Symmetric);

impl WithSimd for Eliminate<'_> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<f64> {
        const GROUP: usize = 4;
        let Symmetric { size, stride, ref mut entries, .. } = *self.0;
        let mut inverse_pivots = vec![0.0; size];
        let end = size.next_multiple_of(GROUP * S::F64_LANES);
        for i in 0..size {
            let (above, row) = entries[..(i + 1) * stride].split_at_mut(i * stride);
            let diagonal = row[i];
            // Whole groups of vectors are cheaper than a ragged start; what they write below the
            // diagonal is never read as a result.
            let span = GROUP * S::F64_LANES;
            for left in (i / span * span..end).step_by(span) {
                let group = S::as_mut_simd_f64s(&mut row[left..left + span]).0;
                let mut sums = [group[0], group[1], group[2], group[3]];
                for (earlier, inverse) in above.chunks_exact(stride).zip(&inverse_pivots) {
                    let factor = simd.splat_f64s(-earlier[i] * inverse);
                    let earlier = S::as_simd_f64s(&earlier[left..left + span]).0;
                    for (sum, &entry) in sums.iter_mut().zip(earlier) {
                        *sum = simd.multiply_add_f64s(factor, entry, *sum);
                    }
                }
                group.copy_from_slice(&sums);
            }
            row[..i].fill(0.0);
            if row[i] > NEGLIGIBLE_PIVOT * diagonal {
                inverse_pivots[i] = 1.0 / row[i];
            }
        }
        inverse_pivots
    }
}
