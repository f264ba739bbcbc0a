//! The table of one process's variables, and what it does on each message.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;

use hashbrown::HashMap;
use parking_lot::Mutex;
use timely::worker::Worker;

use super::assembly::Assembly;
use super::header::{Header, Kind};
use super::{BroadcastStats, Dense, Offer, Ticket};
use crate::cluster::{BroadcastSettings, Shape};

/// One process's manager of broadcast variables. Clones share it.
#[derive(Clone)]
pub struct Broadcasts(pub(super) Arc<Manager>);

pub(super) struct Manager {
    pub shape: Shape,
    pub settings: BroadcastSettings,
    pub stats: BroadcastStats,
    pub transport: Box<dyn RunningTransport>,
    /// The queue of the side channel to each other process.
    pub side_channels: Vec<Option<Sender<Message>>>,
    pub next_id: AtomicU64,
    pub entries: Mutex<HashMap<u64, Entry>>,
    /// The team has failed, so no more blocks will come.
    pub abandoned: AtomicBool,
}

type Waker = Box<dyn Fn() + Send>;

/// Lives from the first message about a variable until every process has released it.
#[derive(Default)]
pub(super) struct Entry {
    copy: Option<Arc<Assembly>>,
    /// Requests for blocks that are not here yet.
    waiting: Vec<Request>,
    wakers: Vec<Waker>,
    closed_workers: usize,
    released_processes: usize,
    unpersisted: bool,
    destroyed: bool,
}

#[derive(Clone, Copy)]
struct Request {
    process: usize,
    block: u32,
    by_transport: bool,
}

/// What a worker finds when it looks for a variable.
pub(super) enum Found {
    Whole(Arc<Assembly>, Dense<u8>),
    Coming,
    Destroyed,
}

/// A transport at work in one process.
pub(super) trait RunningTransport: Send + Sync {
    /// Starts to fetch `blocks`, whose sources are other processes.
    fn fetch(&self, manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>);

    /// `blocks`, of which this process is the source, are in place.
    fn publish(&self, _manager: &Manager, _copy: &Assembly, _blocks: Vec<u32>) {}

    /// Answers a request that this transport brought.
    fn answer(&self, manager: &Manager, process: usize, message: Message) {
        manager.send(process, message);
    }

    /// Nobody will ask for this variable again.
    fn forget(&self, _variable: u64) {}

    /// Called once, when the manager exists.
    fn attach(&self, _manager: &Arc<Manager>) {}

    /// Called while each worker builds its standing dataflow.
    fn install(&self, _manager: &Arc<Manager>, _scope: timely::dataflow::Scope<'_, u64>) {}

    /// The team has ended.
    fn close(&self) {}
}

/// Something to send. A block is read from its variable's buffer only when its turn comes.
pub(super) enum Message {
    Signal(Header),
    Block(Arc<Assembly>, u32),
}

impl Message {
    pub fn write(&self, manager: &Manager, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Signal(header) => header.write(out),
            Self::Block(copy, block) => {
                let sent = copy.send(*block, manager.settings.compress, out)?;
                manager.stats.0.bytes_sent.fetch_add(sent, Relaxed);
                Ok(())
            }
        }
    }
}

impl Broadcasts {
    /// The manager of a worker that [`team::execute`](crate::team::execute) started.
    ///
    /// # Panics
    /// On any other worker. The [operators](crate::collectives) need no manager there.
    pub fn of(worker: &Worker) -> Self {
        Self::try_of(worker).expect("the worker belongs to a team")
    }

    pub(crate) fn try_of(worker: &Worker) -> Option<Self> {
        worker.config().get::<Self>("broadcasts").cloned()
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

    /// Announces `len` bytes that a worker of this process will contribute.
    pub(crate) fn offer(&self, len: usize) -> Offer {
        let process = self.0.shape.process;
        Offer { id: (process as u64) << 48 | self.0.next_id.fetch_add(1, Relaxed), process, len }
    }
}

impl Manager {
    /// Adds a variable that was created in this process.
    pub fn adopt(&self, assembly: Assembly) {
        let assembly = Arc::new(assembly);
        self.change(assembly.id, |entry| entry.copy = Some(Arc::clone(&assembly)));
        self.transport.publish(self, &assembly, assembly.numbers(|_| true));
    }

    /// Starts to fetch the variable if need be. While it is coming, `wake` is kept for its arrival.
    pub fn find(&self, ticket: &Ticket, wake: Option<Waker>) -> Found {
        let mut fresh = None;
        let found = self.change(ticket.id(), |entry| {
            if entry.destroyed {
                return Found::Destroyed;
            }
            let copy = entry.copy.get_or_insert_with(|| {
                let copy = Arc::new(Assembly::new(ticket, self.settings.block_size, None));
                fresh = Some((Arc::clone(&copy), entry.unpersisted));
                copy
            });
            let whole = copy.whole().map(|bytes| Found::Whole(Arc::clone(copy), bytes));
            if whole.is_none() && self.abandoned.load(Relaxed) {
                return Found::Destroyed;
            }
            entry.wakers.extend(wake.filter(|_| whole.is_none()));
            whole.unwrap_or(Found::Coming)
        });
        if let Some((copy, again)) = fresh {
            let remote = copy.numbers(|block| block.source != self.shape.process);
            match again {
                true => remote.into_iter().for_each(|block| self.ask_source(&copy, block)),
                false => self.transport.fetch(self, &copy, remote),
            }
        }
        found
    }

