//! What worker 0 has all workers do, and the life of the other workers.

use std::sync::Arc;

use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::build::{BuildStart, build};
use super::traffic::Meter;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::tuning::ModelSelection;
use crate::{AppError, Artifacts, Generation, shared_storage};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Task {
    Build(BuildStart),
    /// Copies a generation without these subjects.
    Redact(Vec<String>),
    Stop,
}

impl Task {
    pub fn send_to_all(self, team: &mut Team) {
        team.scatter(Some(vec![self; team.peers()]));
    }
}

/// Works until worker 0 says stop. A failure is ignored here, since worker 0 reports it.
pub(super) fn follow(
    team: &mut Team,
    plugin: &Arc<dyn Plugin>,
    deployment: &Arc<Deployment>,
    selection: &ModelSelection,
) {
    loop {
        match team.scatter(None) {
            Task::Build(start) => {
                let meter = Meter::start(team);
                _ = build(team, plugin, deployment, selection, start, None);
                meter.gather(team);
                team.profile();
            }
            Task::Redact(subjects) => _ = redact(team, &**plugin, deployment, &subjects, None),
            Task::Stop => return,
        }
    }
}

/// A collective. Worker 0 has the generation, and the draft of its copy.
pub(super) fn redact(
    team: &mut Team,
    plugin: &dyn Plugin,
    deployment: &Deployment,
    subjects: &[String],
    leader: Option<(Generation, &mut Artifacts)>,
) -> Result<(), AppError> {
    let (generation, out) = leader.unzip();
    let generation = shared_storage::share(team, Some(deployment), generation)?;
    shared_storage::write(team, deployment, out, |team, shards| {
        plugin.redact(team, &generation, subjects, shards)
    })
}
