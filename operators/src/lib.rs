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