    pub fn contribute(&self, ticket: &Ticket, part: usize, bytes: &[u8]) {
        self.find(ticket, None);
        let Some(copy) = self.copy(ticket.id()) else { return };
        copy.contribute(part, bytes);
        self.transport.publish(self, &copy, copy.numbers(|block| block.part == part));
        self.progressed(&copy);
    }

    /// Drops a whole copy of which this process is not a source.
    pub fn unpersist(&self, ticket: &Ticket) {
        self.change(ticket.id(), |entry| {
            let is_source = ticket.0.iter().any(|offer| offer.process == self.shape.process);
            let dropped = entry.copy.take_if(|copy| !is_source && copy.whole().is_some());
            entry.unpersisted |= dropped.is_some();
        });
    }

    /// Does what `kind` says to the variable here and in every other process.
    pub fn announce(&self, kind: Kind, id: u64) {
        let header = Header::signal(kind, id, 0);
        (0..self.shape.processes).for_each(|process| self.send(process, Message::Signal(header)));
        self.retire(header);
    }

    /// Ends every wait for a variable that has not arrived.
    pub fn abandon(&self) {
        let mut entries = self.entries.lock();
        self.abandoned.store(true, Relaxed);
        entries.values_mut().flat_map(|entry| entry.wakers.drain(..)).for_each(|wake| wake());
    }

    /// One worker has dropped its last handle.
    pub fn close(&self, id: u64) {
        let closed = self.change(id, |entry| {
            entry.closed_workers += 1;
            entry.closed_workers
        });
        if closed == self.shape.workers {
            self.announce(Kind::Release, id);
        }
    }

    /// Queues a message on a side channel. If the channel has closed, its thread has reported why.
    pub fn send(&self, process: usize, message: Message) {
        if let Some(queue) = &self.side_channels[process] {
            _ = queue.send(message);
        }
    }

    pub fn ask_source(&self, copy: &Assembly, block: u32) {
        if let Some(wanted) = copy.blocks.get(block as usize) {
            self.send(wanted.source, Message::Signal(Header::signal(Kind::Want, copy.id, block)));
        }
    }

    /// Reads one message of `process`, acts on it, and returns its header.
    pub fn receive(
        &self,
        process: usize,
        by_transport: bool,
        source: &mut impl Read,
    ) -> io::Result<Header> {
        let header = Header::read(source)?;
        let Header { kind, variable, block, .. } = header;
        match kind {
            Kind::Ping | Kind::Bye => {}
            Kind::Release | Kind::Destroy => self.retire(header),
            Kind::Want => self.change(variable, |entry| {
                entry.waiting.push(Request { process, block, by_transport });
            }),
            Kind::Lack => self.copy(variable).iter().for_each(|copy| self.ask_source(copy, block)),
            Kind::Plain | Kind::Compressed => {
                let mut body = source.take(header.length.into());
                if let Some(copy) = self.copy(variable) {
                    copy.receive(header, &mut body)?;
                    self.check_arrival(&copy, block, process);
                }
                io::copy(&mut body, &mut io::sink())?;
            }
        }
        Ok(header)
    }

    fn check_arrival(&self, copy: &Assembly, block: u32, sender: usize) {
        if copy.has(block) {
            return self.progressed(copy);
        }
        tracing::warn!("process {sender} sent a damaged broadcast block; fetching it again");
        self.stats.0.damaged_blocks.fetch_add(1, Relaxed);
        self.ask_source(copy, block);
    }

    fn progressed(&self, copy: &Assembly) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(&copy.id) else { return };
        let is_fetched = copy.blocks.iter().any(|block| block.source != self.shape.process);
        if is_fetched && copy.whole().is_some() {
            let micros = copy.started.elapsed().as_micros() as u64;
            self.stats.0.fetch_micros.lock().saturating_record(micros);
        }
        self.settle(copy.id, entry);
    }

    fn retire(&self, header: Header) {
        let released = self.change(header.variable, |entry| {
            entry.released_processes += usize::from(header.kind == Kind::Release);
            entry.destroyed |= header.kind == Kind::Destroy;
            entry.copy.take_if(|_| entry.destroyed);
            entry.released_processes
        });
        if header.kind == Kind::Destroy || released == self.shape.processes {
            self.transport.forget(header.variable);
        }
    }

    fn copy(&self, id: u64) -> Option<Arc<Assembly>> {
        self.entries.lock().get(&id)?.copy.clone()
    }

    /// Changes an entry, creating it if need be, then answers requests and frees it if released.
    fn change<T>(&self, id: u64, change: impl FnOnce(&mut Entry) -> T) -> T {
        let mut entries = self.entries.lock();
        let entry = entries.entry(id).or_default();
        let result = change(entry);
        self.settle(id, entry);
        if entry.released_processes == self.shape.processes {
            entries.remove(&id);
        }
        let live = entries.values().filter(|entry| entry.copy.is_some()).count();
        self.stats.0.live_variables.store(live as u64, Relaxed);
        result
    }

    /// Answers the requests that can be answered, and wakes the workers once there is an outcome.
    fn settle(&self, id: u64, entry: &mut Entry) {
        entry.waiting.retain(|&Request { process, block, by_transport }| {
            let answer = match &entry.copy {
                Some(copy) if copy.has(block) => Message::Block(Arc::clone(copy), block),
                _ if entry.unpersisted => Message::Signal(Header::signal(Kind::Lack, id, block)),
                _ => return !entry.destroyed,
            };
            match by_transport {
                true => self.transport.answer(self, process, answer),
                false => self.send(process, answer),
            }
            false
        });
        if entry.destroyed || entry.copy.as_ref().is_some_and(|copy| copy.whole().is_some()) {
            entry.wakers.drain(..).for_each(|wake| wake());
        }
    }
}
