//! The speed layer. A run is one dataflow over all workers, whose source and sink are on worker 0.

mod base_model;
mod blocking;
mod command;
mod dataflow;
mod driver;
mod frames;
mod leader;
mod run;
mod runs;
mod settings;
mod source;
mod watch;
mod worker;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use operators::team::{Team, TeamConfig};

use self::base_model::BaseModel;
use self::command::Command;
use self::leader::Leader;
use self::run::{Pace, Run};
pub(crate) use self::settings::Settings;
use crate::Config;
use crate::app::{Plugin, Registered};
use crate::cluster::{Dataflow, Membership};
use crate::control::{Commands, Erasures};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::models::Opened;
use crate::topic::{Block, Role};

/// Runs until the process is told to stop.
pub(crate) fn run(
    config: &Config,
    dir: &Path,
    app: &Registered,
    membership: &Membership,
) -> Result<()> {
    membership.execute(config, app, Dataflow::Speed, |team, config, plugin| {
        if !team.is_leader() {
            worker::follow(team, &**plugin);
            return Ok(());
        }
        Leader::start(team, plugin, Deployment::new(config, dir)?, Settings::read(config)?)?
            .run()?;
        Command::Stop.send_to_all(team);
        Ok(())
    })
}

/// The one frame that brings `opened` up to the end of the input. It writes nothing.
pub(crate) fn replay(
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    opened: &Opened,
    workers: usize,
) -> Result<Vec<Block>> {
    let mut erasures = Erasures::new(plugin);
    Commands::new(deployment, false).catch_up(&mut |commands| {
        watch::erasures_among(commands).for_each(|(offset, it)| erasures.add(offset, it));
    })?;
    // A run would wait for a broker that is away.
    deployment.topic(Role::Input)?.bounds()?;
    let model = BaseModel::of(0, opened.clone());
    let frames = operators::team::execute(TeamConfig::threads(workers), |team| {
        if !team.is_leader() {
            worker::follow(team, &**plugin);
            return Ok(Vec::new());
        }
        let model = (&model, Default::default());
        let run = Run::open(team, &**plugin, deployment, model, (&erasures, 0), None);
        let frame = run.and_then(|run| first_frame(team, run));
        Command::Stop.send_to_all(team);
        frame
    })?;
    frames.into_iter().next().expect("a team has a worker")
}

fn first_frame(team: &mut Team, mut run: Run) -> Result<Vec<Block>> {
    let mut frame = Vec::new();
    loop {
        let (has_fed, parts) = (run.feed(Pace::Alone { sample_rate: 0.0 })?, run.collect(team)?);
        let has_worked = has_fed || parts.is_some();
        for part in parts.into_iter().flatten() {
            frame.extend(part.blocks);
            if part.end.is_some() {
                return Ok(frame);
            }
        }
        if run.is_rewound() {
            return Err(Error::Refused(
                "the input topic went back meanwhile; run the command again".into(),
            ));
        }
        team.worker().step_or_park(has_worked.then_some(Duration::ZERO));
    }
}
