//! Solves one row of an implicit model by conjugate gradient, as closely as a direct solve does.
//!
//! The row's matrix is `M + Σ weight · y yᵀ`, where `M` is the other side's Gram matrix plus the
//! ridge. `M` is the preconditioner: its eigenvectors are the same for all rows, and the pairs add
//! little to it. So a few steps of `features * (features + pairs)` replace a factorisation.

use bytemuck::{Pod, Zeroable};
use nalgebra::{DMatrix, SymmetricEigen};
use pulp::{Simd, WithSimd};

use super::conjugate::dot;
use super::objective::Term;
use crate::simd::{Level, MultiplyAdd, prefetch};

/// The error that is left, as a share of the solution, both in the norm of `M`.
const TOLERANCE: f32 = 1e-5;
/// Past these, rounding in `f32` would far exceed the tolerance: the condition number of `M`, and how
/// many times the pairs outweigh `M` along a step.
const LARGEST_CONDITION: f32 = 1e5;
const LARGEST_STRETCH: f32 = 1e3;
/// Vectors handled together: enough independent sums to keep a core's multipliers busy.
const GROUP: usize = 4;
/// How many vectors ahead they are requested from memory.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

/// Vectors end to end. Zeros pad each to whole cache lines, and their number to whole groups.
#[derive(Debug)]
struct Packed(Vec<CacheLine>);

impl Packed {
    #[inline(always)]
    fn new<'a>(features: usize, count: usize, vector: impl Fn(usize) -> &'a [f32]) -> Self {
        let length = count.next_multiple_of(GROUP) * features.div_ceil(16);
        let mut lines = Vec::with_capacity(length);
        for at in 0..count {
            prefetch(vector((at + LOOKAHEAD).min(count - 1)));
            let (whole, rest) = vector(at)[..features].as_chunks::<16>();
            for &values in whole {
                lines.push(CacheLine(values));
            }
            if !rest.is_empty() {
                lines.push_mut(CacheLine::zeroed()).0[..rest.len()].copy_from_slice(rest);
            }
        }
        lines.resize(length, CacheLine::zeroed());
        Self(lines)
    }

    /// Adds `(weight * (y · v) + offset) * y` to `sum` for each vector `y`. `terms` gives the weights
    /// and offsets, padded like the vectors.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, terms: &[[f32; 2]], v: &[S::f32s], sum: &mut [S::f32s]) {
        let (vectors, width) = (S::as_simd_f32s(bytemuck::cast_slice(&self.0)).0, v.len());
        let sum = &mut sum[..width];
        for (group, terms) in vectors.chunks_exact(GROUP * width).zip(terms.as_chunks::<GROUP>().0)
        {
            let (front, back) = group.split_at(2 * width);
            let ((a, b), (c, d)) = (front.split_at(width), back.split_at(width));
            let group = [a, &b[..width], c, &d[..width]];
            let mut factors = [simd.splat_f32s(0.0); GROUP];
            for at in 0..width {
                for nth in 0..GROUP {
                    factors[nth] = simd.multiply_add(group[nth][at], v[at], factors[nth]);
                }
            }
            for nth in 0..GROUP {
                let [weight, offset] = terms[nth];
                factors[nth] =
                    simd.splat_f32s(weight * simd.reduce_sum_f32s(factors[nth]) + offset);
            }
            for at in 0..width {
                let mut part = simd.mul_f32s(factors[0], group[0][at]);
                for nth in 1..GROUP {
                    part = simd.multiply_add(factors[nth], group[nth][at], part);
                }
                sum[at] = simd.add_f32s(sum[at], part);
            }
        }
    }
}

/// The eigenvectors and eigenvalues of a Gram matrix.
#[derive(Debug)]
pub(super) struct Spectrum {
    vectors: Packed,
    values: Vec<f32>,
}

impl Spectrum {
    /// `None` if the matrix is not finite.
    pub fn of(features: usize, gram: &[f64]) -> Option<Self> {
        let matrix = DMatrix::from_row_slice(features, features, gram);
        let found = SymmetricEigen::try_new(matrix, f64::EPSILON, 30 * features)?;
        let columns = Vec::from_iter(found.eigenvectors.iter().map(|&entry| entry as f32));
        Some(Self {
            vectors: Packed::new(features, features, |nth| &columns[nth * features..][..features]),
            values: found.eigenvalues.iter().map(|&value| value.max(0.0) as f32).collect(),
        })
    }

