//! The training kernel: a few steps of conjugate gradient for each row, from its last solution.
//!
//! The vectors lie on the fixed side's [axes](super::axes), where a row's matrix is close to a
//! diagonal. With that as the preconditioner, one step is enough for most rows.

use std::array;

use pulp::{Simd, WithSimd};

use super::equations::{Equations, Terms, WeightedDots};
use super::objective::Objective;
use super::precision::Precision;
use super::sparse::Row;
use crate::simd::MultiplyAdd;

/// A row of more than twice this many pairs does not stay in the cache from step to step. Its
/// gradient comes from all pairs, and its steps run on a sample of this size.
const SAMPLE: usize = 256;
/// An axis with less than this share of the widest one's spread may hold only rounding error,
/// which the preconditioner must not magnify.
pub(super) const NARROWEST: f32 = 1e-5;

/// When a row's iteration ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    /// After this many steps.
    pub steps: usize,
    /// When the next step promises less than this share of what the first did.
    pub tolerance: f32,
    /// When the pairs add less than this share to the diagonal's curvature along the first step.
    /// The preconditioner was then all but exact.
    pub negligible: f32,
    /// Whether a long row's single step may take its length from the sample alone.
    pub trusts_sample: bool,
}

/// Improves `vectors`, one for each of `rows`, against the fixed vectors of the other side.
pub(super) struct Improve<'a, R> {
    pub objective: Objective,
    pub effort: Effort,
    pub others: &'a [u32],
    pub precision: Precision,
    /// The diagonal of the Gram matrix of `others`, padded like a vector. The rest of it is zero.
    pub spreads: &'a [f32],
    pub rows: R,
    pub vectors: &'a mut [f32],
}

impl<'a, R: Iterator<Item = Row<'a>>> WithSimd for Improve<'a, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // With a width that the compiler knows, a row's sums stay in registers.
        match (self.precision, self.spreads.len() / S::F32_LANES) {
            (Precision::Whole, 1) => self.run::<S, 1, 1>(simd),
            (Precision::Whole, 2) => self.run::<S, 2, 1>(simd),
            (Precision::Whole, 4) => self.run::<S, 4, 1>(simd),
            (Precision::Whole, 8) => self.run::<S, 8, 1>(simd),
            (Precision::Whole, _) => self.run::<S, 0, 1>(simd),
            (Precision::Half, 2) => self.run::<S, 2, 2>(simd),
            (Precision::Half, 4) => self.run::<S, 4, 2>(simd),
            (Precision::Half, 8) => self.run::<S, 8, 2>(simd),
            (Precision::Half, _) => self.run::<S, 0, 2>(simd),
        }
    }
}

impl<'a, R: Iterator<Item = Row<'a>>> Improve<'a, R> {
    #[inline(always)]
    fn run<S: Simd, const W: usize, const PARTS: usize>(self, simd: S) {
        let (stride, zero) = (self.spreads.len(), simd.splat_f32s(0.0));
        let (others, spreads) = (S::as_simd_u32s(self.others).0, S::as_simd_f32s(self.spreads).0);
        let widest = self.spreads.iter().copied().fold(0.0, f32::max);
        let floor = simd.splat_f32s((NARROWEST * widest).max(f32::MIN_POSITIVE));
        let absent = simd.splat_f32s(self.objective.is_implicit().into());
        let (other_count, sample_size) =
            ((self.others.len() * PARTS / stride) as f32, SAMPLE.max(4 * stride));
        let (mut all, mut sample) = (Terms::default(), Terms::default());
        let [mut diagonal, mut slope, mut step] = array::from_fn(|_| vec![zero; spreads.len()]);
        let mut descent = Descent::new(simd, spreads.len(), self.effort);
        let mut rows = self.rows.peekable();
        for vector in self.vectors.chunks_exact_mut(stride) {
            let row = rows.next().unwrap_or_default();
            let x = S::as_mut_simd_f32s(vector).0;
            let ridge = simd.splat_f32s(all.load(&self.objective, row));
            all.lead_to(rows.peek().copied().unwrap_or_default());
            if !all.has_targets() {
                x.fill(zero);
                continue;
            }
            // The preconditioner takes the row's pairs for a fair sample of the other side.
            let share = simd.add_f32s(absent, simd.splat_f32s(all.weight() / other_count));
            for ((diagonal, inverse), &spread) in
                diagonal.iter_mut().zip(&mut descent.inverse).zip(spreads)
            {
                *diagonal = simd.multiply_add(absent, spread, ridge);
                let expected = simd.multiply_add(share, simd.max_f32s(spread, floor), ridge);
                *inverse = simd.div_f32s(simd.splat_f32s(1.0), expected);
            }
            let whole = Equations::<S, W, PARTS> { simd, others, diagonal: &diagonal, terms: &all };
            whole.gradient(x, &mut descent.gradient);
            if row.columns.len() <= 2 * sample_size {
                descent.run(whole, x);
                continue;
            }
            sample.draw(&all, sample_size);
            slope.copy_from_slice(&descent.gradient);
            step.fill(zero);
            let length = match descent.run(Equations { terms: &sample, ..whole }, &mut step) {
                ..=1 if self.effort.trusts_sample => 1.0,
                // The exact best length lowers the objective, whatever the sample missed.
                _ => {
                    let (of_diagonal, of_pairs) =
                        whole.curvature::<true>(&step, &mut descent.weighted_dots);
                    -dot(simd, &slope, &step) / (of_diagonal + of_pairs)
                }
            };
            if length.is_finite() {
                add_scaled(simd, x, length, &step);
            }
        }
    }
}

