//! One tree as it grows. Every worker holds the same nodes, and only its own rows of each.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::gradients::Scale;
use super::histogram::HistogramBuilder;
use super::matrix::Matrix;
use super::routing::{Step, add_leaves};
use super::search::{Candidate, NodeTotals, Search};
use super::sums::Sums;
use super::{Loss, Params};
use crate::forest::bins::{Bins, MISSING, Rule};
use crate::forest::{self, Leaf, Split, Tree};
use crate::random::Random;
use crate::vector::add_each;

/// Leaves are split together if they gain at least this share of what the best one does. Strictly
/// one at a time, the workers would have to meet for every leaf.
const NEAR_BEST: f64 = 0.25;
/// The longest Newton step of a margin that is a logarithm. Hessians near 0 would ask for any.
const MAX_LOG_STEP: f64 = 10.0;

/// What all trees of a fit are grown from.
pub(super) struct Context {
    pub params: Params,
    pub bins: Vec<Bins>,
    pub matrix: Matrix,
    /// For each worker, the features that it searches.
    pub owners: Vec<Range<usize>>,
    pub worker: usize,
}

impl Context {
    /// The cells of the features that `worker` searches.
    fn cells_of(&self, worker: usize) -> Range<usize> {
        let cells = &self.matrix.cells[self.owners[worker].clone()];
        cells.first().zip(cells.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}

/// What one worker tells another about the root, or about the children of a split.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PartialHistogram {
    /// Of the first node, for the receiver's features.
    cells: Vec<Sums>,
    total: Sums,
    /// The sampled rows of the first node and of its sibling.
    rows: [usize; 2],
}

struct Node {
    /// Where this worker's sampled rows stand in the tree's order.
    rows: Range<usize>,
    total: Sums,
    depth: usize,
    /// This worker's part of the histogram of all rows, while the node may yet be split.
    histogram: Vec<Sums>,
    best: Option<Candidate>,
    /// Once it is split: the child that fails `best`. The one that passes comes next.
    children: Option<usize>,
    /// Once it is split: whether each code passes.
    passes: Vec<bool>,
}

/// The nodes that wait for a search: one to be summed, and any parent and sibling.
#[derive(Clone, Copy)]
struct Unsearched {
    node: usize,
    parent_and_sibling: Option<(usize, usize)>,
}

impl Unsearched {
    fn nodes(self) -> impl Iterator<Item = usize> {
        [self.node].into_iter().chain(self.parent_and_sibling.map(|(_, sibling)| sibling))
    }
}

/// The memory for each of a worker's rows, which passes from tree to tree.
pub(super) struct RowBuffers {
    pub gradients: Vec<Sums>,
    order: Vec<u32>,
}

impl RowBuffers {
    pub fn new(rows: usize) -> Self {
        Self { gradients: vec![Sums::ZERO; rows], order: vec![0; rows] }
    }
}

pub(super) struct GrowingTree {
    rows: RowBuffers,
    scale: Scale,
    random: Random,
    nodes: Vec<Node>,
    unsearched: Vec<Unsearched>,
}

impl GrowingTree {
    pub fn new(mut rows: RowBuffers, scale: Scale, random: Random) -> Self {
        let mut sampled = 0;
        for (row, &gradient) in rows.gradients.iter().enumerate() {
            rows.order[sampled] = row as u32;
            sampled += usize::from(gradient != Sums::ZERO);
        }
        let root = Node::new(0..sampled, Sums::ZERO, 0);
        let unsearched = vec![Unsearched { node: 0, parent_and_sibling: None }];
        GrowingTree { rows, scale, random, nodes: vec![root], unsearched }
    }

    pub fn is_grown(&self) -> bool {
        self.unsearched.is_empty()
    }

    /// Sums this worker's rows of the new nodes, and adds each worker's part to `outgoing`.
    pub fn histograms(
        &self,
        context: &Context,
        builder: &mut HistogramBuilder,
        outgoing: &mut [Vec<PartialHistogram>],
    ) {
        for &new in &self.unsearched {
            let sampled = &self.rows.order[self.nodes[new.node].rows.clone()];
            let (histogram, total) = builder.build(&context.matrix, sampled, &self.rows.gradients);
            let mut rows = [0; 2];
            rows.iter_mut()
                .zip(new.nodes())
                .for_each(|(rows, at)| *rows = self.nodes[at].rows.len());
            for (worker, outgoing) in outgoing.iter_mut().enumerate() {
                let cells = histogram[context.cells_of(worker)].to_vec();
                outgoing.push(PartialHistogram { cells, total, rows });
            }
        }
    }

