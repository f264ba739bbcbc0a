//! The training dataflow.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, ToStream};
use timely::progress::Timestamp;

use super::binning::{bin, bin_blocking};
use super::bins::{Binner, Binning};
use super::criterion::{Classes, Criterion, Variance};
use super::grow::GrowParams;
use super::level::{Steps, Task, TreeLevel};
use super::weighted::Weighted;
use super::{Example, Forest, Kind, MAX_CLASSES, Objective, Params, TrainingSet, leaf_counts};
use crate::collectives::{AllToAll, Collectives, KeepState, repeat_from};
use crate::input::{self, InvalidRow};
use crate::random::Random;
use crate::team::{Pending, Team};
use crate::vector::add_each;

type Progress = Box<dyn FnMut(usize)>;

/// The forest trainer as a stream operator.
pub trait FitForest<'s, T: Timestamp> {
    /// Grows a forest from each timestamp's examples, from all workers, and yields it on every
    /// worker. An example that does not suit `features` or the objective gives an error.
    ///
    /// ```
    /// use operators::forest::{self, Example, FitForest, Kind, Objective, Params};
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    ///
    /// operators::timely::example(|scope| {
    ///     let example = |id| Example { id, values: vec![id as f64], target: f64::from(id >= 50) };
    ///     let examples = (0..100).map(example).to_stream(scope).container::<Vec<_>>();
    ///     examples.fit_forest(&[Kind::Numeric], &Params::new(Objective::Gini(2))).inspect(|fit| {
    ///         let mut probabilities = [0.0; 2];
    ///         fit.as_ref().unwrap().classify(&[80.0], &mut probabilities);
    ///         assert_eq!(forest::most_probable(&probabilities), 1);
    ///     });
    /// });
    /// ```
    ///
    /// # Panics
    /// If there is no feature, or on the `params` that [`fit`] refuses.
    fn fit_forest(
        self,
        features: &[Kind],
        params: &Params,
    ) -> StreamVec<'s, T, Result<Arc<Forest>, InvalidRow>>;
}

impl<'s, T: Timestamp> FitForest<'s, T> for StreamVec<'s, T, Example> {
    fn fit_forest(
        self,
        features: &[Kind],
        params: &Params,
    ) -> StreamVec<'s, T, Result<Arc<Forest>, InvalidRow>> {
        assert!(!features.is_empty(), "a forest needs a feature");
        let setup = Setup::new(features, params, self.scope().index(), self.scope().peers());
        let (features, objective) = (features.to_vec(), params.objective);
        let (shares, invalid) =
            input::collect_checked(self, |row| row.id, move |row| row.fault(&features, objective));
        let binned = bin(shares, &setup.binner);
        let forests = match objective {
            Objective::Gini(classes) => setup.grow(binned, move |_| Classes::gini(classes)),
            Objective::Entropy(classes) => setup.grow(binned, move |_| Classes::entropy(classes)),
            Objective::Variance => setup.grow(binned, |centre| Variance { centre }),
        };
        forests.map(Ok).concat(invalid.map(Err))
    }
}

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
    fit_pruned(team, rows, features, params, usize::MAX, progress)
}

/// As [`fit`], but each tree is cut back to `max_leaves` once it has grown. The splits that gain
/// most are kept, with those above them.
pub fn fit_pruned(
    team: &mut Team,
    rows: &dyn TrainingSet,
    features: &[Kind],
    params: &Params,
    max_leaves: usize,
    progress: impl FnMut(usize) + 'static,
) -> Pending<Arc<Forest>> {
    bin_and_launch(team, rows, features, params, max_leaves.max(1), Box::new(progress))
}

/// Not generic, so the kernels are compiled once, with this crate's optimisation.
fn bin_and_launch(
    team: &mut Team,
    rows: &dyn TrainingSet,
    features: &[Kind],
    params: &Params,
    max_leaves: usize,
    progress: Progress,
) -> Pending<Arc<Forest>> {
    let mut setup = Setup::new(features, params, team.index(), team.peers());
    let span = |(least, most): (f64, f64), (low, high)| (least.min(low), most.max(high));
    let weights = (0..rows.count()).map(|row| rows.weight(row)).map(|weight| (weight, weight));
    let own = weights.fold((f64::INFINITY, 0.0), span);
    let (lightest, heaviest) = team.all_reduce(own, |all, more| *all = span(*all, more));
    (setup.max_leaves, setup.is_weighted) = (max_leaves, lightest < 1.0 || heaviest > 1.0);
    let binning = bin_blocking(team, rows, &setup.binner);
    let (centre, total) = (binning.median_target, binning.rows);
    match params.objective {
        objective if setup.is_weighted => {
            let criterion = Weighted::new(objective, centre, total, heaviest);
            setup.launch(team, rows, binning, criterion, progress)
        }
        Objective::Gini(n) => setup.launch(team, rows, binning, Classes::gini(n), progress),
        Objective::Entropy(n) => setup.launch(team, rows, binning, Classes::entropy(n), progress),
        Objective::Variance => setup.launch(team, rows, binning, Variance { centre }, progress),
    }
}

