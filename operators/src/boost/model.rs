//! The fitted trees, and how they predict.

use serde::{Deserialize, Serialize};

use super::Loss;
use crate::forest::{Leaf, Node, Tree};

/// A row descends so many trees at once, so that their waits for memory overlap.
const TREES_AT_ONCE: usize = 4;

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
        let mut outputs = (0..margins.len()).cycle();
        for trees in self.trees.chunks(TREES_AT_ONCE) {
            for ((tree, leaf), output) in trees.iter().zip(leaves_of(trees, row)).zip(&mut outputs)
            {
                if let Node::Leaf(leaf) = leaf
                    && let Leaf::Mean { mean, .. } = tree.leaves[leaf as usize]
                {
                    margins[output] += mean;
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

/// The leaves that `row` reaches in up to [`TREES_AT_ONCE`] trees.
#[inline]
fn leaves_of(trees: &[Tree], row: &[f64]) -> [Node; TREES_AT_ONCE] {
    let mut nodes = std::array::from_fn(|at| trees.get(at).map_or(Node::Leaf(0), Tree::root));
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (node, tree) in nodes.iter_mut().zip(trees) {
            if let Node::Split(split) = *node {
                let split = &tree.splits[split as usize];
                (*node, has_moved) = (split.children[usize::from(split.passes(row))], true);
            }
        }
    }
    nodes
}
