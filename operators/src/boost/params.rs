//! The input and the settings of a fit.

use super::Loss;
use crate::forest::TrainingSet;

/// The most classes that a booster tells apart. Each one costs a tree in every round.
pub const MAX_CLASSES: usize = 256;

/// One worker's share of the training rows. All workers together may have 2³⁰.
pub trait BoostSet: TrainingSet {
    /// The id of the list that the row is ranked in. A list's rows follow one another on one
    /// worker, and are held out together.
    fn list(&self, row: usize) -> u64 {
        self.id(row)
    }

    /// Whether the row is held out, under [`Rounds::StopOnMarked`].
    fn is_marked(&self, _row: usize) -> bool {
        false
    }
}

/// How many rounds to boost for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rounds {
    /// This many.
    Exactly(usize),
    /// Until the loss of a random held-out part stops falling. Few rows are cross-validated.
    StopEarly,
    /// Until the loss of the [marked](BoostSet::is_marked) rows stops falling.
    StopOnMarked,
}

/// The settings of one fit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Params {
    /// What is predicted, and what is minimised.
    pub loss: Loss,
    /// When to stop.
    pub rounds: Rounds,
    /// Whether to fit all rows anew after stopping early. Cross-validation always does.
    pub refits: bool,
    /// The share of each tree's Newton step that is taken.
    pub learning_rate: f64,
    /// The most leaves of a tree.
    pub leaves: usize,
    /// The most splits on the way from the root to a leaf.
    pub max_depth: usize,
    /// The fewest sampled rows of a leaf, as estimated from its share of its parent's hessians.
    pub min_leaf_rows: usize,
    /// The L2 penalty on leaf values, with the rows' weights scaled to a mean of 1.
    pub l2: f64,
    /// Below 1, the chance that a tree sees a row with an average gradient. Larger gradients have
    /// a higher chance, and sums are corrected for it. `None` is 0.8 up to 40,000 rows, and then
    /// falls with the root of their number: it is 0.16 at a million.
    pub row_fraction: Option<f64>,
    /// The share of the features that a node tries.
    pub feature_fraction: f64,
    /// The most bins into which a numeric feature is cut. Up to 255 are fastest.
    pub max_bins: usize,
    /// Decides every random draw.
    pub seed: u64,
}

impl Params {
    /// Settings that suit most tables.
    pub fn new(loss: Loss) -> Self {
        Params {
            loss,
            rounds: Rounds::StopEarly,
            refits: true,
            learning_rate: 0.05,
            leaves: 63,
            max_depth: 30,
            min_leaf_rows: 10,
            l2: 1.0,
            row_fraction: None,
            feature_fraction: 0.8,
            max_bins: 255,
            seed: 0,
        }
    }

    pub(super) fn row_fraction_of(&self, rows: usize) -> f64 {
        self.row_fraction.unwrap_or(0.8 * (40_000.0 / rows as f64).sqrt().min(1.0))
    }

    pub(super) fn check(&self) {
        let shares = [self.learning_rate, self.row_fraction.unwrap_or(1.0), self.feature_fraction];
        assert!(
            shares.iter().all(|&share| share > 0.0 && share <= 1.0)
                && self.l2 >= 0.0
                && (2..=1 << 16).contains(&self.leaves)
                && self.rounds != Rounds::Exactly(0)
                && (1..=MAX_CLASSES).contains(&self.loss.outputs()),
            "{self:?} needs a round, 2 to 65,536 leaves, shares in (0, 1] and 1 to {MAX_CLASSES} classes"
        );
    }
}
