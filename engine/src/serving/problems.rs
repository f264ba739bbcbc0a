//! What needs an operator's eye, for `problems` in the status.

use std::time::Duration;

use super::service::Serving;
use super::snapshot::Overview;
use crate::clock::{HOUR_MS, now_ms};
use crate::status::{Layer, Status};

/// With less room than this, a disk counts as full.
const FULL_BYTES: u64 = 1 << 20;
/// How long a refused write and a topic's rewind stay listed.
const WRITE_ERROR_AGE: Duration = Duration::from_secs(60);
const REWIND_AGE_MS: i64 = 24 * HOUR_MS;

impl Serving {
    pub(super) fn problems(&self, overview: &Overview) -> Vec<String> {
        let Overview {
            input_error,
            write_error,
            storage_error,
            batch,
            speed,
            releases,
            rewinds,
            ..
        } = overview;
        let damage = releases
            .entries
            .iter()
            .filter_map(|it| Some(format!("generation {}: {}", it.id, it.damaged.as_ref()?)));
        let write_error = write_error.iter().filter(|(_, when)| when.elapsed() < WRITE_ERROR_AGE);
        let rewinds = rewinds.iter().flat_map(|(topic, all)| {
            let recent = all.iter().filter(|it| it.noticed_ms > now_ms() - REWIND_AGE_MS);
            recent.map(|rewind| rewind.describe(topic))
        });
        let of_batch = [&batch.layer.upkeep_error, &batch.layer.store_fault, &batch.layer.outdated];
        let mut problems = Vec::new();
        for problem in (input_error.iter().chain(storage_error).cloned())
            .chain(of_batch.into_iter().flatten().cloned())
            .chain(damage)
            .chain(self.full_disk())
            .chain(write_error.map(|(cause, _)| format!("the last write was refused: {cause}")))
            .chain(rewinds)
            .chain(self.idle_keys())
            .chain(self.of_layer(batch))
            .chain(self.of_layer(speed))
            .chain(crate::faults::current().iter().map(|it| format!("the serving layer: {it}")))
        {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems
    }

    fn of_layer<L: Layer>(&self, status: &Status<L>) -> Vec<String> {
        let layer = format!("the {} layer", L::NAME);
        match status.updated_ms {
            _ if status.is_healthy(&self.deployment.store) => {
                status.faults.iter().map(|fault| format!("{layer}: {fault}")).collect()
            }
            // Oryx's own may be doing its work.
            0 if self.settings.for_oryx => Vec::new(),
            0 => vec![format!("{layer} has never reported; start it")],
            updated_ms => vec![format!(
                "{layer} has not reported for {} s; it has ended, is stuck or cannot write to storage",
                (now_ms() - updated_ms) / 1000
            )],
        }
    }

    fn idle_keys(&self) -> Option<String> {
        let has_keys = !self.state.definitions.read().keys.0.is_empty();
        (has_keys && self.settings.http.is_open()).then(|| crate::http::OPEN_SERVER.into())
    }

    fn full_disk(&self) -> Option<String> {
        let mut stores = self.deployment.folders().map(|(_, store)| store);
        let full = stores.find(|it| it.free_bytes().is_some_and(|free| free < FULL_BYTES))?;
        Some(format!("the disk of {} is full; free some space", full.shown("")))
    }
}
