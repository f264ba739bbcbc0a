//! Appends frames to the update topic on a thread of its own, so that no worker waits for a disk.
//! All that are waiting share an append.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Instant;

use crate::deployment::Deployment;
use crate::error::Result;
use crate::fail;
use crate::process::{spawn_vital, with_retries};
use crate::status::{Reporter, Speed};
use crate::topic::{Block, Position, Role};
use crate::updates::Base;

/// No epoch starts while more than this waits to be written.
const BACKLOG_BYTES: usize = 16 << 20;
/// An append takes in what is waiting, up to about this much.
const APPEND_BYTES: usize = 4 << 20;

/// The offset of a run's first message, once that is about to be written.
pub(super) type RunStart = Arc<OnceLock<u64>>;

/// Each takes effect after those before it.
pub(super) enum Write {
    Blocks(Vec<Block>, RunStart),
    /// Reports that the live run has written a frame up to this position, begun at this time.
    Reached(Position, Instant),
    /// Reports that the frames so far may name erased subjects.
    Erased,
    /// Reports the run that is now the live one.
    Promoted(Base, RunStart),
    /// Answers on the channel.
    Flush(Sender<()>),
}

impl Write {
    fn bytes(&self) -> usize {
        match self {
            Self::Blocks(blocks, _) => blocks.iter().map(Block::size).sum(),
            _ => 0,
        }
    }
}

pub(super) struct Writer {
    queue: Sender<Write>,
    backlog: Arc<AtomicUsize>,
}

impl Writer {
    /// It wakes the calling thread when it is no longer full.
    pub fn start(deployment: &Arc<Deployment>, reporter: &Arc<Reporter<Speed>>) -> Self {
        let ((queue, writes), backlog) = (channel(), Arc::<AtomicUsize>::default());
        let (deployment, reporter) = (deployment.clone(), reporter.clone());
        let appender =
            Appender { deployment, reporter, backlog: backlog.clone(), worker: thread::current() };
        spawn_vital("frames", move || appender.run(&writes));
        Self { queue, backlog }
    }

    pub fn send(&self, write: Write) {
        self.backlog.fetch_add(write.bytes(), Ordering::SeqCst);
        // The thread ends only with the process.
        _ = self.queue.send(write);
    }

    pub fn is_full(&self) -> bool {
        self.backlog.load(Ordering::SeqCst) > BACKLOG_BYTES
    }

    /// Waits until all is written.
    pub fn flush(&self) {
        let (sender, done) = channel();
        self.send(Write::Flush(sender));
        _ = done.recv();
    }
}

struct Appender {
    deployment: Arc<Deployment>,
    reporter: Arc<Reporter<Speed>>,
    backlog: Arc<AtomicUsize>,
    worker: Thread,
}

impl Appender {
    fn run(&self, queue: &Receiver<Write>) -> Result<()> {
        let mut end = 0;
        for first in queue {
            let (mut bytes, mut writes) = (first.bytes(), vec![first]);
            while bytes < APPEND_BYTES
                && let Ok(write) = queue.try_recv()
            {
                bytes += writes.push_mut(write).bytes();
            }
            end = self.append(&mut writes)?.unwrap_or(end);
            writes.into_iter().for_each(|write| self.report(write, end));
            if self.backlog.fetch_sub(bytes, Ordering::SeqCst) > BACKLOG_BYTES {
                self.worker.unpark();
            }
        }
        Ok(())
    }

    /// Returns the offset after the blocks, if there are any.
    fn append(&self, writes: &mut [Write]) -> Result<Option<u64>> {
        let (topic, mut all) = (|| self.deployment.topic(Role::Update), Vec::new());
        for write in writes {
            let Write::Blocks(blocks, start) = write else { continue };
            // Other layers' messages may fall among the run's, so its start is asked for beforehand.
            if start.get().is_none() {
                _ = start.set(with_retries(|| topic()?.bounds())?.end.get(0));
            }
            all.append(blocks);
        }
        if all.is_empty() {
            return Ok(None);
        }
        fail::point("before-frame");
        let end = with_retries(|| topic()?.append(all.clone()))?;
        fail::point("after-frame");
        Ok(Some(end.get(0)))
    }

    fn report(&self, write: Write, end: u64) {
        match write {
            Write::Reached(position, begun) => {
                self.reporter.with(|status| status.position = position);
                self.reporter.time("step", begun.elapsed());
            }
            Write::Promoted(base, start) => {
                self.reporter.with(|status| status.run = start.get().map(|&start| (base, start)));
            }
            Write::Erased => self.reporter.with(|status| status.erasures_end = end),
            Write::Flush(done) => _ = done.send(()),
            Write::Blocks(..) => {}
        }
    }
}
