//! The training dataflow: a loop over rounds, and within it a loop that grows a round's trees.

use std::ops::Range;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, ToStream};
use timely::progress::Timestamp;

use super::lists::{self, Lists};
use super::matrix::Matrix;
use super::round::Fit;
use super::targets::{Moments, Unscaled};
use super::tree::Context;
use super::{BoostSet, Booster, Params, Rounds};
use crate::collectives::{AllToAll, Collectives, KeepState, fold, repeat_from};
use crate::forest::binning::{bin, bin_blocking};
use crate::forest::bins::{Binner, Binning, Bins};
use crate::forest::{Example, Kind};
use crate::input::{self, InvalidRow};
use crate::random::Random;
use crate::team::{Pending, Team};
use crate::vector::add_each;
use crate::wire::Wire;

/// Limits a feature to 16,384 bins. Its rarer categories count as missing.
const TALLY_WIDTH: usize = 64;

type Progress = Box<dyn FnMut(f64)>;

/// The booster's trainer as a stream operator.
pub trait FitBoost<'s, T: Timestamp> {
    /// Boosts trees from each timestamp's records, from all workers, and yields the model on every
    /// worker. A record is an [`Example`], or a `Vec` of them that is ranked as one list. An example
    /// that does not suit `features` or the loss gives an error.
    ///
    /// ```
    /// use operators::boost::{FitBoost, Loss, Params};
    /// use operators::forest::{Example, Kind};
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    ///
    /// operators::timely::example(|scope| {
    ///     let example = |id| Example { id, values: vec![id as f64], target: f64::from(id >= 50) };
    ///     let examples = (0..100).map(example).to_stream(scope).container::<Vec<_>>();
    ///     examples.fit_boost(&[Kind::Numeric], &Params::new(Loss::Logistic)).inspect(|fit| {
    ///         assert!(fit.as_ref().unwrap().predict(&[80.0])[1] > 0.9);
    ///     });
    /// });
    /// ```
    ///
    /// # Panics
    /// On the `params` that [`fit`] refuses, and on [`Rounds::StopOnMarked`].
    fn fit_boost(
        self,
        features: &[Kind],
        params: &Params,
    ) -> StreamVec<'s, T, Result<Arc<Booster>, InvalidRow>>;
}

impl<'s, T: Timestamp> FitBoost<'s, T> for StreamVec<'s, T, Example> {
    fn fit_boost(
        self,
        features: &[Kind],
        params: &Params,
    ) -> StreamVec<'s, T, Result<Arc<Booster>, InvalidRow>> {
        self.map(|row| vec![row]).fit_boost(features, params)
    }
}

impl<'s, T: Timestamp> FitBoost<'s, T> for StreamVec<'s, T, Vec<Example>> {
    fn fit_boost(
        self,
        features: &[Kind],
        params: &Params,
    ) -> StreamVec<'s, T, Result<Arc<Booster>, InvalidRow>> {
        assert!(params.rounds != Rounds::StopOnMarked, "the examples of a stream have no marks");
        let binner = binner(features, params, self.scope().index(), self.scope().peers());
        let (features, params, loss) = (features.to_vec(), params.clone(), params.loss);
        let (shares, invalid) = input::collect_checked(
            self,
            |list| lists::first_id(list),
            move |list| lists::fault(list, &features, loss),
        );
        let encoded = bin(shares.map(Lists::new), &binner)
            .kernel("Encode", move |_, (rows, binning)| encode(&rows, binning, &binner, &params));
        boost(encoded, Box::new(|_| {})).map(Ok).concat(invalid.map(Err))
    }
}

/// Bins this worker's `rows` and launches the dataflow that boosts trees from the rows of all
/// workers. Every worker calls this, with the same `features` and `params`, and gets the model.
///
/// `rows` is not used after this returns. `progress` is told the share of the work that is done.
///
/// # Panics
/// If `params` asks for no round, for leaves outside 2 to 65,536, for a share outside (0, 1], or for no
/// class or more than [`MAX_CLASSES`](super::MAX_CLASSES).
pub fn fit(
    team: &mut Team,
    rows: &dyn BoostSet,
    features: &[Kind],
    params: &Params,
    progress: impl FnMut(f64) + 'static,
) -> Pending<Arc<Booster>> {
    bin_and_launch(team, rows, features, params, Box::new(progress))
}

