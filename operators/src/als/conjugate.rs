//! The training kernel: a few steps of conjugate gradient for each row, from its last solution.
//!
//! A step reads each pair's vector once and costs `2 * features` multiplications a pair, where
//! forming the row's matrix for a direct solve would cost `features² / 2`.
#![allow(unsafe_code)]

use std::array;

use pulp::{Simd, WithSimd};

use super::objective::Objective;
use super::sparse::Row;

/// Pairs handled together: enough independent sums to keep both multipliers of a core busy.
const GROUP: usize = 8;
/// How many pairs ahead vectors are requested from memory.
const LOOK_AHEAD: usize = 2 * GROUP;
/// The `f32`s in a cache line.
const LINE: usize = 16;

/// The distance between vectors while training: zeros pad each to whole cache lines.
pub(super) fn stride(features: usize) -> usize {
    features.next_multiple_of(LINE)
}

/// When a row's iteration ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    /// After this many steps.
    pub steps: usize,
    /// When a step lowers the objective by less than this share of what all steps so far did.
    pub tolerance: f32,
}

/// Improves `vectors`, one for each of `rows`, against the fixed vectors of the other side.
pub(super) struct Improve<'a, R> {
    pub objective: Objective,
    pub features: usize,
    pub effort: Effort,
    pub others: &'a [f32],
    /// The Gram matrix of `others`, with padded rows; empty for explicit feedback.
    pub gram: &'a [f32],
    pub rows: R,
    pub vectors: &'a mut [f32],
}

impl<'a, R: Iterator<Item = Row<'a>>> WithSimd for Improve<'a, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (stride, width) = (stride(self.features), self.features.div_ceil(S::F32_LANES));
        let zero = simd.splat_f32s(0.0);
        let mut equations = Equations {
            simd,
            stride: stride / S::F32_LANES,
            others: S::as_simd_f32s(self.others).0,
            gram: S::as_simd_f32s(self.gram).0,
            columns: Vec::new(),
            weights: Vec::new(),
            targets: Vec::new(),
            ridge: 0.0,
        };
        let mut scratch = array::from_fn(|_| vec![zero; width]);
        for (row, vector) in self.rows.zip(self.vectors.chunks_exact_mut(stride)) {
            equations.load(&self.objective, row);
            let vector = &mut S::as_mut_simd_f32s(vector).0[..width];
            if equations.targets.iter().all(|&target| target == 0.0) {
                vector.fill(zero);
            } else {
                equations.descend(vector, self.effort, &mut scratch);
            }
        }
    }
}

/// One row's `A x = b`, with `A` left as a sum over its pairs.
struct Equations<'a, S: Simd> {
    simd: S,
    stride: usize,
    others: &'a [S::f32s],
    gram: &'a [S::f32s],
    /// These three are padded to whole groups by pairs without weight.
    columns: Vec<u32>,
    weights: Vec<f32>,
    targets: Vec<f32>,
    ridge: f32,
}

