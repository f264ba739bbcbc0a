//! Reads a broker's log under our offsets, samples it for the checks, and notices a stall.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checker::Checker;
use crate::faults::Fault;
use crate::topic::{Block, Cursor, Fingerprint, Lineage, Position, TopicError};

/// The record before any longer pause is sampled. A log that goes back makes its readers pause.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
/// A partition that holds more and gives nothing for this long is reported, and opened anew.
const STALL: Duration = Duration::from_secs(3);

pub(super) struct CheckedCursor {
    checker: Arc<Checker>,
    /// The one that `reader` was opened under.
    lineage: Arc<Lineage>,
    reader: Option<Box<dyn Cursor>>,
    /// After all that was yielded or is ready.
    position: Position,
    ready: VecDeque<Block>,
    /// By partition: when it was last sampled, and the latest record since.
    sampled: BTreeMap<u32, (Instant, Option<Fingerprint>)>,
    /// When progress was last judged, and the position and the log's end at that time.
    judged: (Instant, Position, Position),
    last_error: Option<TopicError>,
    stall: Fault,
}

impl CheckedCursor {
    pub fn open(checker: Arc<Checker>, from: &Position) -> Result<Self, TopicError> {
        let end = checker.known.lock().bounds.end.clone();
        let mut cursor = Self {
            lineage: checker.lineage(),
            checker,
            reader: None,
            position: from.clone(),
            ready: VecDeque::new(),
            sampled: BTreeMap::new(),
            judged: (Instant::now(), from.clone(), end),
            last_error: None,
            stall: Fault::default(),
        };
        cursor.reopen().map(|()| cursor)
    }

    fn reopen(&mut self) -> Result<(), TopicError> {
        (self.reader, self.lineage) = (None, self.checker.lineage());
        self.reader =
            Some(self.checker.log.cursor(&self.lineage.brokers_position(&self.position))?);
        let end = self.checker.known.lock().bounds.end.clone();
        end.iter().for_each(|(partition, _)| self.enter_epoch(partition));
        Ok(())
    }

    /// Moves on to the next epoch, if the partition has come to the end of one.
    fn enter_epoch(&mut self, partition: u32) {
        let reached = self.position.get(partition);
        let next = self.lineage.own(partition, self.lineage.brokers(partition, reached));
        if next > reached {
            self.position.advance(partition, next);
            self.ready.push_back(Block::at(partition, next));
        }
    }

    fn take(&mut self, block: Block) {
        let partition = block.partition;
        for block in self.lineage.own_blocks(block) {
            if let Some(record) = Fingerprint::of_last(&block) {
                let long_ago = || (Instant::now() - SAMPLE_INTERVAL, Some(record));
                self.sampled.entry(partition).or_insert_with(long_ago);
                self.submit_samples();
                self.sampled.entry(partition).and_modify(|(_, latest)| *latest = Some(record));
            }
            self.position.advance(partition, block.end());
            self.ready.push_back(block);
        }
        self.enter_epoch(partition);
    }

    fn submit_samples(&mut self) {
        for (when, latest) in self.sampled.values_mut() {
            if let Some(sample) = latest.take_if(|_| when.elapsed() >= SAMPLE_INTERVAL) {
                *when = Instant::now();
                let mut known = self.checker.known.lock();
                known.bounds.end.advance(sample.partition, sample.offset + 1);
                known.samples.push(sample);
                known.has_new_samples = true;
            }
        }
    }

    /// A partition may also wait its turn while others flow, which is no stall.
    fn judge_progress(&mut self, is_idle: bool) {
        let (since, position, end) = &self.judged;
        if since.elapsed() < STALL {
            return;
        }
        let mut offsets = end.iter().map(|(at, _)| (at, position.get(at)));
        let stalled =
            offsets.find(|&(at, then)| then == self.position.get(at) && then < end.get(at));
        drop(offsets);
        match (stalled, self.last_error.take()) {
            (Some((partition, offset)), error) if is_idle || error.is_some() => {
                self.stall.raise(format_args!(
                    "partition {partition} of the {} topic holds records from offset {} on that \
                     cannot be read: {}",
                    self.checker.stored.role.name(),
                    self.lineage.brokers(partition, offset),
                    error.map_or("the broker sends none".into(), |error| error.to_string())
                ));
                self.reader = None;
            }
            _ => self.stall.clear(),
        }
        let end = self.checker.known.lock().bounds.end.clone();
        self.judged = (Instant::now(), self.position.clone(), end);
    }
}

impl Cursor for CheckedCursor {
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError> {
        let is_outdated = self.checker.lineage().rewinds.len() != self.lineage.rewinds.len();
        if self.ready.is_empty() && (self.reader.is_none() || is_outdated) {
            self.reopen()?;
        }
        if let Some(reader) = self.reader.as_mut().filter(|_| self.ready.is_empty()) {
            let polled = reader.poll(wait);
            self.last_error = reader.take_error().or(self.last_error.take());
            match polled {
                Ok(Some(block)) => self.take(block),
                Ok(None) => self.submit_samples(),
                // Its offset is no longer in the log, which has been trimmed or has gone back.
                Err(_) => {
                    self.reader = None;
                    self.checker.known.lock().bounds.end.advance_to(&self.position);
                    std::thread::sleep(SAMPLE_INTERVAL / 5);
                    self.submit_samples();
                    self.checker.check(true)?;
                }
            }
            self.judge_progress(self.ready.is_empty());
        }
        Ok(self.ready.pop_front())
    }

    fn dropped_before(&self, partition: u32) -> u64 {
        let kept = self.reader.as_ref().map_or(0, |reader| reader.dropped_before(partition));
        self.lineage.own(partition, kept).max(self.checker.known.lock().bounds.start.get(partition))
    }
}