/// What a worker knows of a fit before it has seen a row.
#[derive(Clone)]
struct Setup {
    binner: Binner,
    params: Params,
    max_leaves: usize,
    is_weighted: bool,
}

impl Setup {
    fn new(features: &[Kind], params: &Params, worker: usize, peers: usize) -> Self {
        let tally_width = match params.objective {
            Objective::Gini(classes) | Objective::Entropy(classes) => classes,
            Objective::Variance => Variance { centre: 0.0 }.width(),
        };
        assert!(
            params.trees > 0 && params.max_depth > 0 && (1..=MAX_CLASSES).contains(&tally_width),
            "{params:?} needs a tree, a depth above 0, and 1 to {MAX_CLASSES} classes"
        );
        let (features, max_ranges) = (features.to_vec(), params.max_bins);
        let random = Random::new(params.seed).named("bins");
        let binner = Binner { features, max_ranges, tally_width, random, worker, peers };
        Self { binner, params: params.clone(), max_leaves: usize::MAX, is_weighted: false }
    }

    fn launch<C: Criterion>(
        &self,
        team: &mut Team,
        rows: &dyn TrainingSet,
        binning: Binning,
        criterion: C,
        progress: Progress,
    ) -> Pending<Arc<Forest>> {
        let roots = self.roots(rows, binning, criterion);
        team.launch("Forest", |scope| grow([roots].to_stream(scope), progress))
    }

    /// `criterion` is given the median target.
    fn grow<'s, T: Timestamp, C: Criterion>(
        self,
        binned: StreamVec<'s, T, (Vec<Example>, Binning)>,
        criterion: impl Fn(f64) -> C + 'static,
    ) -> StreamVec<'s, T, Arc<Forest>> {
        let roots = binned.kernel("Encode", move |_, (rows, binning)| {
            let criterion = criterion(binning.median_target);
            self.roots(&rows, binning, criterion)
        });
        grow(roots, Box::new(|_| {}))
    }

    /// Encodes the rows, and returns the state in which the loop starts.
    fn roots<C: Criterion>(
        &self,
        rows: &dyn TrainingSet,
        binning: Binning,
        criterion: C,
    ) -> Box<dyn Steps<C>> {
        let Params { trees, subtree_rows, max_depth, seed, .. } = self.params;
        let Binner { worker, peers, .. } = self.binner;
        let random = Random::new(seed).named("trees");
        let Self { max_leaves, is_weighted, .. } = *self;
        let task =
            Task { worker, peers, rows: binning.rows, trees, subtree_rows, is_weighted, random };
        let features_per_split = self.params.features_per_split(binning.bins.len());
        let part = |feature: usize| Some((feature as u32, rows.whole_of(feature)? as u32));
        let parts = (0..binning.bins.len()).filter_map(part).collect();
        let growth = GrowParams {
            criterion,
            bins: binning.bins,
            features_per_split,
            parts,
            max_depth,
            max_leaves,
        };
        if growth.bins.iter().all(|bins| bins.codes() <= 256) {
            Box::new(TreeLevel::<u8, C>::new(task, growth, rows))
        } else {
            Box::new(TreeLevel::<u16, C>::new(task, growth, rows))
        }
    }
}

/// The training loop, from each worker's encoded rows.
fn grow<'s, T: Timestamp, C: Criterion>(
    roots: StreamVec<'s, T, Box<dyn Steps<C>>>,
    mut progress: Progress,
) -> StreamVec<'s, T, Arc<Forest>> {
    let grown = repeat_from(roots, |levels| {
        levels
            .kernel("Plan", |_, mut level| {
                level.plan();
                level
            })
            .kernel("PackSmallNodes", |_, level| {
                let outgoing = level.pack();
                (level, outgoing)
            })
            .keep_state(AllToAll::all_to_all)
            .kernel("GrowSubtrees", |_, (mut level, incoming)| {
                level.grow_subtrees(incoming);
                level
            })
            .kernel("Histograms", |_, level| {
                let histograms = level.histograms();
                (level, histograms)
            })
            .keep_state(|histograms| histograms.all_reduce(|sums, more| add_each(sums, &more)))
            .kernel("ChooseSplits", |_, (mut level, sums)| {
                let results = level.choose(sums);
                (level, results)
            })
            .keep_state(|results| results.all_reduce(|all, more| all.extend(more)))
            .kernel("ApplySplits", move |_, (mut level, results)| {
                level.apply(results);
                progress(level.finished_trees());
                if level.is_finished() { Break(level) } else { Continue(level) }
            })
    });
    grown
        .kernel("CountLeaves", |_, level| Arc::new(level.into_forest()))
        .all_reduce(|forest, other| leaf_counts::merge(Arc::make_mut(forest), &other))
}
