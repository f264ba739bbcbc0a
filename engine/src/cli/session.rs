//! An app command: ingest, start the layers, and then serve or report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde_json::Value;

use super::args::{AppArgs, Options};
use super::client::{Client, block_on};
use super::context::Context;
use super::first_file;
use super::ingest::{Ingested, Inputs, ingest};
use super::launch::Launch;
use super::source::progress_bar;
use super::supervisor::Supervisor;
use crate::app::Registered;
use crate::clock::now_ms;
use crate::cluster::Dataflow;
use crate::config::Origin;
use crate::deployment::Deployment;
use crate::error::{EXIT_INTERRUPTED, Error, Result};
use crate::serving::URL_FILE;
use crate::status::{self, Batch, BuildReport, Status};
use crate::{Overlay, Setting, process};

const TICK: Duration = Duration::from_millis(5);
/// After this long, a server's layers are polled less often.
const STARTING: Duration = Duration::from_secs(3);
const SERVING_TICK: Duration = Duration::from_millis(250);
/// Reading a process's memory map costs it time, so it is not done at every tick.
const MEMORY_INTERVAL: Duration = Duration::from_millis(100);

/// How many of a sample's last lines go through the speed layer.
const LIVE_LINES: usize = 20;

pub(super) struct Session {
    /// First, so that the layers end before their folder goes.
    supervisor: Supervisor,
    pub deployment: Arc<Deployment>,
    pub started: Instant,
    pub ingest_time: Duration,
    pub ingested: Ingested,
    /// The route to which the rest of a sample is to be sent, and those lines.
    pub live_lines: (&'static str, Vec<&'static str>),
    pub peak_memory_bytes: u64,
    pub is_follower: bool,
    build_since_ms: Option<i64>,
    measured: Instant,
    bar: Option<ProgressBar>,
    _lock: Option<std::fs::File>,
    _temporary: Option<tempfile::TempDir>,
}

impl Session {
    pub fn start(
        apps: &[Registered],
        options: &Options,
        app: &str,
        args: &AppArgs,
    ) -> Result<Self> {
        let (started, membership) = (Instant::now(), options.membership()?);
        let program = std::env::current_exe().map_err(Error::io("find this program"))?;
        let is_follower = membership.process > 0;
        let is_sample = args.sample || args.files.is_empty() && !args.serve && !is_follower;
        if let Some(dir) = options.dir.as_ref().filter(|_| is_sample && !args.sample) {
            let dir = dir.display();
            tracing::warn!(
                "the sample does not use --dir; to work on {dir}, give a FILE or --serve"
            );
        }
        let is_temporary = is_sample || is_follower || options.dir.is_none() && !args.serve;
        let temporary = is_temporary.then(temporary_folder).transpose()?;
        let temporary_path = temporary.as_ref().map(|folder| folder.path().to_owned());
        let options =
            &Options { dir: temporary_path.clone().or(options.dir.clone()), ..options.clone() };
        let mut context = Context::open(apps, options, Some(app), false)?;
        let info = &context.app()?.info;
        if is_sample {
            confine_to_folder(&mut context, info.sample_settings);
        }
        if !args.serve {
            context.config.overlay(&private_server(), &Origin::CommandLine);
        }
        membership.team_config(&context.config, Dataflow::Batch)?;
        super::supervisor::silence_timeout(&context.config)?;
        stop_on_signal(temporary_path, args.serve)?;

        let (mut lock, mut ingested, mut live_lines) = (None, Ingested::default(), Vec::new());
        if !is_follower {
            crate::serving::Settings::read(&context.config)?;
            lock = Some(context.lock(false)?);
            let mut inputs = Inputs::open(&context, options, args)?;
            if is_sample {
                tracing::info!(
                    "using the bundled {app} sample, in a temporary folder; give a FILE to use your own data"
                );
                let mut lines: Vec<_> = info.sample.lines().collect();
                live_lines = lines.split_off(
                    lines.len() - if args.serve { 0 } else { LIVE_LINES.min(lines.len() / 3) },
                );
                inputs.add_sample(info, live_lines.len(), &context.dir)?;
            }
            ingested = match !is_sample && first_file::is_awaited(&context, options, args)? {
                true => first_file::receive(&mut context, options, args)?,
                false => ingest(&mut context, &inputs, args)?,
            };
            _ = std::fs::remove_file(context.dir.join(URL_FILE));
        }
        if !membership.hosts.is_empty() {
            crate::memory::release_each_second();
        }
        let build_since_ms = (ingested.calls_for_build || !args.serve).then(now_ms);
        let deployment = context.deployment()?;
        let launch = Launch {
            config: context.config,
            dir: context.dir,
            membership,
            build_since_ms,
            stays_up: args.serve,
        };
        Ok(Self {
            supervisor: Supervisor::new(launch, options.log_format, program)?,
            ingest_time: started.elapsed(),
            live_lines: (info.add_route, live_lines),
            deployment,
            started,
            ingested,
            is_follower,
            build_since_ms,
            peak_memory_bytes: 0,
            measured: started,
            bar: None,
            _lock: lock,
            _temporary: temporary,
        })
    }

