//! Reads a run's input ahead on a thread of its own, so that worker 0 never waits for a topic.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::process::{spawn_vital, with_retries};
use crate::topic::{Block, Position};

/// Blocks are cut to about this size, which is the smallest epoch of a replay.
pub(super) const CHUNK_BYTES: usize = 1 << 14;
const CHUNKS_AHEAD: usize = 256;
/// How long the thread may outlive its run.
const POLL: Duration = Duration::from_millis(250);

/// Some records, or none where the reader only passed over offsets.
pub(super) struct Chunk {
    pub block: Block,
    /// The reader's position after them.
    pub position: Position,
    /// Whether nothing more was waiting.
    pub is_last: bool,
}

pub(super) struct Source {
    chunks: Receiver<Result<Chunk>>,
    /// A chunk that was given back.
    held: Option<Chunk>,
    /// The thread ends once it has the only reference.
    _is_wanted: Arc<()>,
}

impl Source {
    /// Starts to read at `from`. Each chunk wakes the calling thread.
    pub fn start(deployment: &Arc<Deployment>, from: Position) -> Self {
        let ((sender, chunks), is_wanted) = (sync_channel(CHUNKS_AHEAD), Arc::new(()));
        let sender =
            ChunkSender { sender, worker: thread::current(), is_wanted: is_wanted.clone() };
        let deployment = deployment.clone();
        spawn_vital("source", move || {
            read(&deployment, from, &sender).unwrap_or_else(|error| sender.send(Err(error)));
            Ok(())
        });
        Self { chunks, held: None, _is_wanted: is_wanted }
    }

    /// The next chunk, if one is ready.
    pub fn take(&mut self) -> Result<Option<Chunk>> {
        self.held.take().map(Ok).or_else(|| self.chunks.try_recv().ok()).transpose()
    }

    /// Makes `chunk` the next one.
    pub fn give_back(&mut self, chunk: Chunk) {
        self.held = Some(chunk);
    }

    /// The records of `chunk` before `offset`. Any others become the next chunk.
    pub fn cut(&mut self, mut chunk: Chunk, offset: u64) -> Chunk {
        if chunk.block.offset >= offset || chunk.block.end() <= offset {
            return chunk;
        }
        let (block, mut position) =
            (chunk.block.clone().clipped(0..offset), chunk.position.clone());
        position.set(block.partition, offset);
        chunk.block = chunk.block.clipped(offset..u64::MAX);
        self.give_back(chunk);
        Chunk { block, position, is_last: false }
    }
}

struct ChunkSender {
    sender: SyncSender<Result<Chunk>>,
    worker: Thread,
    is_wanted: Arc<()>,
}

impl ChunkSender {
    fn send(&self, chunk: Result<Chunk>) {
        _ = self.sender.send(chunk);
        self.worker.unpark();
    }
}

fn read(deployment: &Arc<Deployment>, from: Position, out: &ChunkSender) -> Result<()> {
    crate::fail::point("reading-input");
    let mut reader = with_retries(|| Reader::open(deployment, from.clone(), None))?;
    // An empty chunk says that reading has begun.
    out.send(Ok(Chunk { block: Block::default(), position: from.clone(), is_last: false }));
    let (mut sent, mut next) = (from, None);
    while Arc::strong_count(&out.is_wanted) > 1 {
        let block = match next.take() {
            Some(block) => Some(block),
            None => with_retries(|| reader.poll(POLL))?,
        };
        if *reader.position() == sent {
            continue;
        }
        sent = reader.position().clone();
        // A passing error comes again in the next turn, when this block is on its way.
        next = match reader.poll(Duration::ZERO) {
            Err(error) if error.is_transient() => None,
            outcome => outcome?,
        };
        let mut blocks = block.map_or_else(Vec::new, |block| block.split(CHUNK_BYTES));
        let last = blocks.pop().unwrap_or_default();
        for block in blocks {
            let mut position = sent.clone();
            position.set(block.partition, block.end());
            out.send(Ok(Chunk { block, position, is_last: false }));
        }
        if next.is_none() {
            sent = reader.position().clone();
        }
        out.send(Ok(Chunk { block: last, position: sent.clone(), is_last: next.is_none() }));
    }
    Ok(())
}
