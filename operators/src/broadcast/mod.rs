//! Broadcast variables: read-only values of which each process keeps one copy for all its workers.
#![allow(unsafe_code)]

mod dense;
mod settings;
mod stats;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Pod;
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use timely::worker::Worker;

use self::dense::Buffer;
pub use self::dense::Dense;
pub use self::settings::{BroadcastSettings, Transport};
pub use self::stats::BroadcastStats;
use crate::team::Shape;

/// One process's manager of broadcast variables. Clones share it.
#[derive(Clone)]
pub struct Broadcasts(Arc<Manager>);

struct Manager {
    shape: Shape,
    stats: BroadcastStats,
    next_id: AtomicU64,
    assembling: Mutex<HashMap<u64, Arc<Assembly>>>,
}

/// A worker's announcement of its part of a variable.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Offer {
    id: u64,
    len: usize,
}

pub(crate) struct Layout(Vec<Offer>);

impl Layout {
    pub fn of(offers: &[Offer]) -> Self {
        Self(offers.to_vec())
    }
}

type Waker = Box<dyn Fn() + Send>;

pub(crate) struct Assembly {
    buffer: Arc<Buffer>,
    missing: Mutex<(usize, Vec<Waker>)>,
}

impl Assembly {
    pub fn finished<P: Pod>(&self) -> Option<Dense<P>> {
        // SAFETY: every worker has written its part.
        (self.missing.lock().0 == 0).then(|| unsafe { Dense::sealed(Arc::clone(&self.buffer)) })
    }
}

impl Broadcasts {
    pub(crate) fn new(shape: Shape) -> Self {
        let (stats, next_id) = (BroadcastStats::new(), AtomicU64::new(0));
        Self(Arc::new(Manager { shape, stats, next_id, assembling: Mutex::default() }))
    }

    /// The manager of a worker that [`team::execute`](crate::team::execute) started.
    pub fn of(worker: &Worker) -> Self {
        worker.config().get::<Self>("broadcasts").expect("the worker belongs to a team").clone()
    }

    pub(crate) fn register(&self, config: &mut timely::WorkerConfig) {
        config.set("broadcasts".to_owned(), self.clone());
    }

    /// This process's counters, which another thread may keep and read.
    pub fn stats(&self) -> BroadcastStats {
        self.0.stats.clone()
    }

    pub(crate) fn shape(&self) -> Shape {
        self.0.shape
    }

    pub(crate) fn offer(&self, len: usize) -> Offer {
        Offer { id: self.0.next_id.fetch_add(1, Relaxed), len }
    }

    pub(crate) fn assemble(
        &self,
        Layout(offers): Layout,
        worker: usize,
        part: &[u8],
        wake: impl Fn() + Send + 'static,
    ) -> Arc<Assembly> {
        assert!(self.0.shape.is_local(worker));
        let start_of = |worker| offers[..worker].iter().map(|offer| offer.len).sum();
        let fresh = || {
            let buffer = Arc::new(Buffer::zeroed(start_of(offers.len())));
            Arc::new(Assembly { buffer, missing: Mutex::new((offers.len(), Vec::new())) })
        };
        let assembly =
            Arc::clone(self.0.assembling.lock().entry(offers[0].id).or_insert_with(fresh));
        // SAFETY: the range is this worker's, and nobody reads before all parts are in.
        unsafe { assembly.buffer.range_mut(start_of(worker)..start_of(worker + 1)) }
            .copy_from_slice(part);
        let mut missing = assembly.missing.lock();
        missing.0 -= 1;
        if missing.0 == 0 {
            self.0.assembling.lock().remove(&offers[0].id);
            missing.1.drain(..).for_each(|wake| wake());
        } else {
            missing.1.push(Box::new(wake));
        }
        drop(missing);
        assembly
    }
}
