//! Timely operators and their kernels.
