//! Starts the layers as children, restarts one that dies or falls silent, and takes them along when it goes.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::args::{Layer, LogFormat};
use super::launch::Launch;
use crate::error::{
    EXIT_FAILURE, EXIT_FENCED, EXIT_PANIC, EXIT_PEER_ABSENT, EXIT_USAGE, Error, Result,
};
use crate::restarts::Restarts;
use crate::{Config, ConfigError};

const STOP_TIMEOUT: Duration = Duration::from_millis(2500);
/// A layer that has lived this long was stable, and its earlier deaths are forgotten.
const STABLE_AGE: Duration = Duration::from_secs(3);
/// A command that is to end gives up on a layer after so many early deaths in a row.
const MOST_DEATHS: u32 = 8;
/// A longer gap between polls adds only this to a layer's silence: it may have been paused too.
const MAX_POLL_GAP: Duration = Duration::from_millis(500);
/// The most that is kept of a layer's last error message.
const MOST_CAUSE_BYTES: usize = 2000;
/// On Linux, the running program, even after its file was replaced or deleted.
const RUNNING_PROGRAM: &str = "/proc/self/exe";

pub(super) struct Supervisor {
    /// The program's path at the start.
    program: PathBuf,
    silence_timeout: Duration,
    last_poll: Instant,
    launch: Launch,
    log_format: LogFormat,
    /// Process 0 has ended the run. One layer's clean exit shows that; the other may lose its peer.
    is_done: bool,
    layers: Vec<Supervised>,
    restarts: Restarts,
}

struct Supervised {
    layer: Layer,
    child: Option<Running>,
    /// When it started, or when it is to.
    start: Instant,
    deaths: u32,
}

struct Running {
    process: Child,
    /// Its standard input, over which its heartbeats come back as zeros, and any last error as text.
    link: UnixStream,
    silence: Duration,
    /// Why it ends, once it has said so or was killed.
    cause: Vec<u8>,
}

impl Running {
    /// How long it has been silent, given that `elapsed` has passed since the last call.
    fn listen(&mut self, elapsed: Duration) -> Duration {
        let mut heard = Vec::new();
        // The link does not block, so this fails once it has read all that there is.
        _ = self.link.read_to_end(&mut heard);
        self.cause.extend(heard.iter().filter(|&&byte| byte != 0));
        self.cause.truncate(MOST_CAUSE_BYTES);
        self.silence = if heard.is_empty() { self.silence + elapsed } else { Duration::ZERO };
        self.silence
    }

    fn cause_of_end(&mut self, status: ExitStatus) -> String {
        self.listen(Duration::ZERO);
        match String::from_utf8_lossy(&self.cause).lines().next() {
            Some(cause) => cause.to_owned(),
            None if status.signal() == Some(signal_hook::consts::SIGKILL) => {
                "it was killed (SIGKILL), by somebody or for lack of memory".into()
            }
            None if status.code() == Some(EXIT_PANIC.into()) => {
                "it met a fault in the program; the log says where".into()
            }
            None => format!("it ended with {status}"),
        }
    }
}

/// How long a layer may be silent before it is killed.
pub(super) fn silence_timeout(config: &Config) -> Result<Duration, ConfigError> {
    let rule = "must be 3 or more";
    let seconds: u32 = config.checked("supervisor.silence-timeout-sec", rule, |it| *it >= 3)?;
    Ok(Duration::from_secs(seconds.into()))
}

impl Supervisor {
    pub fn new(launch: Launch, log_format: LogFormat, program: PathBuf) -> Result<Self> {
        let layers = [Layer::Batch, Layer::Speed, Layer::Serving];
        let layers = &layers[..if launch.membership.process == 0 { 3 } else { 2 }];
        let supervised =
            |&layer| Supervised { layer, child: None, start: Instant::now(), deaths: 0 };
        Ok(Self {
            silence_timeout: silence_timeout(&launch.config)?,
            last_poll: Instant::now(),
            is_done: false,
            layers: layers.iter().map(supervised).collect(),
            restarts: Restarts::begin(&launch.dir),
            program,
            launch,
            log_format,
        })
    }

