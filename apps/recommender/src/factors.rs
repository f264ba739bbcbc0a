//! The source that factorises all of history with ALS, and folds a user's latest events in.

use std::sync::Arc;

use operators::als::{self, Feedback, Objective, ShardedMatrix, Solver, SparseRows, Training};
use operators::team::Team;

use crate::array::Array;
use crate::dataflow::gather;
use crate::history::{Event, Histories};
use crate::kernels::{Vector, WIDTH, prefetch};
use crate::occurrences::first_counted;

const OBJECTIVE: Objective = Objective { feedback: Feedback::Implicit { alpha: 5.0 }, lambda: 1.0 };
const ITERATIONS: usize = 6;

/// Each item's summed weights among some events, in the order of the items.
pub(crate) fn summed(events: &[Event]) -> Vec<(u32, f32)> {
    let mut pairs = Vec::from_iter(events.iter().map(|event| (event.item, event.weight)));
    pairs.sort_by_key(|&(item, _)| item);
    let sum = |same: &[(u32, f32)]| (same[0].0, same.iter().map(|it| it.1).sum());
    pairs.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}

/// Every item's vector, end to end. `strength` turns a pair's summed weights into its strength.
/// A collective.
pub(crate) fn factorise(
    team: &mut Team,
    histories: &Histories,
    items: usize,
    training: Training,
    strength: fn(f32) -> f32,
) -> Array<f32> {
    let users = histories.own_users();
    let pairs = users.clone().map(|user| histories.stored_items(user)).sum();
    let mut by_user = SparseRows::starting_at(users.start, pairs);
    for user in users.clone() {
        let events = histories.stored(user);
        for (item, sum) in summed(&events[first_counted(events)..]) {
            by_user.push(user, item, strength(sum));
        }
    }
    by_user.extend_to(users.end);
    let fit = ShardedMatrix::new(team, by_user.into(), items).train(team, training, |_, _| {});
    let (vectors, own) = (team.wait(fit).items, team.even_share(items));
    gather(team, "Factors", move || {
        own.flat_map(|item| vectors.vector(item as u32)).copied().collect()
    })
}

/// The items' vectors, and the solver against them.
#[derive(Clone)]
pub(crate) struct Factors {
    vectors: Array<Vector>,
    solver: Arc<Solver>,
}

impl Factors {
    /// A collective.
    pub fn fit(team: &mut Team, histories: &Histories, items: usize, seed: u64) -> Array<Vector> {
        let training =
            Training { objective: OBJECTIVE, features: WIDTH, iterations: ITERATIONS, seed };
        Array::new(factorise(team, histories, items, training, Event::weight_of).words)
    }

    pub fn new(vectors: Array<Vector>) -> Self {
        let gram = als::gram(WIDTH, vectors.iter().map(|vector| &vector[..]));
        Self { solver: Solver::new(OBJECTIVE, WIDTH, &gram).into(), vectors }
    }

    #[inline]
    pub fn vector(&self, item: u32) -> &Vector {
        self.vectors.get(item as usize).unwrap_or(&[0.0; WIDTH])
    }

    /// The vector of a user with these events.
    pub fn fold_in(&self, events: &[Event]) -> Vector {
        let mut pairs = summed(events);
        pairs.retain(|&(item, _)| (item as usize) < self.vectors.len());
        if pairs.is_empty() {
            return [0.0; WIDTH];
        }
        prefetch(pairs.iter().map(|&(item, _)| &self.vector(item)[..]));
        let pair = |&(item, sum): &(u32, f32)| (&self.vector(item)[..], Event::weight_of(sum));
        self.solver.solve(pairs.iter().map(pair)).try_into().expect("it has the solver's width")
    }
}
