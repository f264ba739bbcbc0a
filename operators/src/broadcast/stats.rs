//! Counters that any thread can read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hdrhistogram::Histogram;
use parking_lot::Mutex;

/// One process's broadcast counters. Clones share them.
#[derive(Clone)]
pub struct BroadcastStats(pub(super) Arc<Counters>);

pub(super) struct Counters {
    pub bytes_sent: AtomicU64,
    pub damaged_blocks: AtomicU64,
    pub live_variables: AtomicU64,
    pub fetch_micros: Mutex<Histogram<u64>>,
}

impl BroadcastStats {
    pub(super) fn new() -> Self {
        Self(Arc::new(Counters {
            bytes_sent: AtomicU64::new(0),
            damaged_blocks: AtomicU64::new(0),
            live_variables: AtomicU64::new(0),
            fetch_micros: Mutex::new(
                Histogram::new_with_max(1 << 36, 3).expect("the bounds are valid"),
            ),
        }))
    }

    /// Bytes of blocks that this process has sent to others.
    pub fn bytes_sent(&self) -> u64 {
        self.0.bytes_sent.load(Relaxed)
    }

    /// Blocks that failed their checksum here, and were fetched again.
    pub fn damaged_blocks(&self) -> u64 {
        self.0.damaged_blocks.load(Relaxed)
    }

    /// Variables that this process holds.
    pub fn live_variables(&self) -> u64 {
        self.0.live_variables.load(Relaxed)
    }

    /// For each variable, the microseconds from its announcement until this process had all of it.
    pub fn fetch_micros(&self) -> Histogram<u64> {
        self.0.fetch_micros.lock().clone()
    }
}
