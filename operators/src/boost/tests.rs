//! Boosters trained on small tables, checked against plain searches and sums.

use std::sync::Arc;

use timely::dataflow::operators::capture::Extract;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Capture, ToStream};

use super::*;
use crate::forest::tests::{MIXED, Stripe, Table, assert_best_split, mixed, target};
use crate::forest::{Example, Kind, Leaf, Objective, TrainingSet, Tree};
use crate::random::Random;
use crate::team::{self, TeamConfig};

/// The rows of a list, on one worker.
const LIST: usize = 5;

impl BoostSet for Stripe {
    fn list(&self, row: usize) -> u64 {
        self.id(row - row % LIST)
    }

    fn is_marked(&self, row: usize) -> bool {
        self.id(row) as usize >= self.table.len() / 2
    }
}

fn uneven(id: u64) -> f64 {
    [0.5, 1.0, 1.5][id as usize % 3]
}

fn train(table: &Table, features: &[Kind], params: &Params, workers: usize) -> Arc<Booster> {
    let (table, features, params) = (Arc::new(table.clone()), features.to_vec(), params.clone());
    let weight = if params.loss == Loss::Listwise || params.leaves == 2 { |_| 1.0 } else { uneven };
    let boosters = team::execute(TeamConfig::threads(workers), move |team| {
        let rows =
            Stripe { table: table.clone(), worker: team.index(), peers: team.peers(), weight };
        let pending = fit(team, &rows, &features, &params, |_| {});
        team.wait(pending)
    });
    boosters.unwrap().remove(0)
}

/// With no draws.
fn plain(loss: Loss, rounds: usize, leaves: usize) -> Params {
    let (rounds, row_fraction, feature_fraction) = (Rounds::Exactly(rounds), Some(1.0), 1.0);
    Params {
        rounds,
        leaves,
        row_fraction,
        feature_fraction,
        learning_rate: 0.5,
        ..Params::new(loss)
    }
}

#[test]
fn a_stump_takes_the_best_of_all_thresholds_and_subsets() {
    for seed in 0..8 {
        let table = mixed(300, seed);
        let params = Params { l2: 0.0, min_leaf_rows: 1, ..plain(Loss::Squared, 1, 2) };
        let booster = train(&table, &MIXED, &params, 2);
        assert_best_split(Objective::Variance, &table, &booster.trees[0].splits[0]);
    }
}

/// Asserts that each leaf has half the Newton step of its rows, with an L2 penalty of 1.
#[track_caller]
fn assert_newton_steps(tree: &Tree, table: &Table, derivatives: impl Fn(usize) -> (f64, f64)) {
    assert!((2..=6).contains(&tree.leaves.len()));
    for (at, leaf) in tree.leaves.iter().enumerate() {
        let rows = Vec::from_iter((0..table.len()).filter(|&row| tree.leaf_of(&table[row]) == at));
        let sums = rows.iter().map(|&row| derivatives(row));
        let (gradient, hessian) = sums.fold((0.0, 1.0), |all, one| (all.0 + one.0, all.1 + one.1));
        let &Leaf::Mean { mean, count } = leaf else { panic!("{leaf:?}") };
        assert!((mean + 0.5 * gradient / hessian).abs() < 1e-4, "{mean}: {gradient} / {hessian}");
        assert_eq!(count, rows.len() as f64);
    }
}

fn first_rounds(booster: &Booster, rounds: usize) -> Booster {
    Booster { trees: booster.trees[..rounds * booster.base.len()].to_vec(), ..booster.clone() }
}

#[test]
fn every_leaf_is_a_newton_step_on_its_weighted_rows() {
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax(3)] {
        let mut table = mixed(600, 1);
        table
            .iter_mut()
            .filter(|_| loss == Loss::Logistic)
            .for_each(|row| row[4] = row[4].min(1.0));
        let booster = train(&table, &MIXED, &plain(loss, 4, 6), 3);
        for (at, tree) in booster.trees.iter().enumerate() {
            let before = first_rounds(&booster, at / loss.outputs());
            assert_newton_steps(tree, &table, |row| {
                let all = loss.derivatives(before.margins(&table[row]), target(&table[row]));
                let ((gradient, hessian), weight) = (all[at % loss.outputs()], uneven(row as u64));
                (weight * gradient, weight * hessian)
            });
        }
    }
}

#[test]
fn a_ranker_steps_along_the_slopes_of_its_lists_losses() {
    let table = mixed(500, 2);
    let booster = train(&table, &MIXED, &plain(Loss::Listwise, 3, 6), 1);
    for (round, tree) in booster.trees.iter().enumerate() {
        let before = first_rounds(&booster, round);
        assert_newton_steps(tree, &table, |row| {
            let loss = |shift: f64| {
                let list = row - row % LIST..row - row % LIST + LIST;
                let odds = |at: usize| {
                    (before.margins(&table[at])[0] + shift * f64::from(at == row)).exp()
                };
                let all: f64 = list.clone().map(odds).sum();
                list.map(|at| -target(&table[at]) * (odds(at) / all).ln()).sum::<f64>()
            };
            let [low, middle, high] = [-1e-3, 0.0, 1e-3].map(loss);
            ((high - low) / 2e-3, (high - 2.0 * middle + low) / 1e-6)
        });
    }
}

