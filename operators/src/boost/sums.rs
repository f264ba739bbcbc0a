//! Sums that come out the same however rows are divided among workers.

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// The quantised gradients and hessians of some rows, in one word so that one addition sums both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sums(i64);

impl Sums {
    pub const ZERO: Sums = Sums(0);

    /// `hessian` is not negative.
    #[inline(always)]
    pub fn new(gradient: i32, hessian: i32) -> Self {
        Sums(i64::from(gradient) << 32 | i64::from(hessian))
    }

    #[inline(always)]
    pub fn gradient(self) -> i32 {
        (self.0 >> 32) as i32
    }

    #[inline(always)]
    pub fn hessian(self) -> i32 {
        self.0 as i32
    }
}

impl Add for Sums {
    type Output = Sums;

    #[inline(always)]
    fn add(self, other: Sums) -> Sums {
        Sums(self.0.wrapping_add(other.0))
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Sums) {
        *self = *self + other;
    }
}

impl Sub for Sums {
    type Output = Sums;

    #[inline(always)]
    fn sub(self, other: Sums) -> Sums {
        Sums(self.0.wrapping_sub(other.0))
    }
}

/// The spacing of the values of [`on_grid`].
pub(super) const GRID: f64 = 1.0 / (1 << 22) as f64;

/// Rounds a term to a multiple of [`GRID`]. Such terms add up exactly, in any order, below 2³¹.
#[inline(always)]
pub(super) fn on_grid(term: f64) -> f64 {
    const SHIFT: f64 = 1.5 * (1u64 << 52) as f64 * GRID;
    (term + SHIFT) - SHIFT
}
