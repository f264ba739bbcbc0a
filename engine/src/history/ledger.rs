//! How much of each write has been seen, so that a repeat counts once.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::keys::{Entry, Key, KeyFile, KeyFiles, Table};
use crate::clock::HOUR_MS;
use crate::storage::StorageError;
use crate::topic::{Block, WriteTag};

const KEY_LIFETIME_MS: i64 = 24 * HOUR_MS;

/// It depends on the records alone, not on a clock, so all readers agree.
#[derive(Default)]
pub(crate) struct Ledger {
    partitions: PartitionLedgers,
    /// The keyed writes that no file holds yet: their records so far, and when they began.
    recent: HashMap<Key, (u64, i64)>,
    size_when_pruned: usize,
    /// Oldest first.
    files: Vec<(KeyFile, Table)>,
}

/// The part of a ledger that history's index holds, by partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PartitionLedgers(BTreeMap<u32, PartitionLedger>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct PartitionLedger {
    /// The records so far of each user's file. Earlier releases also list keyed writes, with a time.
    writes: BTreeMap<String, (u64, Option<i64>)>,
    newest_ms: i64,
}

impl PartitionLedgers {
    /// Whether an earlier release has listed keyed writes here, which now belong in key files.
    pub fn has_keys(&self) -> bool {
        self.0.values().flat_map(|own| own.writes.values()).any(|(_, began)| began.is_some())
    }

    /// Whether a key is still remembered. Each partition has its own time, since they are read at
    /// different speeds.
    fn is_alive(&self, partition: u32, began_ms: i64) -> bool {
        self.0.get(&partition).is_none_or(|own| began_ms >= own.newest_ms - KEY_LIFETIME_MS)
    }
}

impl Ledger {
    pub(super) fn new(mut partitions: PartitionLedgers, files: Vec<(KeyFile, Table)>) -> Self {
        let mut recent = HashMap::default();
        for (&partition, own) in &mut partitions.0 {
            own.writes.retain(|id, &mut (records, began)| {
                recent.extend(began.map(|began| (Key::new(partition, id), (records, began))));
                began.is_none()
            });
        }
        Self { partitions, size_when_pruned: recent.len(), recent, files }
    }

    /// The part of `block` that was not seen before.
    ///
    /// What follows a hole in a write is dropped: that write failed, and its retry brings all the
    /// rest in order. `after_loss` says that a hole may instead be records that the broker dropped.
    pub fn admit(&mut self, block: Block, after_loss: bool) -> Block {
        let Some(tag) = block.write.as_ref().filter(|_| !crate::fail::sabotaged("ledger")) else {
            return block;
        };
        let seen = self.seen(block.partition, tag);
        if tag.index > *seen && !after_loss {
            return Block::at(block.partition, block.end());
        }
        let repeated = seen.saturating_sub(tag.index);
        *seen = (*seen).max(tag.index.saturating_add(block.len() as u64));
        let fresh = block.offset.saturating_add(repeated).min(block.end())..block.end();
        block.clipped(fresh)
    }

    /// The count of a write's records in one partition.
    fn seen(&mut self, partition: u32, tag: &WriteTag) -> &mut u64 {
        if self.recent.len() > 2 * self.size_when_pruned {
            self.recent
                .retain(|key, (_, began_ms)| self.partitions.is_alive(key.partition, *began_ms));
            self.size_when_pruned = self.recent.len();
        }
        let own = self.partitions.0.entry(partition).or_default();
        let Some(time_ms) = tag.time_ms else {
            return &mut own.writes.entry(tag.id.clone()).or_default().0;
        };
        own.newest_ms = own.newest_ms.max(time_ms);
        let key = Key::new(partition, &tag.id);
        let write = self.recent.entry(key).or_insert_with(|| {
            let stored = self.files.iter().rev().find_map(|(_, table)| table.find(key));
            stored.map_or((0, time_ms), |entry| (entry.records, entry.began_ms))
        });
        if write.1 < own.newest_ms - KEY_LIFETIME_MS {
            *write = (0, time_ms);
        }
        &mut write.0
    }

    /// The records of a user's file, over all partitions.
    pub fn count(&self, id: &str) -> u64 {
        self.partitions
            .0
            .values()
            .filter_map(|own| own.writes.get(id))
            .map(|(count, _)| count)
            .sum()
    }

