use std::sync::Arc;

use super::*;
use crate::random::Random;
use crate::team::{self, TeamConfig};

type Matrix = Vec<Vec<(u32, f32)>>;

fn fit(matrix: &Matrix, items: usize, training: Training, workers: usize) -> Factorisation {
    let models = team::execute(TeamConfig::threads(workers), |team| {
        let lengths: Vec<u64> = matrix.iter().map(|row| row.len() as u64).collect();
        let users = balance(&lengths, workers)[team.index()].clone();
        let mut by_user = SparseRows::starting_at(users.start, 0);
        for user in users.clone() {
            matrix[user as usize].iter().for_each(|&(item, r)| by_user.push(user, item, r));
        }
        by_user.extend_to(users.end);
        let by_item = by_user.transpose(team, items);
        let fit = train(team, training, Arc::new(by_user), Arc::new(by_item), |_, _| {});
        team.wait(fit)
    });
    models.unwrap().remove(0)
}

fn random_matrix() -> Matrix {
    let mut random = Random::new(5);
    let mut row = |_| {
        let pairs = (0..20).map(|item| (item, random.below(12) as f32 - 6.0));
        pairs.filter(|&(_, strength)| strength > 0.0 || strength == -1.0).collect()
    };
    (0..30).map(&mut row).chain([vec![]]).collect()
}

fn training(feedback: Feedback, features: usize) -> Training {
    Training { objective: Objective { feedback, lambda: 0.1 }, features, iterations: 12, seed: 1 }
}

fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

#[test]
fn users_end_close_to_their_exact_solve() {
    let matrix = random_matrix();
    let implicit = Feedback::Implicit { alpha: 1.0 };
    // With 18 features, all iterations but the last run at half precision.
    for (feedback, features) in [(implicit, 3), (Feedback::Explicit, 3), (implicit, 18)] {
        let training = training(feedback, features);
        let Factorisation { users, items } = fit(&matrix, 20, training, 2);
        let solver = Solver::new(training.objective, features, &gram(features, items.vectors()));
        for (row, vector) in matrix.iter().zip(users.vectors()) {
            let exact = solver.solve(row.iter().map(|&(item, r)| (items.vector(item), r)));
            assert!(largest_gap(&exact, vector) < 0.01, "{exact:?} is not {vector:?}");
        }
    }
}

#[test]
fn runs_repeat_exactly_and_worker_counts_agree() {
    let (matrix, training) = (random_matrix(), training(Feedback::Implicit { alpha: 1.0 }, 2));
    let [one, three, again] = [1, 3, 3].map(|workers| fit(&matrix, 20, training, workers));
    assert!(three.users.vectors().eq(again.users.vectors()));
    let estimates = |Factorisation { users, items }: &Factorisation| {
        let row = |user| items.vectors().map(move |item| crate::als::dot(user, item) as f32);
        Vec::from_iter(users.vectors().flat_map(row))
    };
    assert!(largest_gap(&estimates(&one), &estimates(&three)) < 0.01);
}

#[test]
fn more_features_than_users_or_huge_strengths_give_finite_vectors() {
    for (lambda, strength) in [(0.0, 1.0), (0.001, 1.0), (0.001, f32::MAX)] {
        let matrix: Matrix = (0..10).map(|user| vec![(user, strength)]).collect();
        let objective = Objective { feedback: Feedback::Implicit { alpha: 1.0 }, lambda };
        let training = Training { objective, features: 15, iterations: 6, seed: 1 };
        let Factorisation { users, items } = fit(&matrix, 10, training, 2);
        assert!(users.vectors().chain(items.vectors()).flatten().all(|value| value.is_finite()));
        assert!(crate::als::dot(users.vector(3), items.vector(3)) > 0.5);
    }
}
