//! Timely operators and their kernels.
//!
//! The [`collectives`] and the trainers ([`als::TrainAls`], [`kmeans::FitKMeans`],
//! [`forest::FitForest`], [`boost::FitBoost`]) take streams and return streams, in any timely
//! program. A [`team`] adds checked connections between processes, [`broadcast`] variables and blocking calls.

pub mod als;
pub mod boost;
pub mod broadcast;
mod cluster;
pub mod collectives;
pub mod cooccurrence;
pub mod forest;
mod input;
pub mod kmeans;
pub mod random;
mod simd;
pub mod sum;
pub mod team;
pub mod topn;
mod vector;
mod wire;

// Re-exported so that a program builds its dataflows with the versions that the operators use.
pub use differential_dataflow;
pub use timely;

pub use self::input::InvalidRow;
// For the workspace's other kernels, so that one cap holds for all. It is no part of the API.
#[doc(hidden)]
pub use self::simd::Level as SimdLevel;
