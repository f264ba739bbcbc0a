//! Timely operators and their kernels.

pub mod random;
pub mod simd;
