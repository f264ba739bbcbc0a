//! Topics: ordered, durable logs through which the layers meet.

mod address;
mod embedded;
mod kafka;
mod lineage;
mod partitioner;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use address::Address;
pub(crate) use lineage::{Fingerprint, Lineage, Rewind};
pub(crate) use partitioner::Partitioner;

pub(crate) use crate::block::{Block, WriteTag};
pub(crate) use crate::error::TopicError;
pub(crate) use crate::position::{Position, distance, epoch_of, epoch_start};

/// How long an append to the embedded log waits for its turn.
pub(crate) const WRITE_PATIENCE: Duration = Duration::from_secs(5);

/// A log of records in one or more partitions. Any number of processes may share it.
pub(crate) trait Topic: Send + Sync {
    /// How many partitions there are now.
    fn partitions(&self) -> Result<u32, TopicError>;

    /// Appends each block to its partition, in order, and returns once all are durable. The result
    /// is the position just after the last of these records in each partition that they touched.
    /// After an error, a prefix of each partition's records may have been stored.
    fn append(&self, blocks: Vec<Block>) -> Result<Position, TopicError>;

    /// As an [`append`](Self::append) of each chunk in turn, but made for throughput.
    fn append_bulk(
        &self,
        chunks: &mut dyn Iterator<Item = Vec<Block>>,
    ) -> Result<Position, TopicError> {
        let mut end = Position::default();
        for chunk in chunks {
            end.advance_to(&self.append(chunk)?);
        }
        Ok(end)
    }

    /// As [`Self::append_bulk`], where no layer is running that would have to wait for it.
    fn append_alone(
        &self,
        chunks: &mut dyn Iterator<Item = Vec<Block>>,
    ) -> Result<Position, TopicError> {
        self.append_bulk(chunks)
    }

    /// Where the kept records start and end.
    fn bounds(&self) -> Result<Bounds, TopicError>;

    /// Reads from `from` on, or from the first kept record where that is later.
    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError>;

    /// Lets go of the records before `position`. Kafka is left to its own retention.
    fn trim(&self, position: &Position) -> Result<(), TopicError>;

    /// Leaves no trace of the trimmed records in the embedded log. Writers wait meanwhile.
    fn scrub(&self) -> Result<(), TopicError> {
        Ok(())
    }

    /// The most bytes in one record's value.
    fn max_message_bytes(&self) -> usize;

    /// A block that starts with the first record at or after `offset`, read anew.
    fn peek(&self, _partition: u32, offset: u64) -> Result<Option<Block>, TopicError> {
        self.cursor(&Position::single(offset))?.poll(Duration::ZERO)
    }

    /// Checks now that the log still holds what was read from it.
    fn verify(&self) -> Result<(), TopicError> {
        Ok(())
    }

    /// Forgets what the clients knew of a log that has gone back.
    fn reconnect(&self) {}

    /// Has an embedded log that ends before `offset` go on from there, and returns where it ended.
    fn skip_to(&self, _offset: u64) -> Result<Option<u64>, TopicError> {
        Ok(None)
    }

    /// Where the records that arrived from this time on start, on Kafka.
    fn position_at(&self, _time_ms: i64) -> Result<Position, TopicError> {
        Ok(self.bounds()?.start)
    }

    /// What a Kafka consumer group has committed, if it has for every partition that holds records.
    fn group_position(&self, _group: &str) -> Result<Option<Position>, TopicError> {
        Ok(None)
    }
}

/// Reads a topic in order within each partition.
pub(crate) trait Cursor: Send {
    /// The next block, as soon as there is one; `None` if none came within `wait`. A cursor always
    /// gets to the end that [`Topic::bounds`] reports, if need be with an empty block. It starts
    /// past the offset that was due only where records were dropped or never held data.
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError>;

    /// The offset before which a gap means records that were dropped. A later one never held data.
    fn dropped_before(&self, partition: u32) -> u64;

    /// The latest error that the cursor went on from, if there was one since the last call.
    fn take_error(&mut self) -> Option<TopicError> {
        None
    }
}

/// The first kept record of each partition, and the place after the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bounds {
    pub start: Position,
    pub end: Position,
}

/// Which of the three topics is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Role {
    Input,
    Update,
    Control,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Input, Self::Update, Self::Control];

    pub fn name(self) -> &'static str {
        ["input", "update", "control"][self as usize]
    }
}
