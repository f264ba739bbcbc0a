//! Measures how well lists predict held-out events: hit rate, NDCG and coverage, with intervals.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use operators::als::{self, Feedback, Objective, Solver, Training};
use operators::random::Random;
use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::answers::Shortlist;
use crate::best::Scored;
use crate::counts::{Count, CountKind, MAX_COUNTED};
use crate::factors::{factorise, summed};
use crate::features::{Feature, Source};
use crate::history::Event;
use crate::holdout::Holdout;
use crate::item_stats::TRENDS;
use crate::lists::is_new;
use crate::model::Model;
use crate::profile::Profile;
use crate::ranker::{Question, Rankers};
use crate::sources::Data;
use crate::training::Trial;
use crate::vectors::VectorIndex;

const TOP: usize = 10;
/// Intervals are from so many resamplings of the users.
const RESAMPLINGS: usize = 200;
/// The feature by which each source alone orders the candidates.
const ALONE: [(Source, Feature); 6] = [
    (Source::Trends, Feature::Trend1),
    (Source::Content, Feature::ContentRecent),
    (Source::Factors, Feature::Factors),
    (Source::Neighbours, Feature::SharedRecent),
    (Source::Transitions, Feature::Near),
    (Source::Sequence, Feature::Sequence),
];

/// A figure, with the ends of its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    /// What was measured.
    pub value: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// How one model's lists of ten did.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// The events that were predicted.
    pub events: usize,
    /// The share of them that were in their list.
    pub hit_rate: Interval,
    /// The same, with a hit at rank r counting 1 / log2(r + 1).
    pub ndcg: Interval,
    /// The share of all items that were in any list.
    pub coverage: Interval,
}

/// One list, and the item that came next.
#[derive(Clone, Serialize, Deserialize)]
struct Outcome {
    user: u32,
    list: Vec<u32>,
    right: u32,
}

/// Replays `holdout` on `model`, and visits this worker's chosen cases of an item that is new to
/// its user: the user, the case's number and the item.
fn for_each_test(
    holdout: &Holdout,
    is_chosen: &dyn Fn(usize) -> bool,
    mut model: Model,
    visit: &mut dyn FnMut(&Model, u32, usize, u32),
) {
    for (number, case) in holdout.cases.iter().enumerate() {
        if let Some(event) = holdout.event(case) {
            let ((held_out, first), learnt) =
                (holdout.of_user(case.user), model.histories.additions(case.user));
            for &context in &held_out[learnt..(case.place - first) as usize] {
                model.histories.add(case.user, context);
            }
            if is_chosen(number) && is_new(&model, case.user, &event) {
                visit(&model, case.user, number, event.item);
            }
        }
        holdout.teach(&mut model, case);
    }
}

/// For each of those cases, `lists` gives several models' lists. Worker 0 gets each model's
/// figures. A collective.
fn measure(
    team: &mut Team,
    holdout: &Holdout,
    is_chosen: &dyn Fn(usize) -> bool,
    model: Model,
    mut lists: impl FnMut(&Model, u32, usize) -> Vec<Vec<u32>>,
) -> Vec<Figures> {
    let (items, mut outcomes) = (model.items(), Vec::new());
    for_each_test(holdout, is_chosen, model, &mut |model, user, number, right| {
        let lists = lists(model, user, number).into_iter();
        outcomes.push(Vec::from_iter(lists.map(|list| Outcome { user, list, right })));
    });
    let outcomes = Vec::from_iter(team.gather(outcomes).into_iter().flatten().flatten());
    let figures = |which| Figures::of(outcomes.iter().map(|it| &it[which]), items);
    (0..outcomes.first().map_or(0, Vec::len)).map(figures).collect()
}

/// `model` with what its lists for the chosen cases need of other processes. A collective.
fn prepared(
    team: &mut Team,
    holdout: &Holdout,
    is_chosen: &dyn Fn(usize) -> bool,
    model: Model,
) -> Model {
    let borrowed = model.borrow_for(team, |note| {
        for_each_test(holdout, is_chosen, model.clone(), &mut |model, user, _, _| {
            note(&Profile::new(model, &[user], &[]));
        });
    });
    Model { borrowed, ..model }
}

