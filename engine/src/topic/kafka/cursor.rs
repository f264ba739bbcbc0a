//! Follows all partitions of a Kafka topic. It joins no group, so nothing is ever rebalanced.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Clients, Context, METADATA_AGE};
use super::message;
use crate::topic::{Block, Cursor, Position, Role, TopicError};

/// A partition whose records cannot be read stands still, and only a new cursor tries it again.
pub(super) struct KafkaCursor {
    clients: Clients,
    consumer: BaseConsumer<Context>,
    /// The first kept offsets, when it was opened.
    kept: Position,
    /// The offset that is due in each assigned partition.
    due: Position,
    ready: VecDeque<Block>,
    checked: Instant,
    error: Option<TopicError>,
    /// librdkafka has passed over records, and does not say of which partition. From then on, any
    /// gap may hold them.
    has_skipped: bool,
    stopped: BTreeSet<u32>,
    /// It cannot go on, once it has yielded what is ready.
    is_broken: bool,
}

impl KafkaCursor {
    /// `kept` is the first kept offset of every partition.
    pub fn open(clients: &Clients, from: &Position, kept: Position) -> Result<Self, TopicError> {
        let dropped = kept.iter().filter(|&(partition, start)| start > from.get(partition));
        let mut cursor = Self {
            clients: clients.clone(),
            consumer: clients.consumer(&[])?,
            ready: dropped.map(|(partition, start)| Block::at(partition, start)).collect(),
            kept: kept.clone(),
            due: Position::default(),
            checked: Instant::now(),
            error: None,
            has_skipped: false,
            stopped: BTreeSet::new(),
            is_broken: false,
        };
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
                &self.clients.settings.topic,
                partition as i32,
                Offset::Offset(offset as i64),
            )
        });
        listed
            .and_then(|()| self.consumer.assign(&list))
            .map_err(|error| self.clients.error(&error))
    }

    fn notice_new_partitions(&mut self) -> Result<(), TopicError> {
        if self.clients.settings.role != Role::Input || self.checked.elapsed() < METADATA_AGE {
            return Ok(());
        }
        self.checked = Instant::now();
        // The question may queue behind a waiting fetch; an answer that is late comes next time.
        let all = self.clients.replicas(self.consumer.client(), Duration::from_millis(300));
        let new = self.due.iter().count() as u32..all.map_or(0, |all| all.len() as u32);
        if new.is_empty() { Ok(()) } else { self.assign(new.map(|partition| (partition, 0))) }
    }

    /// Takes in what has arrived, after waiting for the first of it.
    fn fetch(&mut self, mut wait: Duration) {
        let Self { consumer, due, stopped, .. } = self;
        let mut bytes = 0;
        while bytes < Block::TARGET_BYTES && !self.is_broken {
            let Some(event) = consumer.poll(std::mem::take(&mut wait)) else {
                if consumer.context().has_logged.swap(false, Ordering::Relaxed) {
                    continue;
                }
                break;
            };
            let (partition, offset, message) = match &event {
                Ok(message) => (message.partition(), message.offset(), Some(message)),
                // Transaction markers take offsets, but are not delivered.
                &Err(KafkaError::PartitionEOF(partition)) => {
                    let positions = consumer.position().unwrap_or_default();
                    let own = positions.find_partition(&self.clients.settings.topic, partition);
                    (partition, own.and_then(|it| it.offset().to_raw()).unwrap_or(-1), None)
                }
                Err(error) => {
                    self.is_broken = matches!(error, KafkaError::MessageConsumptionFatal(_))
                        || error.rdkafka_error_code() == Some(Code::AutoOffsetReset);
                    self.has_skipped |= message::skips_records(error);
                    self.error = Some(self.clients.error(error));
                    bytes += 1 << 10;
                    continue;
                }
            };
            let (partition, expected) = (partition as u32, due.get(partition as u32) as i64);
            bytes += 64 + message.map_or(0, |message| message.payload_len());
            if self.has_skipped && offset > expected && stopped.insert(partition) {
                let mut list = TopicPartitionList::new();
                list.add_partition(&self.clients.settings.topic, partition as i32);
                _ = consumer.pause(&list);
            }
            match message {
                _ if offset < expected || stopped.contains(&partition) => continue,
                Some(message) => message::add(&mut self.ready, message),
                None if offset > expected => {
                    self.ready.push_back(Block::at(partition, offset as u64))
                }
                None => {}
            }
            due.advance(partition, offset as u64 + u64::from(message.is_some()));
        }
    }
}

impl Cursor for KafkaCursor {
    fn poll(&mut self, wait: Duration) -> Result<Option<Block>, TopicError> {
        let started = Instant::now();
        while self.ready.is_empty() {
            if self.is_broken {
                let lost = || self.clients.unavailable("its reader has lost its place");
                return Err(self.error.clone().unwrap_or_else(lost));
            }
            self.notice_new_partitions()?;
            self.fetch(wait.saturating_sub(started.elapsed()));
            if started.elapsed() >= wait {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }

    fn dropped_before(&self, partition: u32) -> u64 {
        self.kept.get(partition)
    }

    fn take_error(&mut self) -> Option<TopicError> {
        self.error.take()
    }
}