    /// The `x` for which the row's matrix times `x` is `right` plus the pairs' targets. `None` if the
    /// equations are too badly conditioned for this method.
    pub fn solve(
        &self,
        level: Level,
        pairs: &[(&[f32], Term)],
        ridge: f32,
        right: &[f64],
    ) -> Option<Vec<f32>> {
        let diagonal = self.values.iter().map(|value| value + ridge);
        let (least, most) = (diagonal.clone().reduce(f32::min)?, diagonal.reduce(f32::max)?);
        if most >= LARGEST_CONDITION * least {
            return None;
        }
        level.dispatch(Solve { spectrum: self, pairs, ridge, right })
    }
}

struct Solve<'a> {
    spectrum: &'a Spectrum,
    pairs: &'a [(&'a [f32], Term)],
    ridge: f32,
    right: &'a [f64],
}

impl WithSimd for Solve<'_> {
    type Output = Option<Vec<f32>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Option<Vec<f32>> {
        let Self { spectrum, pairs, ridge, right } = self;
        let (features, zero) = (right.len(), simd.splat_f32s(0.0));
        let others = Packed::new(features, pairs.len(), |at| pairs[at].0);
        let targets = padded(pairs.iter().map(|(_, term)| [0.0, term.target]));
        let weights = padded(pairs.iter().map(|(_, term)| [term.weight, 0.0]));
        let inverses = padded(spectrum.values.iter().map(|value| [1.0 / (value + ridge), 0.0]));

        let width = features.next_multiple_of(16) / S::F32_LANES;
        let mut room = vec![zero; 7 * width];
        let mut parts = room.chunks_exact_mut(width);
        // `scaled` is M⁻¹ times the residual. `common_x` and `common` are M times `x` and the direction.
        let [x, common_x, residual, scaled, direction, common, product] =
            std::array::from_fn(|_| parts.next().expect("there is room for seven"));
        for (value, &given) in bytemuck::cast_slice_mut::<_, f32>(residual).iter_mut().zip(right) {
            *value = given as f32;
        }
        others.apply(simd, &targets, x, residual);

        // As the matrix is at least M, `error` bounds the squared error.
        let mut last_error = f32::INFINITY;
        for _ in 0..12 + features / 4 {
            scaled.fill(zero);
            spectrum.vectors.apply(simd, &inverses, residual, scaled);
            let error = dot(simd, residual, scaled);
            if error < TOLERANCE * TOLERANCE * dot(simd, x, common_x) {
                return Some(bytemuck::cast_slice(x)[..features].to_vec());
            }
            let kept = simd.splat_f32s(error / std::mem::replace(&mut last_error, error));
            for at in 0..width {
                direction[at] = simd.multiply_add(kept, direction[at], scaled[at]);
                common[at] = simd.multiply_add(kept, common[at], residual[at]);
            }
            product.copy_from_slice(common);
            others.apply(simd, &weights, direction, product);
            let curvature = dot(simd, direction, product);
            let is_sound =
                error.is_normal() && curvature < LARGEST_STRETCH * dot(simd, direction, common);
            if !is_sound {
                return None;
            }
            let length = error / curvature;
            for at in 0..width {
                x[at] = simd.multiply_add(simd.splat_f32s(length), direction[at], x[at]);
                common_x[at] = simd.multiply_add(simd.splat_f32s(length), common[at], common_x[at]);
                residual[at] =
                    simd.multiply_add(simd.splat_f32s(-length), product[at], residual[at]);
            }
        }
        None
    }
}

#[inline(always)]
fn padded(terms: impl ExactSizeIterator<Item = [f32; 2]>) -> Vec<[f32; 2]> {
    let length = terms.len().next_multiple_of(GROUP);
    let mut padded = Vec::with_capacity(length);
    padded.extend(terms);
    padded.resize(length, [0.0; 2]);
    padded
}
