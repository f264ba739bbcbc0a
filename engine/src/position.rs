//! A place in a topic.

use serde::{Deserialize, Serialize};

/// An offset's high bits are its epoch: how often the partition had gone back before the record
/// was written. So offsets keep rising when a broker's own start again.
const EPOCH_SHIFT: u32 = 48;

pub(crate) fn epoch_of(offset: u64) -> u64 {
    offset >> EPOCH_SHIFT
}

/// The first offset of an epoch.
pub(crate) fn epoch_start(epoch: u64) -> u64 {
    epoch << EPOCH_SHIFT
}

/// How many records lie between two offsets. Of several epochs it counts only the last.
pub(crate) fn distance(from: u64, to: u64) -> u64 {
    to.saturating_sub(from.max(epoch_start(epoch_of(to))))
}

/// For each partition, the offset of the next record. Partitions that are not listed are at 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position(Vec<u64>);

impl Position {
    /// A place in a topic of one partition.
    pub fn single(offset: u64) -> Self {
        Self(vec![offset])
    }

    pub fn get(&self, partition: u32) -> u64 {
        self.0.get(partition as usize).copied().unwrap_or(0)
    }

    /// Moves one partition forward to `offset`, and never back.
    pub fn advance(&mut self, partition: u32, offset: u64) {
        self.set(partition, self.get(partition).max(offset));
    }

    pub fn set(&mut self, partition: u32, offset: u64) {
        let partition = partition as usize;
        if self.0.len() <= partition {
            self.0.resize(partition + 1, 0);
        }
        self.0[partition] = offset;
    }

    pub fn advance_to(&mut self, other: &Self) {
        other.iter().for_each(|(partition, offset)| self.advance(partition, offset));
    }

    /// The latest position that both cover.
    pub fn meet(&self, other: &Self) -> Self {
        self.iter().map(|(partition, offset)| offset.min(other.get(partition))).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        (0..).zip(self.0.iter().copied())
    }

    /// How many offsets lie between here and `end`.
    pub fn distance_to(&self, end: &Self) -> u64 {
        end.iter().map(|(partition, offset)| distance(self.get(partition), offset)).sum()
    }

    /// Whether everything before `other` is also before this.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(partition, offset)| self.get(partition) >= offset)
    }

    /// Whether the log went back between `earlier` and here.
    pub fn is_in_later_epoch(&self, earlier: &Self) -> bool {
        self.iter().any(|(partition, offset)| epoch_of(offset) > epoch_of(earlier.get(partition)))
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }
}

impl FromIterator<u64> for Position {
    fn from_iter<I: IntoIterator<Item = u64>>(offsets: I) -> Self {
        Self(offsets.into_iter().collect())
    }
}
