//! Seeded, counter-based random draws.
//!
//! A draw is a hash of a seed and of what it is drawn for (an id, a position, a round), so it does
//! not depend on which worker makes it, or in which order.
//!
//! ```
//! use operators::random::Random;
//!
//! let splits = Random::new(7).named("split");
//! let is_test_row = |row: u64| splits.at(row).unit() < 0.1;
//! assert_eq!(is_test_row(12), is_test_row(12));
//! ```

/// The increment of SplitMix64: the golden ratio in 64-bit fixed point.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// A sequence of draws (SplitMix64) from which independent sequences can be derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Random(u64);

impl Random {
    /// The sequence of `seed`.
    pub fn new(seed: u64) -> Self {
        Random(mix(seed))
    }

    /// An independent sequence for a number: an id, a position or a round.
    #[inline]
    #[must_use]
    pub fn at(self, key: u64) -> Self {
        Random(mix(self.0 ^ mix(key.wrapping_add(STEP))))
    }

    /// An independent sequence for a name: a purpose or a textual id.
    #[must_use]
    pub fn named(self, name: impl AsRef<[u8]>) -> Self {
        Random(xxhash_rust::xxh3::xxh3_64_with_seed(name.as_ref(), self.0))
    }

    /// The next 64 uniform bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STEP);
        mix(self.0)
    }

    /// The next uniform draw from `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The next uniform draw from `0..bound`; 0 if `bound` is.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// The next draw from the standard normal distribution (Box-Muller).
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.unit()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.unit()).cos()
    }
}

/// The output function of SplitMix64: a bijection in which each bit depends on all others.
#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_zero_gives_the_published_splitmix_sequence() {
        let mut random = Random::new(0);
        assert_eq!([random.bits(), random.bits()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn draws_for_consecutive_keys_are_uniform() {
        let mut counts = [0; 10];
        for key in 0..20_000 {
            counts[Random::new(1).at(key).below(10)] += 1;
        }
        assert!(counts.iter().all(|count| (1850..2150).contains(count)), "{counts:?}");
    }

    #[test]
    fn normal_draws_have_zero_mean_and_unit_variance() {
        let mut random = Random::new(2).named("normal");
        let draws: Vec<f64> = (0..20_000).map(|_| random.normal()).collect();
        let moment = |power| draws.iter().map(|draw| draw.powi(power)).sum::<f64>() / 20_000.0;
        assert!(moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.03);
    }
}
