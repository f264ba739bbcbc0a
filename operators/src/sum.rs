//! Sums of floats that do not depend on the order or the grouping of their terms.

use serde::{Deserialize, Serialize};

const LIMBS: usize = 3;
const LIMB_BITS: u32 = 64;
/// The exponent of the lowest bit that an `f64` can have.
const LOWEST_EXPONENT: i32 = -1074;

/// A sum of finite numbers that has the same bits however its terms are ordered, split among
/// workers and merged. Each term counts down to 2⁻⁶⁴ of the largest one's last bit, or further.
///
/// A term's bits fall into limbs at fixed places. Limbs are summed as integers with no carries, and
/// only the highest three are kept, so what is dropped does not depend on the order.
///
/// ```
/// use operators::sum::ReproducibleSum;
///
/// let sum: ReproducibleSum = [1e16, 1.0, -1e16].into_iter().collect();
/// assert_eq!(sum.value(), 1.0);
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReproducibleSum {
    /// The place of `limbs[0]`. The others follow downwards.
    top: u32,
    limbs: [i128; LIMBS],
}

impl ReproducibleSum {
    /// Adds one term.
    #[inline]
    pub fn add(&mut self, term: f64) {
        let (bits, sign) = (term.to_bits(), if term < 0.0 { -1 } else { 1 });
        let (biased, fraction) = ((bits >> 52) as u32 & 0x7ff, bits & ((1 << 52) - 1));
        let (mantissa, shift) = (fraction | u64::from(biased > 0) << 52, biased.saturating_sub(1));
        let wide = i128::from(mantissa) << (shift % LIMB_BITS);
        let limbs = [sign * (wide >> LIMB_BITS), sign * i128::from(wide as u64), 0];
        self.merge(&Self { top: shift / LIMB_BITS + 1, limbs });
    }

    /// Adds the terms of `other`.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        let lower = if other.top > self.top { std::mem::replace(self, *other) } else { *other };
        let below = self.limbs.iter_mut().skip((self.top - lower.top) as usize);
        below.zip(lower.limbs).for_each(|(limb, more)| *limb += more);
    }

    /// The sum, rounded.
    pub fn value(&self) -> f64 {
        // Carrying leaves each lower limb smaller than a unit of the next, so that they cannot cancel.
        let mut limbs = self.limbs;
        for at in (1..LIMBS).rev() {
            let carry = (limbs[at] + (1 << (LIMB_BITS - 1))) >> LIMB_BITS;
            limbs[at] -= carry << LIMB_BITS;
            limbs[at - 1] += carry;
        }
        let unit =
            |at| f64::from((self.top as i32 - at as i32) * LIMB_BITS as i32 + LOWEST_EXPONENT);
        (0..LIMBS).rev().map(|at| limbs[at] as f64 * unit(at).exp2()).sum()
    }
}

impl FromIterator<f64> for ReproducibleSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn any_order_and_grouping_gives_the_same_bits() {
        let mut random = Random::new(3);
        for spread in [1, 40, 600] {
            let mut draw = || {
                let exponent = random.below(spread) as i32 - spread as i32 / 2;
                (random.below(2001) as f64 - 1000.0) / 7.0 * 10_f64.powi(exponent)
            };
            let mut terms: Vec<f64> = (0..500).map(|_| draw()).collect();
            let whole = ReproducibleSum::from_iter(terms.iter().copied()).value();
            terms.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
            for size in [1, 7, 250] {
                let mut merged = ReproducibleSum::default();
                terms.chunks(size).for_each(|part| merged.merge(&part.iter().copied().collect()));
                assert_eq!(merged.value().to_bits(), whole.to_bits(), "{spread}, {size}");
            }
            let plain: f64 = terms.iter().sum();
            assert!((whole - plain).abs() <= 1e-13 * terms[499].abs(), "{whole} against {plain}");
        }
    }

    #[test]
    fn whole_numbers_and_extremes_are_exact() {
        let mut random = Random::new(4);
        let terms: Vec<i64> = (0..1000).map(|_| random.below(1 << 40) as i64 - (1 << 39)).collect();
        let sum = ReproducibleSum::from_iter(terms.iter().map(|&term| term as f64));
        assert_eq!(sum.value(), terms.iter().sum::<i64>() as f64);
        for term in [0.0, 5e-324, -1e-300, 0.1, 1e308] {
            assert_eq!(ReproducibleSum::from_iter([term]).value(), term);
        }
    }
}