    /// Takes this tree's histograms from each worker's `incoming`, and adds each new node's best
    /// split among this worker's features to `found`.
    pub fn search(
        &mut self,
        context: &Context,
        search: &mut Search,
        incoming: &mut [impl Iterator<Item = PartialHistogram>],
        found: &mut Vec<Option<Candidate>>,
    ) {
        for new in self.unsearched.clone() {
            let parts = incoming.iter_mut().flat_map(Iterator::next);
            let whole = parts.reduce(|mut whole, part| {
                add_each(&mut whole.cells, &part.cells);
                add_each(&mut whole.rows, &part.rows);
                whole.total += part.total;
                whole
            });
            let PartialHistogram { cells, total, rows } = whole.expect("workers share the tree");
            if let Some((parent, sibling)) = new.parent_and_sibling {
                let mut rest = std::mem::take(&mut self.nodes[parent].histogram);
                rest.iter_mut().zip(&cells).for_each(|(rest, &cell)| *rest = *rest - cell);
                self.nodes[sibling].histogram = rest;
            }
            (self.nodes[new.node].histogram, self.nodes[new.node].total) = (cells, total);
            found.extend(
                new.nodes().zip(rows).map(|(at, rows)| self.best(context, search, at, rows)),
            );
        }
    }

    fn best(
        &self,
        context: &Context,
        search: &mut Search,
        at: usize,
        rows: usize,
    ) -> Option<Candidate> {
        let (Context { params, bins, matrix, owners, worker }, node) = (context, &self.nodes[at]);
        let totals = NodeTotals::new(node.total, rows, self.scale, params);
        let (mut random, first_cell) = (self.random.at(at as u64), context.cells_of(*worker).start);
        let mut wanted = (params.feature_fraction * bins.len() as f64).ceil() as usize;
        let mut best = None;
        // Every worker makes the whole draw, one feature at a time (Knuth's algorithm S).
        for feature in 0..owners[*worker].end {
            let is_drawn = random.below(bins.len() - feature) < wanted;
            wanted -= usize::from(is_drawn);
            if is_drawn && owners[*worker].contains(&feature) {
                let cells = &matrix.cells[feature];
                let cells = &node.histogram[cells.start - first_cell..cells.end - first_cell];
                let find =
                    if bins[feature].is_ordered() { Search::threshold } else { Search::subset };
                best = better(best, find(search, &totals, feature as u32, cells));
            }
        }
        best
    }

    /// Takes this tree's candidates from each worker's `found`, and splits the best leaves.
    pub fn split(
        &mut self,
        context: &Context,
        found: &mut [impl Iterator<Item = Option<Candidate>>],
        spare: &mut [u32],
    ) {
        if self.is_grown() {
            return;
        }
        for at in std::mem::take(&mut self.unsearched).into_iter().flat_map(Unsearched::nodes) {
            self.nodes[at].best = found.iter_mut().flat_map(Iterator::next).fold(None, better);
        }
        // Children at the greatest depth need no search, so the next leaves can follow at once.
        while self.unsearched.is_empty() {
            let room = context.params.leaves - self.nodes.len().div_ceil(2);
            let leaves = self.nodes.iter().enumerate().filter(|(_, node)| node.children.is_none());
            let mut open: Vec<_> =
                leaves.filter_map(|(at, node)| Some((node.best.as_ref()?.gain, at))).collect();
            open.sort_by(|a, b| b.0.total_cmp(&a.0));
            // Half of the room is kept for the children, which may gain more.
            open.truncate(room.div_ceil(2));
            let Some(&(most, _)) = open.first() else { return };
            for (_, at) in open.into_iter().take_while(|&(gain, _)| gain >= most * NEAR_BEST) {
                let new = self.split_node(context, at, spare);
                if room > 1 && self.nodes[new.node].depth < context.params.max_depth {
                    self.unsearched.push(new);
                }
            }
        }
    }

