//! Scores a model on held-out pairs: AUC, RMSE, and recall and NDCG at 10 beside popularity's.

use engine::Scores;
use operators::als::{SparseRows, dot};
use operators::random::Random;
use operators::team::Team;
use operators::topn::{Items, Metric, Query, build_index};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::Recipe;

/// About this many users are evaluated.
const USERS: f64 = 3000.0;
/// The items that each one's held-out items are compared with, for AUC.
const NEGATIVES: usize = 100;
const MIN_PAIRS: usize = 10;
const LIST: usize = 10;

/// A sample of the users that have held-out pairs. Only worker 0 has the cases.
#[derive(Default)]
pub(super) struct Evaluation {
    cases: Vec<Case>,
    /// The items by falling number of users who like them in the training pairs.
    popular: Vec<u32>,
    seed: u64,
    /// The users of the cases that this worker keeps.
    pub own_users: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Case {
    user: u32,
    /// Both in the order of the items.
    trained: Vec<u32>,
    held_out: Vec<(u32, f32)>,
}

#[derive(Default)]
struct Mean(f64, usize);

impl Mean {
    fn add(&mut self, value: f64) {
        *self = Self(self.0 + value, self.1 + 1);
    }

    fn get(&self) -> f64 {
        self.0 / self.1 as f64
    }
}

/// How well some lists found the held-out items.
#[derive(Default)]
struct Lists {
    recall: Mean,
    ndcg: Mean,
}

impl Lists {
    fn add(&mut self, list: impl Iterator<Item = u32>, liked: &[(u32, f64)]) {
        let hits = list.enumerate().filter(|(_, item)| liked.iter().any(|it| it.0 == *item));
        let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
        let gains = Vec::from_iter(hits.map(|(rank, _)| gain(rank)));
        self.recall.add(gains.len() as f64 / liked.len() as f64);
        let best: f64 = (0..liked.len().min(LIST)).map(gain).sum();
        self.ndcg.add(gains.iter().fold(0.0, |sum, gain| sum + gain) / best);
    }
}

/// A model's scores.
pub(super) struct Figures {
    pub scores: Scores,
    /// What picks the winner among candidates.
    pub merit: f64,
    /// The model's NDCG, and popularity's.
    pub ndcgs: [f64; 2],
}

impl Evaluation {
    /// A pair is held out if training has none of its events. A collective.
    pub fn new(
        team: &mut Team,
        all: &SparseRows,
        training: &SparseRows,
        items: usize,
        seed: u64,
    ) -> Self {
        let mut users = vec![0_u32; items];
        training
            .flattened()
            .pairs()
            .for_each(|(item, it)| users[item as usize] += u32::from(it > 0.0));
        let (users, mut popular) = (team.all_sum(users), Vec::from_iter(0..items as u32));
        popular.sort_by_key(|&item| std::cmp::Reverse(users[item as usize]));
        let testable = all.numbers().filter(|&user| {
            (1..all.row(user).columns.len()).contains(&training.row(user).columns.len())
        });
        let share =
            USERS / team.all_reduce(testable.clone().count(), |sum, more| *sum += more) as f64;
        let case = |user| {
            let trained = training.row(user);
            let held_out = all
                .row(user)
                .pairs()
                .filter(|&(item, strength)| trained.strength(item).is_none() && !strength.is_nan());
            Case { user, trained: trained.columns.to_vec(), held_out: held_out.collect() }
        };
        let sampled = testable
            .filter(|&user| Random::new(seed).named("evaluation").at(user.into()).unit() < share);
        let own_users = Vec::from_iter(sampled);
        let cases = team.gather(Vec::from_iter(own_users.iter().copied().map(case)));
        Self { cases: cases.into_iter().flatten().flatten().collect(), popular, seed, own_users }
    }

    /// Pairs whose user or item has no vector, or one of zeros, are left out.
    pub fn score<'a>(
        &self,
        recipe: &Recipe,
        for_oryx: bool,
        user: impl Fn(u32) -> Option<&'a [f32]>,
        items: &[Option<&[f32]>],
    ) -> Option<Figures> {
        self.cases.first()?;
        let is_learnt = |vector: &&[f32]| {
            vector.iter().any(|&value| value != 0.0) && vector.iter().all(|value| value.is_finite())
        };
        let items: Vec<_> = items.iter().map(|vector| vector.filter(is_learnt)).collect();
        let zeros = vec![0.0; recipe.features];
        let vectors = Vec::from_iter(items.iter().map(|vector| vector.unwrap_or(&zeros))).concat();
        let index = build_index(&vectors, recipe.features);
        let search = Items::new(recipe.features, vectors, index).ok()?;
        let (mut auc, mut squares) = (Mean::default(), Mean::default());
        let (mut own, mut popular) = (Lists::default(), Lists::default());
        for case in &self.cases {
            let Some(vector) = user(case.user).filter(is_learnt) else { continue };
            let estimate = |item: u32| items[item as usize].map(|other| dot(vector, other));
            let mut liked = Vec::new();
            for (item, strength, estimate) in
                case.held_out.iter().filter_map(|&(item, it)| Some((item, it, estimate(item)?)))
            {
                squares.add((estimate - f64::from(recipe.transformed(strength))).powi(2));
                liked.extend((strength > 0.0).then_some((item, estimate)));
            }
            if liked.is_empty() {
                continue;
            }
            let mut random = Random::new(self.seed).named("negatives").at(case.user.into());
            let is_unmet = |item: &u32| {
                case.trained.binary_search(item).is_err()
                    && case.held_out.binary_search_by_key(item, |it| it.0).is_err()
            };
            let mut wins = Mean::default();
            for other in (0..NEGATIVES)
                .map(|_| random.below(items.len()) as u32)
                .filter(is_unmet)
                .filter_map(estimate)
            {
                liked.iter().for_each(|&(_, own)| wins.add(f64::from(own > other)));
            }
            (wins.1 > 0).then(|| auc.add(wins.get()));

            let mut allowed = search.all();
            case.trained.iter().for_each(|&item| allowed.remove(search.slot(item)));
            let list = search.search(Query {
                vector: vector.to_vec(),
                metric: Metric::Dot,
                count: LIST,
                allowed,
            });
            own.add(list.iter().map(|hit| hit.row), &liked);
            let unmet =
                self.popular.iter().filter(|item| case.trained.binary_search(item).is_err());
            popular.add(unmet.copied().take(LIST), &liked);
        }
        let (rmse, ndcgs) = (squares.get().sqrt(), [own.ndcg.get(), popular.ndcg.get()]);
        // The score stays what a threshold and the gate have always been compared with.
        let (scores, merit) = match recipe.objective.is_implicit() {
            true if for_oryx => (Scores::new(auc.get()), auc.get()),
            true => (Scores::new(auc.get()).choose_by(ndcgs[0]), ndcgs[0]),
            false => (Scores::new(-rmse).with("rmse", rmse), -rmse),
        };
        let scores = scores
            .with("auc", auc.get())
            .with("recall_at_10", own.recall.get())
            .with("ndcg_at_10", ndcgs[0])
            .with(
                "popularity",
                json!({ "recall_at_10": popular.recall.get(), "ndcg_at_10": ndcgs[1] }),
            );
        (squares.1 >= MIN_PAIRS).then_some(Figures { scores, merit, ndcgs })
    }
}
