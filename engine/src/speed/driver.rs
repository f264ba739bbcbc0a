//! How worker 0 runs an app's speed layer on all workers: it pushes epochs and collects their output.

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::app::{Epoch, EventBatch, Report};
use crate::error::Result;

/// One worker's share of an epoch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct EpochInput {
    pub worker: usize,
    pub epoch: Epoch,
    pub events: EventBatch,
    pub erased: Vec<String>,
}

/// Some or the last of the output of the oldest open epoch.
pub(super) struct EpochOutput {
    pub report: Report,
    pub closes_epoch: bool,
}

/// Worker 0's end of one run.
pub(super) trait Driver {
    /// Whether epochs may hold erasures. Otherwise a run knows only those that it opened with.
    fn takes_erasures(&self) -> bool;

    /// Starts the next epoch, from an input for each worker.
    fn push(&mut self, inputs: Vec<EpochInput>);

    /// The output that is ready, in the order of the epochs.
    fn collect(&mut self, team: &mut Team) -> Result<Vec<EpochOutput>>;

    /// Ends the run on every worker.
    fn close(self: Box<Self>, team: &mut Team);
}
