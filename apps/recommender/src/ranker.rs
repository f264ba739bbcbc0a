//! The second stage: boosted trees that score many candidates at once.

use operators::SimdLevel;
use operators::boost::Booster;
use operators::forest::{Leaf, Node, Test};
use serde::{Deserialize, Serialize};

use crate::features::{FEATURES, Feature, Row, Source};

/// So many candidates go through a tree together.
const LANES: usize = 64;

/// What a list is asked for. Each has its own trees, on the same features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// The next item that is new to the user.
    Next,
    /// The rest of a basket.
    Together,
    /// The user's own items that are due.
    Again,
}

/// What a generation has learnt of how to order candidates.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rankers {
    /// The sources that are used.
    pub sources: Vec<Source>,
    pub(crate) has_baskets: bool,
    /// The share of the held-out events that were a return to a known item.
    pub(crate) repeat_share: f32,
    /// By question. With no tree, the fixed blend ranks.
    pub(crate) trees: [Vec<Tree>; 3],
}

/// Nodes are numbered from the leaves up, so the root is the last.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tree {
    leaves: Vec<f32>,
    /// A feature, a threshold, and the nodes for values up to that and above it.
    splits: Vec<(Feature, f32, [u16; 2])>,
}

impl Tree {
    /// The trees of a booster that was fitted to these `features`.
    pub fn all_of(booster: &Booster, features: &[Feature]) -> Vec<Self> {
        let convert = |tree: &operators::forest::Tree| {
            let leaves = tree.leaves.iter().map(|leaf| match leaf {
                Leaf::Mean { mean, .. } => *mean as f32,
                Leaf::Classes(_) => unreachable!("a booster's leaves are means"),
            });
            let number = |node| match node {
                Node::Leaf(leaf) => leaf as u16,
                Node::Split(split) => (tree.leaves.len() + split as usize) as u16,
            };
            let splits = tree.splits.iter().map(|split| {
                let Test::Above(threshold) = split.test else {
                    unreachable!("features are numbers")
                };
                // Rounding down keeps every `f32` on its side.
                let near = threshold as f32;
                let below = if f64::from(near) > threshold { near.next_down() } else { near };
                (features[split.feature as usize], below.max(f32::MIN), split.children.map(number))
            });
            Self { leaves: leaves.collect(), splits: splits.collect() }
        };
        booster.trees.iter().map(convert).collect()
    }
}

impl Rankers {
    /// The number of trees for a question; 0 if the fixed blend ranks.
    pub fn size(&self, question: Question) -> usize {
        self.trees[question as usize].len()
    }

    /// Each row's score, as the logarithm of its odds.
    pub(crate) fn margins(&self, question: Question, rows: &[Row]) -> Vec<f32> {
        // With no baskets to learn from, what goes with some items is what follows them.
        let is_next = question == Question::Together && !self.has_baskets;
        match &self.trees[if is_next { Question::Next } else { question } as usize][..] {
            [] if question == Question::Together => rows
                .iter()
                .map(|row| row[Feature::Blend] + 4.0 * row[Feature::BasketRatio])
                .collect(),
            [] => rows.iter().map(|row| row[Feature::Blend]).collect(),
            trees => margins(trees, rows),
        }
    }
}

/// Works out every node for every row. That has no branches, so it is faster than a walk.
pub(crate) fn margins(trees: &[Tree], rows: &[Row]) -> Vec<f32> {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Lanes([f32; LANES]);

    let most = trees.iter().map(|tree| 2 * tree.leaves.len()).max().unwrap_or(0);
    let mut columns = vec![Lanes([0.0; LANES]); FEATURES.len()];
    let (mut nodes, mut margins) =
        (vec![Lanes([0.0; LANES]); most], Vec::with_capacity(rows.len()));
    for rows in rows.chunks(LANES) {
        for (lane, row) in rows.iter().enumerate() {
            columns.iter_mut().zip(&row.0).for_each(|(column, &value)| column.0[lane] = value);
        }
        let sums = SimdLevel::current().vectorise(
            #[inline(always)]
            || {
                let mut sums = [0.0_f32; LANES];
                for Tree { leaves, splits } in trees {
                    nodes.iter_mut().zip(leaves).for_each(|(node, &leaf)| node.0 = [leaf; LANES]);
                    for (number, &(feature, threshold, children)) in (leaves.len()..).zip(splits) {
                        let (done, rest) = nodes.split_at_mut(number);
                        let [low, high] = children.map(|child| &done[usize::from(child)].0);
                        choose(&mut rest[0].0, &columns[feature as usize].0, threshold, low, high);
                    }
                    let root = &nodes[leaves.len() + splits.len() - 1].0;
                    sums.iter_mut().zip(root).for_each(|(sum, value)| *sum += value);
                }
                sums
            },
        );
        margins.extend(&sums[..rows.len()]);
    }
    margins
}

#[inline(always)]
fn choose(
    out: &mut [f32; LANES],
    values: &[f32; LANES],
    threshold: f32,
    low: &[f32; LANES],
    high: &[f32; LANES],
) {
    for lane in 0..LANES {
        // A mask of bits, since a plain `if` would compile to a branch for each lane.
        let mask = u32::from(values[lane] > threshold).wrapping_neg();
        out[lane] = f32::from_bits(high[lane].to_bits() & mask | low[lane].to_bits() & !mask);
    }
}
