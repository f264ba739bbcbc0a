//! Turns grown trees into the model, by sending every training row down each of them.

use std::array::from_fn;

use super::bins::{MISSING, Rule};
use super::criterion::Criterion;
use super::encoding::{Code, Encoded, RowCodes};
use super::grow::{GrowParams, TreeNode};
use super::model::{Forest, Leaf, Node, Split, Tree};
use crate::simd::Level;

/// Rows that descend side by side, so that none waits for its own next load.
const LANES: usize = 16;

/// The forest of `grown` trees whose leaves count this worker's rows, by their `weights` if any.
pub(super) fn count<B: Code, C: Criterion>(
    grown: Vec<Vec<TreeNode>>,
    growth: &GrowParams<C>,
    encoded: &Encoded<B>,
    weights: &[f64],
) -> Forest {
    let (mut reached, mut sorted) = (vec![0; encoded.ids.len()], SortedRows::default());
    let criterion = growth.criterion;
    let only_cell = |&target: &f64| criterion.only_cell(criterion.label(target, 1.0), 1);
    let classes: Option<Vec<u16>> =
        encoded.targets.iter().map(|target| Some(only_cell(target)?.0 as u16)).collect();
    let trees = grown.into_iter().map(|nodes| {
        FlatTree::new(&nodes, growth).descend(encoded.rows(), &mut reached);
        let mut tree = Tree {
            splits: Vec::with_capacity(nodes.len() / 2),
            leaves: Vec::with_capacity(nodes.len() / 2 + 1),
            weight: 1.0,
        };
        let width = criterion.width();
        match classes.as_ref().filter(|_| nodes.len() * width <= reached.len()) {
            // A count for each leaf and class is then less work than a sort.
            Some(classes) => {
                let mut counts = vec![0_u32; nodes.len() * width];
                for (&node, &class) in reached.iter().zip(classes) {
                    counts[node as usize * width + usize::from(class)] += 1;
                }
                let of_leaf = |node: usize| {
                    let counts = (0..).zip(&counts[node * width..][..width]);
                    criterion.leaf(counts.map(|(class, &count)| (f64::from(class), count.into())))
                };
                convert(&nodes, 0, growth, &of_leaf, &mut tree)
            }
            None => {
                sorted.sort(nodes.len(), &reached, &encoded.targets, weights);
                convert(&nodes, 0, growth, &|node| criterion.leaf(sorted.of(node)), &mut tree)
            }
        };
        tree
    });
    Forest { trees: trees.collect() }
}

/// The rows' targets and weights, with those of each node together.
#[derive(Default)]
struct SortedRows {
    ends: Vec<usize>,
    targets: Vec<f64>,
    /// Empty if every row weighs 1.
    weights: Vec<f64>,
}

impl SortedRows {
    /// A counting sort by the node that each row `reached`. A start becomes an end as it fills.
    fn sort(&mut self, nodes: usize, reached: &[u32], targets: &[f64], weights: &[f64]) {
        self.targets.resize(targets.len(), 0.0);
        self.weights.resize(weights.len(), 0.0);
        self.ends = vec![0; nodes];
        reached.iter().for_each(|&node| self.ends[node as usize] += 1);
        self.ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for (row, (&node, &target)) in reached.iter().zip(targets).enumerate() {
            let end = &mut self.ends[node as usize];
            if let Some(&weight) = weights.get(row) {
                self.weights[*end] = weight;
            }
            self.targets[*end] = target;
            *end += 1;
        }
    }

    fn of(&self, node: usize) -> impl Iterator<Item = (f64, f64)> + Clone {
        let places = node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node];
        places.map(|at| (self.targets[at], self.weights.get(at).copied().unwrap_or(1.0)))
    }
}

/// Adds the leaves of `other`, another worker's count of the same trees.
pub(super) fn merge(forest: &mut Forest, other: &Forest) {
    for (tree, other) in forest.trees.iter_mut().zip(&other.trees) {
        tree.leaves.iter_mut().zip(&other.leaves).for_each(|(leaf, other)| leaf.merge(other));
    }
}

