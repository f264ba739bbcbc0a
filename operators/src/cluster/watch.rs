//! Records the first failure of a process's team, and stops everything that could wait for ever.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{ClusterError, TeamConfig};

/// What all workers and connections of a process report to.
pub(crate) struct Watch {
    config: TeamConfig,
    pub bytes_sent: AtomicU64,
    /// Set once no worker of this process reads from its connections.
    pub workers_ended: OnceLock<()>,
    failure: Mutex<Option<ClusterError>>,
    stopped: AtomicBool,
    on_stop: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

/// The payload with which a worker unwinds after a failure elsewhere.
struct Stopped;

impl Watch {
    pub fn new(config: &TeamConfig) -> Self {
        let (bytes_sent, workers_ended, failure, stopped, on_stop) = Default::default();
        Self { config: config.clone(), bytes_sent, workers_ended, failure, stopped, on_stop }
    }

    pub fn name(&self, peer: usize) -> String {
        format!("process {peer} at {}", self.config.hosts[peer])
    }

    /// Reports that a connection to `peer` failed.
    pub fn lost(&self, peer: usize, error: &io::Error) {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("it was silent for {} s", self.config.heartbeat_timeout.as_secs())
            }
            io::ErrorKind::UnexpectedEof => "its connection closed".to_owned(),
            _ => error.to_string(),
        };
        self.fail(ClusterError::Lost { peer: self.name(peer), cause });
    }

    /// Keeps `error` and stops the team, unless it has stopped: later errors follow from the first.
    pub fn fail(&self, error: ClusterError) {
        let mut failure = self.failure.lock();
        if self.is_stopped() {
            return;
        }
        if let ClusterError::Lost { .. } = error {
            // The team must stop even if the hook panics, which has then been printed.
            _ = panic::catch_unwind(AssertUnwindSafe(|| (self.config.on_peer_lost)(&error)));
        }
        *failure = Some(error);
        self.stop();
    }

    pub fn take_failure(&self) -> Option<ClusterError> {
        self.failure.lock().take()
    }

    /// Runs the actions given to [`on_stop`](Self::on_stop).
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        let actions = std::mem::take(&mut *self.on_stop.lock());
        actions.into_iter().for_each(|action| action());
    }

    /// Has `action` run when the team stops, or now if it has.
    pub fn on_stop(&self, action: impl FnOnce() + Send + 'static) {
        self.on_stop.lock().push(Box::new(action));
        if self.is_stopped() {
            self.stop();
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    /// Unwinds the calling worker if the team has stopped. Unlike a panic, this prints nothing.
    pub fn unwind_if_stopped(&self) {
        if self.is_stopped() {
            panic::resume_unwind(Box::new(Stopped));
        }
    }
}
