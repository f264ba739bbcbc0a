//! A team of timely workers, in one process or several, and the collectives that they call
//! together.
//!
//! Set-up steps use the blocking collectives of [`Team`]. Training is a dataflow: [`Team::launch`]
//! installs it, [`repeat`] makes the loop, and the operators of [`Collectives`] move the model and
//! the partial sums.
//!
//! ```
//! use std::ops::ControlFlow::{Break, Continue};
//! use std::rc::Rc;
//! use operators::team::{self, Collectives, TeamConfig};
//!
//! // Finds the mean of all workers' rows by gradient descent.
//! let means = team::execute(TeamConfig::threads(3), |team| {
//!     let rows = Rc::new(vec![team.index() as f64; 10]);
//!     let fit = team.launch("Mean", |scope| {
//!         team::repeat(scope, 0.0, |means| {
//!             means
//!                 .kernel("Gradient", move |_round, mean: f64| {
//!                     (mean, rows.iter().map(|row| row - mean).sum::<f64>())
//!                 })
//!                 .all_reduce(|sum, part| sum.1 += part.1)
//!                 .kernel("Step", |&round, (mean, gradient)| {
//!                     let mean = mean + gradient / 60.0;
//!                     if round < 40 { Continue(mean) } else { Break(mean) }
//!                 })
//!         })
//!     });
//!     team.wait(fit)
//! })?;
//! assert!(means.iter().all(|mean| (mean - 1.0).abs() < 1e-9));
//! # Ok::<(), team::ClusterError>(())
//! ```

mod collectives;
mod config;
mod error;
mod execute;
mod mesh;
mod pending;
mod post;
mod profile;
mod streams;
#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::worker::Worker;

pub use self::config::{PeerLostHook, TeamConfig};
pub use self::error::{ClusterError, PEER_LOST_EXIT_CODE};
pub use self::execute::execute;
pub(crate) use self::mesh::{MAX_STRANGERS, Mesh};
pub use self::pending::Pending;
pub use self::profile::{OperatorTime, Profile, WorkerProfile};
pub use self::streams::{AllGather, AllToAll, Collectives, repeat};
use crate::broadcast::Broadcasts;

/// A value that can travel between workers. Nothing is serialised inside one process.
pub trait Wire: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Wire for T {}

/// One worker's view of the team.
///
/// Every worker must call the same collectives and launch the same dataflows in the same order.
/// A worker that waits in a collective uses no CPU, and goes on stepping its dataflows.
pub struct Team {
    worker: Worker,
    post: post::Post,
    broadcasts: Broadcasts,
    watch: std::sync::Arc<mesh::Watch>,
    recorder: profile::Recorder,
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
    fn step_until<T>(&mut self, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            if let Some(value) = ready(self) {
                return value;
            }
            self.worker.step_or_park(None);
        }
    }
}

/// How workers are spread over processes, seen from one process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub process: usize,
    pub processes: usize,
    /// Workers in each process.
    pub workers: usize,
}

impl Shape {
    pub fn process_of(self, worker: usize) -> usize {
        worker / self.workers
    }

    pub fn is_local(self, worker: usize) -> bool {
        self.process_of(worker) == self.process
    }
}