    /// Writes the recent keys to a file, and returns what the index must list.
    pub fn store(
        self,
        folder: &KeyFiles,
    ) -> Result<(PartitionLedgers, Vec<KeyFile>), StorageError> {
        let entry = |(&key, &(records, began_ms))| Entry { key, records, began_ms };
        let is_alive = |partition, began_ms| self.partitions.is_alive(partition, began_ms);
        let files = folder.add(&self.files, self.recent.iter().map(entry).collect(), is_alive)?;
        Ok((self.partitions, files))
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;
    use crate::storage::Store;

    fn admitted(
        ledger: &mut Ledger,
        records: std::ops::Range<u64>,
        time_ms: Option<i64>,
    ) -> String {
        let mut block = Block::at(0, 50);
        block.write = Some(WriteTag { id: "w".into(), index: records.start, time_ms });
        records.for_each(|record| block.push(b"", record.to_string().as_bytes()));
        String::from_utf8(ledger.admit(block, false).values().flatten().copied().collect()).unwrap()
    }

    #[test]
    fn a_retry_completes_a_write_that_was_cut_off() {
        let ledger = &mut Ledger::default();
        let tries = [0..3, 4..5, 2..5, 0..5].map(|records| admitted(ledger, records, None));
        assert_eq!((tries, ledger.count("w")), (["012", "", "34", ""].map(String::from), 5));
    }

    #[test]
    fn a_key_lasts_a_day() {
        let ledger = &mut Ledger::default();
        let tries = [1, 24, 26].map(|hour| admitted(ledger, 0..1, Some(hour * HOUR_MS)));
        assert_eq!(tries, ["0", "", "0"]);
    }

    #[test]
    fn a_partition_that_is_days_ahead_expires_no_key_of_another() {
        let ledger = &mut Ledger::default();
        assert_eq!(admitted(ledger, 0..1, Some(HOUR_MS)), "0");
        for id in 0..10 {
            let mut block = Block::of("", "x");
            let tag = WriteTag { id: id.to_string(), index: 0, time_ms: Some(100 * HOUR_MS) };
            (block.partition, block.write) = (1, Some(tag));
            ledger.admit(block, false);
        }
        assert_eq!(admitted(ledger, 0..2, Some(HOUR_MS)), "1");
    }

    #[test]
    fn a_ledger_that_is_stored_and_opened_agrees_with_a_plain_map_and_stays_small() {
        let folder = tempfile::tempdir().unwrap();
        let files = KeyFiles::new(Store::open(folder.path().to_str().unwrap(), &[]).unwrap());
        let (mut ledger, mut began, mut random) =
            (Ledger::default(), BTreeMap::new(), Random::new(1));
        for minute in 0..6_000 {
            let (id, time_ms) =
                ((minute + random.below(2_000)).to_string(), minute as i64 * 60_000);
            let is_new = began.get(&id).is_none_or(|&began| began < time_ms - KEY_LIFETIME_MS);
            began.extend(is_new.then(|| (id.clone(), time_ms)));
            let mut block = Block::of("", "x");
            block.write = Some(WriteTag { id, index: 0, time_ms: Some(time_ms) });
            assert_eq!(ledger.admit(block, false).len(), usize::from(is_new), "minute {minute}");
            if minute % 100 == 99 {
                let (partitions, listed) = ledger.store(&files).unwrap();
                let tables = Vec::from_iter(
                    listed.into_iter().map(|it| (it.clone(), files.open(&it).unwrap())),
                );
                assert!(
                    tables.len() <= 6 && serde_json::to_string(&partitions).unwrap().len() < 50
                );
                ledger = Ledger::new(partitions, tables);
            }
        }
    }

    #[test]
    fn keys_in_the_index_of_an_earlier_release_still_count() {
        let partitions = r#"{"0":{"writes":{"w":[2,1000]},"newest_ms":1000}}"#;
        let mut ledger = Ledger::new(serde_json::from_str(partitions).unwrap(), Vec::new());
        assert_eq!(admitted(&mut ledger, 0..3, Some(2000)), "2");
        assert!(!ledger.partitions.has_keys());
    }
}