/// Not generic, so the dataflow is compiled once, with this crate's optimisation.
fn bin_and_launch(
    team: &mut Team,
    rows: &dyn BoostSet,
    features: &[Kind],
    params: &Params,
    progress: Progress,
) -> Pending<Arc<Booster>> {
    let binner = binner(features, params, team.index(), team.peers());
    let encoded = encode(rows, bin_blocking(team, rows, &binner), &binner, params);
    team.launch("Boost", |scope| boost([encoded].to_stream(scope), progress))
}

fn binner(features: &[Kind], params: &Params, worker: usize, peers: usize) -> Binner {
    params.check();
    let (features, max_ranges) = (features.to_vec(), params.max_bins);
    let random = Random::new(params.seed).named("bins");
    Binner { features, max_ranges, tally_width: TALLY_WIDTH, random, worker, peers }
}

/// A worker's rows, and the number on all workers.
type Encoded = (Context, Unscaled, usize);

fn encode(
    rows: &dyn BoostSet,
    Binning { bins, rows: all_rows, median_target }: Binning,
    &Binner { worker, peers, .. }: &Binner,
    params: &Params,
) -> (Encoded, Moments) {
    let (matrix, owners) = (Matrix::new(rows, &bins), owners(&bins, peers));
    let random = Random::new(params.seed).named("rows");
    let targets = Unscaled::new(rows, params.loss, median_target, random);
    let context = Context { params: params.clone(), bins, matrix, owners, worker };
    ((context, targets, all_rows), Moments::of(rows, params.loss, median_target))
}

/// Deals the features out in order, so that the workers have about as many bins each.
fn owners(bins: &[Bins], peers: usize) -> Vec<Range<usize>> {
    let (all, mut before) = (bins.iter().map(Bins::codes).sum::<usize>(), 0);
    let owner = |bins: &Bins| {
        before += bins.codes();
        (before - bins.codes().div_ceil(2)) * peers / all
    };
    let by_feature: Vec<usize> = bins.iter().map(owner).collect();
    let first_of = |worker| by_feature.partition_point(|&owner| owner < worker);
    (0..peers).map(|worker| first_of(worker)..first_of(worker + 1)).collect()
}

fn boost<'s, T: Timestamp>(
    encoded: StreamVec<'s, T, (Encoded, Moments)>,
    mut progress: Progress,
) -> StreamVec<'s, T, Arc<Booster>> {
    let fits = encoded.keep_state(|moments| moments.all_reduce(Moments::merge)).kernel(
        "Start",
        |_, ((context, targets, all_rows), moments)| {
            Fit::new(context, targets.scale(&moments, all_rows), all_rows)
        },
    );
    let boosters = repeat_from(fits, |fits| {
        let started = fits
            .kernel("Gradients", |_, mut fit| {
                let totals = fit.gradients();
                (fit, totals)
            })
            .keep_state(to_all)
            .kernel("Sample", |_, (mut fit, totals)| {
                fit.start_trees(fold(totals, |sums, more| add_each(sums, &more)));
                fit
            });
        grow(started)
            .kernel("AddTrees", |_, mut fit| {
                let loss = fit.add_trees();
                (fit, loss)
            })
            .keep_state(to_all)
            .kernel("Stop", move |_, (fit, losses)| {
                progress(fit.progress());
                fit.decide(losses.iter().sum())
            })
    });
    boosters.map(Arc::new).all_reduce(|booster, other| {
        for (tree, other) in Arc::make_mut(booster).trees.iter_mut().zip(&other.trees) {
            tree.leaves.iter_mut().zip(&other.leaves).for_each(|(leaf, other)| leaf.merge(other));
        }
    })
}

fn grow<'s, T: Timestamp>(fits: StreamVec<'s, T, Box<Fit>>) -> StreamVec<'s, T, Box<Fit>> {
    repeat_from(fits, |fits| {
        fits.kernel("Histograms", |_, mut fit| {
            let outgoing = fit.histograms();
            (fit, outgoing)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("Search", |_, (mut fit, incoming)| {
            let found = fit.search(incoming);
            (fit, found)
        })
        .keep_state(to_all)
        .kernel("Split", |_, (fit, found)| fit.split(found))
    })
}

/// Gives every worker each worker's small value, in one hop where an all-reduce takes two.
fn to_all<'s, T: Timestamp, D: Wire>(values: StreamVec<'s, T, D>) -> StreamVec<'s, T, Vec<D>> {
    let peers = values.scope().peers();
    values.map(move |value| vec![value; peers]).all_to_all()
}
