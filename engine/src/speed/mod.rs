//! The speed layer. Worker 0 reads the input and writes the frames; all workers learn.

mod crew;
mod leader;
mod run;
mod watch;

use std::path::Path;
use std::sync::Arc;

use operators::team::TeamConfig;

use self::crew::{Crew, Order};
use self::leader::Leader;
use self::run::{Run, Source};
use crate::app::{Plugin, Registered};
use crate::cluster::{Dataflow, Membership};
use crate::control::{Command, Commands, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::models::Opened;
use crate::topic::{Block, Role};
use crate::{Config, ConfigError};

/// The settings under `oryx.speed`.
pub(crate) struct Settings {
    sample_rate: f64,
    window_ms: i64,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let window: u32 =
            config.checked("speed.quality.window-sec", "must be above 0", |it| *it > 0)?;
        let sample_rate =
            config.checked("speed.quality.sample-rate", "must be from 0 to 1", |it| {
                (0.0..=1.0).contains(it)
            })?;
        Ok(Self { sample_rate, window_ms: i64::from(window) * 1000 })
    }
}

/// Runs until the process is told to stop.
pub(crate) fn run(
    config: &Config,
    dir: &Path,
    app: &Registered,
    membership: &Membership,
) -> Result<()> {
    membership.execute(config, app, Dataflow::Speed, |team, config, plugin| {
        let mut crew = Crew::new(team, plugin);
        if !crew.team.is_leader() {
            return crew.follow();
        }
        Leader::start(&mut crew, Deployment::new(config, dir)?, Settings::read(config)?)?.run()?;
        crew.order_all(Order::Stop, None).map(drop)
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
    Commands::new(deployment, false)
        .catch_up(&mut |commands| note_erasures(&mut erasures, commands))?;
    // A run would wait for a broker that is away.
    deployment.topic(Role::Input)?.bounds()?;
    let frames = operators::team::execute(TeamConfig::threads(workers), |team| {
        let mut crew = Crew::new(team, plugin);
        if !crew.team.is_leader() {
            return crew.follow().map(|()| Vec::new());
        }
        let mut lead = || {
            let mut run = Run::open(
                &mut crew,
                deployment,
                &Source::of(0, opened.clone()),
                &erasures,
                Default::default(),
                0,
            )?;
            while !run.position().covers(&run.input_end) {
                run.replay(&mut crew)?;
            }
            run.first_frame(&mut crew, false, None).map(|(_, blocks)| blocks)
        };
        let frame = lead();
        crew.order_all(Order::Stop, None).and(frame)
    })?;
    frames.into_iter().next().expect("a team has a worker")
}

fn note_erasures(erasures: &mut Erasures, commands: Vec<(u64, Command)>) {
    for (offset, command) in commands {
        if let Command::Erase(erasure) = command {
            erasures.add(offset, erasure);
        }
    }
}
