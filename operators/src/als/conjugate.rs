//! The training kernel: a few steps of conjugate gradient for each row, from its last solution.
//!
//! A step reads each pair's vector once and costs `2 * features` multiplications a pair, where
//! forming the row's matrix for a direct solve would cost `features² / 2`.
use std::array;

use pulp::{Simd, WithSimd};

use super::objective::Objective;
use super::sparse::Row;
use crate::simd::prefetch;

/// Pairs handled together: enough independent sums to keep both multipliers of a core busy.
const GROUP: usize = 4;
/// Pairs whose dot products are all taken before any is added to the sums. Each of the two sweeps
/// then fits the registers. Meanwhile the next batch's vectors are requested from memory.
const BATCH: usize = 4 * GROUP;
/// The `f32`s in a cache line.
const LINE: usize = 16;
/// A row of more than twice this many pairs does not stay in the cache from step to step. Its
/// steps run on a sample of this size, and only its gradient and the step's length on all pairs.
const SAMPLE: usize = 512;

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
        // With a width that the compiler knows, a row's sums stay in registers.
        match stride(self.features) / S::F32_LANES {
            1 => self.run::<S, 1>(simd),
            2 => self.run::<S, 2>(simd),
            4 => self.run::<S, 4>(simd),
            8 => self.run::<S, 8>(simd),
            _ => self.run::<S, 0>(simd),
        }
    }
}

impl<'a, R: Iterator<Item = Row<'a>>> Improve<'a, R> {
    #[inline(always)]
    fn run<S: Simd, const W: usize>(self, simd: S) {
        let (stride, zero) = (stride(self.features), simd.splat_f32s(0.0));
        let width = stride / S::F32_LANES;
        let (others, gram) = (S::as_simd_f32s(self.others).0, S::as_simd_f32s(self.gram).0);
        let (mut all, mut sample) = (Terms::default(), Terms::default());
        let [mut gradient, mut step, mut direction, mut product] =
            array::from_fn(|_| vec![zero; width]);
        for (row, vector) in self.rows.zip(self.vectors.chunks_exact_mut(stride)) {
            let x = S::as_mut_simd_f32s(vector).0;
            let ridge = all.load(&self.objective, row);
            if all.targets.iter().all(|&target| target == 0.0) {
                x.fill(zero);
                continue;
            }
            let whole = Equations::<S, W> { simd, others, gram, ridge, terms: &all };
            whole.multiply::<true, true>(x, &mut gradient);
            if row.columns.len() <= 2 * SAMPLE.max(4 * self.features) {
                whole.descend(x, self.effort, [&mut gradient, &mut direction, &mut product]);
                continue;
            }
            sample.draw(&all, SAMPLE.max(4 * self.features));
            let slope = gradient.clone();
            step.fill(zero);
            Equations { terms: &sample, ..whole }.descend(
                &mut step,
                self.effort,
                [&mut gradient, &mut direction, &mut product],
            );
            // The exact best length along the step lowers the objective, whatever the sample missed.
            whole.multiply::<false, true>(&step, &mut product);
            let length = -dot(simd, &slope, &step) / dot(simd, &step, &product);
            if length.is_finite() {
                add_scaled(simd, x, length, &step);
            }
        }
    }
}

/// What a row's pairs add to its equations, padded to whole groups by pairs without weight.
#[derive(Default)]
struct Terms {
    columns: Vec<u32>,
    weights: Vec<f32>,
    targets: Vec<f32>,
}

impl Terms {
    /// Returns the row's ridge.
    #[inline(always)]
    fn load(&mut self, objective: &Objective, row: Row<'_>) -> f32 {
        let terms = row.strengths.iter().map(|&strength| objective.term(strength));
        self.columns.clear();
        self.columns.extend_from_slice(row.columns);
        self.weights.clear();
        self.weights.extend(terms.clone().map(|term| term.weight));
        self.targets.clear();
        self.targets.extend(terms.clone().map(|term| term.target));
        self.pad();
        terms.filter(|term| term.ridge > 0.0).count() as f32 * objective.lambda
    }

    /// Picks at even steps along the summed weights, so that a heavy pair is never missed.
    #[inline(always)]
    fn draw(&mut self, all: &Self, size: usize) {
        let share = all.weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / size as f64;
        let mut owed = share / 2.0;
        self.columns.clear();
        self.weights.clear();
        for (&column, &weight) in all.columns.iter().zip(&all.weights).filter(|_| share > 0.0) {
            owed += f64::from(weight);
            if owed >= share {
                let taken = (owed / share).floor() * share;
                owed -= taken;
                self.columns.push(column);
                self.weights.push(taken as f32);
            }
        }
        self.pad();
    }

    #[inline(always)]
    fn pad(&mut self) {
        let padded = self.columns.len().next_multiple_of(GROUP);
        self.columns.resize(padded + BATCH, 0);
        self.weights.resize(padded, 0.0);
        self.targets.resize(padded, 0.0);
    }
}

