//! One suite for both back ends, and then what is particular to each.

mod embedded;
mod kafka;
mod suite;

use std::time::{Duration, Instant};

use super::{Block, Position, Topic, WriteTag};

const PATIENCE: Duration = Duration::from_secs(20);

/// Everything that a topic keeps about one record.
#[derive(Clone, Debug, PartialEq)]
struct Record {
    partition: u32,
    offset: u64,
    key: Vec<u8>,
    value: Vec<u8>,
    write: Option<WriteTag>,
    headers: Vec<(String, String)>,
}

fn records_of(block: &Block) -> impl Iterator<Item = Record> {
    (0..).zip(block.records()).map(|(nth, (key, value))| Record {
        partition: block.partition,
        offset: block.offset + nth,
        key: key.to_vec(),
        value: value.to_vec(),
        write: block.write.clone().map(|tag| WriteTag { index: tag.index + nth, ..tag }),
        headers: block.headers.clone(),
    })
}

fn block_of(values: impl IntoIterator<Item = impl ToString>) -> Block {
    let mut block = Block::default();
    values.into_iter().for_each(|value| block.push(b"", value.to_string().as_bytes()));
    block
}

/// The records from `from` to the topic's present end.
fn read(topic: &dyn Topic, from: &Position) -> Vec<Record> {
    let (end, started) = (topic.bounds().unwrap().end, Instant::now());
    let mut cursor = topic.cursor(from).unwrap();
    let (mut reached, mut records) = (from.clone(), Vec::new());
    while !reached.covers(&end) {
        assert!(started.elapsed() < PATIENCE, "stuck at {reached:?} before {end:?}");
        if let Some(block) = cursor.poll(Duration::from_millis(50)).unwrap() {
            reached.advance(block.partition, block.end());
            records.extend(records_of(&block));
        }
    }
    records
}

fn values(topic: &dyn Topic, from: u64) -> Vec<String> {
    let records = read(topic, &Position::single(from));
    records.into_iter().map(|record| String::from_utf8(record.value).unwrap()).collect()
}
