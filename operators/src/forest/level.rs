//! The open nodes of the growing trees, as one worker sees them.
//!
//! Every worker holds the same nodes in the same order, and only its own samples of each. So all
//! plan the same round without a message, and name a node by its place in that plan.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::criterion::Criterion;
use super::encoding::{Code, Codes, Encoded, RowCodes};
use super::grow::{GrowParams, Grower, OpenNode, SplitDecision, TreeNode};
use super::histogram::{self, Partitioner, Sample};
use super::leaf_counts;
use super::model::Forest;
use super::params::TrainingSet;
use super::prune::prune;
use super::search::Cut;
use crate::random::Random;
use crate::simd::Level;

// Together these bound a worker's memory, whatever the number and depth of the trees.
/// Trees grow side by side while a worker has at most this many rows in all of them.
const ROWS_IN_PROGRESS: usize = 1 << 21;
/// A round takes large nodes until their histograms have this many cells.
const ROUND_CELLS: usize = 1 << 21;
/// A round takes small nodes until each worker receives this many bytes of rows.
const ROUND_BYTES: usize = 1 << 24;

/// One worker's rows of a small node, on their way to the worker that will finish it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct NodeRows<L> {
    by_row: Codes,
    samples: Vec<Sample<L>>,
}

/// What a worker tells the others about one node of the round.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum NodeResult {
    SplitDecision { large: usize, decision: SplitDecision },
    Subtree { small: usize, nodes: Vec<TreeNode> },
}

/// Which worker this is, and what all workers have to grow.
pub(super) struct Task {
    pub worker: usize,
    pub peers: usize,
    /// On all workers.
    pub rows: usize,
    pub trees: usize,
    pub subtree_rows: usize,
    pub is_weighted: bool,
    pub random: Random,
}

struct GrowingTree<L> {
    nodes: Vec<TreeNode>,
    /// Dropped when no open node is left.
    samples: Vec<Sample<L>>,
    open_nodes: usize,
}

/// A node whose rows stay where they are and are summed into histograms.
struct Large {
    tree: usize,
    node: OpenNode,
    drawn: Vec<u32>,
    cells: usize,
}

/// A node whose rows go to one worker.
struct Small {
    tree: usize,
    node: OpenNode,
    owner: usize,
}

/// The steps of a round, in order. The trait hides the width of the codes from the dataflow.
pub(super) trait Steps<C: Criterion> {
    /// Starts as many trees as there is room for, and picks the nodes of this round.
    fn plan(&mut self);

    /// For each worker, this worker's rows of the small nodes that it owns.
    fn pack(&self) -> Vec<Vec<NodeRows<C::Label>>>;

    /// Grows the subtrees that this worker owns, from the rows of every sender.
    fn grow_subtrees(&mut self, node_rows: Vec<Vec<NodeRows<C::Label>>>);

    /// The histograms of this worker's rows in the large nodes, one after another.
    fn histograms(&self) -> Vec<C::Cell>;

    /// Finds splits for this worker's share of the large nodes in the histograms of `all` rows, and
    /// returns everything that it found in this round.
    fn choose(&mut self, all: Vec<C::Cell>) -> Vec<NodeResult>;

    /// Ends the round with the results of all workers.
    fn apply(&mut self, results: Vec<NodeResult>);

    fn finished_trees(&self) -> usize;

    fn is_finished(&self) -> bool;

    /// The finished forest, whose leaves count this worker's rows.
    fn into_forest(self: Box<Self>) -> Forest;
}

pub(super) struct TreeLevel<B, C: Criterion> {
    task: Task,
    growth: Rc<GrowParams<C>>,
    encoded: Encoded<B>,
    /// Empty if every row weighs 1.
    weights: Vec<f64>,
    labels: Vec<C::Label>,
    trees: Vec<GrowingTree<C::Label>>,
    waiting: VecDeque<(usize, OpenNode)>,
    large: Vec<Large>,
    small: Vec<Small>,
    results: Vec<NodeResult>,
    grower: Grower<C>,
    partitioner: Partitioner<Sample<C::Label>>,
}

impl<B: Code, C: Criterion> TreeLevel<B, C> {
    pub fn new(task: Task, growth: GrowParams<C>, rows: &dyn TrainingSet) -> Self {
        let (encoded, growth) = (Encoded::new(rows, &growth.bins), Rc::new(growth));
        let (trees, waiting, large, small, results) = Default::default();
        let (grower, partitioner) = (Grower::new(growth.clone()), Partitioner::new());
        let weighted_rows = if task.is_weighted { rows.count() } else { 0 };
        let weights = Vec::from_iter((0..weighted_rows).map(|row| rows.weight(row)));
        let label = |(row, &target): (usize, &f64)| {
            growth.criterion.label(target, weights.get(row).copied().unwrap_or(1.0))
        };
        TreeLevel {
            labels: encoded.targets.iter().enumerate().map(label).collect(),
            weights,
            task,
            growth,
            encoded,
            trees,
            waiting,
            large,
            small,
            results,
            grower,
            partitioner,
        }
    }

