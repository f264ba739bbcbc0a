//! The training loop.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::ToStream;
use timely::dataflow::operators::vec::Filter;
use timely::progress::Timestamp;

use super::axes::Axes;
use super::conjugate::{Effort, Improve};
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

/// The vectors of all users, or of all items. Clones share them.
#[derive(Clone, Debug)]
pub struct Factors {
    features: usize,
    padded: Dense<f32>,
}

impl Factors {
    /// The vector of row `number`. It is zero if the row has no pair to learn from.
    pub fn vector(&self, number: u32) -> &[f32] {
        &self.padded[number as usize * stride(self.features)..][..self.features]
    }

    /// All vectors, in order.
    pub fn vectors(&self) -> impl ExactSizeIterator<Item = &[f32]> + Clone {
        self.padded.chunks_exact(stride(self.features)).map(|vector| &vector[..self.features])
    }
}

/// A fitted model, whole on every worker and held once in each process.
#[derive(Clone, Debug)]
pub struct Factorisation {
    /// The users' vectors.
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
    team.launch("Als", |scope| alternate([[by_user, by_item]].to_stream(scope), training, progress))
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
        alternate(partition::by_user_and_item(self), training, |_, _| {})
    }
}

/// The training loop, from each worker's rows by user and by item.
fn alternate<'s, T: Timestamp>(
    rows: StreamVec<'s, T, [Arc<SparseRows>; 2]>,
    training: Training,
    mut progress: impl FnMut(usize, usize) + 'static,
) -> StreamVec<'s, T, Factorisation> {
    let is_leader = rows.scope().index() == 0;
    let shares = rows.kernel("FirstVectors", move |_, rows| {
        let vectors = [first_vectors(training, &rows[0]), Vec::new()];
        Share { training, rows, vectors, axes: None.into(), items: None }
    });
    repeat_from(shares, |shares| {
        shares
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
            .kernel("Rotate", |time, (mut share, axes)| {
                let packed = share.rotate(time.inner as usize, axes);
                (share, packed)
            })
            .keep_state(AllGather::all_gather)
            .kernel("Solve", move |time, (share, fixed)| {
                progress(time.inner as usize, 2 * training.iterations);
                share.solve(time.inner as usize, fixed)
            })
    })
}

/// One worker's part of a fit. Even rounds gather users and solve items; odd ones do the reverse.
struct Share {
    training: Training,
    /// By user, then by item.
    rows: [Arc<SparseRows>; 2],
    /// The vectors of those rows, at full precision.
    vectors: [Vec<f32>; 2],
    /// The last round only gathers, and has none.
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

    fn solve(mut self, round: usize, fixed: Dense<u32>) -> ControlFlow<Factorisation, Self> {
        let Training { features, objective, iterations, .. } = self.training;
        let factors = |words: Dense<u32>| Factors { features, padded: words.cast() };
        let Some(axes) = &*self.axes else {
            let items = self.items.take().expect("there was an iteration");
            return Break(Factorisation { users: factors(fixed), items });
        };
        let side = (round + 1) % 2;
        let (rows, mut vectors) = (&self.rows[side], std::mem::take(&mut self.vectors[side]));
        vectors.resize(rows.numbers().len() * stride(features), 0.0);
        Level::current().dispatch(Improve {
            objective,
            effort: if round / 2 + CLOSE_ITERATIONS < iterations { ROUGH } else { CLOSE },
            others: &fixed,
            precision: self.precision(round),
            spreads: &axes.spreads,
            rows: rows.iter(),
            vectors: &mut vectors,
        });
        self.items = (round + 1 == 2 * iterations).then(|| factors(fixed));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::als::{Feedback, Solver, balance};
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
        Training {
            objective: Objective { feedback, lambda: 0.1 },
            features,
            iterations: 12,
            seed: 1,
        }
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
            let solver =
                Solver::new(training.objective, features, &gram(features, items.vectors()));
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
        assert_eq!(three.users.padded[..], again.users.padded[..]);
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
            assert!(users.padded.iter().chain(&items.padded[..]).all(|value| value.is_finite()));
            assert!(crate::als::dot(users.vector(3), items.vector(3)) > 0.5);
        }
    }
}
