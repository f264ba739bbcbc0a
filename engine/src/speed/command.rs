//! What worker 0 tells the other workers outside a dataflow.

use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::driver::EpochInput;
use crate::app::Limits;

/// The number names a run.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Command {
    /// Opens a run on a generation, which follows.
    Open(u64, OpenArguments),
    /// Handles an epoch of a blocking run.
    Step(u64, Box<EpochInput>),
    /// Drops a blocking run.
    Close(u64),
    Stop,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OpenArguments {
    pub erased: Vec<String>,
    pub limits: Limits,
}

impl Command {
    pub fn send_to_all(self, team: &mut Team) {
        team.scatter(Some(vec![self; team.peers()]));
    }
}