impl Figures {
    fn of<'a>(outcomes: impl Iterator<Item = &'a Outcome>, items: usize) -> Self {
        // One user's events are alike, so users are what is resampled.
        let mut users = BTreeMap::<u32, ([f64; 3], Vec<u32>)>::new();
        for Outcome { user, list, right } in outcomes {
            let (sums, listed) = users.entry(*user).or_default();
            sums[0] += 1.0;
            if let Some(rank) = list.iter().position(|item| item == right) {
                sums[1] += 1.0;
                // In fixed point, so that the sum does not depend on the workers.
                sums[2] += (65536.0 / (rank as f64 + 2.0).log2()).round() / 65536.0;
            }
            listed.extend(list);
        }
        let users = Vec::from_iter(users.into_values());
        let figures = |chosen: &mut dyn Iterator<Item = usize>| {
            let (mut sums, mut is_listed) = ([0.0; 3], vec![false; items]);
            for (own, listed) in chosen.map(|user| &users[user]) {
                sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                listed.iter().for_each(|&item| is_listed[item as usize] = true);
            }
            let listed = is_listed.iter().filter(|&&is_listed| is_listed).count();
            [sums[1] / sums[0], sums[2] / sums[0], listed as f64 / items as f64]
        };
        let (whole, mut random) = (figures(&mut (0..users.len())), Random::new(0));
        let resample = |_| figures(&mut (0..users.len()).map(|_| random.below(users.len())));
        let samples = Vec::from_iter((0..RESAMPLINGS).map(resample));
        let [hit_rate, ndcg, coverage] = std::array::from_fn(|figure| {
            let mean = samples.iter().map(|it| it[figure]).sum::<f64>() / RESAMPLINGS as f64;
            let squares: f64 = samples.iter().map(|it| (it[figure] - mean).powi(2)).sum();
            let (value, margin) = (whole[figure], 1.96 * (squares / RESAMPLINGS as f64).sqrt());
            Interval { value, low: (value - margin).max(0.0), high: (value + margin).min(1.0) }
        });
        Self { events: users.iter().map(|it| it.0[0] as usize).sum(), hit_rate, ndcg, coverage }
    }
}

fn top(model: &Model, items: &[u32], scores: impl Iterator<Item = f32>) -> Vec<u32> {
    let scored = items.iter().zip(scores).map(|(&item, score)| Scored { item, score });
    model.selection.tiebreaks.best(TOP, scored, |_| true).iter().map(|it| it.item).collect()
}

fn ranked(shortlist: &Shortlist) -> Vec<u32> {
    let Shortlist { evidence, items, rows, .. } = shortlist;
    top(evidence.model, items, shortlist.margins(items, rows).into_iter())
}

/// The items with the most likes in the generation, less the user's own.
fn most_popular(model: &Model, user: u32) -> Vec<u32> {
    let attitude = model.histories.attitudes(user);
    model.trends.leaders(TRENDS).1.filter(|&item| attitude(item).is_none()).take(TOP).collect()
}

/// The figures of `rankers` on a trial's `tests`, and those of popularity. A collective.
pub fn score(
    team: &mut Team,
    trial: &Trial,
    rankers: &Arc<Rankers>,
    tests: &[bool],
) -> Option<[Figures; 2]> {
    let (holdout, is_own) = (&trial.holdout, trial.holdout.own_cases(team));
    let is_chosen = &|number| tests[number] && is_own(number);
    let model = Model { rankers: rankers.clone(), ..trial.model.clone() };
    let model = prepared(team, holdout, is_chosen, model);
    let figures = measure(team, holdout, is_chosen, model, |model, user, _| {
        let profile = Profile::new(model, &[user], &[]);
        vec![ranked(&Shortlist::new(model, &profile, Question::Next)), most_popular(model, user)]
    });
    figures.try_into().ok()
}

/// An earlier generation, to be scored on a trial's events.
pub struct Served<'a> {
    /// With a number for every item of the trial.
    pub model: Model,
    /// Its number for each of those items.
    pub items: Vec<u32>,
    /// Its number for one of the tests' users, if it has one.
    pub user: &'a dyn Fn(u32) -> Option<u32>,
}

