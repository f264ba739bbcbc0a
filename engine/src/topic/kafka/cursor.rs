//! Follows all partitions of a Kafka topic. It joins no group, so nothing is ever rebalanced.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Context, METADATA_AGE, Settings, WRITE_HEADER};
use crate::topic::{Block, Cursor, Position, Role, TopicError, WriteMark};

pub(super) struct KafkaCursor {
    settings: Settings,
    consumer: BaseConsumer<Context>,
    /// The offset that is due in each assigned partition.
    due: Position,
    ready: VecDeque<Block>,
    checked: Instant,
}

impl KafkaCursor {
    /// `kept` is the first kept offset of every partition.
    pub fn open(settings: &Settings, from: &Position, kept: &Position) -> Result<Self, TopicError> {
        let (settings, consumer) = (settings.clone(), settings.consumer("gemsbok")?);
        let dropped = kept.iter().filter(|&(partition, start)| start > from.get(partition));
        let ready = dropped.map(|(partition, start)| Block::at(partition, start)).collect();
        let mut cursor =
            Self { settings, consumer, due: Position::default(), ready, checked: Instant::now() };
        cursor.assign(
            kept.iter().map(|(partition, start)| (partition, start.max(from.get(partition)))),
        )?;
        Ok(cursor)
    }

    fn assign(&mut self, starts: impl Iterator<Item = (u32, u64)>) -> Result<(), TopicError> {
        starts.for_each(|(partition, offset)| self.due.advance(partition, offset));
        let mut list = TopicPartitionList::new();
        let listed = self.due.iter().try_for_each(|(partition, offset)| {
            list.add_partition_offset(
                &self.settings.topic,
                partition as i32,
                Offset::Offset(offset as i64),
            )
        });
        listed
            .and_then(|()| self.consumer.assign(&list))
            .map_err(|error| self.settings.error(&error))
    }

    fn notice_new_partitions(&mut self) -> Result<(), TopicError> {
        if self.settings.role != Role::Input || self.checked.elapsed() < METADATA_AGE {
            return Ok(());
        }
        self.checked = Instant::now();
        // The question may queue behind a waiting fetch; an answer that is late comes next time.
        let count =
            self.settings.count_partitions(self.consumer.client(), Duration::from_millis(300));
        let new = self.due.iter().count() as u32..count.unwrap_or(0);
        if new.is_empty() { Ok(()) } else { self.assign(new.map(|partition| (partition, 0))) }
    }

    /// Takes in what has arrived, after waiting for the first of it.
    fn fetch(&mut self, mut wait: Duration) -> Result<(), TopicError> {
        let mut bytes = 0;
        while bytes < Block::TARGET_BYTES {
            let Some(event) = self.consumer.poll(std::mem::take(&mut wait)) else {
                if self.consumer.context().has_logged.swap(false, Ordering::Relaxed) {
                    continue;
                }
                break;
            };
            match event {
                Ok(message)
                    if message.offset() < self.due.get(message.partition() as u32) as i64 => {}
                Ok(message) => {
                    bytes += 64 + message.payload_len();
                    self.due.advance(message.partition() as u32, message.offset() as u64 + 1);
                    add(&mut self.ready, &message);
                }
                // Transaction markers take offsets, but are not delivered.
                Err(KafkaError::PartitionEOF(partition)) => {
                    let positions = self.consumer.position().unwrap_or_default();
                    let reached = positions
                        .find_partition(&self.settings.topic, partition)
                        .map(|it| it.offset());
                    if let Some(Offset::Offset(offset)) = reached
                        && offset as u64 > self.due.get(partition as u32)
                    {
                        self.due.advance(partition as u32, offset as u64);
                        self.ready.push_back(Block::at(partition as u32, offset as u64));
                    }
                }
                Err(error) => match self.settings.error(&error) {
                    lasting @ TopicError::Unusable { .. } => return Err(lasting),
                    // librdkafka reconnects by itself.
                    passing => tracing::debug!("{passing}"),
                },
            }
        }
        Ok(())
    }
}

/// Adds a message to the last block, if it continues that.
fn add(blocks: &mut VecDeque<Block>, message: &BorrowedMessage) {
    let mut next = Block::at(message.partition() as u32, message.offset() as u64);
    for header in message.headers().iter().flat_map(|headers| headers.iter()) {
        let value = header.value.unwrap_or_default();
        match (header.key == WRITE_HEADER).then(|| serde_json::from_slice(value)) {
            Some(Ok((id, index, time_ms))) => next.write = Some(WriteMark { id, index, time_ms }),
            _ => next
                .headers
                .push((header.key.to_owned(), String::from_utf8_lossy(value).into_owned())),
        }
    }
    if !blocks.back().is_some_and(|last| last.is_continued_by(&next)) {
        blocks.push_back(next);
    }
    let block = blocks.back_mut().expect("there is one now");
    block.push(message.key().unwrap_or_default(), message.payload().unwrap_or_default());
}

impl Cursor for KafkaCursor {
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError> {
        let started = Instant::now();
        while self.ready.is_empty() {
            self.notice_new_partitions()?;
            self.fetch(wait.saturating_sub(started.elapsed()))?;
            if started.elapsed() >= wait {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }
}