impl<S: Simd> Equations<'_, S> {
    #[inline(always)]
    fn load(&mut self, objective: &Objective, row: Row<'_>) {
        let padded = row.columns.len().next_multiple_of(GROUP);
        let terms = row.strengths.iter().map(|&strength| objective.term(strength));
        self.columns.clear();
        self.columns.extend_from_slice(row.columns);
        self.columns.resize(padded + LOOK_AHEAD, 0);
        self.weights.clear();
        self.weights.extend(terms.clone().map(|term| term.weight));
        self.weights.resize(padded, 0.0);
        self.targets.clear();
        self.targets.extend(terms.clone().map(|term| term.target));
        self.targets.resize(padded, 0.0);
        self.ridge = terms.filter(|term| term.ridge > 0.0).count() as f32 * objective.lambda;
    }

    #[inline(always)]
    fn descend(&self, x: &mut [S::f32s], effort: Effort, scratch: &mut [Vec<S::f32s>; 3]) {
        let simd = self.simd;
        let [gradient, direction, product] = scratch;
        self.multiply::<true>(x, gradient);
        direction.copy_from_slice(gradient);
        let mut squared = dot(simd, gradient, gradient);
        let mut gained = 0.0;
        for _ in 0..effort.steps {
            self.multiply::<false>(direction, product);
            let length = squared / dot(simd, direction, product);
            // Nothing is left to gain, or the matrix is singular in this direction.
            if !(length.is_finite() && length > 0.0) {
                break;
            }
            add_scaled(simd, x, -length, direction);
            let gain = length * squared;
            gained += gain;
            if gain <= effort.tolerance * gained {
                break;
            }
            add_scaled(simd, gradient, -length, product);
            let before = std::mem::replace(&mut squared, dot(simd, gradient, gradient));
            let kept = simd.splat_f32s(squared / before);
            for (direction, &gradient) in direction.iter_mut().zip(gradient.iter()) {
                *direction = simd.mul_add_e_f32s(kept, *direction, gradient);
            }
        }
    }

    /// Sets `out` to `A v`, or with `MINUS_TARGETS` to `A v - b`.
    #[inline(always)]
    fn multiply<const MINUS_TARGETS: bool>(&self, v: &[S::f32s], out: &mut [S::f32s]) {
        let (simd, width) = (self.simd, v.len());
        let out = &mut out[..width];
        let ridge = simd.splat_f32s(self.ridge);
        for (out, &v) in out.iter_mut().zip(v) {
            *out = simd.mul_f32s(ridge, v);
        }
        let factors = bytemuck::cast_slice::<_, f32>(v).chunks(GROUP);
        for (rows, given) in self.gram.chunks_exact(GROUP * self.stride).zip(factors) {
            let mut factors = [0.0; GROUP];
            factors.iter_mut().zip(given).for_each(|(factor, &given)| *factor = given);
            let rows = array::from_fn(|at| &rows[at * self.stride..][..width]);
            add_group(simd, out, factors, rows);
        }
        let columns = self.columns.array_windows::<{ LOOK_AHEAD + GROUP }>().step_by(GROUP);
        let terms =
            self.weights.as_chunks::<GROUP>().0.iter().zip(self.targets.as_chunks::<GROUP>().0);
        for (columns, (weights, targets)) in columns.zip(terms) {
            if MINUS_TARGETS {
                for &column in &columns[LOOK_AHEAD..] {
                    prefetch(&self.others[column as usize * self.stride..][..width]);
                }
            }
            let mut group = [v; GROUP];
            for (other, &column) in group.iter_mut().zip(columns) {
                *other = &self.others[column as usize * self.stride..][..width];
            }
            let mut sums = [simd.splat_f32s(0.0); GROUP];
            for (at, &v) in v.iter().enumerate() {
                for (sum, other) in sums.iter_mut().zip(group) {
                    *sum = simd.mul_add_e_f32s(other[at], v, *sum);
                }
            }
            let mut factors = [0.0; GROUP];
            for (at, factor) in factors.iter_mut().enumerate() {
                let target = if MINUS_TARGETS { targets[at] } else { 0.0 };
                *factor = weights[at] * simd.reduce_sum_f32s(sums[at]) - target;
            }
            add_group(simd, out, factors, group);
        }
    }
}

/// Adds each of `vectors`, times its factor, to `out`.
#[inline(always)]
fn add_group<S: Simd>(
    simd: S,
    out: &mut [S::f32s],
    factors: [f32; GROUP],
    vectors: [&[S::f32s]; GROUP],
) {
    let mut spread = [simd.splat_f32s(0.0); GROUP];
    for (spread, factor) in spread.iter_mut().zip(factors) {
        *spread = simd.splat_f32s(factor);
    }
    for (at, out) in out.iter_mut().enumerate() {
        let mut sum = *out;
        for (factor, vector) in spread.into_iter().zip(vectors) {
            sum = simd.mul_add_e_f32s(factor, vector[at], sum);
        }
        *out = sum;
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sum: &mut [S::f32s], factor: f32, vector: &[S::f32s]) {
    let factor = simd.splat_f32s(factor);
    for (sum, &value) in sum.iter_mut().zip(vector) {
        *sum = simd.mul_add_e_f32s(factor, value, *sum);
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[S::f32s], b: &[S::f32s]) -> f32 {
    let mut sum = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f32s(a, b, sum);
    }
    simd.reduce_sum_f32s(sum)
}

/// Asks for `vector` ahead of its use; the processor cannot guess which one comes next.
#[inline(always)]
fn prefetch<V: bytemuck::Pod>(vector: &[V]) {
    for _line in bytemuck::cast_slice::<_, f32>(vector).iter().step_by(LINE) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint, and SSE is part of every x86-64 processor.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_line).cast());
        }
    }
}

/// A Gram matrix as [`Improve`] reads it: in `f32`, with zeros up to whole lines and groups.
pub(super) fn padded_gram(features: usize, gram: &[f64]) -> Vec<f32> {
    let mut padded = vec![0.0; features.next_multiple_of(GROUP) * stride(features)];
    for (padded, row) in padded.chunks_mut(stride(features)).zip(gram.chunks(features)) {
        padded.iter_mut().zip(row).for_each(|(padded, &entry)| *padded = entry as f32);
    }
    padded
}