/// One row's `A x = b`, with `A` left as a sum over its pairs. `W` is the width of a vector in
/// registers, or 0 for any.
#[derive(Clone, Copy)]
struct Equations<'a, S: Simd, const W: usize> {
    simd: S,
    others: &'a [S::f32s],
    gram: &'a [S::f32s],
    ridge: f32,
    terms: &'a Terms,
}

impl<S: Simd, const W: usize> Equations<'_, S, W> {
    /// Moves `x` downhill, starting from the first of `scratch` as its gradient.
    #[inline(always)]
    fn descend(&self, x: &mut [S::f32s], effort: Effort, scratch: [&mut [S::f32s]; 3]) {
        let simd = self.simd;
        let [gradient, direction, product] = scratch;
        direction.copy_from_slice(gradient);
        let mut squared = dot(simd, gradient, gradient);
        let mut gained = 0.0;
        for _ in 0..effort.steps {
            self.multiply::<false, false>(direction, product);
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

    /// Sets `out` to `A v`, or with `MINUS_TARGETS` to `A v - b`. `COLD` says that the pairs'
    /// vectors are not in the cache.
    #[inline(always)]
    fn multiply<const MINUS_TARGETS: bool, const COLD: bool>(
        &self,
        v: &[S::f32s],
        out: &mut [S::f32s],
    ) {
        if W == 0 {
            return self.sum::<MINUS_TARGETS, COLD>(v, out);
        }
        let v: [S::f32s; W] = array::from_fn(|at| v[at]);
        let mut sums = v;
        self.sum::<MINUS_TARGETS, COLD>(&v, &mut sums);
        out.copy_from_slice(&sums);
    }

    #[inline(always)]
    fn sum<const MINUS_TARGETS: bool, const COLD: bool>(&self, v: &[S::f32s], out: &mut [S::f32s]) {
        let (simd, width, Terms { columns, weights, targets }) = (self.simd, v.len(), self.terms);
        let out = &mut out[..width];
        let ridge = simd.splat_f32s(self.ridge);
        for (out, &v) in out.iter_mut().zip(v) {
            *out = simd.mul_f32s(ridge, v);
        }
        let factors = bytemuck::cast_slice::<_, f32>(v).as_chunks::<GROUP>().0;
        for (rows, &factors) in self.gram.chunks_exact(GROUP * width).zip(factors) {
            add_group(simd, out, factors, array::from_fn(|at| &rows[at * width..][..width]));
        }
        let other =
            |column: u32| &self.others[column as usize * width..column as usize * width + width];
        // Each sweep asks for half of every vector, which keeps the memory busy throughout.
        let half = width.div_ceil(2 * LINE / S::F32_LANES) * (LINE / S::F32_LANES);
        let groups = columns.as_chunks::<GROUP>().0;
        let (weights, targets) = (weights.as_chunks::<GROUP>().0, targets.as_chunks::<GROUP>().0);
        let mut factors = [[0.0; GROUP]; BATCH / GROUP];
        for start in (0..weights.len()).step_by(factors.len()) {
            let batch = start..weights.len().min(start + factors.len());
            for (number, factors) in batch.clone().zip(&mut factors) {
                let mut group = [v; GROUP];
                for at in 0..GROUP {
                    if COLD {
                        prefetch(&other(groups[number + BATCH / GROUP][at])[..half]);
                    }
                    group[at] = other(groups[number][at]);
                }
                let estimates = dot_group(simd, v, group);
                for at in 0..GROUP {
                    let target = if MINUS_TARGETS { targets[number][at] } else { 0.0 };
                    factors[at] = weights[number][at] * estimates[at] - target;
                }
            }
            for (number, &factors) in batch.zip(&factors) {
                let mut group = [v; GROUP];
                for at in 0..GROUP {
                    if COLD {
                        prefetch(&other(groups[number + BATCH / GROUP][at])[half..]);
                    }
                    group[at] = other(groups[number][at]);
                }
                add_group(simd, out, factors, group);
            }
        }
    }
}

/// The dot product of `v` with each of `vectors`.
#[inline(always)]
fn dot_group<S: Simd>(simd: S, v: &[S::f32s], vectors: [&[S::f32s]; GROUP]) -> [f32; GROUP] {
    let mut sums = [simd.splat_f32s(0.0); GROUP];
    for (at, &v) in v.iter().enumerate() {
        for (sum, vector) in sums.iter_mut().zip(vectors) {
            *sum = simd.mul_add_e_f32s(v, vector[at], *sum);
        }
    }
    let mut dots = [0.0; GROUP];
    for (dot, sum) in dots.iter_mut().zip(sums) {
        *dot = simd.reduce_sum_f32s(sum);
    }
    dots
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

/// A Gram matrix as [`Improve`] reads it: in `f32`, with zeros up to whole lines and groups.
pub(super) fn padded_gram(features: usize, gram: &[f64]) -> Vec<f32> {
    let mut padded = vec![0.0; features.next_multiple_of(GROUP) * stride(features)];
    for (padded, row) in padded.chunks_mut(stride(features)).zip(gram.chunks(features)) {
        padded.iter_mut().zip(row).for_each(|(padded, &entry)| *padded = entry as f32);
    }
    padded
}
