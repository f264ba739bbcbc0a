//! Kafka's messages as the records of blocks, and back.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Context, REQUEST_TIMEOUT};
use crate::topic::{Block, WriteTag};

/// Holds a record's [`WriteTag`], as a JSON array.
const WRITE_HEADER: &str = "gemsbok-write";

/// The headers of the block's `nth` record.
pub(super) fn headers(block: &Block, nth: u64) -> Option<OwnedHeaders> {
    let tag = block
        .write
        .as_ref()
        .map(|it| serde_json::json!([it.id, it.index + nth, it.time_ms]).to_string());
    let own = block.headers.iter().map(|(name, value)| (name.as_str(), value));
    own.chain(tag.iter().map(|tag| (WRITE_HEADER, tag))).fold(None, |headers, (key, value)| {
        Some(headers.unwrap_or_else(OwnedHeaders::new).insert(Header { key, value: Some(value) }))
    })
}

/// Adds a message to the last block, if it continues that.
pub(super) fn add(blocks: &mut VecDeque<Block>, message: &BorrowedMessage) {
    let mut next = Block::at(message.partition() as u32, message.offset() as u64);
    for header in message.headers().iter().flat_map(|headers| headers.iter()) {
        let value = header.value.unwrap_or_default();
        match (header.key == WRITE_HEADER).then(|| serde_json::from_slice(value)) {
            Some(Ok((id, index, time_ms))) => next.write = Some(WriteTag { id, index, time_ms }),
            _ => next
                .headers
                .push((header.key.to_owned(), String::from_utf8_lossy(value).into_owned())),
        }
    }
    if !blocks.back().is_some_and(|last| last.is_continued_by(&next)) {
        blocks.push_back(next);
    }
    let block = blocks.back_mut().expect("there is one now");
    block.set_arrival(message.timestamp().to_millis().filter(|&time_ms| time_ms > 0));
    block.push(message.key().unwrap_or_default(), message.payload().unwrap_or_default());
}

/// The first record at or after `offset`, unless the partition has none or lacks that offset.
pub(super) fn first_at(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    partition: u32,
    offset: u64,
) -> KafkaResult<Option<Block>> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition as i32, Offset::Offset(offset as i64))?;
    consumer.assign(&list)?;
    let (started, mut blocks, mut cause) = (Instant::now(), VecDeque::new(), None);
    while blocks.is_empty() {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) if message.offset() >= offset as i64 => add(&mut blocks, &message),
            Some(Err(
                KafkaError::PartitionEOF(_) | KafkaError::MessageConsumption(Code::AutoOffsetReset),
            )) => break,
            Some(Err(error)) if skips_records(&error) => return Err(error),
            Some(Err(error)) => cause = Some(error),
            _ => {}
        }
        if blocks.is_empty() && started.elapsed() > REQUEST_TIMEOUT {
            return Err(cause.unwrap_or(KafkaError::MessageConsumption(Code::OperationTimedOut)));
        }
    }
    consumer.unassign().map(|()| blocks.pop_front())
}

/// Whether librdkafka goes on after the records that it could not read.
pub(super) fn skips_records(error: &KafkaError) -> bool {
    let code = error.rdkafka_error_code();
    matches!(code, Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented))
}
