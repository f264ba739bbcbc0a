//! A team of timely workers, in one process or several, and the collectives that they call
//! together.
//!
//! Set-up steps use the blocking collectives of [`Team`]. Training is a dataflow: [`Team::launch`]
//! installs it, [`repeat`] makes the loop, and the operators of [`Collectives`] move the model and
//! the partial sums.
//!
//! ```
//! use std::ops::ControlFlow::{Break, Continue};
//! use std::rc::Rc;
//! use operators::team::{self, Collectives, TeamConfig};
//!
//! // Finds the mean of all workers' rows by gradient descent.
//! let means = team::execute(TeamConfig::threads(3), |team| {
//!     let rows = Rc::new(vec![team.index() as f64; 10]);
//!     let fit = team.launch("Mean", |scope| {
//!         team::repeat(scope, 0.0, |means| {
//!             means
//!                 .kernel("Gradient", move |_round, mean: f64| {
//!                     (mean, rows.iter().map(|row| row - mean).sum::<f64>())
//!                 })
//!                 .all_reduce(|sum, part| sum.1 += part.1)
//!                 .kernel("Step", |&round, (mean, gradient)| {
//!                     let mean = mean + gradient / 60.0;
//!                     if round < 40 { Continue(mean) } else { Break(mean) }
//!                 })
//!         })
//!     });
//!     team.wait(fit)
//! })?;
//! assert!(means.iter().all(|mean| (mean - 1.0).abs() < 1e-9));
//! # Ok::<(), team::ClusterError>(())
//! ```

mod blocking;
mod execute;
mod messages;
mod order;
mod pending;
mod profile;
#[cfg(test)]
mod tests;
mod worker;

pub use self::execute::{execute, execute_with};
pub use self::pending::Pending;
pub use self::profile::{OperatorTime, Profile, WorkerProfile};
pub use self::worker::Team;
pub use crate::cluster::{ClusterError, Encryption, PEER_LOST_EXIT_CODE, PeerLostHook, TeamConfig};
pub use crate::collectives::{AllGather, AllToAll, Collectives, repeat};
pub use crate::wire::Wire;