    /// Starts or restarts layers, and kills silent ones. Fails only if a restart would not help.
    pub fn poll(&mut self) -> Result<()> {
        let Launch { ref membership, stays_up, .. } = self.launch;
        // Only process 0 ends a run, and its answers go on whatever becomes of its peers.
        let is_follower = membership.process > 0;
        let outlasts_peers = stays_up && !is_follower && !membership.hosts.is_empty();
        let elapsed =
            std::mem::replace(&mut self.last_poll, Instant::now()).elapsed().min(MAX_POLL_GAP);
        for supervised in &mut self.layers {
            let Some(child) = &mut supervised.child else {
                if supervised.start <= Instant::now() {
                    match spawn(&self.program, supervised.layer, &self.launch, self.log_format) {
                        Ok(child) => supervised.child = Some(child),
                        // Memory or processes may be short, which must not end the other layers.
                        Err(error) if stays_up => {
                            tracing::warn!("{error}; trying again");
                            supervised.start = Instant::now() + STABLE_AGE;
                        }
                        Err(error) => return Err(error),
                    }
                }
                continue;
            };
            let Some(status) = child.process.try_wait().map_err(Error::io("watch a layer"))? else {
                // It may hold a lock that the others wait for.
                if child.listen(elapsed) > self.silence_timeout {
                    let seconds = std::mem::take(&mut child.silence).as_secs();
                    tracing::warn!(
                        "the {} layer has been silent for {seconds} s",
                        supervised.layer.name()
                    );
                    child.cause = format!("it was silent for {seconds} s").into();
                    _ = child.process.kill();
                }
                continue;
            };
            let cause = child.cause_of_end(status);
            supervised.child = None;
            supervised.deaths =
                if supervised.start.elapsed() > STABLE_AGE { 0 } else { supervised.deaths + 1 };
            let (layer, code) = (supervised.layer.name(), status.code().map(|code| code as u8));
            match code {
                _ if crate::process::is_stopping() => return Ok(()),
                Some(0) if is_follower && !stays_up => {
                    self.is_done = true;
                    return Ok(());
                }
                Some(EXIT_USAGE | EXIT_PEER_ABSENT)
                    if outlasts_peers && supervised.layer != Layer::Serving => {}
                Some(code @ (EXIT_USAGE | EXIT_FENCED | EXIT_PEER_ABSENT)) => {
                    return Err(Error::Layer { layer, code });
                }
                _ if !stays_up && supervised.deaths >= MOST_DEATHS => {
                    return Err(Error::Layer { layer, code: code.unwrap_or(EXIT_FAILURE) });
                }
                _ => {}
            }
            tracing::warn!("the {layer} layer ended ({status}); starting it again");
            self.restarts.note(&self.launch.dir, layer, cause);
            supervised.start =
                Instant::now() + Duration::from_millis(20 << supervised.deaths.min(7));
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The summed proportional set size of all processes, in which shared pages count once. It
    /// is 0 where the system does not tell.
    pub fn memory_bytes(&self) -> u64 {
        let children = self
            .layers
            .iter()
            .filter_map(|supervised| Some(supervised.child.as_ref()?.process.id()));
        let size = |pid| {
            let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            text.lines()
                .find_map(|line| line.strip_prefix("Pss:"))?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        };
        children.chain([std::process::id()]).filter_map(size).sum::<u64>() * 1024
    }
}

fn spawn(program: &Path, layer: Layer, launch: &Launch, log_format: LogFormat) -> Result<Running> {
    let start = || {
        let format = if log_format == LogFormat::Json { "json" } else { "text" };
        let (mut link, other_end) = UnixStream::pair()?;
        let process = Command::new(same_version(program))
            .arg0(program)
            .args(["supervised", layer.name(), "--log-format", format])
            .stdin(OwnedFd::from(other_end))
            .spawn()?;
        // A child that is dead or stuck already is noticed like any other.
        link.set_write_timeout(Some(STOP_TIMEOUT))?;
        _ = writeln!(link, "{}", serde_json::to_string(launch)?);
        link.set_nonblocking(true)?;
        Ok(Running { process, link, silence: Duration::ZERO, cause: Vec::new() })
    };
    start().map_err(Error::io(format!("start the {} layer", layer.name())))
}

/// `program`, unless an upgrade has replaced it: the layers of one server must be of one version.
fn same_version(program: &Path) -> &Path {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    let running = Path::new(RUNNING_PROGRAM);
    if identity(running).is_some_and(|it| Some(it) != identity(program)) {
        running
    } else {
        program
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Dropping a link asks its layer to end.
        let children =
            self.layers.iter_mut().filter_map(|supervised| Some(supervised.child.take()?.process));
        let children = Vec::from_iter(children);
        let asked = Instant::now();
        for mut child in children {
            while matches!(child.try_wait(), Ok(None)) && asked.elapsed() < STOP_TIMEOUT {
                std::thread::sleep(Duration::from_millis(2));
            }
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
