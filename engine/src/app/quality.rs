//! Live quality: how well the model predicts events before it learns from them.

use std::time::{Duration, Instant};

/// Scores a sample of live events before they are learnt from.
pub struct Quality {
    /// The share to score now: 0 during a replay.
    pub(crate) sample_rate: f64,
    owed: f64,
    /// Scoring rests until then, so that it takes a bounded share of the worker's time.
    resting_until: Instant,
    sum: f64,
    count: u64,
}

impl Quality {
    /// Scoring may take one part in this many of the time, after a burst of [`Self::BURST`].
    const TIME_SHARE: u32 = 30;
    const BURST: Duration = Duration::from_millis(100);

    pub(crate) fn new() -> Self {
        Self { sample_rate: 0.0, owed: 0.0, resting_until: Instant::now(), sum: 0.0, count: 0 }
    }

    /// The sum and the number of the scores since the last call.
    pub(crate) fn take(&mut self) -> (f64, u64) {
        (std::mem::take(&mut self.sum), std::mem::take(&mut self.count))
    }

    /// Offers one event: `measure` runs only if it is sampled, and may return `None` for an event
    /// that cannot be scored.
    pub fn score(&mut self, measure: impl FnOnce() -> Option<f64>) {
        self.owed += self.sample_rate;
        if self.owed < 1.0 {
            return;
        }
        self.owed -= 1.0;
        let start = Instant::now();
        if self.resting_until > start + Self::BURST {
            return;
        }
        if let Some(value) = measure().filter(|value| value.is_finite()) {
            self.sum += value;
            self.count += 1;
        }
        self.resting_until = self.resting_until.max(start) + start.elapsed() * Self::TIME_SHARE;
    }
}