/// The vectors of the method, kept from row to row.
struct Descent<S: Simd> {
    effort: Effort,
    /// The preconditioner.
    inverse: Vec<S::f32s>,
    gradient: Vec<S::f32s>,
    direction: Vec<S::f32s>,
    scratch: Vec<S::f32s>,
    weighted_dots: WeightedDots,
}

impl<S: Simd> Descent<S> {
    #[inline(always)]
    fn new(simd: S, width: usize, effort: Effort) -> Self {
        let [inverse, gradient, direction, scratch] =
            array::from_fn(|_| vec![simd.splat_f32s(0.0); width]);
        Self { effort, inverse, gradient, direction, scratch, weighted_dots: WeightedDots::new() }
    }

    /// Moves `x` downhill from its gradient, and returns the number of steps.
    #[inline(always)]
    fn run<const W: usize, const PARTS: usize>(
        &mut self,
        equations: Equations<S, W, PARTS>,
        x: &mut [S::f32s],
    ) -> usize {
        let Self { effort, inverse, gradient, direction, scratch, weighted_dots } = self;
        let simd = equations.simd;
        let first = precondition(simd, inverse, gradient, direction);
        let mut promise = first;
        for taken in 1..=effort.steps {
            let (of_diagonal, of_pairs) = equations.curvature::<false>(direction, weighted_dots);
            let length = promise / (of_diagonal + of_pairs);
            // Nothing is left to gain, or the matrix is singular in this direction.
            if !(length.is_finite() && length > 0.0) {
                return taken - 1;
            }
            add_scaled(simd, x, -length, direction);
            if taken == effort.steps || taken == 1 && of_pairs < effort.negligible * of_diagonal {
                return taken;
            }
            equations.product(direction, weighted_dots, scratch);
            add_scaled(simd, gradient, -length, scratch);
            let before =
                std::mem::replace(&mut promise, precondition(simd, inverse, gradient, scratch));
            if promise <= effort.tolerance * first {
                return taken;
            }
            add_scaled(simd, scratch, promise / before, direction);
            std::mem::swap(direction, scratch);
        }
        0
    }
}

/// Sets `out` to the scaled gradient, and returns its dot product with the gradient.
#[inline(always)]
fn precondition<S: Simd>(
    simd: S,
    inverse: &[S::f32s],
    gradient: &[S::f32s],
    out: &mut [S::f32s],
) -> f32 {
    for ((out, &inverse), &gradient) in out.iter_mut().zip(inverse).zip(gradient) {
        *out = simd.mul_f32s(inverse, gradient);
    }
    dot(simd, out, gradient)
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sum: &mut [S::f32s], factor: f32, vector: &[S::f32s]) {
    let factor = simd.splat_f32s(factor);
    for (sum, &value) in sum.iter_mut().zip(vector) {
        *sum = simd.multiply_add(factor, value, *sum);
    }
}

#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, a: &[S::f32s], b: &[S::f32s]) -> f32 {
    let mut sum = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.multiply_add(a, b, sum);
    }
    simd.reduce_sum_f32s(sum)
}
