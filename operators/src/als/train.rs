//! The training loop.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::{Filter, Map};
use timely::dataflow::operators::{Concat, OkErr, ToStream};
use timely::progress::Timestamp;

use super::axes::Axes;
use super::conjugate::{Effort, Improve};
use super::item_round::{ItemRound, solve_items};
use super::matrix::{ByItem, ShardedMatrix};
use super::precision::Precision;
use super::{Objective, SparseRows, gram, partition, stride};
use crate::broadcast::Dense;
use crate::collectives::{AllGather, Collectives, KeepState, repeat_from};
use crate::random::Random;
use crate::simd::Level;
use crate::team::{Pending, Team};
use crate::vector::add_each;

/// While the other side still moves much, a rough solve serves as well as a close one. The last
/// iterations may take the steps that rows with very unequal confidences need.
const ROUGH: Effort = Effort { steps: 3, tolerance: 0.1, negligible: 0.5, trusts_sample: true };
const CLOSE: Effort = Effort { steps: 8, tolerance: 0.003, negligible: 0.1, trusts_sample: false };
const CLOSE_ITERATIONS: usize = 2;

/// The settings of one fit.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// What to minimise.
    pub objective: Objective,
    /// The length of each vector; at least 1.
    pub features: usize,
    /// How often all items and then all users are solved; at least 1.
    pub iterations: usize,
    /// Decides the users' first vectors.
    pub seed: u64,
}

/// The vectors of consecutive users, or of all items. Clones share them.
#[derive(Clone, Debug)]
pub struct Factors {
    features: usize,
    /// The number of the first.
    first: u32,
    padded: Dense<f32>,
}

impl Factors {
    /// The vector of row `number`. It is zero if the row has no pair to learn from.
    pub fn vector(&self, number: u32) -> &[f32] {
        &self.padded[(number - self.first) as usize * stride(self.features)..][..self.features]
    }

    /// All vectors, in order.
    pub fn vectors(&self) -> impl ExactSizeIterator<Item = &[f32]> + Clone {
        self.padded.chunks_exact(stride(self.features)).map(|vector| &vector[..self.features])
    }
}

/// A fitted model, held once in each process.
#[derive(Clone, Debug)]
pub struct Factorisation {
    /// The users' vectors: all, or from [`ShardedMatrix::train`] those of this worker.
    pub users: Factors,
    /// The items' vectors.
    pub items: Factors,
}

/// Launches the dataflow that factorises a matrix, of which this worker holds the rows `by_user`
/// and the [transposed](SparseRows::transpose) rows `by_item`.
///
/// A round of the loop all-reduces one side's Gram matrix, broadcasts its principal axes,
/// all-gathers that side's vectors on those axes, and solves this worker's rows of the other side.
/// `progress` is called with the rounds done and the rounds in all.
/// The same matrix, seed, workers and instruction set give the same bits.
pub fn train(
    team: &mut Team,
    training: Training,
    by_user: Arc<SparseRows>,
    by_item: Arc<SparseRows>,
    progress: impl FnMut(usize, usize) + 'static,
) -> Pending<Factorisation> {
    let matrix = ShardedMatrix { by_user, by_item: ByItem::Rows(by_item) };
    team.launch("Als", |scope| alternate([matrix].to_stream(scope), training, Users::All, progress))
}

impl ShardedMatrix {
    /// As [`train`], but the model has only this worker's users. In a cluster, the bytes that are
    /// sent then depend on the items alone.
    pub fn train(
        self,
        team: &mut Team,
        training: Training,
        progress: impl FnMut(usize, usize) + 'static,
    ) -> Pending<Factorisation> {
        let users = match self.by_item {
            ByItem::Rows(_) => Users::Own,
            ByItem::Blocks(_) => Users::NeverSent,
        };
        team.launch("Als", |scope| alternate([self].to_stream(scope), training, users, progress))
    }
}

/// Where the users' vectors go.
#[derive(Clone, Copy, PartialEq)]
enum Users {
    /// To every worker, in each iteration and in the end.
    All,
    /// To every worker in each iteration.
    Own,
    NeverSent,
}