/// As [`score`], for an earlier generation. It gets each user's whole history so far, and its counts
/// learn the held-out events that it lacks. A collective.
pub fn score_served(
    team: &mut Team,
    trial: &Trial,
    served: Served,
    tests: &[bool],
) -> Option<Figures> {
    let Served { mut model, items, user: own_user } = served;
    let back: HashMap<u32, u32> = items.iter().copied().zip(0..).collect();
    let profile = |own: &Model, user: u32| {
        let events = own.histories.latest(user, MAX_COUNTED, usize::MAX).into_iter();
        let events = events.map(|event| Event { item: items[event.item as usize], ..event });
        Profile::of_events(own_user(user), events.collect())
    };
    let translated = |&(Count { kind, item, other }, units): &(Count, i32)| {
        let is_pair = matches!(kind, CountKind::Follows | CountKind::Together);
        let other = if is_pair { items[other as usize].into() } else { other };
        (Count { kind, item: items[item as usize], other }, units)
    };
    let (holdout, is_own, mut learnt) = (&trial.holdout, trial.holdout.own_cases(team), 0);
    let is_chosen = &|number| tests[number] && is_own(number);
    model.borrowed = model.borrow_for(team, |note| {
        let mut visit = |own: &Model, user, _, _| note(&profile(own, user));
        for_each_test(holdout, is_chosen, trial.model.clone(), &mut visit);
    });
    let figures = measure(team, holdout, is_chosen, trial.model.clone(), |own, user, number| {
        for case in &holdout.cases[std::mem::replace(&mut learnt, number)..number] {
            if let Some(time_ms) = case.time_ms().filter(|_| case.is_fresh) {
                model.count(time_ms, case.counts.iter().map(translated));
            }
        }
        let profile = profile(own, user);
        let list = ranked(&Shortlist::new(&model, &profile, Question::Next));
        vec![list.iter().filter_map(|item| back.get(item).copied()).collect()]
    });
    figures.first().copied()
}

/// Builds a model from all but the `holdout`, and gives worker 0 its figures after those of
/// popularity, of ALS and of each source alone. A collective.
pub fn compare(
    team: &mut Team,
    data: &Data,
    holdout: &Holdout,
    leaves: usize,
) -> Vec<(String, Figures)> {
    let past = holdout.past(team, data);
    let trial = Trial::new(team, past.clone(), &|_, _| {});
    let rankers = trial.fit(team, leaves, &[]);
    let mut model = Model::new(&trial.finish(team, &|_, _| {}), past.histories.clone(), rankers);
    model.describe_all(&data.descriptions);
    let als = PlainAls::fit(team, &past);

    let knows = |source| source != Source::Content || !data.descriptions.is_empty();
    let alone = Vec::from_iter(ALONE.into_iter().filter(|it| model.uses(it.0) && knows(it.0)));
    let is_own = &holdout.own_cases(team);
    let model = prepared(team, holdout, is_own, model);
    let figures = measure(team, holdout, is_own, model, |model, user, _| {
        let profile = Profile::new(model, &[user], &[]);
        let shortlist = Shortlist::new(model, &profile, Question::Next);
        let by =
            |feature| top(model, &shortlist.items, shortlist.rows.iter().map(|row| row[feature]));
        let mut lists = vec![most_popular(model, user), als.list(model, &profile)];
        lists.extend(alone.iter().map(|&(_, feature)| by(feature)));
        lists.push(ranked(&shortlist));
        lists
    });
    let alone = alone.iter().map(|(source, _)| format!("{} alone", source.name()));
    let names =
        ["popularity".into(), "als".into()].into_iter().chain(alone).chain(["recommend".into()]);
    names.zip(figures).collect()
}

/// The model of `gemsbok als` at its defaults.
struct PlainAls {
    vectors: crate::array::Array<f32>,
    solver: Solver,
    index: VectorIndex,
}

impl PlainAls {
    const FEATURES: usize = 32;

    fn fit(team: &mut Team, data: &Data) -> Self {
        let objective = Objective { feedback: Feedback::Implicit { alpha: 1.0 }, lambda: 0.1 };
        let features = Self::FEATURES;
        let training = Training { objective, features, iterations: 10, seed: data.seed };
        let vectors = factorise(team, &data.histories, data.items, training, |sum| sum);
        let solver =
            Solver::new(objective, features, &als::gram(features, vectors.chunks(features)));
        let index =
            VectorIndex::new(&Vec::from_iter(0..data.items as u32), features, |item, out| {
                out.extend(&vectors[item as usize * features..][..features]);
            });
        Self { vectors, solver, index }
    }

    fn list(&self, model: &Model, profile: &Profile) -> Vec<u32> {
        let vector = |item: u32| &self.vectors[item as usize * Self::FEATURES..][..Self::FEATURES];
        let user = self.solver.solve(summed(&profile.events).iter().map(|it| (vector(it.0), it.1)));
        let attitude = profile.attitudes(model);
        let best = self.index.best(&user, TOP, &|item| attitude(item).is_none());
        match profile.user.filter(|_| best.is_empty()) {
            Some(user) => most_popular(model, user),
            None => best.iter().map(|it| it.item).collect(),
        }
    }
}
