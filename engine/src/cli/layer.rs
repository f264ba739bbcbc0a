//! One layer as a process: started by hand, or by a supervisor.

use std::io::BufRead;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::args::{Layer, Options};
use super::context::{Context, find_app};
use crate::app::Registered;
use crate::cluster::Membership;
use crate::error::{Error, Result};
use crate::{Config, batch, process, serving, speed};

const GRACE: Duration = Duration::from_millis(1500);

/// All that a layer needs. It goes through a pipe, so no secret is on a command line.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Launch {
    pub config: Config,
    pub dir: PathBuf,
    pub membership: Membership,
    pub build_since_ms: Option<i64>,
    /// Whether the command goes on after its build. Builds then yield the cores to its clients.
    pub stays_up: bool,
}

impl Options {
    pub fn membership(&self) -> Result<Membership> {
        Ok(Membership::new(
            self.workers,
            self.processes,
            self.process,
            self.hostfile.as_deref(),
            self.profile,
        )?)
    }
}

pub(super) fn run_alone(context: &Context, options: &Options, layer: Layer) -> Result<()> {
    let membership = options.membership()?;
    let mut _lock = None;
    if membership.process == 0 {
        context.plugin()?;
        let deployment = context.deployment()?;
        let is_embedded =
            crate::topic::Role::ALL.iter().any(|&role| deployment.address(role).is_embedded());
        _lock = is_embedded.then(|| context.lock(true)).transpose()?;
    }
    process::stop_on_signal(GRACE, || 0)?;
    let launch = Launch {
        config: context.config.clone(),
        dir: context.dir.clone(),
        membership,
        build_since_ms: None,
        stays_up: true,
    };
    run(context.app()?, &launch, layer, false)
}

pub(super) fn run_supervised(apps: &[Registered], layer: Layer) -> Result<()> {
    let line = std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
    let launch: Launch = serde_json::from_str(&line)
        .map_err(|_| Error::usage("only a supervisor may use this command"))?;
    process::stop_on_signal(GRACE, || 0)?;
    // The pipe closes when the supervisor ends, however it does.
    std::thread::spawn(|| {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        process::stop();
    });
    run(find_app(apps, &launch.config)?, &launch, layer, true)
}

fn run(app: &Registered, launch: &Launch, layer: Layer, is_supervised: bool) -> Result<()> {
    let Launch { config, dir, membership, build_since_ms, stays_up } = launch;
    if *stays_up && matches!(layer, Layer::Batch) {
        _ = rustix::process::nice(15);
    }
    match layer {
        Layer::Batch => batch::run(config, dir, app, membership, *build_since_ms),
        Layer::Speed => speed::run(config, dir, app, membership),
        Layer::Serving => serving::run(config, dir, (app.configure)(config)?, is_supervised),
    }
}