    fn split_node(&mut self, context: &Context, at: usize, spare: &mut [u32]) -> Unsearched {
        let children = self.nodes.len();
        let node = &mut self.nodes[at];
        let best = node.best.as_ref().expect("only a leaf with a candidate is split");
        let mut passes = vec![false; context.bins[best.feature as usize].codes()];
        match &best.rule {
            Rule::Above(last_to_fail) => passes[usize::from(*last_to_fail) + 1..].fill(true),
            Rule::In(codes) => codes.iter().for_each(|&code| passes[usize::from(code)] = true),
        }
        passes[usize::from(MISSING)] = best.missing_passes;
        let Range { start, end } = node.rows;
        let rows = &mut self.rows.order[start..end];
        let middle = start + context.matrix.partition(best.feature as usize, &passes, rows, spare);
        let (failing, passing, depth) = (node.total - best.passing, best.passing, node.depth + 1);
        (node.children, node.passes) = (Some(children), passes);
        self.nodes.push(Node::new(start..middle, failing, depth));
        self.nodes.push(Node::new(middle..end, passing, depth));
        let lighter = usize::from(passing.hessian() < failing.hessian());
        Unsearched {
            node: children + lighter,
            parent_and_sibling: Some((at, children + 1 - lighter)),
        }
    }

    /// Adds the tree to this worker's `margins`. The tree's leaves count this worker's rows, and
    /// hold values in `unit`s of the target. It comes with each split's feature and gain.
    pub fn finish(
        self,
        context: &Context,
        unit: f64,
        margins: &mut [f32],
    ) -> (Tree, Vec<(u32, f64)>, RowBuffers) {
        let splits = self.nodes.iter().enumerate();
        let splits = Vec::from_iter(
            splits.filter_map(|(at, it)| Some((at, it.children?, it.best.as_ref()?))),
        );
        // Each split hands its leaf's number on to the child that fails, and gives the other a new one.
        let (mut numbers, mut steps) = (vec![0; self.nodes.len()], Vec::new());
        let mut values = vec![self.value(0, &context.params); splits.len() + 1];
        for (&(at, children, best), to) in splits.iter().zip(1..=u16::MAX) {
            let (column, from) = (&context.matrix.columns[best.feature as usize], numbers[at]);
            steps.push(Step { column, passes: &self.nodes[at].passes, from, to });
            for (child, number) in [(children, from), (children + 1, to)] {
                numbers[child] = number;
                values[usize::from(number)] = self.value(child, &context.params);
            }
        }
        let counted = add_leaves(&steps, &values, margins).into_iter().zip(values);
        let leaves = counted.map(|(count, value)| Leaf::Mean {
            mean: f64::from(value) * unit,
            count: count as f64,
        });

        let mut tree = Tree { splits: Vec::new(), leaves: leaves.collect(), weight: 1.0 };
        let mut places = Vec::from_iter(numbers.iter().map(|&it| forest::Node::Leaf(it.into())));
        let mut gains = Vec::new();
        for (at, children, &Candidate { feature, ref rule, missing_passes, gain, .. }) in
            splits.into_iter().rev()
        {
            let test = context.bins[feature as usize].test(rule, missing_passes);
            let children = [places[children], places[children + 1]];
            places[at] = forest::Node::Split(tree.splits.len() as u32);
            tree.splits.push(Split { feature, test, missing_passes, children });
            gains.push((feature, gain));
        }
        (tree, gains, self.rows)
    }

    /// What a node adds to the margins of its rows, if it is a leaf.
    fn value(&self, at: usize, &Params { loss, l2, learning_rate, .. }: &Params) -> f32 {
        let longest = if loss == Loss::Squared { f64::MAX } else { MAX_LOG_STEP };
        let gradient = f64::from(self.nodes[at].total.gradient()) / self.scale.gradient;
        let hessian = f64::from(self.nodes[at].total.hessian().max(1)) / self.scale.hessian;
        (learning_rate * (-gradient / (hessian + l2)).clamp(-longest, longest)) as f32
    }
}

impl Node {
    fn new(rows: Range<usize>, total: Sums, depth: usize) -> Self {
        let (histogram, best, children, passes) = Default::default();
        Node { rows, total, depth, histogram, best, children, passes }
    }
}

/// The first wins a tie. Workers own features in order, so that is always the lowest feature.
fn better(first: Option<Candidate>, second: Option<Candidate>) -> Option<Candidate> {
    let gain = |candidate: &Option<Candidate>| candidate.as_ref().map(|it| it.gain);
    if gain(&second) > gain(&first) { second } else { first }
}
