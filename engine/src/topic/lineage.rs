//! What is remembered of a broker's log: when it went back, and by what it is recognised.

use serde::{Deserialize, Serialize};

use super::{Block, Position, epoch_of, epoch_start};
use crate::clock::shown;

/// Turns a broker's offsets into ours, which never go back, and ours into the broker's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// Oldest first.
    pub rewinds: Vec<Rewind>,
    /// For each partition, the latest record that storage stands on.
    pub last: Vec<Fingerprint>,
}

/// A log lost its tail or was replaced. Each partition that did starts a new epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewind {
    pub noticed_ms: i64,
    /// Each such partition, and the broker's offset from which it is read again.
    pub restarts: Vec<(u32, u64)>,
    /// Of the records that the log was seen to hold, at most so many are in neither it nor storage.
    pub lost: u64,
}

/// Tells a record from another that took its offset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub partition: u32,
    pub offset: u64,
    pub arrived_ms: Option<i64>,
    hash: u32,
}

impl Fingerprint {
    pub fn all(block: &Block) -> impl Iterator<Item = Self> {
        let records = (block.offset..).zip(block.values()).zip(block.arrivals());
        records.map(|((offset, value), time)| Self::new(block.partition, offset, time, value))
    }

    pub fn of_last(block: &Block) -> Option<Self> {
        let (value, (time, _)) = (block.last_value()?, block.arrival(block.len() - 1));
        Some(Self::new(block.partition, block.end() - 1, time, value))
    }

    fn new(partition: u32, offset: u64, arrived_ms: Option<i64>, value: &[u8]) -> Self {
        Self { partition, offset, arrived_ms, hash: xxhash_rust::xxh3::xxh3_64(value) as u32 }
    }

    /// Whether `found`, in the same place, is this record. Older history holds no times.
    pub fn matches(&self, found: &Self) -> bool {
        self.hash == found.hash && self.arrived_ms.is_none_or(|own| Some(own) == found.arrived_ms)
    }
}

impl Lineage {
    /// The broker's offset at which each of the partition's epochs starts.
    fn starts(&self, partition: u32) -> impl Iterator<Item = u64> {
        let restarts = self.rewinds.iter().flat_map(|rewind| &rewind.restarts);
        [0].into_iter().chain(restarts.filter(move |it| it.0 == partition).map(|it| it.1))
    }

    /// Our offset for one of the broker's.
    pub fn own(&self, partition: u32, offset: u64) -> u64 {
        let epochs = (0..).zip(self.starts(partition));
        let (epoch, start) = epochs.filter(|&(_, start)| start <= offset).last().unwrap_or((0, 0));
        epoch_start(epoch) + offset - start
    }

    /// The broker's offset at which reading from `own` starts. For a record that the log has lost,
    /// that is where the log went on.
    pub fn brokers(&self, partition: u32, own: u64) -> u64 {
        let mut starts = self.starts(partition).skip(epoch_of(own) as usize);
        let within = own - epoch_start(epoch_of(own));
        let offset = starts.next().unwrap_or(0) + within;
        starts.fold(offset, u64::min)
    }

    /// The broker's offset of a record, unless the log is known to have lost it.
    pub fn place(&self, record: &Fingerprint) -> Option<u64> {
        let offset = self.brokers(record.partition, record.offset);
        (self.own(record.partition, offset) == record.offset).then_some(offset)
    }

    pub fn own_position(&self, brokers: &Position) -> Position {
        brokers.iter().map(|(partition, offset)| self.own(partition, offset)).collect()
    }

    pub fn brokers_position(&self, own: &Position) -> Position {
        own.iter().map(|(partition, offset)| self.brokers(partition, offset)).collect()
    }

    /// A broker's block under our offsets, in one piece for each epoch that it spans.
    pub fn own_blocks(&self, block: Block) -> Vec<Block> {
        let partition = block.partition;
        let cut = self.starts(partition).filter(|&it| block.offset < it && it < block.end()).min();
        let Some(cut) = cut else {
            let mut block = block;
            block.offset = self.own(partition, block.offset);
            return vec![block];
        };
        let pieces = [block.clone().clipped(0..cut), block.clipped(cut..u64::MAX)];
        pieces.into_iter().flat_map(|piece| self.own_blocks(piece)).collect()
    }

    /// Takes the last record of `block` as the one that storage stands on.
    pub fn note(&mut self, block: &Block) {
        if let Some(record) = Fingerprint::of_last(block) {
            self.last.retain(|other| other.partition != record.partition);
            self.last.push(record);
        }
    }
}

impl Rewind {
    /// For the log and the status.
    pub fn describe(&self, topic: &str) -> String {
        let restart =
            |(at, offset): &(u32, u64)| format!("; partition {at} goes on at offset {offset}");
        let loss = match self.lost {
            0 => String::new(),
            lost => format!("; up to {lost} records were lost before storage had them"),
        };
        format!(
            "the {topic} topic went back or was replaced, as noticed at {}; what storage holds is \
             kept{}{loss}",
            shown(self.noticed_ms),
            String::from_iter(self.restarts.iter().map(restart)),
        )
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    #[test]
    fn offsets_rise_and_map_back_through_any_rewinds() {
        let (mut random, mut lineage) = (Random::new(1), Lineage::default());
        for _ in 0..30 {
            let before = Vec::from_iter((0..60).map(|offset| lineage.own(0, offset)));
            let restart = random.below(50);
            let restarts = vec![(0, restart as u64)];
            lineage.rewinds.push(Rewind { noticed_ms: 0, restarts, lost: 0 });
            let after = Vec::from_iter((0..60).map(|offset| lineage.own(0, offset)));
            assert!(after.is_sorted() && after[restart] > before[59]);
            assert_eq!(after[..restart], before[..restart]);
            for offset in 0..60 {
                assert_eq!(lineage.brokers(0, after[offset]), offset as u64);
                assert_eq!(lineage.brokers(0, before[offset]), offset.min(restart) as u64);
            }
            let mut block = Block::default();
            (0..60).for_each(|_| block.push(b"", b"x"));
            let pieces = lineage.own_blocks(block);
            assert_eq!(Vec::from_iter(pieces.iter().flat_map(|it| it.offset..it.end())), after);
        }
    }
}
