//! What a team needs to know before it starts.

use std::sync::Arc;
use std::time::Duration;

use super::{BroadcastSettings, ClusterError, Shape};

/// Reports the loss of a peer. The team stops when it returns.
pub type PeerLostHook = Arc<dyn Fn(&ClusterError) + Send + Sync>;

/// The size of a team, and how its processes find and check each other.
#[derive(Clone)]
pub struct TeamConfig {
    /// Workers in each process.
    pub workers: usize,
    /// This process's place in `hosts`.
    pub process: usize,
    /// One `host:port` for each process. A single process needs none.
    pub hosts: Vec<String>,
    /// Names and values that must be equal in all processes: version, app, layer, settings.
    pub identity: Vec<(String, String)>,
    /// What peers must prove that they know, and the key of [`Encryption`](super::Encryption).
    /// Required unless all hosts are on loopback. Make it long and random.
    pub secret: Option<String>,
    /// How long to wait for the other processes to start.
    pub connect_timeout: Duration,
    /// How long a peer may be silent before it counts as lost.
    pub heartbeat_timeout: Duration,
    /// How large values travel between processes.
    pub broadcast: BroadcastSettings,
    /// Whether to record what [`Team::profile`](crate::team::Team::profile) reports.
    pub profile: bool,
    /// Called once, as soon as a peer is lost, even while all workers are busy. The team then stops,
    /// and [`execute`](crate::team::execute) returns the same error. The default logs it.
    pub on_peer_lost: PeerLostHook,
}

impl TeamConfig {
    /// A team of `workers` threads in this process alone.
    pub fn threads(workers: usize) -> Self {
        Self {
            workers,
            process: 0,
            hosts: Vec::new(),
            identity: Vec::new(),
            secret: None,
            connect_timeout: Duration::from_secs(120),
            heartbeat_timeout: Duration::from_secs(20),
            broadcast: BroadcastSettings::default(),
            profile: false,
            on_peer_lost: Arc::new(|error| {
                if tracing::enabled!(tracing::Level::ERROR) {
                    tracing::error!("{error}");
                } else {
                    eprintln!("error: {error}");
                }
            }),
        }
    }

    pub(crate) fn shape(&self) -> Result<Shape, ClusterError> {
        let Self { workers, process, .. } = *self;
        let processes = self.hosts.len().max(1);
        if workers == 0 {
            return Err(ClusterError::NoWorkers);
        }
        if process >= processes {
            return Err(ClusterError::NoSuchProcess { process, processes });
        }
        Ok(Shape { process, processes, workers })
    }
}
