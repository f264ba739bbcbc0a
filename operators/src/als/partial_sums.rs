//! The kernel that multiplies an item's matrix by a vector, over one process's users.

use pulp::{Simd, WithSimd};
use serde::{Deserialize, Serialize};

use super::equations::{Equations, Terms};
use super::objective::Objective;
use super::precision::Precision;
use super::sparse::SparseRows;

/// Some of one worker's items, each with a padded vector.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Request {
    pub items: Vec<u32>,
    pub vectors: Vec<f32>,
}

/// What some users' pairs add to the equations of a request's items.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    /// The pairs' part of `A v` for each vector `v`; for a gradient, less `b`.
    pub products: Vec<f32>,
    /// Only for a gradient: each item's ridge, its weight, and whether it has a target.
    pub totals: Vec<[f32; 3]>,
}

pub(super) struct PartialSums<'a> {
    pub objective: Objective,
    pub users: &'a [u32],
    pub precision: Precision,
    pub stride: usize,
    pub rows: &'a SparseRows,
    pub request: &'a Request,
    pub is_gradient: bool,
}

impl WithSimd for PartialSums<'_> {
    type Output = Sums;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Sums {
        match (self.precision, self.stride / S::F32_LANES) {
            (Precision::Whole, 2) => self.run::<S, 2, 1>(simd),
            (Precision::Whole, 4) => self.run::<S, 4, 1>(simd),
            (Precision::Whole, _) => self.run::<S, 0, 1>(simd),
            (Precision::Half, 2) => self.run::<S, 2, 2>(simd),
            (Precision::Half, 4) => self.run::<S, 4, 2>(simd),
            (Precision::Half, _) => self.run::<S, 0, 2>(simd),
        }
    }
}

impl PartialSums<'_> {
    #[inline(always)]
    fn run<S: Simd, const W: usize, const PARTS: usize>(self, simd: S) -> Sums {
        let Self { objective, stride, rows, request, is_gradient, .. } = self;
        let mut sums = Sums { products: vec![0.0; request.vectors.len()], totals: Vec::new() };
        let (others, mut terms) = (S::as_simd_u32s(self.users).0, Terms::default());
        // The item's worker adds the diagonal, once for all processes.
        let diagonal = &vec![simd.splat_f32s(0.0); stride / S::F32_LANES];
        let vectors =
            request.vectors.chunks_exact(stride).zip(sums.products.chunks_exact_mut(stride));
        for (at, (vector, product)) in vectors.enumerate() {
            let row = rows.row(request.items[at]);
            let ridge = terms.load(&objective, row);
            terms.lead_to(request.items.get(at + 1).map(|&it| rows.row(it)).unwrap_or_default());
            match is_gradient {
                true => sums.totals.push([ridge, terms.weight(), terms.has_targets().into()]),
                false => terms.clear_targets(),
            }
            if !row.columns.is_empty() {
                let equations = Equations::<S, W, PARTS> { simd, others, diagonal, terms: &terms };
                equations.gradient(S::as_simd_f32s(vector).0, S::as_mut_simd_f32s(product).0);
            }
        }
        sums
    }
}
