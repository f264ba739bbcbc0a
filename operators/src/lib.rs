//! Timely operators and their kernels.

pub mod als;
pub mod broadcast;
pub mod cooccurrence;
pub mod forest;
pub mod kmeans;
pub mod random;
mod simd;
pub mod team;
pub mod topn;
mod vector;

// Re-exported so that a program builds its dataflows with the versions that the operators use.
pub use differential_dataflow;
pub use timely;
