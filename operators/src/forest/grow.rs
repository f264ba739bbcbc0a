//! The steps by which a node grows, and the growing of a small subtree on one worker.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::criterion::Criterion;
use super::encoding::{Code, RowCodes};
use super::histogram::{self, Partitioner, Sample};
use super::search::{Choice, Cut, Histogram, Search};
use crate::random::Random;

/// A node of a growing tree, which is a list of these with the root first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum TreeNode {
    Leaf,
    /// The child that fails the cut stands at `children`, and the one that passes right after.
    Split {
        cut: Cut,
        gain: f64,
        children: u32,
    },
}

/// A leaf that may yet be split.
#[derive(Clone, Debug)]
pub(super) struct OpenNode {
    /// Its place in the list of nodes.
    pub index: usize,
    /// How many rows it has on all workers, with repeats.
    pub rows: f64,
    /// Where this worker's share of them stands among the tree's samples.
    pub samples: Range<usize>,
    pub depth: usize,
    /// Depends on the seed, the tree and the path alone, never on who grows the node or when.
    pub random: Random,
    /// The features not known to be constant in the node.
    pub varying: Arc<[u32]>,
}

/// The best split of an open node, if it has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SplitDecision {
    choice: Option<Choice>,
    /// The drawn features that have one value in the node, in ascending order.
    constant: Vec<u32>,
}

/// The settings by which every tree of a forest grows.
pub(super) struct GrowParams<C> {
    pub criterion: C,
    pub bins: Vec<Bins>,
    pub features_per_split: usize,
    /// Each feature that is part of another, with that one.
    pub parts: Vec<(u32, u32)>,
    pub max_depth: usize,
    pub max_leaves: usize,
}

impl<C: Criterion> GrowParams<C> {
    /// Makes `drawn` the features that `node` tries.
    pub fn draw(&self, node: &OpenNode, drawn: &mut Vec<u32>) {
        let mut random = node.random;
        drawn.clear();
        drawn.extend_from_slice(&node.varying);
        let count = self.features_per_split.min(drawn.len());
        for place in 0..count {
            let other = place + random.below(drawn.len() - place);
            drawn.swap(place, other);
        }
        drawn.truncate(count);
        for (part, whole) in &self.parts {
            if drawn.contains(part) && !drawn.contains(whole) && node.varying.contains(whole) {
                drawn.push(*whole);
            }
        }
    }

    /// Applies a decision: splits `node` in `nodes`, and gives `open` the children that may
    /// be split further. `partition` reorders the samples and counts those that fail the cut.
    pub fn apply(
        &self,
        mut node: OpenNode,
        decision: SplitDecision,
        nodes: &mut Vec<TreeNode>,
        partition: impl FnOnce(Range<usize>, &Cut) -> usize,
        mut open: impl FnMut(OpenNode),
    ) {
        if !decision.constant.is_empty() {
            let varies = |feature: &u32| decision.constant.binary_search(feature).is_err();
            node.varying = node.varying.iter().copied().filter(varies).collect();
        }
        let Some(Choice { cut, gain, sides }) = decision.choice else {
            // A draw wasted on constants says nothing about the node: draw again.
            if !decision.constant.is_empty() && !node.varying.is_empty() {
                open(OpenNode { random: node.random.at(2), ..node });
            }
            return;
        };
        let (children, depth) = (nodes.len(), node.depth + 1);
        if depth < self.max_depth && sides.iter().any(|side| !side.is_pure) {
            let middle = node.samples.start + partition(node.samples.clone(), &cut);
            let ranges = [node.samples.start..middle, middle..node.samples.end];
            for (side, samples) in ranges.into_iter().enumerate().filter(|c| !sides[c.0].is_pure) {
                let (index, rows) = (children + side, sides[side].rows);
                let (random, varying) = (node.random.at(side as u64), node.varying.clone());
                open(OpenNode { index, rows, samples, depth, random, varying });
            }
        }
        nodes[node.index] = TreeNode::Split { cut, gain, children: children as u32 };
        nodes.extend([TreeNode::Leaf, TreeNode::Leaf]);
    }
}

