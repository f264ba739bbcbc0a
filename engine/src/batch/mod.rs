//! The batch layer. Worker 0 decides when to build, and all workers build. A thread beside them
//! archives and trims.

mod background;
mod build;
mod canary;
mod changes;
mod copier;
mod evaluate;
mod feed;
mod history;
mod leader;
mod merged;
mod schedule;
mod segments;
mod task;
mod traffic;
mod upkeep;

use std::path::Path;

pub(crate) use self::evaluate::evaluate;
pub(crate) use self::history::{HistoryEnd, read_history};
use self::leader::Leader;
pub(crate) use self::schedule::Settings;
use self::task::Task;
use crate::app::Registered;
use crate::cluster::{Dataflow, Membership};
use crate::error::Result;
use crate::{Config, shared_storage};

/// Runs until the process is told to stop. A build is due unless one has begun since `build_since_ms`.
pub(crate) fn run(
    config: &Config,
    dir: &Path,
    app: &Registered,
    membership: &Membership,
    build_since_ms: Option<i64>,
    stays_up: bool,
) -> Result<()> {
    membership.execute(config, app, Dataflow::Batch, |team, config, plugin| {
        let settings = Settings::read(config, plugin.hyperparameters())?;
        let deployment = shared_storage::deployment(team, config, dir)?;
        if !team.is_leader() {
            task::follow(team, plugin, &deployment, &settings.selection);
            return Ok(());
        }
        Leader::start(team, config, deployment, plugin, &settings, build_since_ms, stays_up)?
            .run(team)?;
        Task::Stop.send_to_all(team);
        Ok(())
    })
}
