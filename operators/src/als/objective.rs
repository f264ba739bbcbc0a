//! What ALS minimises, as the contribution of one pair to one row's equations.

use serde::{Deserialize, Serialize};

/// Weights and ratings are capped here, so that sums of their squares stay finite in `f32`.
const LARGEST_TERM: f32 = 1e9;

/// What a strength means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Feedback {
    /// Evidence of interest. Every pair counts: a positive strength as 1 and any other as 0, with
    /// the confidence `1 + alpha * |strength|`.
    Implicit {
        /// How fast confidence grows with strength.
        alpha: f32,
    },
    /// A rating to reproduce. Only the given pairs count.
    Explicit,
}

/// Weighted squared error, plus `lambda * n * |v|²` for each vector `v` with `n` pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    /// What a strength means.
    pub feedback: Feedback,
    /// The penalty on a vector's length, for each of its pairs.
    pub lambda: f32,
}

/// What a pair with the other side's vector `y` adds to a row's equations `A x = b`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Term {
    /// `A` gains `weight * y yᵀ`.
    pub weight: f32,
    /// `b` gains `target * y`.
    pub target: f32,
    /// `A` gains `ridge * I`.
    pub ridge: f32,
}

impl Objective {
    /// Whether absent pairs count as zeros, which brings in the other side's Gram matrix.
    pub fn is_implicit(&self) -> bool {
        matches!(self.feedback, Feedback::Implicit { .. })
    }

    /// A strength of NaN stands for a pair that is known but says nothing.
    #[inline(always)]
    pub(super) fn term(&self, strength: f32) -> Term {
        match self.feedback {
            _ if strength.is_nan() => Term::default(),
            Feedback::Implicit { alpha } => {
                let weight = (alpha * strength.abs()).min(LARGEST_TERM);
                let liked = if strength > 0.0 { 1.0 } else { 0.0 };
                Term { weight, target: liked * (1.0 + weight), ridge: liked * self.lambda }
            }
            Feedback::Explicit => {
                let target = strength.clamp(-LARGEST_TERM, LARGEST_TERM);
                Term { weight: 1.0, target, ridge: self.lambda }
            }
        }
    }
}
