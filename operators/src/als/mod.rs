//! Matrix factorisation by alternating least squares.
//!
//! [`TrainAls`] fits both sides of a sparse matrix from a stream of its entries. [`train`] runs the
//! same loop on a team whose workers hold [`SparseRows`] already, and [`ShardedMatrix::train`] leaves
//! each user with its worker.
//! [`Solver`] and [`FoldIn`] fit a single row against a finished side.
//!
//! ```
//! use std::sync::Arc;
//! use operators::als::{self, Feedback, Objective, SparseRows, Training};
//! use operators::team::{self, TeamConfig};
//!
//! let estimates = team::execute(TeamConfig::threads(2), |team| {
//!     // Each worker holds one user. The second rates both items twice as high as the first.
//!     let user = team.index() as u32;
//!     let mut by_user = SparseRows::starting_at(user, 2);
//!     by_user.push(user, 0, 1.0 + user as f32);
//!     by_user.push(user, 1, 2.0 + 2.0 * user as f32);
//!     let by_item = by_user.transpose(team, 2);
//!     let objective = Objective { feedback: Feedback::Explicit, lambda: 1e-4 };
//!     let training = Training { objective, features: 1, iterations: 5, seed: 7 };
//!     let fit = als::train(team, training, Arc::new(by_user), Arc::new(by_item), |_, _| {});
//!     let model = team.wait(fit);
//!     als::dot(model.users.vector(1), model.items.vector(1))
//! })?;
//! assert!((estimates[0] - 4.0).abs() < 0.01);
//! # Ok::<(), team::ClusterError>(())
//! ```

mod axes;
mod conjugate;
mod equations;
mod item_round;
mod iterative;
#[cfg(test)]
mod kernel_tests;
mod matrix;
mod objective;
mod partial_sums;
mod partition;
mod precision;
mod solve;
mod sparse;
mod symmetric;
mod train;
#[cfg(test)]
mod train_tests;

pub use self::matrix::ShardedMatrix;
pub use self::objective::{Feedback, Objective};
pub use self::solve::{Change, FoldIn, Solver, gram};
pub use self::sparse::{Row, SparseRows, balance};
pub use self::train::{Factorisation, Factors, TrainAls, Training, train};
pub use crate::vector::dot;

/// The former name of [`SparseRows`].
#[deprecated(note = "renamed to `SparseRows`")]
pub type Rows = SparseRows;

/// The distance between vectors while training: zeros pad each to whole cache lines.
fn stride(features: usize) -> usize {
    features.next_multiple_of(16)
}
