//! Broadcast variables: read-only values of which each process keeps one copy for all its workers.
//!
//! A variable is cut into blocks, which the other processes fetch through a [`Transport`] straight
//! into their final buffer. Each block has a checksum; a bad one is dropped and fetched again from
//! its source. [`Team::share`](crate::team::Team::share) makes a variable, and a team's
//! [`collectives`](crate::collectives) use variables inside a dataflow.
//!
//! ```
//! use operators::broadcast::Dense;
//! use operators::team::{self, TeamConfig};
//!
//! let sums = team::execute(TeamConfig::threads(2), |team| {
//!     let weights = team.is_leader().then(|| Dense::from(&[0.5_f32, 1.5][..]));
//!     let variable = team.share(weights);
//!     variable.value().map(|weights| weights.iter().sum::<f32>())
//! })?;
//! assert_eq!(sums, [Ok(2.0), Ok(2.0)]);
//! # Ok::<(), team::ClusterError>(())
//! ```

mod assembly;
mod dense;
mod header;
mod manager;
mod side_channel;
mod stats;
mod transport;
mod variable;

pub(crate) use self::assembly::{Offer, Ticket};
pub use self::dense::Dense;
pub use self::manager::Broadcasts;
pub use self::stats::BroadcastStats;
pub use self::variable::{Destroyed, Payload, Variable};
pub use crate::cluster::{BroadcastSettings, Transport};
