//! Timely operators and their kernels.

pub mod als;
pub mod broadcast;
mod cluster;
pub mod collectives;
pub mod cooccurrence;
pub mod forest;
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