/// The ALS trainer as a stream operator.
pub trait TrainAls<'s, T: Timestamp> {
    /// Fits a model to each timestamp's `(user, item, strength)` records, from all workers, and
    /// yields it on every worker. The strengths of a repeated pair are added.
    ///
    /// Number users and items from 0: every number up to the highest gets a vector.
    ///
    /// ```
    /// use operators::als::{self, Feedback, Objective, TrainAls, Training};
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    ///
    /// let objective = Objective { feedback: Feedback::Explicit, lambda: 1e-4 };
    /// let training = Training { objective, features: 1, iterations: 5, seed: 7 };
    /// operators::timely::example(move |scope| {
    ///     let ratings = [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 2.0), (1, 1, 4.0)];
    ///     ratings.to_stream(scope).container::<Vec<_>>().train_als(training).inspect(|model| {
    ///         let estimate = als::dot(model.users.vector(1), model.items.vector(1));
    ///         assert!((estimate - 4.0).abs() < 0.01);
    ///     });
    /// });
    /// ```
    ///
    /// # Panics
    /// If `training` asks for no feature or no iteration.
    fn train_als(self, training: Training) -> StreamVec<'s, T, Factorisation>;
}

impl<'s, T: Timestamp> TrainAls<'s, T> for StreamVec<'s, T, (u32, u32, f32)> {
    fn train_als(self, training: Training) -> StreamVec<'s, T, Factorisation> {
        assert!(training.features > 0 && training.iterations > 0, "{training:?} fits nothing");
        let matrices = partition::by_user_and_item(self)
            .map(|[by_user, rows]| ShardedMatrix { by_user, by_item: ByItem::Rows(rows) });
        alternate(matrices, training, Users::All, |_, _| {})
    }
}

/// The training loop, from each worker's part of the matrix.
#[expect(clippy::result_large_err, reason = "`ok_err` takes a `Result` to choose a stream")]
fn alternate<'s, T: Timestamp>(
    matrices: StreamVec<'s, T, ShardedMatrix>,
    training: Training,
    users: Users,
    mut progress: impl FnMut(usize, usize) + 'static,
) -> StreamVec<'s, T, Factorisation> {
    let is_leader = matrices.scope().index() == 0;
    let shares = matrices.kernel("FirstVectors", move |_, matrix| {
        let vectors = [first_vectors(training, &matrix.by_user), Vec::new()];
        Share { training, users, matrix, vectors, axes: None.into(), items: None }
    });
    repeat_from(shares, |shares| {
        let (summed, gathered): (StreamVec<_, _>, StreamVec<_, _>) = shares
            .kernel("Gram", |time, share| {
                let gram = share.gram(time.inner as usize);
                (share, gram)
            })
            .keep_state(|grams| {
                grams
                    .all_reduce(|sum, part| add_each(sum, &part))
                    .filter(move |_| is_leader)
                    .kernel("Axes", move |_, gram| {
                        (!gram.is_empty()).then(|| Axes::of(training.features, &gram))
                    })
                    .broadcast_shared()
            })
            .kernel("Rotate", move |time, (mut share, axes)| {
                let round = time.inner as usize;
                progress(round, 2 * training.iterations);
                let packed = share.rotate(round, axes);
                match share.item_round(round) {
                    Some(items) => Ok((share, (items, packed))),
                    None => Err((share, packed)),
                }
            })
            .ok_err(|either| either);
        let solved = gathered
            .keep_state(AllGather::all_gather)
            .kernel("Solve", |time, (share, fixed)| share.solve(time.inner as usize, fixed));
        if users != Users::NeverSent {
            return solved;
        }
        solved.concat(summed.keep_state(solve_items).map(|(mut share, items): (Share, _)| {
            share.vectors[1] = items;
            Continue(share)
        }))
    })
}

/// One worker's part of a fit. Even rounds solve the items, and odd ones the users.
struct Share {
    training: Training,
    users: Users,
    matrix: ShardedMatrix,
    /// The vectors of this worker's users and of its items, at full precision.
    vectors: [Vec<f32>; 2],
    /// A last round that only gathers has none.
    axes: Arc<Option<Axes>>,
    /// All items, once they are final.
    items: Option<Factors>,
}