#[test]
fn lists_from_a_stream_are_ranked_and_a_bad_one_is_named() {
    // The wanted row has the greatest value of its list, though lists lie at different levels.
    let list = |id: u64| {
        let row = |place: u64| Example {
            id: id * 4 + place,
            values: vec![(id % 10 + place) as f64],
            target: f64::from(place == 3),
        };
        Vec::from_iter((0..4).map(row))
    };
    let outcome = |lists: Vec<Vec<Example>>| {
        let captured = timely::example(|scope| {
            let fits = lists.to_stream(scope).container::<Vec<_>>();
            let fits = fits.fit_boost(&[Kind::Numeric], &plain(Loss::Listwise, 40, 8));
            // No list wants 1 or 2, so nothing orders the values below those.
            let ranks = |it: Arc<Booster>| {
                (2..=12).map(|x| it.margins(&[x.into()])[0]).is_sorted_by(|a, b| a < b)
            };
            fits.map(move |fit| fit.map(ranks).map_err(|error| error.to_string())).capture()
        });
        captured.extract().remove(0).1.remove(0)
    };
    let mut lists = Vec::from_iter((0..200).map(list));
    assert_eq!(outcome(lists.clone()), Ok(true));
    lists[7][2].target = -1.0;
    assert!(outcome(lists).unwrap_err().contains("row 30 has -1 for the target"));
}

#[test]
fn the_model_is_the_same_on_any_workers() {
    // A sparse feature and one of many categories join the others, and classes outnumber the
    // trees that grow side by side.
    let features = [&MIXED[..], &[Kind::Numeric, Kind::Categorical(300)]].concat();
    let mut table = mixed(3000, 3);
    for (at, row) in table.iter_mut().enumerate() {
        let (is_set, category) = (at % 20 == 0, at * at % 300);
        let class = row[4] + 3.0 * f64::from(is_set) + 6.0 * (category % 2) as f64;
        row.splice(4.., [f64::from(is_set), category as f64, class]);
    }
    for (loss, rounds) in [(Loss::Squared, 20), (Loss::Softmax(12), 3)] {
        let params = Params { rounds: Rounds::Exactly(rounds), leaves: 12, ..Params::new(loss) };
        let alone = train(&table, &features, &params, 1);
        assert!(alone.gains[4] > 0.02 && alone.gains[5] > 0.1, "{:?}", alone.gains);
        assert!([2, 7].iter().all(|&workers| train(&table, &features, &params, workers) == alone));
    }
}

#[test]
fn a_column_of_many_unrelated_categories_gains_little() {
    let (features, mut random) = ([&MIXED[..], &[Kind::Categorical(200)]].concat(), Random::new(4));
    let mut table = mixed(4000, 4);
    table.iter_mut().for_each(|row| row.insert(4, random.below(200) as f64));
    let booster = train(&table, &features, &plain(Loss::Squared, 20, 16), 2);
    assert!(booster.gains[4] < 0.03, "{:?}", booster.gains);
}

#[test]
fn early_stopping_goes_on_while_there_is_something_to_learn() {
    let params = Params { leaves: 8, learning_rate: 0.1, ..Params::new(Loss::Squared) };
    let (mut table, mut random) = (mixed(1000, 5), Random::new(5));
    let learnt = train(&table, &MIXED, &params, 2);
    let error = |row: &Vec<f64>| (learnt.margins(row)[0] - target(row)).powi(2);
    // The noise alone gives about 0.15, and the mean 0.53.
    assert!(mixed(1000, 6).iter().map(error).sum::<f64>() / 1000.0 < 0.2);
    assert!((20..200).contains(&learnt.rounds()), "{}", learnt.rounds());

    table[500..].iter_mut().for_each(|row| row[4] = 2.0 - row[4]);
    let on_marked = Params { rounds: Rounds::StopOnMarked, ..params.clone() };
    assert_eq!(train(&table, &MIXED, &on_marked, 2).rounds(), 1);
    table.iter_mut().for_each(|row| row[4] = random.unit());
    assert!(train(&table, &MIXED, &params, 2).rounds() < 8);
}

#[test]
fn tables_with_nothing_to_learn_give_their_constant() {
    let row = |target| vec![1.0, f64::NAN, 2.0, 3.0, target];
    for rows in [1, 200] {
        let numbers = train(&vec![row(1e200); rows], &MIXED, &Params::new(Loss::Squared), 3);
        assert_eq!(numbers.predict(&row(0.0)), [1e200]);
        let classes = train(&vec![row(0.0); rows], &MIXED, &Params::new(Loss::Softmax(1)), 3);
        assert_eq!(classes.predict(&row(0.0)), [1.0]);
    }
}
