//! Arithmetic on vectors and small matrices, at the widest instruction set that is allowed.

use bytemuck::Pod;
use operators::SimdLevel;
use pulp::{Simd, WithSimd};

/// The length of an item's vector in either model.
pub(crate) const WIDTH: usize = 64;

pub(crate) type Vector = [f32; WIDTH];

/// Sixteen separate sums, so that the compiler may vectorise them.
#[inline(always)]
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for (left, right) in left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0) {
        for lane in 0..16 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    let halves: [f32; 8] = std::array::from_fn(|lane| sums[lane] + sums[lane + 8]);
    let quarters: [f32; 4] = std::array::from_fn(|lane| halves[lane] + halves[lane + 4]);
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
}

#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// Scales a vector to the length 1, and returns the factor. A vector of zeros stays as it is.
#[inline(always)]
pub(crate) fn normalise(vector: &mut [f32]) -> f32 {
    let factor = 1.0 / dot(vector, vector).sqrt().max(1e-12);
    vector.iter_mut().for_each(|value| *value *= factor);
    factor
}

/// `e^x` for x ≤ 0, to within 0.02%, in a form that vectorises.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let power = (x * std::f32::consts::LOG2_E).max(-60.0);
    let whole = power + ROUNDER;
    let rest = power - (whole - ROUNDER);
    let fraction = 1.0 + rest * (0.693_121 + rest * (0.242_226 + rest * 0.055_922));
    f32::from_bits(fraction.to_bits().wrapping_add(whole.to_bits() << 23))
}

/// Reads one word of each cache line of some slices. Their misses then overlap, where work on one
/// slice after another would wait for each.
#[inline]
pub(crate) fn prefetch<'a, T: Pod>(slices: impl Iterator<Item = &'a [T]>) {
    let mut read = 0;
    for slice in slices {
        let words: &[u32] = bytemuck::cast_slice(slice);
        read = words.chunks(16).fold(read, |read, line| read ^ line[0]);
    }
    std::hint::black_box(read);
}

/// A matrix that is read with any steps between its rows and its columns.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    values: &'a [f32],
    steps: (usize, usize),
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, steps: (columns, 1) }
    }

    pub fn transposed(self) -> Self {
        Self { steps: (self.steps.1, self.steps.0), ..self }
    }
}

/// Sets `out` to `left · right`. Both of those have `columns` columns, a multiple of 32, and `out`
/// has a multiple of 4 rows.
pub(crate) fn multiply(out: &mut [f32], left: Matrix, right: &[f32], columns: usize) {
    SimdLevel::current().dispatch(Product { out, left, right, columns });
}

struct Product<'a> {
    out: &'a mut [f32],
    left: Matrix<'a>,
    right: &'a [f32],
    columns: usize,
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (out, right) = (S::as_mut_simd_f32s(self.out).0, S::as_simd_f32s(self.right).0);
        let width = self.columns * size_of::<f32>() / size_of::<S::f32s>();
        let (row_step, inner_step) = self.left.steps;
        for (block, out) in out.chunks_exact_mut(4 * width).enumerate() {
            let length = (right.len() / width - 1) * inner_step + 1;
            let rows: [&[f32]; 4] = std::array::from_fn(|row| {
                &self.left.values[(4 * block + row) * row_step..][..length]
            });
            for column in (0..width).step_by(2) {
                let mut sums = [[simd.splat_f32s(0.0); 2]; 4];
                for (inner, right) in right.chunks_exact(width).enumerate() {
                    let right = [right[column], right[column + 1]];
                    for row in 0..4 {
                        let left = simd.splat_f32s(rows[row][inner * inner_step]);
                        for half in 0..2 {
                            sums[row][half] =
                                multiply_add(simd, left, right[half], sums[row][half]);
                        }
                    }
                }
                for (row, sums) in sums.iter().enumerate() {
                    out[row * width + column..][..2].copy_from_slice(sums);
                }
            }
        }
    }
}

/// Plain x86-64 has no fused instruction, and pulp would call a library for each number.
#[inline(always)]
#[allow(clippy::disallowed_methods)]
fn multiply_add<S: Simd>(simd: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
    match S::F32_LANES > 4 {
        true => simd.mul_add_e_f32s(a, b, c),
        false => simd.add_f32s(simd.mul_f32s(a, b), c),
    }
}

/// Writes the transpose of a matrix with so many `columns`.
pub(crate) fn transpose(out: &mut [f32], values: &[f32], columns: usize) {
    let rows = values.len() / columns;
    for (row, values) in values.chunks_exact(columns).enumerate() {
        values.iter().enumerate().for_each(|(column, &value)| out[column * rows + row] = value);
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn products_and_exponentials_equal_the_plain_ones() {
        let mut random = Random::new(1);
        let mut draw = |count| Vec::from_iter((0..count).map(|_| random.normal() as f32));
        let (left, right, mut out) = (draw(8 * 5), draw(5 * 64), [0.0; 8 * 64]);
        let mut turned = [0.0; 5 * 8];
        transpose(&mut turned, &left, 5);
        for matrix in [Matrix::new(&left, 5), Matrix::new(&turned, 8).transposed()] {
            multiply(&mut out, matrix, &right, 64);
            for (at, value) in out.iter().enumerate() {
                let plain: f32 =
                    (0..5).map(|k| left[at / 64 * 5 + k] * right[k * 64 + at % 64]).sum();
                assert!((value - plain).abs() < 1e-5);
            }
        }
        for x in (0..400).map(|step| step as f32 * -0.1) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 2e-4, "{x}");
        }
    }
}
