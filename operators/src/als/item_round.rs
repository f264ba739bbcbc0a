//! The items' half of an iteration in a cluster, where no user's vector leaves its process.
//!
//! ```text
//! ┌► directions ═by process═► PartialSums ═by item═► Descend ─┬─► the items' vectors
//! └───────────────────────── next step ───────────────────────┘
//! ```
//!
//! It is the [conjugate gradient](super::conjugate) of one process, with each product summed over
//! the processes. So a step sends two vectors for each item that is still moving.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::progress::Timestamp;

use super::conjugate::{Effort, NARROWEST};
use super::matrix::Blocks;
use super::objective::Objective;
use super::partial_sums::{PartialSums, Request, Sums};
use super::precision::Precision;
use crate::collectives::{AllToAll, Collectives, KeepState, repeat_from};
use crate::simd::Level;
use crate::vector::{add_each, dot};

/// What one worker solves its items from.
pub(super) struct ItemRound {
    pub objective: Objective,
    pub effort: Effort,
    pub precision: Precision,
    /// The diagonal of the Gram matrix of all users, padded like a vector.
    pub spreads: Vec<f32>,
    pub blocks: Arc<Blocks>,
    /// Those of this worker's items.
    pub vectors: Vec<f32>,
}

/// Takes a round and this worker's packed users from every worker, and yields the improved vectors.
pub(super) fn solve_items<'s, T: Timestamp>(
    rounds: StreamVec<'s, T, (ItemRound, Vec<u32>)>,
) -> StreamVec<'s, T, Vec<f32>> {
    let peers = rounds.scope().peers();
    let descents = rounds
        .kernel("OfferUsers", move |_, (round, users)| {
            let mut outgoing = vec![Vec::new(); peers];
            outgoing[round.blocks.workers.start] = users;
            (round, outgoing)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("JoinUsers", move |_, (round, parts): (ItemRound, Vec<Vec<u32>>)| {
            let (joined, mut outgoing) = (Arc::new(parts.concat()), vec![Arc::default(); peers]);
            outgoing[round.blocks.workers.clone()].fill(joined);
            (round, outgoing)
        })
        .keep_state(AllToAll::all_to_all)
        .kernel("FirstDirections", |_, (round, mut joined)| {
            let users = joined.swap_remove(round.blocks.workers.start);
            Descent::new(round, users)
        });
    repeat_from(descents, |descents| {
        descents
            .kernel("Directions", move |_, descent| {
                let mut outgoing = vec![Arc::default(); peers];
                for (worker, _) in &descent.round.blocks.by_owner {
                    outgoing[*worker] = descent.request.clone();
                }
                (descent, outgoing)
            })
            .keep_state(AllToAll::all_to_all)
            .kernel("PartialSums", |time, (descent, requests)| {
                let sums = descent.answer(&requests, time.inner == 0);
                (descent, sums)
            })
            .keep_state(AllToAll::all_to_all)
            .kernel("Descend", |time, (mut descent, sums)| {
                let taken = time.inner as usize;
                descent.descend(sums, taken);
                match taken < descent.round.effort.steps {
                    true => Continue(descent),
                    false => Break(descent.round.vectors),
                }
            })
    })
}

struct Descent {
    round: ItemRound,
    /// The packed vectors of this process's users.
    users: Arc<Vec<u32>>,
    /// The items that still move, with their directions; at first all, with their vectors.
    request: Arc<Request>,
    /// For each of those.
    states: Vec<State>,
    gradients: Vec<f32>,
}

#[derive(Clone, Copy, Default)]
struct State {
    ridge: f32,
    /// How much of the users' spread the preconditioner takes.
    share: f32,
    first_promise: f32,
    promise: f32,
}

impl Descent {
    fn new(round: ItemRound, users: Arc<Vec<u32>>) -> Self {
        let items = round.blocks.own_items.clone().collect();
        let request = Request { items, vectors: round.vectors.clone() }.into();
        Self { round, users, request, states: Vec::new(), gradients: Vec::new() }
    }

    fn answer(&self, requests: &[Arc<Request>], is_gradient: bool) -> Vec<Sums> {
        let ItemRound { objective, precision, ref spreads, ref blocks, .. } = self.round;
        let (users, stride) = (&self.users[..], spreads.len());
        let mut answers = vec![Sums::default(); requests.len()];
        for (owner, rows) in &blocks.by_owner {
            let request = &*requests[*owner];
            let kernel =
                PartialSums { objective, users, precision, stride, rows, request, is_gradient };
            answers[*owner] = Level::current().dispatch(kernel);
        }
        answers
    }

    /// Takes step number `taken`, or with 0 finds the gradients, and then chooses the next directions.
    fn descend(&mut self, answers: Vec<Sums>, taken: usize) {
        let ItemRound { objective, effort, ref spreads, ref blocks, ref mut vectors, .. } =
            self.round;
        let mut answers = answers.into_iter().filter(|sums| !sums.products.is_empty());
        let mut sums = answers.next().unwrap_or_default();
        for more in answers {
            add_each(&mut sums.products, &more.products);
            add_each(sums.totals.as_flattened_mut(), more.totals.as_flattened());
        }
        let (stride, absent) = (spreads.len(), f32::from(objective.is_implicit()));
        let widest = spreads.iter().copied().fold(0.0, f32::max);
        let floor = (NARROWEST * widest).max(f32::MIN_POSITIVE);
        let (mut next, mut states, mut gradients) = (Request::default(), Vec::new(), Vec::new());
        let mut scaled = vec![0.0; stride];
        for (at, product) in sums.products.chunks_exact_mut(stride).enumerate() {
            let (item, direction) =
                (self.request.items[at], &self.request.vectors[at * stride..][..stride]);
            let x = &mut vectors[(item - blocks.own_items.start) as usize * stride..][..stride];
            let mut state = match sums.totals.get(at) {
                Some([_, _, 0.0]) => {
                    x.fill(0.0);
                    continue;
                }
                Some(&[ridge, weight, _]) => State {
                    ridge,
                    share: absent + weight / blocks.users as f32,
                    ..State::default()
                },
                None => self.states[at],
            };
            let of_pairs = dot(direction, product) as f32;
            for ((product, spread), value) in product.iter_mut().zip(spreads).zip(direction) {
                *product += (absent * spread + state.ridge) * value;
            }
            // From here on, `product` is the gradient.
            if taken > 0 {
                let curvature = dot(direction, product) as f32;
                let length = state.promise / curvature;
                if !(length.is_finite() && length > 0.0) {
                    continue;
                }
                x.iter_mut().zip(direction).for_each(|(x, value)| *x -= length * value);
                if taken == 1 && of_pairs < effort.negligible * (curvature - of_pairs) {
                    continue;
                }
                let before = &self.gradients[at * stride..][..stride];
                product.iter_mut().zip(before).for_each(|(it, before)| *it = before - length * *it);
            }
            for ((scaled, gradient), spread) in scaled.iter_mut().zip(&*product).zip(spreads) {
                *scaled = gradient / (state.share * spread.max(floor) + state.ridge);
            }
            let promise = dot(&scaled, product) as f32;
            let kept = if taken == 0 { 0.0 } else { promise / state.promise };
            state.first_promise = if taken == 0 { promise } else { state.first_promise };
            if promise > effort.tolerance * state.first_promise {
                next.items.push(item);
                next.vectors
                    .extend(scaled.iter().zip(direction).map(|(new, old)| new + kept * old));
                gradients.extend_from_slice(product);
                states.push(State { promise, ..state });
            }
        }
        (self.request, self.states, self.gradients) = (next.into(), states, gradients);
    }
}
