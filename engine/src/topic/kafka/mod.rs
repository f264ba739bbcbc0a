//! A topic on Kafka. Each record of a block is one message, which repeats the block's headers.

mod client;
mod cursor;
mod message;
mod settings;
mod setup;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};

use self::client::{Clients, Context, METADATA_AGE, REQUEST_TIMEOUT};
pub(crate) use self::settings::Settings;
pub(super) use self::setup::create_if_missing;
use super::{Block, Bounds, Cursor, Position, Topic, TopicError};

/// It uses the broker's own offsets, which can go back.
pub(super) struct Kafka {
    clients: Clients,
    producer: Mutex<Arc<ThreadedProducer<Context>>>,
    /// Their number, and when that was asked for, unless an error has put it in doubt.
    partitions: Mutex<(u32, Option<Instant>)>,
    peeker: Mutex<Option<BaseConsumer<Context>>>,
}

impl Kafka {
    pub fn open(settings: &Settings) -> Result<Self, TopicError> {
        let mut clients = Clients::new(settings);
        let producer = clients.producer()?;
        let partitions = clients.replicas(producer.client(), REQUEST_TIMEOUT)?.len() as u32;
        clients.has_seen_topic = true;
        Ok(Self {
            clients,
            producer: producer.into(),
            partitions: (partitions, Some(Instant::now())).into(),
            peeker: Mutex::default(),
        })
    }

    fn name(&self) -> &str {
        &self.clients.settings.topic
    }

    /// An idempotent producer that has lost its place is of no further use, and is replaced.
    fn producer(&self) -> Result<Arc<ThreadedProducer<Context>>, TopicError> {
        let mut producer = self.producer.lock();
        if producer.client().fatal_error().is_some() {
            *producer = self.clients.producer()?;
        }
        Ok(producer.clone())
    }

    /// A cluster that came back empty may have given a producer's id to another, and would then
    /// acknowledge its messages as repeats without storing them. A new producer asks for a new id.
    fn producer_with_own_id(&self) -> Result<Arc<ThreadedProducer<Context>>, TopicError> {
        let mut producer = self.producer.lock();
        if producer.context().has_lost_cluster.load(Ordering::Relaxed) {
            *producer = self.clients.producer()?;
        }
        drop(producer);
        self.producer()
    }

    /// A message that failed leaves a gap in its producer's numbering. librdkafka would mend that
    /// with an epoch of its own choice, which not every broker takes.
    fn retire(&self, failed: &Arc<ThreadedProducer<Context>>) {
        let mut producer = self.producer.lock();
        if Arc::ptr_eq(&producer, failed)
            && let Ok(fresh) = self.clients.producer()
        {
            *producer = fresh;
        }
    }

    /// The topic may have been made anew, with other partitions.
    fn error(&self, error: &KafkaError) -> TopicError {
        self.partitions.lock().1 = None;
        self.clients.error(error)
    }

