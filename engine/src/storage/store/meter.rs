//! Counts what this process moves to and from all stores.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static READ: AtomicU64 = AtomicU64::new(0);
static WRITTEN: AtomicU64 = AtomicU64::new(0);

/// The bytes of the objects that were opened, and of those that were stored.
pub(crate) fn bytes_moved() -> (u64, u64) {
    (READ.load(Relaxed), WRITTEN.load(Relaxed))
}

pub(super) fn count_read(bytes: u64) {
    READ.fetch_add(bytes, Relaxed);
}

pub(super) fn count_written(bytes: usize) {
    WRITTEN.fetch_add(bytes as u64, Relaxed);
}
