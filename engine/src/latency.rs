//! Histograms of durations, and their percentiles.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// Durations in microseconds, to three digits, up to about 19 hours.
#[derive(Clone)]
pub(crate) struct Latency(pub Histogram<u64>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Percentiles {
    pub count: u64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

/// The upper bounds of the buckets in `/metrics`, in seconds.
pub(crate) const BUCKET_BOUNDS: [f64; 18] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    120.0, 600.0, 3600.0,
];

/// How many durations were within each of those bounds.
pub(crate) type Buckets = [u64; BUCKET_BOUNDS.len()];

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new_with_max(1 << 36, 3).expect("the bounds are valid"))
    }
}

impl Latency {
    pub fn record(&mut self, elapsed: Duration) {
        self.0.saturating_record(elapsed.as_micros() as u64);
    }

    pub fn buckets(&self) -> Buckets {
        BUCKET_BOUNDS.map(|seconds| self.0.count_between(0, (seconds * 1e6) as u64))
    }

    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1e3;
        Percentiles {
            count: self.0.len(),
            mean_ms: self.0.mean() / 1e3,
            p50_ms: at(0.5),
            p90_ms: at(0.9),
            p99_ms: at(0.99),
            p999_ms: at(0.999),
            max_ms: at(1.0),
        }
    }
}

/// One row for each of `rows` that has measured anything.
pub(crate) fn table<'a>(rows: impl IntoIterator<Item = (&'a String, &'a Percentiles)>) -> String {
    let rows = rows.into_iter().filter(|(_, row)| row.count > 0).map(|(name, row)| {
        let times = [row.p50_ms, row.p90_ms, row.p99_ms, row.p999_ms, row.max_ms];
        let times = times.into_iter().map(|ms| format!("{ms:.2}"));
        [name.clone(), row.count.to_string()].into_iter().chain(times).collect()
    });
    crate::table(&["latency (ms)", "count", "p50", "p90", "p99", "p99.9", "max"], rows)
}
