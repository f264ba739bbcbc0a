//! The checks, against a log in memory that has gaps and whose partitions are heard of late.

use std::sync::atomic::{AtomicUsize, Ordering};

use operators::random::Random;

use super::*;
use crate::checkpoints::Checkpoints;
use crate::history::History;
use crate::history::segment::Writer;
use crate::models::Models;
use crate::storage::Store;
use crate::topic::Role;

/// By offset, a record's time, which is also its value. `None` is a gap.
type Partition = Vec<Option<i64>>;

struct Log {
    partitions: Vec<Partition>,
    /// How many the client knows of, until it asks again.
    listed: AtomicUsize,
}

fn blocks(partition: u32, records: &[Option<i64>]) -> impl Iterator<Item = Block> {
    (0..).zip(records).filter_map(move |(offset, &time_ms)| {
        let mut block = Block::of("", time_ms?.to_string()).arrived_at(time_ms);
        (block.partition, block.offset) = (partition, offset);
        Some(block)
    })
}

impl Topic for Log {
    fn partitions(&self) -> Result<u32, TopicError> {
        Ok(self.listed.load(Ordering::Relaxed) as u32)
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let listed = &self.partitions[..self.partitions()? as usize];
        let start = listed.iter().map(|_| 0).collect();
        Ok(Bounds { start, end: listed.iter().map(|it| it.len() as u64).collect() })
    }

    fn peek(&self, partition: u32, offset: u64) -> Result<Option<Block>, TopicError> {
        Ok(blocks(partition, &self.partitions[partition as usize]).find(|it| it.offset >= offset))
    }

    fn reconnect(&self) {
        self.listed.store(self.partitions.len(), Ordering::Relaxed);
    }

    fn append(&self, _blocks: Vec<Block>) -> Result<Position, TopicError> {
        unreachable!("a check only looks")
    }

    fn cursor(&self, _from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        unreachable!("a check only looks")
    }

    fn trim(&self, _position: &Position) -> Result<(), TopicError> {
        unreachable!("a check only looks")
    }

    fn max_message_bytes(&self) -> usize {
        0
    }
}

/// The restarts that a process finds when it starts, if history holds `stored` and notes no record.
fn restarts(stored: &[Partition], partitions: Vec<Partition>, listed: usize) -> Vec<(u32, u64)> {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().to_str().unwrap(), &[]).unwrap();
    let (history, mut segments) = (History::new(store.folder("data")), Vec::new());
    for (partition, records) in (0..).zip(stored) {
        for chunk in Vec::from_iter(blocks(partition, records)).chunks(20) {
            let mut writer = Writer::new(&history.segments);
            chunk.iter().for_each(|block| writer.push(block.clone()).unwrap());
            segments.extend(writer.finish().unwrap());
        }
    }
    let end = Position::from_iter(stored.iter().map(|it| it.len() as u64));
    let list = |index: &mut crate::history::Index| {
        (index.segments, index.end) = (segments.clone(), end.clone());
        Ok(())
    };
    history.update(list).unwrap();
    let (models, checkpoints) = (Models::new(store.clone()), Checkpoints::new(&store));
    let stored = StoredLog { role: Role::Input, history, models, checkpoints, store };
    let log = Arc::new(Log { partitions, listed: listed.into() });
    let checker = Checker::new(log, stored);
    checker.check(true).unwrap();
    checker.lineage().rewinds.iter().flat_map(|it| it.restarts.clone()).collect()
}

#[test]
fn through_markers_compaction_and_erasures_only_the_new_records_are_read_again() {
    for seed in 0..100 {
        let mut random = Random::new(seed);
        let old = Vec::from_iter(
            (1..=80).map(|time| (random.below(4) > 0 || time == 80).then_some(time)),
        );
        let (cut, erased) = (random.below(79), random.below(60));
        let mut stored = old.clone();
        stored[erased..erased + 10].fill(None);
        let compacted = old[..cut].iter().map(|it| it.filter(|_| random.below(4) > 0));
        let mut log = Vec::from_iter(compacted);
        log.extend(
            (1000..1001 + random.below(120) as i64).map(|it| (random.below(4) > 0).then_some(it)),
        );
        let [(0, restart)] = restarts(&[stored], vec![log.clone()], 1)[..] else {
            panic!("seed {seed}: there must be one restart")
        };
        let read_from = |offset: usize| Vec::from_iter(log[offset..].iter().flatten());
        assert_eq!(read_from(restart as usize), read_from(cut), "seed {seed}");
    }
}

#[test]
fn a_partition_that_another_process_heard_of_first_is_no_rewind() {
    let partitions = vec![vec![Some(1)], vec![Some(2), Some(3)]];
    assert_eq!(restarts(&partitions, partitions.clone(), 1), []);
    assert_eq!(restarts(&partitions, partitions[..1].to_vec(), 1), [(1, 0)]);
}
