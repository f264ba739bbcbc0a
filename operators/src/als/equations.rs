//! One row's `A x = b`, with `A` left as a diagonal plus a sum over the row's pairs.
//!
//! Multiplying by it reads each pair's vector and costs `2 * features` multiplications a pair,
//! where forming the matrix for a direct solve would cost `features² / 2`.

use std::array;

use pulp::Simd;

use super::objective::Objective;
use super::precision::unpack;
use super::sparse::Row;
use crate::simd::{MultiplyAdd, prefetch};

/// Pairs handled together: enough independent sums to keep both multipliers of a core busy.
const GROUP: usize = 4;
/// How many groups ahead vectors are requested from memory.
const LOOKAHEAD: usize = 5;

/// What a row's pairs add to its equations, padded to whole groups by pairs without weight.
#[derive(Default)]
pub(super) struct Terms {
    columns: Vec<u32>,
    weights: Vec<f32>,
    targets: Vec<f32>,
}

impl Terms {
    /// Returns the row's ridge.
    #[inline(always)]
    pub fn load(&mut self, objective: &Objective, row: Row<'_>) -> f32 {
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

    /// Lets the end of a pass over these pairs request the first vectors of the `next` row.
    #[inline(always)]
    pub fn lead_to(&mut self, next: Row<'_>) {
        let ahead = &mut self.columns[self.weights.len()..];
        let length = ahead.len().min(next.columns.len());
        ahead[..length].copy_from_slice(&next.columns[..length]);
    }

    /// Picks at even steps along the summed weights, so that a heavy pair is never missed.
    #[inline(always)]
    pub fn draw(&mut self, all: &Self, size: usize) {
        // Weights become whole numbers, of which a step has 2^32, so that the loop has no branch.
        let step = all.weight() / size as f32;
        let (scale, room) = ((1_u64 << 32) as f32 / step, 2 * size);
        self.columns.resize(room + 1, 0);
        self.weights.resize(room + 1, 0.0);
        let (mut owed, mut picked) = (1_i64 << 31, 0);
        for (&column, &weight) in all.columns.iter().zip(&all.weights) {
            let before = owed >> 32;
            owed = owed.wrapping_add((weight * scale) as i64);
            let steps = (owed >> 32) - before;
            (self.columns[picked], self.weights[picked]) = (column, steps as f32 * step);
            picked = room.min(picked + usize::from(steps > 0));
        }
        self.columns.truncate(picked);
        self.weights.truncate(picked);
        self.pad();
    }

    #[inline(always)]
    pub fn weight(&self) -> f32 {
        let groups = self.weights.as_chunks::<GROUP>().0.iter();
        let add = |sums: [f64; GROUP], group: &[f32; GROUP]| {
            array::from_fn(|at| sums[at] + f64::from(group[at]))
        };
        groups.fold([0.0; GROUP], add).iter().sum::<f64>() as f32
    }

    #[inline(always)]
    pub fn has_targets(&self) -> bool {
        self.targets.iter().any(|&target| target != 0.0)
    }

    /// The gradient is then the product with the matrix.
    #[inline(always)]
    pub fn clear_targets(&mut self) {
        self.targets.fill(0.0);
    }

    #[inline(always)]
    fn pad(&mut self) {
        let padded = self.columns.len().next_multiple_of(GROUP);
        self.columns.resize(padded + LOOKAHEAD * GROUP, 0);
        self.weights.resize(padded, 0.0);
        self.targets.resize(padded, 0.0);
    }
}

/// For each pair, its weight times the dot product of its vector with a direction.
pub(super) type WeightedDots = Vec<[f32; GROUP]>;

/// `W` is the width of a vector in registers, or 0 for any, and a word of `others` holds `PARTS`
/// numbers. A method's `COLD` says that the pairs' vectors are not in the cache.
#[derive(Clone, Copy)]
pub(super) struct Equations<'a, S: Simd, const W: usize, const PARTS: usize> {
    pub simd: S,
    pub others: &'a [S::u32s],
    pub diagonal: &'a [S::f32s],
    pub terms: &'a Terms,
}

impl<'a, S: Simd, const W: usize, const PARTS: usize> Equations<'a, S, W, PARTS> {
    /// Sets `out` to `A x - b`.
    #[inline(always)]
    pub fn gradient(&self, x: &[S::f32s], out: &mut [S::f32s]) {
        let Terms { weights, targets, .. } = self.terms;
        let groups = weights.as_chunks::<GROUP>().0.iter().zip(targets.as_chunks::<GROUP>().0);
        let mut held = self.start_sum(x, out);
        let sums = if W == 0 { &mut *out } else { &mut held[..] };
        // Each group is added a turn late, so that nothing waits for its dot products.
        let mut late = ([0.0; GROUP], self.group::<false>(0));
        for (number, (weights, targets)) in groups.enumerate() {
            let vectors = self.group::<true>(number);
            let mut errors = self.dot_group(x, vectors);
            for at in 0..GROUP {
                errors[at] = weights[at] * errors[at] - targets[at];
            }
            self.add_group(sums, late.0, late.1);
            late = (errors, vectors);
        }
        self.add_group(sums, late.0, late.1);
        out[..W].copy_from_slice(&held);
    }

