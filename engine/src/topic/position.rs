//! A place in a topic.

use serde::{Deserialize, Serialize};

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
        let partition = partition as usize;
        if self.0.len() <= partition {
            self.0.resize(partition + 1, 0);
        }
        self.0[partition] = self.0[partition].max(offset);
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
        end.iter().map(|(partition, offset)| offset.saturating_sub(self.get(partition))).sum()
    }

    /// Whether everything before `other` is also before this.
    pub fn covers(&self, other: &Self) -> bool {
        self.distance_to(other) == 0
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
