//! One worker's state in a fit, and the steps of a round in the order that the dataflow takes them.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;

use super::Booster;
use super::gradients::{Derivatives, Totals};
use super::histogram::HistogramBuilder;
use super::search::{Candidate, Search};
use super::stopping::{Next, Stopping};
use super::targets::Targets;
use super::tree::{Context, GrowingTree, PartialHistogram, RowBuffers};
use crate::forest::Tree;
use crate::random::Random;

/// The most trees of a round that grow side by side. It bounds the memory for many classes.
const SIDE_BY_SIDE: usize = 10;

pub(super) struct Fit {
    context: Context,
    targets: Targets,
    all_rows: usize,
    stopping: Stopping,
    /// The rows that this pass holds out, and the weights, which are 0 for those.
    held_out: Vec<u32>,
    weights: Vec<f32>,
    /// For each output, each row's margin.
    margins: Vec<Vec<f32>>,
    /// The trees of this pass, each with its splits' features and gains.
    trees: Vec<(Tree, Vec<(u32, f64)>)>,
    growing: Vec<GrowingTree>,
    derivatives: Vec<Derivatives>,
    buffers: Vec<RowBuffers>,
    builder: HistogramBuilder,
    search: Search,
    spare: Vec<u32>,
}

impl Fit {
    pub fn new(context: Context, targets: Targets, all_rows: usize) -> Box<Self> {
        let rows = targets.weights.len();
        let side_by_side = 0..context.params.loss.outputs().min(SIDE_BY_SIDE);
        let mut fit = Box::new(Fit {
            stopping: Stopping::new(&context.params, all_rows),
            builder: HistogramBuilder::new(&context.matrix),
            derivatives: side_by_side.clone().map(|_| Derivatives::new(rows)).collect(),
            buffers: side_by_side.map(|_| RowBuffers::new(rows)).collect(),
            search: Search::default(),
            spare: vec![0; rows],
            held_out: Vec::new(),
            weights: Vec::new(),
            margins: Vec::new(),
            trees: Vec::new(),
            growing: Vec::new(),
            context,
            targets,
            all_rows,
        });
        fit.start_pass();
        fit
    }

    fn start_pass(&mut self) {
        let Targets { weights, list_bits, marked, .. } = &self.targets;
        let is_held_out =
            |&row: &u32| self.stopping.holds_out(list_bits[row as usize], marked[row as usize]);
        self.held_out = (0..weights.len() as u32).filter(is_held_out).collect();
        self.weights.clone_from(weights);
        self.held_out.iter().for_each(|&row| self.weights[row as usize] = 0.0);
        self.margins = self.targets.first_margins();
        self.trees.clear();
    }

    /// The outputs whose trees come next.
    fn outputs(&self) -> Range<usize> {
        let first = self.trees.len() % self.margins.len();
        first..self.margins.len().min(first + SIDE_BY_SIDE)
    }

    /// Finds the gradients for the next trees, and returns their totals on this worker.
    pub fn gradients(&mut self) -> Vec<Totals> {
        let outputs = self.outputs();
        let derivatives = &mut self.derivatives[..outputs.len()];
        let places = outputs.zip(&mut *derivatives);
        let places =
            places.map(|(output, it)| (output, &mut it.gradients[..], &mut it.hessians[..]));
        self.targets.derivatives(&self.margins, places);
        derivatives.iter_mut().map(|derivatives| derivatives.weigh(&self.weights)).collect()
    }

    /// Samples the rows of each next tree, given the `totals` of all workers.
    pub fn start_trees(&mut self, totals: Vec<Totals>) {
        let params = &self.context.params;
        for (nth, (totals, derivatives)) in totals.into_iter().zip(&self.derivatives).enumerate() {
            let random =
                Random::new(params.seed).named("trees").at((self.trees.len() + nth) as u64);
            let mut rows = self.buffers.pop().expect("each tree has its buffers");
            let scale = derivatives.quantise(
                (totals, self.all_rows),
                params.row_fraction_of(self.all_rows),
                (&self.targets.row_bits, random.named("rows")),
                &mut rows.gradients,
            );
            self.growing.push(GrowingTree::new(rows, scale, random));
        }
    }

    /// For each worker, its features' part of the new nodes' histograms.
    pub fn histograms(&mut self) -> Vec<Vec<PartialHistogram>> {
        let mut outgoing = vec![Vec::new(); self.context.owners.len()];
        for tree in &self.growing {
            tree.histograms(&self.context, &mut self.builder, &mut outgoing);
        }
        outgoing
    }

    /// Each new node's best split among this worker's features.
    pub fn search(&mut self, incoming: Vec<Vec<PartialHistogram>>) -> Vec<Option<Candidate>> {
        let mut incoming: Vec<_> = incoming.into_iter().map(Vec::into_iter).collect();
        let mut found = Vec::new();
        for tree in &mut self.growing {
            tree.search(&self.context, &mut self.search, &mut incoming, &mut found);
        }
        found
    }

    /// Splits the best leaves, given what each worker `found`. It breaks once the trees are grown.
    pub fn split(
        mut self: Box<Self>,
        found: Vec<Vec<Option<Candidate>>>,
    ) -> ControlFlow<Box<Self>, Box<Self>> {
        let mut found: Vec<_> = found.into_iter().map(Vec::into_iter).collect();
        for tree in &mut self.growing {
            tree.split(&self.context, &mut found, &mut self.spare);
        }
        if self.growing.iter().all(GrowingTree::is_grown) { Break(self) } else { Continue(self) }
    }

    /// Adds the grown trees to the margins, and returns the loss of this worker's held-out rows.
    pub fn add_trees(&mut self) -> f64 {
        for (output, tree) in self.outputs().zip(std::mem::take(&mut self.growing)) {
            let (tree, gains, buffers) =
                tree.finish(&self.context, self.targets.unit, &mut self.margins[output]);
            self.trees.push((tree, gains));
            self.buffers.push(buffers);
        }
        if self.outputs().start == 0 {
            self.targets.loss(&self.margins, &self.held_out)
        } else {
            0.0
        }
    }

    /// Given the held-out `loss` of all workers, goes on or breaks with the model, whose leaves
    /// count this worker's rows.
    pub fn decide(mut self: Box<Self>, loss: f64) -> ControlFlow<Booster, Box<Self>> {
        match if self.outputs().start == 0 { self.stopping.next(loss) } else { Next::Round } {
            Next::Round => {}
            Next::Pass => self.start_pass(),
            Next::Finish(rounds) => return Break(self.into_booster(rounds)),
        }
        Continue(self)
    }

    pub fn progress(&self) -> f64 {
        self.stopping.progress()
    }

    fn into_booster(mut self, rounds: usize) -> Booster {
        self.trees.truncate(rounds * self.margins.len());
        let mut gains = vec![0.0; self.context.bins.len()];
        for &(feature, gain) in self.trees.iter().flat_map(|(_, splits)| splits) {
            gains[feature as usize] += gain;
        }
        let all = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        gains.iter_mut().for_each(|gain| *gain /= all);
        let trees = self.trees.into_iter().map(|(tree, _)| tree).collect();
        Booster { loss: self.context.params.loss, base: self.targets.base, trees, gains }
    }
}