    /// The diagonal's and the pairs' parts of `vᵀ A v`. This is half of the work of `A v`, and
    /// leaves in `weighted_dots` what [`Self::product`] needs for the other half.
    #[inline(always)]
    pub fn curvature<const COLD: bool>(
        &self,
        v: &[S::f32s],
        weighted_dots: &mut WeightedDots,
    ) -> (f32, f32) {
        let (simd, weights) = (self.simd, self.terms.weights.as_chunks::<GROUP>().0);
        let mut of_diagonal = simd.splat_f32s(0.0);
        for (&v, &diagonal) in v.iter().zip(self.diagonal) {
            of_diagonal = simd.multiply_add(simd.mul_f32s(v, diagonal), v, of_diagonal);
        }
        let mut of_pairs = [0.0; GROUP];
        weighted_dots.resize(weighted_dots.len().max(weights.len()), [0.0; GROUP]);
        for (number, (weights, weighted_dots)) in weights.iter().zip(weighted_dots).enumerate() {
            let dots = self.dot_group(v, self.group::<COLD>(number));
            for at in 0..GROUP {
                weighted_dots[at] = weights[at] * dots[at];
                of_pairs[at] += weighted_dots[at] * dots[at];
            }
        }
        (simd.reduce_sum_f32s(of_diagonal), of_pairs.iter().sum())
    }

    /// Sets `out` to `A v`.
    #[inline(always)]
    pub fn product(&self, v: &[S::f32s], weighted_dots: &WeightedDots, out: &mut [S::f32s]) {
        let mut held = self.start_sum(v, out);
        let sums = if W == 0 { &mut *out } else { &mut held[..] };
        for (number, &factors) in
            weighted_dots[..self.terms.weights.len() / GROUP].iter().enumerate()
        {
            self.add_group(sums, factors, self.group::<false>(number));
        }
        out[..W].copy_from_slice(&held);
    }

    #[inline(always)]
    fn width(&self) -> usize {
        if W == 0 { self.diagonal.len() } else { W }
    }

    /// Sets `out` to the diagonal times `v`, and returns a copy that can stay in registers.
    #[inline(always)]
    fn start_sum(&self, v: &[S::f32s], out: &mut [S::f32s]) -> [S::f32s; W] {
        for ((out, &v), &diagonal) in out.iter_mut().zip(v).zip(self.diagonal) {
            *out = self.simd.mul_f32s(diagonal, v);
        }
        array::from_fn(|at| out[at])
    }

    #[inline(always)]
    fn group<const COLD: bool>(&self, number: usize) -> [&'a [S::u32s]; GROUP] {
        let (groups, width) = (self.terms.columns.as_chunks::<GROUP>().0, self.width() / PARTS);
        let other =
            |column: u32| &self.others[column as usize * width..column as usize * width + width];
        let mut vectors = [self.others; GROUP];
        for at in 0..GROUP {
            if COLD {
                prefetch(other(groups[number + LOOKAHEAD][at]));
            }
            vectors[at] = other(groups[number][at]);
        }
        vectors
    }

    /// The dot product of `v` with each of `vectors`.
    #[inline(always)]
    fn dot_group(&self, v: &[S::f32s], vectors: [&[S::u32s]; GROUP]) -> [f32; GROUP] {
        let (v, width) = (&v[..self.width()], self.width() / PARTS);
        let mut sums = [self.simd.splat_f32s(0.0); GROUP];
        for at in 0..width {
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                let parts = unpack::<S, PARTS>(self.simd, vector[at]);
                for part in 0..PARTS {
                    *sum = self.simd.multiply_add(v[part * width + at], parts[part], *sum);
                }
            }
        }
        let mut dots = [0.0; GROUP];
        for (dot, sum) in dots.iter_mut().zip(sums) {
            *dot = self.simd.reduce_sum_f32s(sum);
        }
        dots
    }

    /// Adds each of `vectors`, times its factor, to `sums`.
    #[inline(always)]
    fn add_group(&self, sums: &mut [S::f32s], factors: [f32; GROUP], vectors: [&[S::u32s]; GROUP]) {
        let mut spread = [self.simd.splat_f32s(0.0); GROUP];
        for (spread, factor) in spread.iter_mut().zip(factors) {
            *spread = self.simd.splat_f32s(factor);
        }
        let (sums, width) = (&mut sums[..self.width()], self.width() / PARTS);
        for at in 0..width {
            let mut held: [_; PARTS] = array::from_fn(|part| sums[part * width + at]);
            for (factor, vector) in spread.into_iter().zip(vectors) {
                for (sum, part) in held.iter_mut().zip(unpack::<S, PARTS>(self.simd, vector[at])) {
                    *sum = self.simd.multiply_add(factor, part, *sum);
                }
            }
            for (part, sum) in held.into_iter().enumerate() {
                sums[part * width + at] = sum;
            }
        }
    }
}
