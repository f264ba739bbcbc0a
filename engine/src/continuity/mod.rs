//! Keeps a topic's offsets rising when the broker loses the tail of its log, or all of it.
//!
//! Each process checks now and then that the log is as long as it was, and that records which it
//! has read are still in their places. Whoever finds otherwise stores a rewind, which starts a
//! new epoch of offsets at the first record that storage lacks. Readers see a jump forward.

mod checker;
mod cursor;
mod restart;
mod stored;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Weak};
use std::time::Duration;

use self::checker::Checker;
use self::cursor::CheckedCursor;
pub(crate) use self::stored::StoredLog;
use crate::faults::Fault;
use crate::topic::{Block, Bounds, Cursor, Lineage, Position, Topic, TopicError};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A broker's topic, under offsets that never go back.
pub(crate) struct CheckedTopic(Arc<Checker>);

impl CheckedTopic {
    pub fn open(log: Arc<dyn Topic>, stored: StoredLog) -> Result<Self, TopicError> {
        let checker = Arc::new(Checker::new(log, stored));
        let reached = checker.stored.reached().map_err(|error| checker.stored.failure(error))?;
        checker.known.lock().verified_end = reached.clone();
        checker.known.lock().bounds.end = reached;
        // Records that cannot be fetched stop their readers, but need not stop a writer.
        match checker.check(true) {
            Err(error) if checker.known.lock().bounds.start.iter().count() == 0 => {
                return Err(error);
            }
            _ => {}
        }
        let watched = Arc::downgrade(&checker);
        crate::process::spawn_vital("continuity", move || {
            watch(&watched);
            Ok(())
        });
        Ok(Self(checker))
    }
}

fn watch(checker: &Weak<Checker>) {
    let mut fault = Fault::default();
    for round in 1_u64.. {
        std::thread::sleep(CHECK_INTERVAL);
        let Some(checker) = checker.upgrade() else { return };
        fault.track(checker.check(round.is_multiple_of(checker.stored.rounds_between_reads())));
    }
}

impl Topic for CheckedTopic {
    fn partitions(&self) -> Result<u32, TopicError> {
        self.0.log.partitions()
    }

    fn append(&self, blocks: Vec<Block>) -> Result<Position, TopicError> {
        let reached = self.0.known.lock().bounds.end.clone();
        let end = self.0.log.append(blocks)?;
        let own = |lineage: Arc<Lineage>| {
            let own = |(at, end)| if end == 0 { 0 } else { lineage.own(at, end - 1) + 1 };
            Position::from_iter(end.iter().map(own))
        };
        if own(self.0.lineage()).iter().any(|(at, end)| end > 0 && end <= reached.get(at)) {
            // The records are stored, whatever comes of this.
            _ = self.verify();
        }
        Ok(own(self.0.lineage()))
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let look = || {
            let (lineage, reached) = (self.0.lineage(), self.0.known.lock().bounds.end.clone());
            let bounds = self.0.observe(&lineage, &self.0.log.bounds()?);
            Ok(Some(bounds).filter(|bounds| bounds.end.covers(&reached)))
        };
        loop {
            match look()? {
                Some(bounds) => return Ok(bounds),
                None => self.verify()?,
            }
        }
    }

    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        if !self.0.known.lock().bounds.end.covers(from) {
            self.0.known.lock().bounds.end.advance_to(from);
            self.verify()?;
        }
        Ok(Box::new(CheckedCursor::open(self.0.clone(), from)?))
    }

    fn peek(&self, partition: u32, offset: u64) -> Result<Option<Block>, TopicError> {
        let lineage = self.0.lineage();
        let block = self.0.log.peek(partition, lineage.brokers(partition, offset))?;
        Ok(block.and_then(|block| lineage.own_blocks(block).into_iter().next()))
    }

    fn verify(&self) -> Result<(), TopicError> {
        self.0.known.lock().has_new_samples = true;
        self.0.check(true)
    }

    fn trim(&self, _position: &Position) -> Result<(), TopicError> {
        Ok(())
    }

    fn max_message_bytes(&self) -> usize {
        self.0.log.max_message_bytes()
    }

    fn position_at(&self, time_ms: i64) -> Result<Position, TopicError> {
        Ok(self.0.lineage().own_position(&self.0.log.position_at(time_ms)?))
    }

    fn group_position(&self, group: &str) -> Result<Option<Position>, TopicError> {
        Ok(self.0.log.group_position(group)?.map(|it| self.0.lineage().own_position(&it)))
    }
}
