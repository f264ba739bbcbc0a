//! One worker of a team.

use timely::worker::Worker;

use super::messages::Messenger;
use super::profile::Recorder;
use crate::broadcast::Broadcasts;
use crate::cluster::Watch;

/// One worker's view of the team.
///
/// Every worker must call the same collectives and launch the same dataflows in the same order.
/// A worker that waits in a collective uses no CPU, and goes on stepping its dataflows.
pub struct Team {
    pub(super) worker: Worker,
    pub(super) messenger: Messenger,
    pub(super) broadcasts: Broadcasts,
    pub(super) watch: std::sync::Arc<Watch>,
    pub(super) recorder: Recorder,
}

impl Team {
    /// This worker's number among all workers of all processes.
    pub fn index(&self) -> usize {
        self.worker.index()
    }

    /// The number of workers in all processes.
    pub fn peers(&self) -> usize {
        self.worker.peers()
    }

    /// The number of this worker's process.
    pub fn process(&self) -> usize {
        self.broadcasts.shape().process
    }

    /// The number of processes.
    pub fn processes(&self) -> usize {
        self.broadcasts.shape().processes
    }

    /// The numbers of the workers in this worker's process.
    pub fn process_workers(&self) -> std::ops::Range<usize> {
        let workers = self.broadcasts.shape().workers;
        self.process() * workers..(self.process() + 1) * workers
    }

    /// This worker's number among those of its process.
    pub fn index_in_process(&self) -> usize {
        self.index() - self.process_workers().start
    }

    /// This worker's part of the numbers below `count`, when all workers get about as many.
    pub fn even_share(&self, count: usize) -> std::ops::Range<usize> {
        let start = |worker: usize| count * worker / self.peers();
        start(self.index())..start(self.index() + 1)
    }

    /// Whether this is worker 0.
    pub fn is_leader(&self) -> bool {
        self.index() == 0
    }

    /// The timely worker. It always has one dataflow installed, which carries the collectives, so
    /// wait on a probe rather than for `step` to return `false`.
    pub fn worker(&mut self) -> &mut Worker {
        &mut self.worker
    }

    /// This process's manager of broadcast variables.
    pub fn broadcasts(&self) -> &Broadcasts {
        &self.broadcasts
    }

    /// The bytes that this process has sent over timely's connections. Blocks of variables are
    /// among them only with [`Transport::Direct`](crate::broadcast::Transport::Direct).
    pub fn dataflow_bytes_sent(&self) -> u64 {
        self.watch.bytes_sent.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Steps the worker, parking when it is idle, until `ready` yields a value.
    pub(super) fn step_until<T>(&mut self, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            let value = ready(self);
            // Checked second, since a failure also ends the wait for a variable.
            self.watch.unwind_if_stopped();
            if let Some(value) = value {
                return value;
            }
            self.worker.step_or_park(None);
        }
    }
}
