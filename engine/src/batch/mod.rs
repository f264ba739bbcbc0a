//! The batch layer. Worker 0 decides when to build, and all workers build. A thread beside them
//! archives and trims.

mod background;
mod build;
mod canary;
mod changes;
mod copier;
mod evaluate;
mod feed;
mod leader;
mod merged;
mod schedule;
mod upkeep;

use std::path::Path;

pub(crate) use self::evaluate::evaluate;
pub(crate) use self::feed::{HistoryEnd, read_history};
use self::leader::Leader;
pub(crate) use self::schedule::Settings;
use crate::Config;
use crate::app::Registered;
use crate::cluster::{Dataflow, Membership};
use crate::error::Result;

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
        if team.is_leader() {
            Leader::start(team, config, dir, plugin, &settings, build_since_ms, stays_up)?
                .run(team)?;
            team.scatter(Some(vec![None::<build::BuildStart>; team.peers()]));
            return Ok(());
        }
        while let Some(start) = team.scatter(None) {
            // Worker 0 reports what went wrong.
            _ = build::build(team, &**plugin, &settings.selection, start, None);
            team.profile();
        }
        Ok(())
    })
}
