//! The exact distance, which defines every assignment in training and in serving.

use serde::{Deserialize, Serialize};

use super::DenseRows;

/// Euclidean distance with a weight on each column's squared difference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    weights: Vec<f64>,
}

impl Metric {
    /// Plain Euclidean distance over `width` columns.
    pub fn euclidean(width: usize) -> Self {
        Metric { weights: vec![1.0; width] }
    }

    /// The distance with these non-negative weights; the inverse variances standardise.
    pub fn weighted(weights: Vec<f64>) -> Self {
        Metric { weights }
    }

    /// The weight of each column.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The squared distance. Its order of summation is fixed, so every processor gives the same bits.
    #[inline(always)]
    pub fn squared(&self, a: &[f64], b: &[f64]) -> f64 {
        const LANES: usize = 8;
        let term = |a: f64, b: f64, weight: f64| (a - b) * (a - b) * weight;
        let (a, a_rest) = a.as_chunks::<LANES>();
        let (b, b_rest) = b.as_chunks::<LANES>();
        let (weights, weights_rest) = self.weights.as_chunks::<LANES>();
        let mut lanes = [0.0; LANES];
        for ((a, b), weights) in a.iter().zip(b).zip(weights) {
            for lane in 0..LANES {
                lanes[lane] += term(a[lane], b[lane], weights[lane]);
            }
        }
        let halves: [f64; 4] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
        let whole = (halves[0] + halves[2]) + (halves[1] + halves[3]);
        let rest = a_rest.iter().zip(b_rest).zip(weights_rest);
        rest.fold(whole, |sum, ((&a, &b), &weight)| sum + term(a, b, weight))
    }

    /// The index of the centre nearest to `point`, the first on a tie, and its squared distance.
    #[inline(always)]
    pub fn nearest<'a>(
        &self,
        point: &[f64],
        centres: impl IntoIterator<Item = &'a [f64]>,
    ) -> (usize, f64) {
        let mut best = (0, f64::INFINITY);
        for (index, centre) in centres.into_iter().enumerate() {
            let squared = self.squared(point, centre);
            if squared < best.1 {
                best = (index, squared);
            }
        }
        best
    }

    /// As [`Metric::nearest`], with the squared distance to the runner-up as well.
    #[inline(always)]
    pub(super) fn nearest_two(&self, point: &[f64], centres: &DenseRows) -> (usize, f64, f64) {
        let (mut best, mut first, mut second) = (0, f64::INFINITY, f64::INFINITY);
        for (index, centre) in centres.iter().enumerate() {
            let squared = self.squared(point, centre);
            if squared < first {
                (best, first, second) = (index, squared, first);
            } else if squared < second {
                second = squared;
            }
        }
        (best, first, second)
    }
}