    fn start_tree(&mut self) {
        let (tree, ids) = (self.trees.len(), &self.encoded.ids);
        let (random, mut weights) = (self.task.random.at(tree as u64), vec![1; ids.len()]);
        if self.task.trees > 1 {
            let draws = random.named("bootstrap");
            Level::current().vectorise(
                #[inline(always)]
                || {
                    for (weight, &id) in weights.iter_mut().zip(ids) {
                        *weight = poisson(draws.at(id).bits());
                    }
                },
            );
        }
        // The branch-free loop below also writes rows that were not drawn, so it needs a spare slot.
        let room = weights.iter().filter(|&&weight| weight > 0).count() + 1;
        let (mut samples, mut drawn) = (vec![Sample::default(); room], 0);
        for (row, (&weight, &label)) in (0..).zip(weights.iter().zip(&self.labels)) {
            samples[drawn] = Sample { row, weight, label };
            drawn += usize::from(weight > 0);
        }
        self.trees.push(GrowingTree { nodes: vec![TreeNode::Leaf], samples, open_nodes: 1 });
        let (rows, varying) = (self.task.rows as f64, (0..self.growth.bins.len() as u32).collect());
        self.waiting.push_back((
            tree,
            OpenNode { index: 0, rows, samples: 0..drawn, depth: 0, random, varying },
        ));
    }

    fn split(&mut self, large: usize, decision: SplitDecision) -> usize {
        let Large { tree, ref node, .. } = self.large[large];
        let GrowingTree { nodes, samples, open_nodes } = &mut self.trees[tree];
        let partition = |range, cut: &Cut| {
            let column = self.encoded.column(cut.feature);
            self.partitioner
                .partition(&mut samples[range], cut, |sample| column[sample.row as usize].into())
        };
        self.growth.apply(node.clone(), decision, nodes, partition, |child| {
            *open_nodes += 1;
            self.waiting.push_back((tree, child));
        });
        tree
    }

    fn attach_subtree(&mut self, small: usize, mut subtree: Vec<TreeNode>) -> usize {
        let Small { tree, ref node, .. } = self.small[small];
        let nodes = &mut self.trees[tree].nodes;
        // The subtree's root takes the node's place, and the rest goes to the end.
        for child in &mut subtree {
            if let TreeNode::Split { children, .. } = child {
                *children += nodes.len() as u32 - 1;
            }
        }
        nodes.extend(subtree.drain(1..));
        nodes[node.index] = subtree.remove(0);
        tree
    }
}

impl<B: Code, C: Criterion> Steps<C> for TreeLevel<B, C> {
    fn plan(&mut self) {
        let Task { peers, rows, trees, subtree_rows, .. } = self.task;
        let room = (ROWS_IN_PROGRESS * peers / rows.max(1)).max(1);
        while self.trees.len() < trees.min(self.finished_trees() + room) {
            self.start_tree();
        }
        let row_bytes = self.growth.bins.len() * size_of::<B>() + size_of::<Sample<C::Label>>();
        let (mut all_cells, mut bytes) = (0, vec![0; peers]);
        while all_cells < ROUND_CELLS
            && let Some(owner) = (0..peers).min_by_key(|&worker| bytes[worker])
            && bytes[owner] < ROUND_BYTES
            && let Some((tree, node)) = self.waiting.pop_front()
        {
            if node.rows <= subtree_rows as f64 {
                bytes[owner] += node.rows as usize * row_bytes;
                self.small.push(Small { tree, node, owner });
            } else {
                let mut drawn = Vec::new();
                self.growth.draw(&node, &mut drawn);
                let cells = histogram::cells(&self.growth.bins, &drawn, self.growth.criterion);
                all_cells += cells;
                self.large.push(Large { tree, node, drawn, cells });
            }
        }
    }

