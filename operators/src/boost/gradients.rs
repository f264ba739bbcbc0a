//! Samples the rows of a tree by the size of their gradients, and rounds those to integers.
//!
//! The sampling is that of Ibragimov and Gusev 2019, and the rounding that of Shi et al. 2022.
//! Both keep the expected value of every sum.

use serde::{Deserialize, Serialize};

use super::sums::{GRID, Sums, on_grid};
use crate::random::Random;
use crate::simd::Level;

/// What a row's hessian adds to its chance of being sampled, beside its gradient.
const HESSIAN_SHARE: f64 = 0.5;
/// Quantised sums stay below this, plus one for the rounding of each row.
const UNITS: f64 = (1 << 30) as f64;

/// One output's derivatives for each of a worker's rows.
pub(super) struct Derivatives {
    pub gradients: Vec<f32>,
    pub hessians: Vec<f32>,
}

/// Sums of weighted derivatives.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    sizes: f64,
    squares: f64,
    hessians: f64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.sizes += other.sizes;
        self.squares += other.squares;
        self.hessians += other.hessians;
    }
}

/// How a tree's [`Sums`] relate to real numbers.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// The units in a gradient of 1.
    pub gradient: f64,
    /// The units in a hessian of 1.
    pub hessian: f64,
    /// What one split that has nothing to do with the target is expected to gain.
    pub chance_gain: f64,
}

impl Derivatives {
    pub fn new(rows: usize) -> Self {
        Self { gradients: vec![0.0; rows], hessians: vec![0.0; rows] }
    }

    /// Multiplies each row by its weight.
    pub fn weigh(&mut self, weights: &[f32]) -> Totals {
        const LANES: usize = 32;
        let mut lanes = [[0.0; LANES]; 3];
        Level::current().vectorise(
            #[inline(always)]
            || {
                let chunks = self.gradients.chunks_mut(LANES).zip(self.hessians.chunks_mut(LANES));
                for ((gradients, hessians), weights) in chunks.zip(weights.chunks(LANES)) {
                    let count = gradients.len().min(hessians.len()).min(weights.len()).min(LANES);
                    for lane in 0..count {
                        gradients[lane] *= weights[lane];
                        hessians[lane] *= weights[lane];
                        let gradient = f64::from(gradients[lane]);
                        lanes[0][lane] += on_grid(gradient.abs());
                        lanes[1][lane] += on_grid(gradient * gradient);
                        lanes[2][lane] += on_grid(hessians[lane].into());
                    }
                }
            },
        );
        let [sizes, squares, hessians] = lanes.map(|lanes| lanes.iter().sum());
        Totals { sizes, squares, hessians }
    }

    /// Sets each row's `quantised` pair, which is zero unless the row is sampled. `totals` and
    /// `all_rows` are those of all workers.
    pub fn quantise(
        &self,
        (totals, all_rows): (Totals, usize),
        fraction: f64,
        (row_bits, mut random): (&[u32], Random),
        quantised: &mut [Sums],
    ) -> Scale {
        let slack = all_rows.max(1) as f64 * GRID;
        let (sizes, hessians) = (totals.sizes + slack, totals.hessians + slack);
        // A sampled row is scaled up to at most this many mean gradients.
        let ceiling = if fraction < 1.0 { (1.0 + HESSIAN_SHARE) / fraction } else { 0.0 };
        // Sampling can only add to the noise.
        let squares = totals.squares.max(sizes * sizes / (fraction * all_rows.max(1) as f64));
        let scale = Scale {
            gradient: UNITS / (sizes * (1.0 + ceiling)),
            hessian: UNITS / (hessians * (1.0 + ceiling / HESSIAN_SHARE)),
            chance_gain: squares / hessians,
        };
        let per_gradient = (all_rows as f64 / (ceiling * sizes)).min(1e30) as f32;
        let per_hessian = (all_rows as f64 * HESSIAN_SHARE / (ceiling * hessians)).min(1e30) as f32;
        let (salt, count) = (random.bits() as u32, quantised.len());
        let (gradients, hessians) = (&self.gradients[..count], &self.hessians[..count]);
        let (row_bits, units) = (&row_bits[..count], [scale.gradient as f32, scale.hessian as f32]);
        Level::current().vectorise(
            #[inline(always)]
            || {
                for row in 0..count {
                    let (gradient, hessian) = (gradients[row], hessians[row]);
                    let bits = mix(row_bits[row] ^ salt);
                    let [draw, dither] = [unit(bits >> 16), unit(bits & 0xffff)];
                    let chance = (gradient.abs() * per_gradient + hessian * per_hessian).min(1.0);
                    let factor = if draw < chance { 1.0 / chance } else { 0.0 };
                    quantised[row] = Sums::new(
                        round(gradient * factor * units[0] + (dither - 0.5)),
                        round(hessian * factor * units[1] + (dither - 0.5)),
                    );
                }
            },
        );
        scale
    }
}

#[inline(always)]
fn mix(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
    bits ^ bits >> 16
}

/// 16 bits as a number strictly between 0 and 1.
#[inline(always)]
fn unit(bits: u32) -> f32 {
    (bits as i32 as f32 + 0.5) / 65_536.0
}

/// The nearest integer. Unlike a cast, this vectorises.
#[inline(always)]
fn round(value: f32) -> i32 {
    (f64::from(value) + 1.5 * (1u64 << 52) as f64).to_bits() as i32
}
