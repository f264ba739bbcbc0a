//! Starts the layers as children, restarts one that dies, and takes them along when it goes.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::args::{Layer, LogFormat};
use super::layer::Launch;
use crate::error::{EXIT_FAILURE, EXIT_FENCED, EXIT_PEER_ABSENT, EXIT_USAGE, Error, Result};

const STOP_PATIENCE: Duration = Duration::from_millis(2500);
/// A layer that has lived this long was sound, and its earlier deaths are forgotten.
const SOUND_AGE: Duration = Duration::from_secs(3);
/// A command that is to end gives up on a layer after so many early deaths in a row.
const MOST_DEATHS: u32 = 8;

pub(super) struct Supervisor {
    launch: Launch,
    log_format: LogFormat,
    /// Process 0 has ended the run. One layer's word is enough: the other's may be cut off.
    is_dismissed: bool,
    wards: Vec<Ward>,
}

struct Ward {
    layer: Layer,
    child: Option<Child>,
    /// When it started, or when it is to.
    start: Instant,
    deaths: u32,
}

impl Supervisor {
    pub fn new(launch: Launch, log_format: LogFormat) -> Self {
        let layers = [Layer::Batch, Layer::Speed, Layer::Serving];
        let layers = &layers[..if launch.membership.process == 0 { 3 } else { 2 }];
        let ward = |&layer| Ward { layer, child: None, start: Instant::now(), deaths: 0 };
        Self { launch, log_format, is_dismissed: false, wards: layers.iter().map(ward).collect() }
    }

    /// Starts what is due. An error is one that a restart cannot mend.
    pub fn tend(&mut self) -> Result<()> {
        let Launch { ref membership, stays_up, .. } = self.launch;
        // Only process 0 ends a run, and its answers go on whatever becomes of its peers.
        let is_follower = membership.process > 0;
        let outlasts_peers = stays_up && !is_follower && !membership.hosts.is_empty();
        for ward in &mut self.wards {
            let Some(child) = &mut ward.child else {
                if ward.start <= Instant::now() {
                    ward.child = Some(spawn(ward.layer, &self.launch, self.log_format)?);
                }
                continue;
            };
            let Some(status) = child.try_wait().map_err(Error::io("watch a layer"))? else {
                continue;
            };
            ward.child = None;
            ward.deaths = if ward.start.elapsed() > SOUND_AGE { 0 } else { ward.deaths + 1 };
            let (layer, code) = (ward.layer.name(), status.code().map(|code| code as u8));
            match code {
                _ if crate::process::is_stopping() => return Ok(()),
                Some(0) if is_follower && !stays_up => {
                    self.is_dismissed = true;
                    return Ok(());
                }
                Some(EXIT_USAGE | EXIT_PEER_ABSENT)
                    if outlasts_peers && ward.layer != Layer::Serving => {}
                Some(code @ (EXIT_USAGE | EXIT_FENCED | EXIT_PEER_ABSENT)) => {
                    return Err(Error::Layer { layer, code });
                }
                _ if !stays_up && ward.deaths >= MOST_DEATHS => {
                    return Err(Error::Layer { layer, code: code.unwrap_or(EXIT_FAILURE) });
                }
                _ => {}
            }
            tracing::warn!("the {layer} layer ended ({status}); starting it again");
            ward.start = Instant::now() + Duration::from_millis(20 << ward.deaths.min(7));
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.is_dismissed
    }

    /// The summed proportional set size of all processes, in which shared pages count once. It
    /// is 0 where the system does not tell.
    pub fn memory_bytes(&self) -> u64 {
        let children = self.wards.iter().filter_map(|ward| ward.child.as_ref().map(Child::id));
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

fn spawn(layer: Layer, launch: &Launch, log_format: LogFormat) -> Result<Child> {
    let start = || {
        let format = if log_format == LogFormat::Json { "json" } else { "text" };
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command
            .args(["supervised", layer.name(), "--log-format", format])
            .stdin(Stdio::piped())
            .spawn()?;
        // A child that is dead already is noticed like any other.
        _ = writeln!(
            child.stdin.as_mut().expect("it is piped"),
            "{}",
            serde_json::to_string(launch)?
        );
        Ok(child)
    };
    start().map_err(Error::io(format!("start the {} layer", layer.name())))
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let mut children: Vec<_> =
            self.wards.iter_mut().filter_map(|ward| ward.child.take()).collect();
        children.iter_mut().for_each(|child| drop(child.stdin.take()));
        let asked = Instant::now();
        for mut child in children {
            while matches!(child.try_wait(), Ok(None)) && asked.elapsed() < STOP_PATIENCE {
                std::thread::sleep(Duration::from_millis(2));
            }
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
