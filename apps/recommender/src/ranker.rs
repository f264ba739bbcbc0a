//! The second stage: boosted trees that score many candidates at once.

use operators::SimdLevel;
use operators::boost::Booster;
use operators::forest::{self, Node, Test};
use serde::{Deserialize, Serialize};

use self::Child::{Leaf, Split};
use crate::features::{FEATURES, Feature, Row, Source};
use crate::kernels::add_scaled;

/// So many candidates go through a tree together.
const LANES: usize = 64;
/// The fixed blend is added to the trees, and counts half when they have learnt from so many lists.
const HALF_TRUST: f32 = 50.0;
/// In a basket, the blend adds this weight of what shares baskets.
const BASKET_WEIGHT: f32 = 4.0;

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
    /// By question.
    pub(crate) rankers: [Ranker; 3],
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ranker {
    pub trees: Vec<Tree>,
    /// How many lists they have learnt from.
    pub lists: usize,
}

/// Each split's feature and threshold, and its children for values up to that and above it. A
/// split comes after its children, so the root is the last.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tree(Vec<(Feature, f32, [Child; 2])>);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Child {
    Leaf(f32),
    Split(u8),
}

impl Tree {
    /// The trees of a booster that was fitted to these `features`, with up to 255 leaves each.
    pub fn all_of(booster: &Booster, features: &[Feature]) -> Vec<Self> {
        let convert = |tree: &forest::Tree| {
            let child = |node| match node {
                Node::Split(split) => Split(split as u8),
                Node::Leaf(leaf) => match tree.leaves[leaf as usize] {
                    forest::Leaf::Mean { mean, .. } => Leaf(mean as f32),
                    forest::Leaf::Classes(_) => unreachable!("a booster's leaves are means"),
                },
            };
            let splits = tree.splits.iter().map(|split| {
                let Test::Above(threshold) = split.test else {
                    unreachable!("features are numbers")
                };
                // Rounding down keeps every `f32` on its side.
                let near = threshold as f32;
                let below = if f64::from(near) > threshold { near.next_down() } else { near };
                (features[split.feature as usize], below.max(f32::MIN), split.children.map(child))
            });
            Self(splits.collect())
        };
        // A tree with no split changes no order.
        booster.trees.iter().filter(|tree| !tree.splits.is_empty()).map(convert).collect()
    }
}

impl Rankers {
    /// The number of trees for a question; 0 if the fixed blend ranks.
    pub fn size(&self, question: Question) -> usize {
        self.rankers[question as usize].trees.len()
    }

    /// Each row's score, as the logarithm of its odds.
    pub(crate) fn margins(&self, question: Question, rows: &[Row]) -> Vec<f32> {
        // With no baskets to learn from, what goes with some items is what follows them.
        let is_next = question == Question::Together && !self.has_baskets;
        let ranker = &self.rankers[if is_next { Question::Next } else { question } as usize];
        let trust = HALF_TRUST / (HALF_TRUST + ranker.lists as f32);
        let basket = if question == Question::Together { BASKET_WEIGHT } else { 0.0 };
        let blend = |row: &Row| trust * (row[Feature::Blend] + basket * row[Feature::BasketRatio]);
        margins(&ranker.trees, rows)
            .into_iter()
            .zip(rows)
            .map(|(it, row)| it + blend(row))
            .collect()
    }
}

type Lanes = [f32; LANES];

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Lanes);

/// Works out every split for every row, which takes no branch on a row and so beats a walk.
pub(crate) fn margins(trees: &[Tree], rows: &[Row]) -> Vec<f32> {
    let most = trees.iter().map(|tree| tree.0.len()).max().unwrap_or(0);
    let mut columns = vec![Aligned([0.0; LANES]); FEATURES.len()];
    let (mut nodes, mut margins) = (vec![columns[0]; most], Vec::with_capacity(rows.len()));
    for rows in rows.chunks(LANES) {
        for (lane, row) in rows.iter().enumerate() {
            columns.iter_mut().zip(&row.0).for_each(|(column, &value)| column.0[lane] = value);
        }
        let sums = SimdLevel::current().vectorise(
            #[inline(always)]
            || {
                let mut sums = [0.0_f32; LANES];
                for Tree(splits) in trees {
                    for (number, &(feature, threshold, children)) in splits.iter().enumerate() {
                        let (done, rest) = nodes.split_at_mut(number);
                        let test = (&columns[feature as usize].0, threshold);
                        let (out, node) = (&mut rest[0].0, |split: u8| &done[usize::from(split)].0);
                        match children {
                            [Leaf(low), Leaf(high)] => {
                                choose(out, test, &[low; LANES], &[high; LANES])
                            }
                            [Leaf(low), Split(high)] => {
                                choose(out, test, &[low; LANES], node(high))
                            }
                            [Split(low), Leaf(high)] => {
                                choose(out, test, node(low), &[high; LANES])
                            }
                            [Split(low), Split(high)] => choose(out, test, node(low), node(high)),
                        }
                    }
                    add_scaled(&mut sums, 1.0, &nodes[splits.len() - 1].0);
                }
                sums
            },
        );
        margins.extend(&sums[..rows.len()]);
    }
    margins
}

#[inline(always)]
fn choose(out: &mut Lanes, (values, threshold): (&Lanes, f32), low: &Lanes, high: &Lanes) {
    for lane in 0..LANES {
        // A mask of bits, since a plain `if` would compile to a branch for each lane.
        let mask = u32::from(values[lane] > threshold).wrapping_neg();
        out[lane] = f32::from_bits(high[lane].to_bits() & mask | low[lane].to_bits() & !mask);
    }
}
