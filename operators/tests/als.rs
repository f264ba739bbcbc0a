//! ALS across processes, where the items are solved from partial sums.

mod support;

use std::thread;

use operators::als::{self, Feedback, Objective, ShardedMatrix, SparseRows, Training};
use operators::random::Random;
use operators::team::{self, TeamConfig};

use self::support::free_address;

const ITEMS: usize = 60;

/// A user's pairs. Users of one taste prefer one third of the items, and the last item has none.
fn pairs(user: u32) -> Vec<(u32, f32)> {
    let mut random = Random::new(user.into());
    let chance = |item: u32| if item % 3 == user % 3 { 0.4 } else { 0.04 };
    let all = (0..ITEMS as u32 - 1).map(|item| (item, random.unit(), 1.0 + random.below(4) as f32));
    all.filter(|&(item, draw, _)| draw < chance(item)).map(|(item, _, it)| (item, it)).collect()
}

struct Outcome {
    /// For each of the worker's users and each item.
    estimates: Vec<f64>,
    by_item: SparseRows,
    sent: u64,
}

/// Every worker's outcome. The second worker has no user.
fn fit(users: u32, training: Training, processes: usize, workers: usize) -> Vec<Outcome> {
    let hosts = Vec::from_iter((0..processes).filter(|_| processes > 1).map(|_| free_address()));
    let work = |team: &mut team::Team| {
        let start = |worker: usize| {
            users * (worker - usize::from(worker > 1)) as u32 / (team.peers() as u32 - 1)
        };
        let own = start(team.index())..start(team.index() + 1);
        let mut by_user = SparseRows::starting_at(own.start, 0);
        own.clone()
            .for_each(|user| pairs(user).iter().for_each(|it| by_user.push(user, it.0, it.1)));
        by_user.extend_to(own.end);
        let matrix = ShardedMatrix::new(team, by_user.into(), ITEMS);
        let sent =
            |team: &team::Team| team.dataflow_bytes_sent() + team.broadcasts().stats().bytes_sent();
        let (before, fit) = (sent(team), matrix.clone().train(team, training, |_, _| {}));
        let model = team.wait(fit);
        let row = |user| model.items.vectors().map(move |item| als::dot(user, item));
        let estimates = own.flat_map(|user| row(model.users.vector(user))).collect();
        Outcome { estimates, sent: sent(team) - before, by_item: matrix.into_transposed(team) }
    };
    thread::scope(|scope| {
        let members = Vec::from_iter((0..processes).map(|process| {
            let config =
                TeamConfig { process, hosts: hosts.clone(), ..TeamConfig::threads(workers) };
            scope.spawn(move || team::execute(config, work).unwrap())
        }));
        members.into_iter().flat_map(|member| member.join().unwrap()).collect()
    })
}

fn training(feedback: Feedback, features: usize) -> Training {
    Training { objective: Objective { feedback, lambda: 0.05 }, features, iterations: 10, seed: 1 }
}

const IMPLICIT: Feedback = Feedback::Implicit { alpha: 1.0 };

/// The objective, less its penalty, summed plainly.
fn loss(feedback: Feedback, outcomes: &[Outcome]) -> f64 {
    let estimates = Vec::from_iter(outcomes.iter().flat_map(|it| it.estimates.clone()));
    let of_user = |(user, row): (u32, &[f64])| {
        let mut terms = vec![(f64::from(feedback == IMPLICIT), 0.0); ITEMS];
        for (item, strength) in pairs(user) {
            let strength = f64::from(strength);
            terms[item as usize] =
                if feedback == IMPLICIT { (1.0 + strength, 1.0) } else { (1.0, strength) };
        }
        terms
            .iter()
            .zip(row)
            .map(|((weight, target), it)| weight * (target - it).powi(2))
            .sum::<f64>()
    };
    (0..).zip(estimates.chunks(ITEMS)).map(of_user).sum()
}

#[test]
fn a_cluster_fits_as_well_as_one_process_and_repeats_exactly() {
    // With 18 features, all iterations but the last run at half precision.
    for (feedback, features) in [(IMPLICIT, 3), (IMPLICIT, 18), (Feedback::Explicit, 3)] {
        let training = training(feedback, features);
        let alone = fit(900, training, 1, 6);
        for (processes, workers) in [(3, 2), (6, 1)] {
            let [cluster, again] = [(); 2].map(|()| fit(900, training, processes, workers));
            let ratio = loss(feedback, &cluster) / loss(feedback, &alone);
            assert!((0.99..1.01).contains(&ratio), "{training:?} on {processes}: {ratio}");
            assert!(cluster.iter().zip(&again).all(|(a, b)| a.estimates == b.estimates));
            assert!(cluster.iter().zip(&alone).all(|(a, b)| a.by_item == b.by_item));
        }
    }
}

#[test]
fn ten_times_the_users_send_no_more_bytes() {
    let most_sent = |users| fit(users, training(IMPLICIT, 32), 3, 1).iter().map(|it| it.sent).max();
    let [few, many] = [2000, 20_000].map(|users| most_sent(users).unwrap() as f64);
    assert!(many < 1.2 * few, "{few} and {many}");
}
