//! A topic on Kafka. Each record of a block is one message, which repeats the block's headers.

mod cursor;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use self::settings::REQUEST_TIMEOUT;
pub(crate) use self::settings::Settings;
use super::{Block, Bounds, Cursor, Position, Role, Topic, TopicError};

/// Holds a record's [`WriteMark`](super::WriteMark), as a JSON array.
const WRITE_HEADER: &str = "gemsbok-write";
/// How soon partitions that were added are noticed.
const METADATA_AGE: Duration = Duration::from_secs(10);

pub(super) struct Kafka {
    settings: Settings,
    producer: Mutex<Arc<ThreadedProducer<Context>>>,
    partitions: Mutex<(u32, Instant)>,
}

/// Hands each delivery report to the append that waits for it.
#[derive(Default)]
struct Context {
    /// A poll that does not wait ends at a log line, though more may be queued behind it.
    has_logged: AtomicBool,
}

impl ClientContext for Context {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.has_logged.store(true, Ordering::Relaxed);
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Other errors show in the request that they fail; these would only look like a timeout.
        if let Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) =
            error.rdkafka_error_code()
        {
            tracing::error!("Kafka refused the connection: {reason}");
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<Sender<KafkaResult<(i32, i64)>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, waiting: Self::DeliveryOpaque) {
        let place = result.as_ref().map(|message| (message.partition(), message.offset()));
        _ = waiting.send(place.map_err(|(error, _)| error.clone()));
    }
}

impl Settings {
    fn producer(&self) -> Result<Arc<ThreadedProducer<Context>>, TopicError> {
        self.client
            .create_with_context(Context::default())
            .map(Arc::new)
            .map_err(|error| self.error(&error))
    }

    /// librdkafka wants a group even of a reader that assigns its own partitions and never commits.
    fn consumer(&self, group: &str) -> Result<BaseConsumer<Context>, TopicError> {
        let created =
            self.client.clone().set("group.id", group).create_with_context(Context::default());
        created.map_err(|error| self.error(&error))
    }

    fn count_partitions(
        &self,
        client: &Client<Context>,
        timeout: Duration,
    ) -> Result<u32, TopicError> {
        let metadata = client
            .fetch_metadata(Some(&self.topic), timeout)
            .map_err(|error| self.error(&error))?;
        let topic =
            metadata.topics().first().map(|topic| (topic.error(), topic.partitions().len()));
        match topic.unwrap_or_default() {
            (Some(code), _) => Err(self.error(&KafkaError::MetadataFetch(code.into()))),
            (None, 0) => Err(TopicError::Missing { topic: self.topic.clone() }),
            (None, count @ 2..) if self.role != Role::Input => Err(self.unusable(format_args!(
                "it has {count} partitions, but its messages must stay in one order; make it with 1"
            ))),
            (None, count) => Ok(count as u32),
        }
    }
}

impl Kafka {
    pub fn open(settings: &Settings) -> Result<Self, TopicError> {
        let producer = settings.producer()?;
        let partitions =
            (settings.count_partitions(producer.client(), REQUEST_TIMEOUT)?, Instant::now());
        Ok(Self {
            settings: settings.clone(),
            producer: producer.into(),
            partitions: partitions.into(),
        })
    }

    /// An idempotent producer that has lost its place is of no further use, and is replaced.
    fn producer(&self) -> Result<Arc<ThreadedProducer<Context>>, TopicError> {
        let mut producer = self.producer.lock();
        if producer.client().fatal_error().is_some() {
            *producer = self.settings.producer()?;
        }
        Ok(producer.clone())
    }

    /// A message that failed leaves a gap in its producer's numbering. librdkafka would mend that
    /// with an epoch of its own choice, which not every broker takes.
    fn retire(&self, failed: &Arc<ThreadedProducer<Context>>, error: &KafkaError) -> TopicError {
        let mut producer = self.producer.lock();
        if Arc::ptr_eq(&producer, failed)
            && let Ok(fresh) = self.settings.producer()
        {
            *producer = fresh;
        }
        self.settings.error(error)
    }
}