impl Share {
    /// The Gram matrix of this worker's vectors of the fixed side, unless the fit is over.
    fn gram(&self, round: usize) -> Vec<f64> {
        let Training { features, iterations, .. } = self.training;
        let vectors = self.vectors[round % 2].chunks_exact(stride(features));
        if round < 2 * iterations { gram(features, vectors) } else { Vec::new() }
    }

    /// Rotates this worker's vectors of both sides onto `axes`, and packs the fixed side's to send.
    fn rotate(&mut self, round: usize, axes: Arc<Option<Axes>>) -> Vec<u32> {
        if let Some(axes) = &*axes {
            self.vectors.iter_mut().for_each(|vectors| axes.rotate(Level::current(), vectors));
        }
        self.axes = axes;
        self.precision(round).pack(&self.vectors[round % 2], stride(self.training.features))
    }

    fn precision(&self, round: usize) -> Precision {
        let Training { features, iterations, .. } = self.training;
        if round / 2 + 1 < iterations {
            Precision::lowest(stride(features))
        } else {
            Precision::Whole
        }
    }

    fn effort(&self, round: usize) -> Effort {
        if round / 2 + CLOSE_ITERATIONS < self.training.iterations { ROUGH } else { CLOSE }
    }

    /// The items' part of this round, if they are solved from sums.
    fn item_round(&mut self, round: usize) -> Option<ItemRound> {
        let (ByItem::Blocks(blocks), 0) = (&self.matrix.by_item, round % 2) else { return None };
        let (spreads, mut vectors) =
            (self.axes.as_ref().as_ref()?.spreads.clone(), std::mem::take(&mut self.vectors[1]));
        vectors.resize(blocks.own_items.len() * spreads.len(), 0.0);
        Some(ItemRound {
            objective: self.training.objective,
            effort: self.effort(round),
            precision: self.precision(round),
            blocks: blocks.clone(),
            spreads,
            vectors,
        })
    }

    fn solve(mut self, round: usize, fixed: Dense<u32>) -> ControlFlow<Factorisation, Self> {
        let Training { features, objective, iterations, .. } = self.training;
        let factors = |words: Dense<u32>| Factors { features, first: 0, padded: words.cast() };
        let Some(axes) = &*self.axes else {
            let items = self.items.take().expect("there was an iteration");
            return Break(Factorisation { users: factors(fixed), items });
        };
        let side = (round + 1) % 2;
        let rows = match &self.matrix.by_item {
            ByItem::Rows(by_item) if side == 1 => by_item,
            _ => &self.matrix.by_user,
        };
        let mut vectors = std::mem::take(&mut self.vectors[side]);
        vectors.resize(rows.numbers().len() * stride(features), 0.0);
        Level::current().dispatch(Improve {
            objective,
            effort: self.effort(round),
            others: &fixed,
            precision: self.precision(round),
            spreads: &axes.spreads,
            rows: rows.iter(),
            vectors: &mut vectors,
        });
        let is_last = round + 1 == 2 * iterations;
        if is_last && self.users != Users::All {
            let users =
                Factors { features, first: rows.numbers().start, padded: vectors[..].into() };
            return Break(Factorisation { users, items: factors(fixed) });
        }
        self.items = is_last.then(|| factors(fixed));
        self.vectors[side] = vectors;
        Continue(self)
    }
}

/// A random unit vector for each user with a pair, which depends only on the seed and the user.
fn first_vectors(Training { features, seed, .. }: Training, by_user: &SparseRows) -> Vec<f32> {
    let mut vectors = vec![0.0; by_user.numbers().len() * stride(features)];
    let users = by_user.numbers().zip(vectors.chunks_exact_mut(stride(features)));
    for (user, vector) in users.filter(|&(user, _)| !by_user.row(user).columns.is_empty()) {
        let mut random = Random::new(seed).at(u64::from(user));
        vector[..features].fill_with(|| (random.unit() - 0.5) as f32);
        let length = super::dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
        vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
    }
    vectors
}
