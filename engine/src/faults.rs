//! What is wrong in this process right now. Each layer shows these in its status.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A fault that passes sooner than this is not reported.
const LASTING: Duration = Duration::from_secs(1);

static NEXT_ID: AtomicU64 = AtomicU64::new(0);
/// By id: when each began, and its latest message.
static FAULTS: Mutex<BTreeMap<u64, (Instant, String)>> = Mutex::new(BTreeMap::new());

/// The fault of one task, if it has one. Dropping it clears it.
#[derive(Default)]
pub(crate) struct Fault(Option<u64>);

impl Fault {
    /// Says what is wrong. The log hears of it once until it is cleared.
    pub fn raise(&mut self, cause: impl Display) {
        let id = *self.0.get_or_insert_with(|| {
            tracing::warn!("{cause}; trying again until it works");
            NEXT_ID.fetch_add(1, Ordering::Relaxed)
        });
        let mut faults = FAULTS.lock();
        faults.entry(id).or_insert_with(|| (Instant::now(), String::new())).1 = cause.to_string();
    }

    pub fn clear(&mut self) {
        if let Some(id) = self.0.take() {
            FAULTS.lock().remove(&id);
        }
    }

    /// Raises or clears it, by how the task's latest attempt went.
    pub fn track<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|cause| self.raise(cause)).inspect(|_| self.clear()).ok()
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The messages of the faults that have lasted, each once.
pub(crate) fn current() -> Vec<String> {
    let faults = FAULTS.lock();
    let lasting = faults.values().filter(|(since, _)| since.elapsed() >= LASTING);
    let mut messages = Vec::from_iter(lasting.map(|(_, message)| message.clone()));
    messages.sort();
    messages.dedup();
    messages
}
