//! Scores a model on held-out pairs: AUC, RMSE, and recall and NDCG at 10.

use engine::Scores;
use operators::als::{SparseRows, dot};
use operators::random::Random;
use operators::team::Team;
use operators::topn::{Items, Metric, Query, build_index};
use serde::{Deserialize, Serialize};

use super::settings::Recipe;

/// About this many users are evaluated.
const USERS: f64 = 3000.0;
/// The items that each one's held-out items are compared with, for AUC.
const NEGATIVES: usize = 100;
const MIN_PAIRS: usize = 10;
const LIST: usize = 10;

/// A sample of the users that have held-out pairs. Only worker 0 has any.
#[derive(Default)]
pub(super) struct Evaluation {
    cases: Vec<Case>,
    seed: u64,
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

impl Evaluation {
    /// A pair is held out if training has none of its events. A collective.
    pub fn set(team: &mut Team, all: &SparseRows, training: &SparseRows, seed: u64) -> Self {
        let examinable = all.numbers().filter(|&user| {
            (1..all.row(user).columns.len()).contains(&training.row(user).columns.len())
        });
        let share =
            USERS / team.all_reduce(examinable.clone().count(), |sum, more| *sum += more) as f64;
        let case = |user| {
            let trained = training.row(user);
            let held_out = all
                .row(user)
                .pairs()
                .filter(|&(item, strength)| trained.strength(item).is_none() && !strength.is_nan());
            Case { user, trained: trained.columns.to_vec(), held_out: held_out.collect() }
        };
        let sampled = examinable
            .filter(|&user| Random::new(seed).named("evaluation").at(user.into()).unit() < share);
        Self {
            cases: team
                .gather(Vec::from_iter(sampled.map(case)))
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            seed,
        }
    }

    /// Pairs whose user or item has no vector, or one of zeros, are left out.
    pub fn score<'a>(
        &self,
        recipe: &Recipe,
        user: impl Fn(u32) -> Option<&'a [f32]>,
        items: &[Option<&[f32]>],
    ) -> Option<Scores> {
        self.cases.first()?;
        let is_learnt = |vector: &&[f32]| {
            vector.iter().any(|&value| value != 0.0) && vector.iter().all(|value| value.is_finite())
        };
        let items: Vec<_> = items.iter().map(|vector| vector.filter(is_learnt)).collect();
        let zeros = vec![0.0; recipe.features];
        let vectors = Vec::from_iter(items.iter().map(|vector| vector.unwrap_or(&zeros))).concat();
        let index = build_index(&vectors, recipe.features);
        let search = Items::new(recipe.features, vectors, index).ok()?;
        let [mut auc, mut squares, mut recall, mut ndcg] = std::array::from_fn(|_| Mean::default());
        for case in &self.cases {
            let Some(vector) = user(case.user).filter(is_learnt) else { continue };
            let estimate = |item: u32| items[item as usize].map(|other| dot(vector, other));
            let mut liked = Vec::new();
            for (item, strength, estimate) in
                case.held_out.iter().filter_map(|&(item, it)| Some((item, it, estimate(item)?)))
            {
                squares.add((estimate - f64::from(recipe.felt(strength))).powi(2));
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
            let hits = (0..list.len())
                .filter(|&rank| liked.iter().any(|&(item, _)| item == list[rank].row));
            let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
            recall.add(hits.clone().count() as f64 / liked.len() as f64);
            ndcg.add(
                hits.map(gain).sum::<f64>() / (0..liked.len().min(LIST)).map(gain).sum::<f64>(),
            );
        }
        let rmse = squares.get().sqrt();
        let scores = match recipe.objective.is_implicit() {
            true => Scores::new(auc.get()),
            false => Scores::new(-rmse).with("rmse", rmse),
        };
        let scores = scores
            .with("auc", auc.get())
            .with("recall_at_10", recall.get())
            .with("ndcg_at_10", ndcg.get());
        (squares.1 >= MIN_PAIRS).then_some(scores)
    }
}
