//! The speed layer. A run is one dataflow over all workers, whose source and sink are on worker 0.

mod base_model;
mod blocking;
mod command;
mod dataflow;
mod driver;
mod frames;
mod leader;
mod private;
mod run;
mod runs;
mod settings;
mod source;
mod watch;
mod worker;
mod writer;

use std::path::Path;

use self::command::Command;
use self::leader::Leader;
pub(crate) use self::private::{follow_input, replay};
pub(crate) use self::settings::Settings;
use crate::app::Registered;
use crate::cluster::{Dataflow, Membership};
use crate::error::Result;
use crate::{Config, shared_storage};

/// Runs until the process is told to stop.
pub(crate) fn run(
    config: &Config,
    dir: &Path,
    app: &Registered,
    membership: &Membership,
) -> Result<()> {
    membership.execute(config, app, Dataflow::Speed, |team, config, plugin| {
        let deployment = shared_storage::deployment(team, config, dir)?;
        if !team.is_leader() {
            worker::follow(team, &**plugin, &deployment);
            return Ok(());
        }
        Leader::start(team, plugin, deployment, Settings::read(config)?)?.run()?;
        Command::Stop.send_to_all(team);
        Ok(())
    })
}
