//! One layer as a process: started by hand, or by a supervisor.

use std::io::{BufRead, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::args::{Layer, Options};
use super::context::{Context, find_app};
use super::launch::Launch;
use crate::app::Registered;
use crate::cluster::Membership;
use crate::error::{Error, Result};
use crate::{batch, memory, process, serving, speed};

const GRACE: Duration = Duration::from_millis(1500);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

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

pub(super) fn run_alone(mut context: Context, options: &Options, layer: Layer) -> Result<()> {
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
    match layer {
        _ if membership.process > 0 => {}
        // A server must come up, and show the outage in its status.
        Layer::Serving => context.recall().or_else(|error| match error.is_transient() {
            true => {
                tracing::warn!(
                    "starting without the newest generation's settings, so restart this server \
                     if the table has gained columns: {error}"
                );
                context.recall_from(None)
            }
            false => Err(error),
        })?,
        Layer::Batch | Layer::Speed => process::with_retries(|| context.recall())?,
    }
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
    let link = std::io::stdin().as_fd().try_clone_to_owned();
    let link = UnixStream::from(link.map_err(Error::io("reach the supervisor"))?);
    let link = process::SUPERVISOR.get_or_init(|| link);
    std::thread::spawn(|| {
        _ = send_heartbeats(link);
        process::stop();
    });
    run(find_app(apps, &launch.config)?, &launch, layer, true)
}

/// Shows the supervisor that this process runs. The link closes when that ends, however it does.
fn send_heartbeats(mut link: &UnixStream) -> std::io::Result<()> {
    link.set_read_timeout(Some(HEARTBEAT_INTERVAL))?;
    link.set_write_timeout(Some(HEARTBEAT_INTERVAL))?;
    loop {
        _ = link.write(&[0]);
        match link.read(&mut [0]) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            ended => return ended.map(drop),
        }
    }
}

fn run(app: &Registered, launch: &Launch, layer: Layer, is_supervised: bool) -> Result<()> {
    let Launch { config, dir, membership, build_since_ms, stays_up } = launch;
    if *stays_up && matches!(layer, Layer::Batch) {
        _ = rustix::process::nice(15);
    }
    match layer {
        _ if membership.hosts.is_empty() => {}
        Layer::Batch => memory::release_at_once(),
        Layer::Speed | Layer::Serving => memory::release_each_second(),
    }
    match layer {
        Layer::Batch => batch::run(config, dir, app, membership, *build_since_ms, *stays_up),
        Layer::Speed => speed::run(config, dir, app, membership),
        Layer::Serving => {
            serving::run(config, dir, (app.configure)(config)?, is_supervised, speed::follow_input)
        }
    }
}
