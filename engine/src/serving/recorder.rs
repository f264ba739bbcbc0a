//! Holds back the lists that experiments have shown, so that no read waits for the control topic.

use std::time::Duration;

use parking_lot::Mutex;

use crate::control::{self, Change, Shown, State};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::faults::Fault;

/// A crash loses the lists of about this long.
const INTERVAL: Duration = Duration::from_millis(500);
/// While the topic is away, lists beyond these are not recorded.
const MOST_WAITING: usize = 200_000;

#[derive(Default)]
pub(super) struct Recorder {
    waiting: Mutex<Vec<Shown>>,
    /// Held until what was taken from `waiting` is stored.
    storing: Mutex<()>,
}

impl Recorder {
    pub fn add(&self, shown: Shown) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MOST_WAITING {
            waiting.push(shown);
        }
    }

    /// Stores what is new in the waiting lists. After an error they wait on.
    pub fn flush(&self, deployment: &Deployment, state: &State) -> Result<()> {
        let _storing = self.storing.lock();
        let mut lists = std::mem::take(&mut *self.waiting.lock());
        let exposures = state.exposures.read();
        lists.retain_mut(|shown| exposures.retain_unrecorded(shown));
        drop(exposures);
        let changes = Vec::from_iter(lists.into_iter().map(Change::Shown));
        let outcome = control::store(deployment, &changes);
        for change in changes.into_iter().filter(|_| outcome.is_err()) {
            if let Change::Shown(shown) = change {
                self.add(shown);
            }
        }
        outcome.map(drop)
    }

    pub fn keep_flushing(&self, deployment: &Deployment, state: &State) -> Result<()> {
        let mut fault = Fault::default();
        loop {
            std::thread::sleep(INTERVAL);
            let flushed = self.flush(deployment, state);
            fault.track(
                flushed.map_err(|error| format!("cannot record what experiments show: {error}")),
            );
        }
    }
}
