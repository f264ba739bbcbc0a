//! An event in a build, with numbers for its ids.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The bits of a sequence number that lie in the stamp. No memory holds 2⁴⁷ events.
const HIGH_BITS: u32 = 15;
/// That leaves times up to the year 6429. Only old input has later ones, since they are not capped.
const LATEST_MS: i64 = i64::MAX >> (HIGH_BITS + 1);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Event<X = ()> {
    pub user: u32,
    pub item: u32,
    /// NaN deletes the pair.
    pub strength: f32,
    /// The low bits of the sequence number.
    low: u32,
    /// From the top: the time, the rest of the sequence number, and the mark.
    stamp: i64,
    /// Whatever else the app keeps.
    pub extra: X,
}

/// What an event's `extra` must be.
pub(crate) trait Extra:
    Copy + Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<X: Copy + Default + Serialize + DeserializeOwned + Send + Sync + 'static> Extra for X {}

impl<X> Event<X> {
    /// One that has no user and no item yet. The app gives the mark its meaning.
    #[inline]
    pub fn new(strength: f32, time_ms: i64, sequence: u64, is_marked: bool, extra: X) -> Self {
        let order = time_ms.clamp(-LATEST_MS, LATEST_MS) << HIGH_BITS | (sequence >> 32) as i64;
        let stamp = order << 1 | i64::from(is_marked);
        Self { user: 0, item: 0, strength, low: sequence as u32, stamp, extra }
    }

    #[inline]
    pub fn time_ms(&self) -> i64 {
        self.stamp >> (HIGH_BITS + 1)
    }

    #[inline]
    pub fn sequence(&self) -> u64 {
        ((self.stamp as u64 >> 1) % (1 << HIGH_BITS)) << 32 | u64::from(self.low)
    }

    #[inline]
    pub fn is_marked(&self) -> bool {
        self.stamp & 1 == 1
    }

    /// Orders events by time, and then by sequence number.
    #[inline]
    pub fn order(&self) -> (i64, u32) {
        (self.stamp >> 1, self.low)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_past_2_to_the_32_keep_their_numbers_and_their_order() {
        let sequences = [0, u32::MAX.into(), 1 << 32, 10_000_000_000, (1 << 47) - 1];
        let all =
            [-5, 0, 1_700_000_000_000].into_iter().flat_map(|time| sequences.map(|it| (time, it)));
        let events = Vec::from_iter(
            all.clone().map(|(time, it)| Event::new(1.0, time, it, it % 2 == 0, ())),
        );
        assert!(events.iter().map(|it| (it.time_ms(), it.sequence())).eq(all));
        assert!(events.iter().all(|it| it.is_marked() == (it.sequence() % 2 == 0)));
        assert!(events.windows(2).all(|pair| pair[0].order() < pair[1].order()));
        assert_eq!(size_of::<Event>(), 24);
    }
}
