//! The basis in which one side's Gram matrix is diagonal.
//!
//! Rotating both sides alike changes no estimate and no length, so training may choose its axes
//! afresh in each round. On these, the part that all rows' equations share is a diagonal, which is
//! nearly free to multiply by and to invert.

use nalgebra::{DMatrix, SymmetricEigen};
use pulp::{Simd, WithSimd};
use serde::{Deserialize, Serialize};

use super::stride;
use crate::simd::{Level, MultiplyAdd};

/// Vectors, and SIMD vectors of each, in a tile of sums, which stays in registers.
const TILE: (usize, usize) = (5, 2);
/// Rows of the rotation are padded to whole tiles of the widest instruction set.
const PADDING: usize = TILE.1 * 16;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Axes {
    features: usize,
    /// Row `i` holds what the old feature `i` adds to each new one.
    rotation: Vec<f32>,
    /// The sum of the vectors' squares along each axis, padded like a vector.
    pub spreads: Vec<f32>,
}

impl Axes {
    /// The principal axes of the vectors that have this Gram matrix.
    pub fn of(features: usize, gram: &[f64]) -> Self {
        let matrix = DMatrix::from_row_slice(features, features, gram);
        // Only numbers that are not finite keep it from converging; the model is then refused.
        let found = SymmetricEigen::try_new(matrix, 1e-10, 30 * features);
        let width = features.next_multiple_of(PADDING);
        let (mut rotation, mut spreads) =
            (vec![f32::NAN; features * width], vec![0.0; stride(features)]);
        if let Some(SymmetricEigen { eigenvectors, eigenvalues }) = found {
            rotation.fill(0.0);
            for (axis, direction) in eigenvectors.column_iter().enumerate() {
                spreads[axis] = eigenvalues[axis].max(0.0) as f32;
                for (row, &entry) in rotation.chunks_exact_mut(width).zip(&direction) {
                    row[axis] = entry as f32;
                }
            }
        }
        Self { features, rotation, spreads }
    }

    /// Puts padded `vectors` on these axes.
    pub fn rotate(&self, level: Level, vectors: &mut [f32]) {
        level.dispatch(Rotate { axes: self, vectors });
    }
}

struct Rotate<'a> {
    axes: &'a Axes,
    vectors: &'a mut [f32],
}

impl WithSimd for Rotate<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Axes { features, ref rotation, .. } = *self.axes;
        let (stride, width, span) =
            (stride(features), rotation.len() / features, TILE.1 * S::F32_LANES);
        let mut old = vec![[0.0; TILE.0]; features];
        for group in self.vectors.chunks_mut(TILE.0 * stride) {
            for (nth, vector) in group.chunks_exact(stride).enumerate() {
                old.iter_mut().zip(vector).for_each(|(old, &value)| old[nth] = value);
            }
            for left in (0..features).step_by(span) {
                let mut tile = [[simd.splat_f32s(0.0); TILE.1]; TILE.0];
                for (row, values) in rotation.chunks_exact(width).zip(&old) {
                    let across = S::as_simd_f32s(&row[left..left + span]).0;
                    for (sums, &value) in tile.iter_mut().zip(values) {
                        let value = simd.splat_f32s(value);
                        for (sum, &across) in sums.iter_mut().zip(across) {
                            *sum = simd.multiply_add(value, across, *sum);
                        }
                    }
                }
                for (vector, sums) in group.chunks_exact_mut(stride).zip(tile) {
                    let new = S::as_mut_simd_f32s(&mut vector[left..]).0;
                    new.iter_mut().zip(sums).for_each(|(new, sum)| *new = sum);
                }
            }
        }
    }
}