    fn pack(&self) -> Vec<Vec<NodeRows<C::Label>>> {
        let (width, rows) = (self.growth.bins.len(), self.encoded.rows());
        let mut node_rows = vec![Vec::new(); self.task.peers];
        for Small { tree, node, owner } in &self.small {
            let samples = self.trees[*tree].samples[node.samples.clone()].to_vec();
            let mut by_row = Vec::with_capacity(samples.len() * width);
            for (at, sample) in samples.iter().enumerate() {
                if let Some(later) = samples.get(at + 32) {
                    rows.prefetch(later.row);
                }
                by_row.extend_from_slice(&rows.row(sample.row)[..width]);
            }
            node_rows[*owner].push(NodeRows { by_row: B::wrap(by_row), samples });
        }
        node_rows
    }

    fn grow_subtrees(&mut self, node_rows: Vec<Vec<NodeRows<C::Label>>>) {
        let mine =
            self.small.iter().enumerate().filter(|(_, small)| small.owner == self.task.worker);
        let (mut by_row, mut samples, mut histograms) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (small, Small { node, .. })) in mine.enumerate() {
            by_row.clear();
            samples.clear();
            for rows in node_rows.iter().map(|from| &from[place]) {
                by_row.extend_from_slice(B::view(&rows.by_row).expect("workers share the bins"));
                let renumbered = (samples.len() as u32..).zip(&rows.samples);
                samples.extend(renumbered.map(|(row, &sample)| Sample { row, ..sample }));
            }
            let rows = RowCodes { codes: &by_row, stride: self.growth.bins.len() };
            let nodes = self.grower.grow(node, rows, &mut samples, &mut histograms);
            self.results.push(NodeResult::Subtree { small, nodes });
        }
    }

    fn histograms(&self) -> Vec<C::Cell> {
        let (GrowParams { criterion, bins, .. }, by_row) = (&*self.growth, self.encoded.rows());
        let mut all = vec![C::Cell::default(); self.large.iter().map(|large| large.cells).sum()];
        let mut start = 0;
        for Large { tree, node, drawn, cells } in &self.large {
            let samples = &self.trees[*tree].samples[node.samples.clone()];
            histogram::fill(&mut all[start..][..*cells], *criterion, bins, drawn, by_row, samples);
            start += cells;
        }
        all
    }

    fn choose(&mut self, mut all: Vec<C::Cell>) -> Vec<NodeResult> {
        let mut start = 0;
        for (large, Large { drawn, cells, .. }) in self.large.iter().enumerate() {
            if large % self.task.peers == self.task.worker {
                let decision =
                    self.grower.find_split(drawn, &mut all[start..][..*cells], |_, _| false);
                self.results.push(NodeResult::SplitDecision { large, decision });
            }
            start += cells;
        }
        std::mem::take(&mut self.results)
    }

    fn apply(&mut self, results: Vec<NodeResult>) {
        for result in results {
            let tree = match result {
                NodeResult::SplitDecision { large, decision } => self.split(large, decision),
                NodeResult::Subtree { small, nodes } => self.attach_subtree(small, nodes),
            };
            let growing = &mut self.trees[tree];
            growing.open_nodes -= 1;
            if growing.open_nodes == 0 {
                growing.samples = Vec::new();
                prune(&mut growing.nodes, self.growth.max_leaves);
            }
        }
        self.large.clear();
        self.small.clear();
    }

    fn finished_trees(&self) -> usize {
        self.trees.iter().filter(|growing| growing.open_nodes == 0).count()
    }

    fn is_finished(&self) -> bool {
        self.finished_trees() == self.task.trees
    }

    fn into_forest(self: Box<Self>) -> Forest {
        let grown = self.trees.into_iter().map(|tree| tree.nodes).collect();
        leaf_counts::count(grown, &self.growth, &self.encoded, &self.weights)
    }
}

/// A draw from the Poisson distribution with mean 1, given uniform bits. The one draw in 100,000
/// that would exceed 8 is 8.
#[inline(always)]
fn poisson(bits: u64) -> u16 {
    const CUMULATIVE: [u32; 8] = {
        let (mut table, mut count) = ([0; 8], 0);
        let (mut term, mut sum) = (1.0 / std::f64::consts::E, 0.0);
        while count < 8 {
            sum += term;
            table[count] = (sum * u32::MAX as f64) as u32;
            count += 1;
            term /= count as f64;
        }
        table
    };
    CUMULATIVE.iter().map(|&below| u16::from(bits as u32 > below)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bootstrap_weights_have_mean_and_variance_one() {
        let mut random = Random::new(1);
        let draws: Vec<f64> = (0..40_000).map(|_| f64::from(poisson(random.bits()))).collect();
        let moment = |power| draws.iter().map(|draw| draw.powi(power)).sum::<f64>() / 40_000.0;
        assert!((moment(1) - 1.0).abs() < 0.02 && (moment(2) - 2.0).abs() < 0.05);
    }
}
