//! The kernels and training loops alone, on one worker and generated input: `cargo bench`.

use std::rc::Rc;
use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use operators::random::Random;
use operators::team::{self, Team, TeamConfig};
use operators::{als, forest, kmeans, topn};

const OBJECTIVE: als::Objective =
    als::Objective { feedback: als::Feedback::Implicit { alpha: 1.0 }, lambda: 0.1 };

fn on_a_worker(work: impl Fn(&mut Team) + Sync) {
    team::execute(TeamConfig::threads(1), work).expect("one thread can start");
}

fn normal(count: usize) -> Vec<f32> {
    let mut random = Random::new(1);
    (0..count).map(|_| random.normal() as f32).collect()
}

fn factorisation(criterion: &mut Criterion) {
    const ITEMS: usize = 10_000;
    let (mut by_user, mut random) = (als::SparseRows::starting_at(0, 0), Random::new(1));
    for user in 0..20_000 {
        let items = std::collections::BTreeSet::from_iter(
            (0..50).map(|_| (random.unit().powi(3) * ITEMS as f64) as u32),
        );
        items.into_iter().for_each(|item| by_user.push(user, item, 1.0));
    }
    let by_user = Arc::new(by_user);
    for features in [10, 64, 250] {
        let training = als::Training { objective: OBJECTIVE, features, iterations: 2, seed: 1 };
        let fit = |team: &mut Team| {
            let by_item = Arc::new(by_user.transpose(team, ITEMS));
            let fit = als::train(team, training, by_user.clone(), by_item, |_, _| {});
            team.wait(fit);
        };
        criterion.bench_function(&format!("als/2 iterations of 1M pairs/{features}"), |bencher| {
            bencher.iter(|| on_a_worker(fit))
        });

        let others = normal(100 * features);
        let solver =
            als::Solver::new(OBJECTIVE, features, &als::gram(features, others.chunks(features)));
        let solve = || solver.solve(others.chunks(features).map(|other| (other, 1.0)));
        criterion.bench_function(&format!("als/exact solve of 100 pairs/{features}"), |bencher| {
            bencher.iter(solve)
        });
    }
}

fn search(criterion: &mut Criterion) {
    for features in [50, 250] {
        let vectors = normal(200_000 * features);
        let (queries, index) =
            (vectors[..16 * features].to_vec(), topn::build_index(&vectors, features));
        let items =
            topn::Items::new(features, vectors, index).expect("the index is of these vectors");
        let query = |vector: &[f32]| topn::Query {
            vector: vector.to_vec(),
            metric: topn::Metric::Dot,
            count: 10,
            allowed: items.all(),
        };
        for together in [1, 16] {
            let pass =
                || items.search_all(queries.chunks(features).take(together).map(query).collect());
            criterion.bench_function(
                &format!("top 10 of 200k/{features}/{together} a pass"),
                |bencher| bencher.iter(pass),
            );
        }
    }
}

/// Rows of 32 numbers, whose class is the sign of the first two's product.
struct Table(Vec<f64>);

impl forest::TrainingSet for Table {
    fn count(&self) -> usize {
        self.0.len() / 32
    }

    fn id(&self, row: usize) -> u64 {
        row as u64
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self.0[32 * row + feature]
    }

    fn target(&self, row: usize) -> f64 {
        f64::from(self.value(row, 0) * self.value(row, 1) > 0.0)
    }
}

fn tables(criterion: &mut Criterion) {
    let table = Table(normal(100_000 * 32).into_iter().map(f64::from).collect());
    let cluster = |team: &mut Team| {
        let points = kmeans::Points::prepare(
            team,
            kmeans::DenseRows::new(32, table.0.clone()),
            (0..100_000).collect(),
            false,
        );
        let settings =
            kmeans::Settings { k: 100, iterations: 10, seeding: kmeans::Seeding::Random, seed: 1 };
        let fit = kmeans::fit(team, Rc::new(points), settings, |_| {});
        team.wait(fit);
    };
    criterion.bench_function("kmeans/10 rounds of 100k x 32, k 100", |bencher| {
        bencher.iter(|| on_a_worker(cluster))
    });
    let grow = |team: &mut Team| {
        let params = forest::Params {
            trees: 4,
            max_depth: 12,
            ..forest::Params::new(forest::Objective::Entropy(2))
        };
        let fit = forest::fit(team, &table, &[forest::Kind::Numeric; 32], &params, |_| {});
        team.wait(fit);
    };
    criterion.bench_function("forest/4 trees of 100k x 32", |bencher| {
        bencher.iter(|| on_a_worker(grow))
    });
}

criterion_group! {
    name = kernels;
    config = Criterion::default().sample_size(10);
    targets = factorisation, search, tables
}
criterion_main!(kernels);