/// A tree in which every step is the same few loads and no branch.
struct FlatTree {
    /// For each node: its feature, its first child, and where its bits start. A leaf is its own
    /// first child, and no code passes it.
    nodes: Vec<[u32; 3]>,
    /// A bit for each code of a node's feature: whether it passes.
    passing: Vec<u32>,
    depth: u32,
}

impl FlatTree {
    fn new<C: Criterion>(nodes: &[TreeNode], growth: &GrowParams<C>) -> Self {
        let mut passing = vec![0_u32; growth.bins[0].codes().div_ceil(32)];
        let flatten = |(index, node): (u32, &TreeNode)| {
            let TreeNode::Split { cut, children, .. } = node else { return [0, index, 0] };
            let (start, codes) = (passing.len(), growth.bins[cut.feature as usize].codes());
            passing.resize(start + codes.div_ceil(32), 0);
            let mut pass = |code: usize| passing[start + code / 32] |= 1 << (code % 32);
            match &cut.rule {
                Rule::Above(last_to_fail) => {
                    (usize::from(*last_to_fail) + 1..codes).for_each(&mut pass)
                }
                Rule::In(members) => members.iter().for_each(|&code| pass(code.into())),
            }
            cut.missing_passes.then(|| pass(MISSING.into()));
            [cut.feature, *children, start as u32]
        };
        let mut depths = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            if let TreeNode::Split { children, .. } = *node {
                let below = depths[index] + 1;
                depths[children as usize..][..2].fill(below);
            }
        }
        let depth = depths.into_iter().max().unwrap_or(0);
        Self { nodes: (0..).zip(nodes).map(flatten).collect(), passing, depth }
    }

    fn descend<B: Code>(&self, rows: RowCodes<'_, B>, reached: &mut [u32]) {
        let RowCodes { codes: by_row, stride: width } = rows;
        let (nodes, passing) = (&self.nodes[..], &self.passing[..]);
        // Wider instruction sets also have a faster shift.
        Level::current().vectorise(
            #[inline(always)]
            || {
                for (rows, reached) in by_row.chunks(LANES * width).zip(reached.chunks_mut(LANES)) {
                    // Spare lanes repeat the last row.
                    let starts: [usize; LANES] =
                        from_fn(|lane| lane.min(reached.len() - 1) * width);
                    let (mut places, mut moved, mut steps) = ([0; LANES], 1, 0);
                    while moved != 0 && steps < self.depth {
                        (moved, steps) = (0, steps + 1);
                        for (place, row) in places.iter_mut().zip(starts) {
                            let [feature, children, start] = nodes[*place as usize];
                            let code: usize = rows[row + feature as usize].into();
                            let next =
                                children + (passing[start as usize + code / 32] >> (code % 32) & 1);
                            moved |= next ^ std::mem::replace(place, next);
                        }
                    }
                    reached.copy_from_slice(&places[..reached.len()]);
                }
            },
        );
    }
}

/// Adds the subtree at `node` to `tree`.
fn convert<C: Criterion>(
    nodes: &[TreeNode],
    node: u32,
    growth: &GrowParams<C>,
    leaf: &impl Fn(usize) -> Leaf,
    tree: &mut Tree,
) -> Node {
    let TreeNode::Split { cut, children, .. } = &nodes[node as usize] else {
        tree.leaves.push(leaf(node as usize));
        return Node::Leaf(tree.leaves.len() as u32 - 1);
    };
    let children = [*children, children + 1].map(|child| convert(nodes, child, growth, leaf, tree));
    let (feature, missing_passes) = (cut.feature, cut.missing_passes);
    let test = growth.bins[feature as usize].test(&cut.rule, missing_passes);
    tree.splits.push(Split { feature, test, missing_passes, children });
    Node::Split(tree.splits.len() as u32 - 1)
}