impl Topic for Kafka {
    fn partitions(&self) -> Result<u32, TopicError> {
        let (known, checked) = *self.partitions.lock();
        if checked.elapsed() < METADATA_AGE {
            return Ok(known);
        }
        self.partitions.lock().1 = Instant::now();
        let count = self.settings.count_partitions(self.producer()?.client(), REQUEST_TIMEOUT)?;
        self.partitions.lock().0 = count;
        Ok(count)
    }

    fn append(&self, blocks: Vec<Block>) -> Result<Position, TopicError> {
        let (producer, (waiting, reports)) = (self.producer()?, channel());
        let waiting = Arc::new(waiting);
        for block in &blocks {
            for (nth, (key, value)) in (0..).zip(block.records()) {
                let mut record = BaseRecord::with_opaque_to(&self.settings.topic, waiting.clone())
                    .partition(block.partition as i32)
                    .payload(value);
                (record.key, record.headers) =
                    (Some(key).filter(|key| !key.is_empty()), headers(block, nth));
                // The queue empties in bounded time, as its messages are delivered or time out.
                while let Err((error, unsent)) = producer.send(record) {
                    if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                        return Err(self.settings.error(&error));
                    }
                    std::thread::sleep(Duration::from_millis(1));
                    record = unsent;
                }
            }
        }
        drop(waiting);
        let (mut end, mut is_placed) = (Position::default(), true);
        for report in reports {
            let (partition, offset) = report.map_err(|error| self.retire(&producer, &error))?;
            is_placed &= offset >= 0;
            end.advance(partition as u32, offset.max(0) as u64 + 1);
        }
        // A broker that knows a retried message already may acknowledge it without its offset.
        if is_placed { Ok(end) } else { Ok(self.bounds()?.end) }
    }

    fn bounds(&self) -> Result<Bounds, TopicError> {
        let (producer, mut bounds) = (self.producer()?, Bounds::default());
        for partition in 0..self.partitions()? {
            let marks = producer.client().fetch_watermarks(
                &self.settings.topic,
                partition as i32,
                REQUEST_TIMEOUT,
            );
            let (start, end) = marks.map_err(|error| self.settings.error(&error))?;
            bounds.start.advance(partition, start.max(0) as u64);
            bounds.end.advance(partition, end.max(0) as u64);
        }
        Ok(bounds)
    }

    fn cursor(&self, from: &Position) -> Result<Box<dyn Cursor>, TopicError> {
        let bounds = self.bounds()?;
        if !bounds.end.covers(from) {
            let cause = "it ends before the position in storage; was it made anew? Then start with empty storage too";
            return Err(self.settings.unusable(cause));
        }
        Ok(Box::new(cursor::KafkaCursor::open(&self.settings, from, &bounds.start)?))
    }

    fn trim(&self, _position: &Position) -> Result<(), TopicError> {
        Ok(())
    }

    fn max_message_bytes(&self) -> usize {
        self.settings.max_message_bytes
    }

    fn group_position(&self, group: &str) -> Result<Option<Position>, TopicError> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&self.settings.topic, 0, self.partitions()? as i32 - 1);
        let committed =
            self.settings.consumer(group)?.committed_offsets(partitions, 2 * REQUEST_TIMEOUT);
        let mut position = None;
        for partition in committed.map_err(|error| self.settings.error(&error))?.elements() {
            if let Offset::Offset(offset) = partition.offset() {
                position
                    .get_or_insert_with(Position::default)
                    .advance(partition.partition() as u32, offset as u64);
            }
        }
        Ok(position)
    }
}

fn headers(block: &Block, nth: u64) -> Option<OwnedHeaders> {
    let mark = block
        .write
        .as_ref()
        .map(|it| serde_json::json!([it.id, it.index + nth, it.time_ms]).to_string());
    let own = block.headers.iter().map(|(name, value)| (name.as_str(), value));
    own.chain(mark.iter().map(|mark| (WRITE_HEADER, mark))).fold(None, |headers, (key, value)| {
        Some(headers.unwrap_or_else(OwnedHeaders::new).insert(Header { key, value: Some(value) }))
    })
}
