//! How much of each write has been seen, so that a repeat counts once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::HOUR_MS;
use crate::topic::Block;

const KEY_LIFETIME_MS: i64 = 24 * HOUR_MS;

/// By partition. It depends on the records alone, not on a clock, so all readers agree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger(BTreeMap<String, Lane>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Lane {
    /// For each write, its records so far and the time at which it began.
    writes: BTreeMap<String, (u64, Option<i64>)>,
    newest_ms: i64,
    #[serde(skip)]
    size_when_pruned: usize,
}

impl Ledger {
    /// The part of `block` that was not seen before.
    ///
    /// What follows a hole in a write is dropped: that write failed, and its retry brings all the
    /// rest in order. `after_loss` says that a hole may instead be records that the broker dropped.
    pub fn admit(&mut self, block: Block, after_loss: bool) -> Block {
        let Some(mark) = block.write.as_ref().filter(|_| !crate::fail::sabotaged("ledger")) else {
            return block;
        };
        let lane = self.0.entry(block.partition.to_string()).or_default();
        lane.newest_ms = lane.newest_ms.max(mark.time_ms.unwrap_or(0));
        let oldest = lane.newest_ms - KEY_LIFETIME_MS;
        let is_kept = |began: Option<i64>| began.is_none_or(|began| began >= oldest);
        if lane.writes.len() > 2 * lane.size_when_pruned {
            lane.writes.retain(|_, (_, began)| is_kept(*began));
            lane.size_when_pruned = lane.writes.len();
        }
        let write = lane.writes.entry(mark.id.clone()).or_insert((0, mark.time_ms));
        if !is_kept(write.1) {
            *write = (0, mark.time_ms);
        }
        if mark.index > write.0 && !after_loss {
            return Block::at(block.partition, block.end());
        }
        let repeated = write.0.saturating_sub(mark.index);
        write.0 = write.0.max(mark.index.saturating_add(block.len() as u64));
        let fresh = block.offset.saturating_add(repeated).min(block.end())..block.end();
        block.clipped(fresh)
    }

    /// The records of a write, over all partitions.
    pub fn count(&self, id: &str) -> u64 {
        self.0.values().filter_map(|lane| lane.writes.get(id)).map(|(count, _)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topic::WriteMark;

    fn admitted(
        ledger: &mut Ledger,
        records: std::ops::Range<u64>,
        time_ms: Option<i64>,
    ) -> String {
        let mut block = Block::at(0, 50);
        block.write = Some(WriteMark { id: "w".into(), index: records.start, time_ms });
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
}