    /// Asks for an offset of every partition, as a member of `group`.
    fn ask(
        &self,
        group: &str,
        offset: Offset,
        ask: impl FnOnce(&BaseConsumer<Context>, TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<u64>>, TopicError> {
        let (mut list, consumer) =
            (TopicPartitionList::new(), self.clients.consumer(&[("group.id", group)])?);
        let count = self.partitions()? as i32;
        list.add_partition_range(self.name(), 0, count - 1);
        let answers = list.set_all_offsets(offset).and_then(|()| ask(&consumer, list));
        let answers = answers.map_err(|error| self.error(&error))?;
        let offset = |partition| {
            let Some(answer) = answers.find_partition(self.name(), partition) else {
                return Ok(None);
            };
            answer.error().map_err(|error| self.error(&error))?;
            Ok(answer.offset().to_raw().and_then(|raw| u64::try_from(raw).ok()))
        };
        (0..count).map(offset).collect()
    }
}

impl Topic for Kafka {
    fn partitions(&self) -> Result<u32, TopicError> {
        let (known, checked) = *self.partitions.lock();
        if checked.is_some_and(|checked| checked.elapsed() < METADATA_AGE) {
            return Ok(known);
        }
        let count = self.clients.replicas(self.producer()?.client(), REQUEST_TIMEOUT)?.len() as u32;
        *self.partitions.lock() = (count, Some(Instant::now()));
        Ok(count)
    }

    fn append(&self, blocks: Vec<Block>) -> Result<Position, TopicError> {
        let (producer, (waiting, reports)) = (self.producer_with_own_id()?, channel());
        let waiting = Arc::new(waiting);
        for block in &blocks {
            for ((nth, (key, value)), arrival) in (0..).zip(block.records()).zip(block.arrivals()) {
                let mut record = BaseRecord::with_opaque_to(self.name(), waiting.clone())
                    .partition(block.partition as i32)
                    .payload(value);
                (record.key, record.headers) =
                    (Some(key).filter(|key| !key.is_empty()), message::headers(block, nth));
                record.timestamp = arrival;
                // The queue empties in bounded time, as its messages are delivered or time out.
                while let Err((error, unsent)) = producer.send(record) {
                    if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                        self.retire(&producer);
                        return Err(self.error(&error));
                    }
                    std::thread::sleep(Duration::from_millis(1));
                    record = unsent;
                }
            }
        }
        drop(waiting);
        let (mut end, mut is_placed) = (Position::default(), true);
        loop {
            // librdkafka should have given each message up by then, but a writer must not hang on that.
            let report = match reports.recv_timeout(self.clients.settings.delivery_patience()) {
                Err(RecvTimeoutError::Disconnected) => break,
                report => report.unwrap_or(Err(KafkaError::MessageProduction(
                    RDKafkaErrorCode::MessageTimedOut,
                ))),
            };
            let (partition, offset) = report.map_err(|error| {
                self.retire(&producer);
                self.error(&error)
            })?;
            is_placed &= offset >= 0;
            end.advance(partition as u32, offset.max(0) as u64 + 1);
        }
        // A broker that knows a retried message already may acknowledge it without its offset.
        if is_placed { Ok(end) } else { Ok(self.bounds()?.end) }
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let (producer, mut bounds) = (self.producer()?, Bounds::default());
        for partition in 0..self.partitions()? {
            let marks =
                producer.client().fetch_watermarks(self.name(), partition as i32, REQUEST_TIMEOUT);
            let (start, end) = marks.map_err(|error| self.error(&error))?;
            bounds.start.advance(partition, start.max(0) as u64);
            bounds.end.advance(partition, end.max(0) as u64);
        }
        Ok(bounds)
    }

    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        Ok(Box::new(cursor::KafkaCursor::open(&self.clients, from, self.bounds()?.start)?))
    }

    fn peek(&self, partition: u32, offset: u64) -> Result<Option<Block>, TopicError> {
        // It fetches little, and does not keep the next question waiting behind an empty fetch.
        const BRIEF: [(&str, &str); 3] = [
            ("fetch.wait.max.ms", "10"),
            ("queued.min.messages", "1"),
            ("max.partition.fetch.bytes", "65536"),
        ];
        let mut peeker = self.peeker.lock();
        let consumer = peeker.take().map_or_else(|| self.clients.consumer(&BRIEF), Ok)?;
        let block = message::first_at(&consumer, self.name(), partition, offset);
        let block = block.map_err(|error| self.error(&error))?;
        *peeker = Some(consumer);
        Ok(block)
    }

    fn reconnect(&self) {
        let producer = self.producer.lock().clone();
        self.retire(&producer);
        self.partitions.lock().1 = None;
    }

    fn trim(&self, _position: &Position) -> Result<(), TopicError> {
        Ok(())
    }

    fn max_message_bytes(&self) -> usize {
        self.clients.settings.max_message_bytes
    }

    fn position_at(&self, time_ms: i64) -> Result<Position, TopicError> {
        // Asked first, so that it precedes whatever arrives after the question.
        let end = self.bounds()?.end;
        let offsets = self.ask("gemsbok", Offset::Offset(time_ms), |consumer, list| {
            consumer.offsets_for_times(list, REQUEST_TIMEOUT)
        })?;
        Ok((0..).zip(offsets).map(|(partition, it)| it.unwrap_or(end.get(partition))).collect())
    }

    fn group_position(&self, group: &str) -> Result<Option<Position>, TopicError> {
        let Bounds { start, end } = self.bounds()?;
        let offsets = self.ask(group, Offset::Invalid, |consumer, list| {
            consumer.committed_offsets(list, 2 * REQUEST_TIMEOUT)
        })?;
        let or_empty = |(partition, offset): (u32, Option<u64>)| {
            offset.or(Some(start.get(partition)).filter(|&start| start == end.get(partition)))
        };
        Ok((0..).zip(offsets).map(or_empty).collect())
    }
}
