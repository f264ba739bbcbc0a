//! A build: sources from the past, rankers that find what came after, then sources from everything.

use std::sync::Arc;

use operators::boost::{self, Loss, Params, Rounds};
use operators::forest::Kind;
use operators::team::Team;

use crate::features::{FEATURES, Feature};
use crate::holdout::Holdout;
use crate::lists::{self, Lists};
use crate::model::Model;
use crate::ranker::{Ranker, Rankers, Tree};
use crate::sources::{Data, Learners, Progress, Sources};

/// With fewer lists than this, the fixed blend ranks alone.
const MIN_LISTS: usize = 50;
/// Each request pays for every tree.
const MAX_TREES: usize = 400;
/// A test has at least so many events, if there are as many, and at most so many.
const TESTS: (usize, usize) = (200, 4000);

/// The sources without the latest events, and the lists that they made for those.
pub struct Trial {
    data: Data,
    pub(crate) holdout: Holdout,
    /// It knows no held-out event, and has no trees.
    pub(crate) model: Model,
    lists: [Lists; 3],
    learners: Learners,
}

impl Trial {
    /// A collective.
    pub fn new(team: &mut Team, data: Data, progress: Progress) -> Self {
        let (holdout, learners) = (Holdout::for_ranker(team, &data), Learners::default());
        let past = holdout.past(team, &data);
        let sources = Sources::build(team, &past, &learners, progress);
        let repeats = holdout.cases.iter().filter(|case| case.is_repeat).count();
        let rankers = Rankers {
            sources: data.sources.clone(),
            has_baskets: holdout.cases.iter().any(|case| case.has_basket),
            repeat_share: repeats as f32 / holdout.cases.len().max(1) as f32,
            ..Rankers::default()
        };
        let mut model = Model::new(&sources, past.histories, rankers.into());
        model.describe_all(&data.descriptions);
        let lists = lists::replay(team, &model, &holdout, data.seed);
        Self { data, holdout, model, lists, learners }
    }

    /// Chooses a `share` of the held-out events for a test, the latest first. It says of each case
    /// whether it is chosen.
    pub fn choose_tests(&self, share: f64, only_fresh: bool) -> Vec<bool> {
        let cases = &self.holdout.cases;
        let mut tests = vec![false; cases.len()];
        let eligible = (0..cases.len()).rev().filter(|&it| cases[it].is_fresh || !only_fresh);
        eligible
            .take(((cases.len() as f64 * share) as usize).clamp(TESTS.0, TESTS.1))
            .for_each(|case| tests[case] = true);
        tests
    }

    /// The users of the `tests`.
    pub fn users(&self, tests: &[bool]) -> impl Iterator<Item = u32> {
        self.holdout.cases.iter().zip(tests).filter(|it| *it.1).map(|(case, _)| case.user)
    }

    /// Fits trees with so many `leaves` to the lists of all cases but the `tests`. A collective.
    pub fn fit(&self, team: &mut Team, leaves: usize, tests: &[bool]) -> Arc<Rankers> {
        let trains = |case: u32| tests.get(case as usize) != Some(&true);
        let rankers = self.lists.each_ref().map(|lists| {
            let count = lists.cases.iter().filter(|&&case| trains(case)).count();
            let count = team.all_reduce(count, |all, own| *all += own);
            if count < MIN_LISTS {
                return Ranker::default();
            }
            let features = varying_features(team, lists);
            let params = params(count, leaves, self.data.seed);
            let kinds = vec![Kind::Numeric; features.len()];
            let fit = boost::fit(team, &lists.select(&features, &trains), &kinds, &params, |_| {});
            let booster = team.wait(fit);
            Ranker { trees: Tree::all_of(&booster, &features), lists: count }
        });
        Arc::new(Rankers { rankers, ..self.model.rankers().clone() })
    }

    /// The sources of all the data. A collective.
    pub fn finish(self, team: &mut Team, progress: Progress) -> Sources {
        let Self { data, learners, model, lists, .. } = self;
        drop((model, lists));
        Sources::build(team, &data, &learners, progress)
    }
}

/// A list has few right answers, so regularisation is strong. More `lists` allow more trees.
fn params(lists: usize, leaves: usize, seed: u64) -> Params {
    let mut params = Params::new(Loss::Listwise);
    let rounds = (3.0 * (lists as f64).sqrt()) as usize;
    (params.rounds, params.leaves) = (Rounds::Exactly(rounds.min(MAX_TREES)), leaves);
    (params.learning_rate, params.min_leaf_rows, params.l2) = (0.05, 50, 30.0);
    (params.feature_fraction, params.row_fraction) = (0.3, Some(0.25));
    (params.max_bins, params.seed) = (127, seed);
    params
}

/// The features that are not the same in every row of every worker. A collective.
fn varying_features(team: &mut Team, lists: &Lists) -> Vec<Feature> {
    let mut ranges = vec![(f32::MAX, f32::MIN); FEATURES.len()];
    let widen = |range: &mut (f32, f32), (low, high): (f32, f32)| {
        *range = (range.0.min(low), range.1.max(high));
    };
    for row in &lists.rows {
        ranges.iter_mut().zip(row.0).for_each(|(range, value)| widen(range, (value, value)));
    }
    let ranges = team.all_reduce(ranges, |all, own| {
        all.iter_mut().zip(own).for_each(|(range, other)| widen(range, other));
    });
    let varying = FEATURES
        .iter()
        .zip(ranges)
        .filter(|(it, (low, high))| low < high || it.0 == Feature::Blend);
    varying.map(|(&(feature, _), _)| feature).collect()
}
