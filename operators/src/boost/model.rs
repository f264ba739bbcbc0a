//! The fitted trees, and how they predict.

use serde::{Deserialize, Serialize};

use super::Loss;
use crate::forest::{Leaf, Tree};

/// Trees whose leaves add up. A row is as for a [forest](crate::forest::Forest).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Booster {
    /// What the margins mean.
    pub loss: Loss,
    /// Each output's margin before any tree.
    pub base: Vec<f64>,
    /// Round after round, a tree for each output. Each leaf is a [`Leaf::Mean`] of what it adds to
    /// the margin, and of the training rows that reached it.
    pub trees: Vec<Tree>,
    /// For each feature, its share of what all splits took off the loss.
    pub gains: Vec<f64>,
}

impl Booster {
    /// The number of rounds.
    pub fn rounds(&self) -> usize {
        self.trees.len() / self.base.len()
    }

    /// The sum of the trees for each output: a number, log-odds, or a score to rank by.
    pub fn margins(&self, row: &[f64]) -> Vec<f64> {
        let mut margins = self.base.clone();
        for round in self.trees.chunks(self.base.len()) {
            for (margin, tree) in margins.iter_mut().zip(round) {
                if let Leaf::Mean { mean, .. } = tree.leaves[tree.leaf_of(row)] {
                    *margin += mean;
                }
            }
        }
        margins
    }

    /// The probability of each class; otherwise the one margin.
    pub fn predict(&self, row: &[f64]) -> Vec<f64> {
        self.loss.link(self.margins(row))
    }
}
