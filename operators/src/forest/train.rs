//! The training dataflow.

use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::Arc;

use super::bins::{Binning, Code, Encoded};
use super::criterion::{Classes, Criterion, Variance};
use super::grow::GrowParams;
use super::level::{Task, TreeLevel};
use super::{Forest, Kind, MAX_CLASSES, Objective, Params, TrainingSet, leaf_counts};
use crate::random::Random;
use crate::team::{self, AllToAll, Collectives, Pending, Team};
use crate::vector::add_each;

/// Bins this worker's `rows` and launches the dataflow that grows a forest from the rows of all
/// workers. Every worker calls this, with the same `features` and `params`, and gets the forest.
///
/// `rows` is not used after this returns. `progress` is told how many trees have been grown.
///
/// # Panics
/// If `params` asks for no tree, for a depth of 0, or for no class or more than [`MAX_CLASSES`].
pub fn fit(
    team: &mut Team,
    rows: &dyn TrainingSet,
    features: &[Kind],
    params: &Params,
    progress: impl FnMut(usize) + 'static,
) -> Pending<Arc<Forest>> {
    bin_and_launch(team, rows, features, params, Box::new(progress))
}

/// Not generic, so the kernels are compiled once, with this crate's optimisation.
fn bin_and_launch(
    team: &mut Team,
    rows: &dyn TrainingSet,
    features: &[Kind],
    params: &Params,
    progress: Box<dyn FnMut(usize)>,
) -> Pending<Arc<Forest>> {
    let width = match params.objective {
        Objective::Gini(classes) | Objective::Entropy(classes) => classes,
        Objective::Variance => Variance { centre: 0.0 }.width(),
    };
    assert!(params.trees > 0 && params.max_depth > 0 && (1..=MAX_CLASSES).contains(&width));
    let random = Random::new(params.seed).named("bins");
    let binning = Binning::take(team, rows, features, params.max_bins, width, random);
    let centre = binning.median_target;
    let fit = Fit { team, rows, params, binning, progress };
    match params.objective {
        Objective::Gini(classes) => fit.by(Classes::gini(classes)),
        Objective::Entropy(classes) => fit.by(Classes::entropy(classes)),
        Objective::Variance => fit.by(Variance { centre }),
    }
}

/// The arguments of a fit, while the types of its kernels are being chosen.
struct Fit<'a> {
    team: &'a mut Team,
    rows: &'a dyn TrainingSet,
    params: &'a Params,
    binning: Binning,
    progress: Box<dyn FnMut(usize)>,
}

impl Fit<'_> {
    fn by<C: Criterion>(self, criterion: C) -> Pending<Arc<Forest>> {
        if self.binning.bins.iter().all(|bins| bins.codes() <= 256) {
            self.launch::<u8, C>(criterion)
        } else {
            self.launch::<u16, C>(criterion)
        }
    }

    fn launch<B: Code, C: Criterion>(self, criterion: C) -> Pending<Arc<Forest>> {
        let Fit { team, rows, params, binning, progress } = self;
        let encoded = Encoded::<B>::new(rows, &binning.bins);
        let task = Task {
            worker: team.index(),
            peers: team.peers(),
            rows: binning.rows,
            trees: params.trees,
            subtree_rows: params.subtree_rows,
            random: Random::new(params.seed).named("trees"),
        };
        let features_per_split = params.features_per_split(binning.bins.len());
        let growth = GrowParams {
            criterion,
            bins: binning.bins,
            features_per_split,
            max_depth: params.max_depth,
        };
        dataflow(team, task, Rc::new(growth), Rc::new(encoded), progress)
    }
}

fn dataflow<B: Code, C: Criterion>(
    team: &mut Team,
    task: Task,
    growth: Rc<GrowParams<C>>,
    encoded: Rc<Encoded<B>>,
    mut progress: Box<dyn FnMut(usize)>,
) -> Pending<Arc<Forest>> {
    let trees = task.trees;
    let level = Rc::new(RefCell::new(TreeLevel::new(task, growth.clone(), encoded.clone())));
    let [planner, packer, grower, counter, chooser, splitter] =
        std::array::from_fn(|_| level.clone());
    team.launch("Forest", |scope| {
        let grown = team::repeat(scope, (), |rounds| {
            rounds
                .kernel("Plan", move |_, ()| planner.borrow_mut().plan())
                .kernel("PackSmallNodes", move |_, ()| packer.borrow().pack())
                .all_to_all()
                .kernel("GrowSubtrees", move |_, rows| grower.borrow_mut().grow_subtrees(rows))
                .kernel("Histograms", move |_, ()| counter.borrow().histograms())
                .all_reduce(|sums, more| add_each(sums, &more))
                .kernel("ChooseSplits", move |_, sums| chooser.borrow_mut().choose(sums))
                .all_reduce(|results, more| results.extend(more))
                .kernel("ApplySplits", move |_, results| {
                    let mut level = splitter.borrow_mut();
                    level.apply(results);
                    let finished = level.finished_trees();
                    progress(finished);
                    if finished < trees { Continue(()) } else { Break(level.take_trees()) }
                })
        });
        grown
            .kernel("CountLeaves", move |_, grown| {
                Arc::new(leaf_counts::count(grown, &growth, &encoded))
            })
            .all_reduce(|forest, other| leaf_counts::merge(Arc::make_mut(forest), &other))
    })
}