    pub fn stay_up(&mut self) -> Result<()> {
        let (mut last_check, mut shown_ms) = (Instant::now(), now_ms());
        while !process::is_stopping() && !self.supervisor.is_done() {
            self.supervisor.poll()?;
            let intervals = if self.bar.is_some() { 1 } else { 3 };
            if !self.is_follower
                && last_check.elapsed() > intervals * status::interval(&self.deployment.store)
            {
                last_check = Instant::now();
                if let Some(build) = self.watch_batch().filter(|build| build.finished_ms > shown_ms)
                {
                    shown_ms = build.finished_ms;
                    // A server outlives whoever read its output.
                    _ = super::output::print(
                        &(crate::tuning::table(&build.candidates)
                            + &build.profile.unwrap_or_default()),
                    );
                }
            }
            std::thread::sleep(if self.started.elapsed() < STARTING {
                4 * TICK
            } else {
                SERVING_TICK
            });
        }
        Ok(())
    }

    /// Shows the progress of a build, and returns the last one's report.
    fn watch_batch(&mut self) -> Option<BuildReport> {
        let status = Status::<Batch>::read(&self.deployment.store).layer;
        self.bar = status.building.map(|building| {
            let bar = self.bar.take().unwrap_or_else(|| progress_bar(1000, String::new()));
            bar.set_message(building.stage);
            bar.set_position((building.progress * 1000.0) as u64);
            bar
        });
        status.last_build
    }

    /// Keeps the layers running until `poll` yields.
    fn until<T>(&mut self, mut poll: impl FnMut(&mut Self) -> Option<T>) -> Result<T> {
        loop {
            if process::is_stopping() {
                return Err(Error::Interrupted);
            }
            self.supervisor.poll()?;
            let outcome = poll(self);
            if outcome.is_some() || self.measured.elapsed() > MEMORY_INTERVAL {
                self.peak_memory_bytes = self.peak_memory_bytes.max(self.supervisor.memory_bytes());
                self.measured = Instant::now();
            }
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
            std::thread::sleep(TICK.max(status::interval(&self.deployment.store) / 100));
        }
    }

    /// Waits until this command's build is served, and returns its report and the server's address.
    pub fn await_model(&mut self) -> Result<(BuildReport, String)> {
        let since_ms = self.build_since_ms.unwrap_or(0);
        let build = self
            .until(|session| session.watch_batch().filter(|build| build.started_ms >= since_ms))?;
        self.bar = None;
        if let Some(cause) = build.failure() {
            super::output::print(&crate::tuning::table(&build.candidates))?;
            return Err(Error::Refused(format!("no model was published: {cause}")));
        }
        let url = self.until(|session| {
            let url = std::fs::read_to_string(session.deployment.dir.join(URL_FILE)).ok()?;
            let status: Value =
                block_on(async { Client::new(&url, None)?.json("/admin/status").await }).ok()?;
            let is_served =
                status["generation"].as_u64() >= build.generation || status["held"] == true;
            (is_served && status["ready"] == true).then_some(url)
        })?;
        Ok((build, url))
    }
}

pub(super) fn temporary_folder() -> Result<tempfile::TempDir> {
    let folder = tempfile::Builder::new().prefix("gemsbok-").tempdir();
    folder.map_err(Error::io("make a temporary folder"))
}

pub(super) fn stop_on_signal(temporary: Option<PathBuf>, is_server: bool) -> Result<()> {
    process::stop_on_signal(Duration::from_secs(3), move || {
        temporary.iter().for_each(|folder| _ = std::fs::remove_dir_all(folder));
        if is_server { 0 } else { EXIT_INTERRUPTED }
    })
}

fn overlay(settings: &[(&str, Option<&str>)]) -> Overlay {
    let setting =
        |value: Option<&str>| value.map_or(Setting::Unset, |text| Setting::Text(text.to_owned()));
    settings.iter().map(|&(key, value)| (key.to_owned(), setting(value))).collect()
}

/// Keeps a sample or an evaluation out of whatever topics and storage the settings name.
pub(super) fn confine_to_folder(context: &mut Context, needed: &[(&str, &str)]) {
    let needed = needed.iter().map(|&(key, value)| (key.trim_start_matches("oryx."), Some(value)));
    let mut settings: Vec<_> = needed.filter(|(key, _)| !context.config.is_given(key)).collect();
    settings.extend([
        ("input-topic.broker", Some("embedded")),
        ("update-topic.broker", Some("embedded")),
    ]);
    let unset = ["input-topic.start", "batch.storage.data-dir", "batch.storage.model-dir"];
    settings.extend(unset.map(|key| (key, None)));
    context.config.overlay(&overlay(&settings), &Origin::Inferred);
}

/// A command that ends by itself serves only itself, on a free port of loopback.
fn private_server() -> Overlay {
    let set = [("host", "127.0.0.1"), ("port", "0"), ("read-only", "false"), ("context-path", "/")];
    let unset = [
        "user-name",
        "password",
        "bearer-token",
        "certificate-file",
        "key-file",
        "keystore-file",
        "keystore-password",
    ];
    let all: Vec<_> = set
        .map(|(key, value)| (key, Some(value)))
        .into_iter()
        .chain(unset.map(|key| (key, None)))
        .collect();
    overlay(&all).into_iter().map(|(key, value)| (format!("serving.api.{key}"), value)).collect()
}
