//! Turns grown trees into the model, by sending every training row down each of them.

use super::bins::{Code, Encoded};
use super::criterion::Criterion;
use super::grow::{Habit, Sprout};
use super::histogram::Sieve;
use super::model::{Forest, Node, Split, Tree};

/// The forest of `grown` trees whose leaves count this worker's rows.
pub(super) fn count<B: Code, C: Criterion>(
    grown: Vec<Vec<Sprout>>,
    habit: &Habit<C>,
    encoded: &Encoded<B>,
) -> Forest {
    let mut census = Census { habit, encoded, sieve: Sieve::new() };
    let trees = grown.into_iter().map(|sprouts| {
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new(), weight: 1.0 };
        census.visit(&sprouts, 0, &mut Vec::from_iter(0..encoded.ids.len() as u32), &mut tree);
        tree
    });
    Forest { trees: trees.collect() }
}

/// Adds the leaves of `other`, another worker's count of the same trees.
pub(super) fn merge(forest: &mut Forest, other: &Forest) {
    for (tree, other) in forest.trees.iter_mut().zip(&other.trees) {
        tree.leaves.iter_mut().zip(&other.leaves).for_each(|(leaf, other)| leaf.merge(other));
    }
}

struct Census<'a, B, C> {
    habit: &'a Habit<C>,
    encoded: &'a Encoded<B>,
    sieve: Sieve<u32>,
}

impl<B: Code, C: Criterion> Census<'_, B, C> {
    /// Adds the subtree at `node`, which `rows` reach, to `tree`.
    fn visit(&mut self, sprouts: &[Sprout], node: u32, rows: &mut [u32], tree: &mut Tree) -> Node {
        let Sprout::Split { cut, children } = &sprouts[node as usize] else {
            let targets = rows.iter().map(|&row| self.encoded.targets[row as usize]);
            tree.leaves.push(self.habit.criterion.leaf(targets));
            return Node::Leaf(tree.leaves.len() as u32 - 1);
        };
        let column = self.encoded.column(cut.feature);
        let failed = self.sieve.part(rows, cut, |&row| column[row as usize].into());
        let (failed, passed) = rows.split_at_mut(failed);
        let children = [
            self.visit(sprouts, *children, failed, tree),
            self.visit(sprouts, children + 1, passed, tree),
        ];
        let (feature, missing_passes) = (cut.feature, cut.missing_passes);
        let test = self.habit.bins[feature as usize].test(&cut.rule, missing_passes);
        tree.splits.push(Split { feature, test, missing_passes, children });
        Node::Split(tree.splits.len() as u32 - 1)
    }
}