/// Finds splits and grows subtrees, keeping its scratch space from one to the next.
pub(super) struct Grower<C: Criterion> {
    growth: Rc<GrowParams<C>>,
    search: Search<C>,
    partitioner: Partitioner<Sample<C::Label>>,
    present: Vec<u16>,
}

impl<C: Criterion> Grower<C> {
    pub fn new(growth: Rc<GrowParams<C>>) -> Self {
        Grower {
            search: Search::new(growth.criterion),
            growth,
            partitioner: Partitioner::new(),
            present: vec![],
        }
    }

    /// Finds a split in the complete `histograms` of the features `drawn`, and zeroes them.
    ///
    /// `list_codes` may list a feature's codes, in any order and with repeats, and return true.
    /// That spares a node of few rows a search through many empty bins.
    pub fn find_split(
        &mut self,
        drawn: &[u32],
        mut histograms: &mut [C::Cell],
        list_codes: impl Fn(u32, &mut Vec<u16>) -> bool,
    ) -> SplitDecision {
        let (criterion, present) = (self.growth.criterion, &mut self.present);
        let (width, mut constant) = (criterion.width(), Vec::new());
        for &feature in drawn {
            let bins = &self.growth.bins[feature as usize];
            let cells;
            (cells, histograms) = histograms.split_at_mut(bins.codes() * width);
            present.clear();
            let is_sparse = list_codes(feature, present);
            if is_sparse {
                present.sort_unstable();
                present.dedup();
            } else {
                present.resize(bins.codes(), 0);
                let mut found = 0;
                for (code, tally) in cells.chunks_exact(width).enumerate() {
                    present[found] = code as u16;
                    found += usize::from(criterion.weight(tally) > 0.0);
                }
                present.truncate(found);
            }
            if present.len() < 2 {
                constant.push(feature);
            } else {
                let is_ordered = bins.is_ordered();
                self.search.consider(Histogram { feature, is_ordered, cells, present });
            }
            if is_sparse {
                for &code in present.iter() {
                    cells[usize::from(code) * width..][..width].fill(C::Cell::default());
                }
            } else {
                cells.fill(C::Cell::default());
            }
        }
        constant.sort_unstable();
        SplitDecision { choice: self.search.finish(), constant }
    }

    /// Grows the whole subtree of `node` from all its rows. `histograms` is all zeros, before and
    /// after.
    pub fn grow<B: Code>(
        &mut self,
        node: &OpenNode,
        by_row: RowCodes<'_, B>,
        samples: &mut [Sample<C::Label>],
        histograms: &mut Vec<C::Cell>,
    ) -> Vec<TreeNode> {
        /// Sorting a node's codes beats scanning the bins when the bins are this many times more.
        const SPARSE: usize = 8;
        let growth = self.growth.clone();
        let (criterion, bins) = (growth.criterion, &growth.bins[..]);
        let code = |sample: &Sample<C::Label>, feature: u32| -> u16 {
            by_row.codes[sample.row as usize * by_row.stride + feature as usize].into()
        };
        let (mut nodes, mut drawn) = (vec![TreeNode::Leaf], Vec::new());
        let mut open = vec![OpenNode { index: 0, samples: 0..samples.len(), ..node.clone() }];
        while let Some(node) = open.pop() {
            growth.draw(&node, &mut drawn);
            let cells = histogram::cells(bins, &drawn, criterion).max(histograms.len());
            histograms.resize(cells, C::Cell::default());
            let rows = &samples[node.samples.clone()];
            histogram::fill(histograms, criterion, bins, &drawn, by_row, rows);
            let decision = self.find_split(&drawn, histograms, |feature, codes| {
                let is_sparse = rows.len() * SPARSE < bins[feature as usize].codes();
                if is_sparse {
                    codes.extend(rows.iter().map(|sample| code(sample, feature)));
                }
                is_sparse
            });
            let partition = |range: Range<usize>, cut: &Cut| {
                self.partitioner
                    .partition(&mut samples[range], cut, |sample| code(sample, cut.feature))
            };
            growth.apply(node, decision, &mut nodes, partition, |child| open.push(child));
        }
        nodes
    }
}
