//! Divides the input among the workers.

use serde::{Deserialize, Serialize};

use crate::BadRecord;
use crate::topic::Block;

/// Consecutive records that go to one worker.
const STRIPE: u64 = 256;
/// The most records set aside that are kept for showing.
const SHOWN: usize = 100;
const SHOWN_CHARS: usize = 500;

/// What is known of a message besides its text.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    pub sequence: u64,
    pub fresh: bool,
    pub arrived_ms: Option<i64>,
    pub partition: u32,
    /// It was there by this time.
    pub latest_ms: i64,
}

/// Takes a message, or says why it is bad.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&Place, &str) -> Result<(), BadRecord>;

/// One worker's share of some records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct EventBatch {
    /// Of each stretch: its first record's place, and its length.
    stretches: Vec<(Place, u64)>,
    messages: Block,
}

/// Numbers records as they come, and adds each to its worker's batch.
pub(crate) struct WorkerPartitioner {
    batches: Vec<EventBatch>,
    /// The number of the next record.
    pub sequence: u64,
    /// The bytes in the batches.
    pub bytes: usize,
    /// The latest arrival among all records so far.
    pub clock_ms: Option<i64>,
}

/// A message that could not be used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetAside {
    pub message: String,
    pub cause: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub records: u64,
    pub rejected: u64,
    /// The latest few.
    pub set_aside: Vec<SetAside>,
}

impl WorkerPartitioner {
    pub fn new(workers: usize) -> Self {
        Self {
            batches: vec![EventBatch::default(); workers],
            sequence: 0,
            bytes: 0,
            clock_ms: None,
        }
    }

    /// Records from the offset `fresh_from` on are fresh.
    pub fn push(&mut self, block: &Block, fresh_from: u64) {
        let (mut byte, mut offset) = (0, block.offset);
        while offset < block.end() {
            let fresh = offset >= fresh_from;
            let first = (offset - block.offset) as usize;
            let (arrived_ms, arrived_together) = block.arrival(first);
            let end = block.offset + arrived_together as u64;
            let end = if fresh { end } else { end.min(fresh_from) };
            let length = (STRIPE - self.sequence % STRIPE).min(end - offset);
            let worker = (self.sequence / STRIPE) as usize % self.batches.len();
            let batch = &mut self.batches[worker];
            // A Kafka producer sets the time of arrival, and may set a wrong one.
            let latest_ms =
                arrived_ms.into_iter().chain(block.archived_ms).min().unwrap_or(i64::MAX);
            let arrived_ms = arrived_ms.map(|_| latest_ms);
            self.clock_ms = self.clock_ms.max(arrived_ms);
            let (sequence, partition) = (self.sequence, block.partition);
            batch
                .stretches
                .push((Place { sequence, fresh, arrived_ms, partition, latest_ms }, length));
            byte = batch.messages.push_values(block, first..first + length as usize, byte);
            self.sequence += length;
            offset += length;
        }
        self.bytes += block.size();
    }

    pub fn take(&mut self) -> Vec<EventBatch> {
        self.bytes = 0;
        self.batches.iter_mut().map(std::mem::take).collect()
    }
}

impl EventBatch {
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// Passes each message to `visit`, and counts those that are used and those that are set aside.
    pub fn decode(&self, visit: Visit, tally: &mut Tally) {
        let mut messages = self.messages.texts();
        for &(first, length) in &self.stretches {
            for (sequence, message) in (first.sequence..first.sequence + length).zip(&mut messages)
            {
                match message.map(|text| (text, visit(&Place { sequence, ..first }, text))) {
                    Ok((_, Ok(()))) => tally.records += 1,
                    Ok((text, Err(cause))) => tally.reject(text.as_bytes(), &cause),
                    Err(bytes) => tally.reject(bytes, &BadRecord::not_text()),
                }
            }
        }
    }
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.records += other.records;
        self.rejected += other.rejected;
        self.show(other.set_aside);
    }

    pub fn show(&mut self, later: Vec<SetAside>) {
        self.set_aside.extend(later);
        self.set_aside.drain(..self.set_aside.len().saturating_sub(SHOWN));
    }

    fn reject(&mut self, message: &[u8], cause: &BadRecord) {
        assert!(!crate::fail::sabotaged("set-aside"), "a bad record stops the layer");
        let short = |text: &str| text.chars().take(SHOWN_CHARS).collect();
        let (message, cause) =
            (short(&String::from_utf8_lossy(message)), short(&cause.to_string()));
        self.add(Self { records: 0, rejected: 1, set_aside: vec![SetAside { message, cause }] });
    }
}
