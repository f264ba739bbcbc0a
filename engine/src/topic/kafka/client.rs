//! The librdkafka clients of one topic, and what their errors mean.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use super::Settings;
use crate::topic::{Role, TopicError};

/// The longest wait for an answer about metadata or offsets.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How soon partitions that were added are noticed.
pub(super) const METADATA_AGE: Duration = Duration::from_secs(10);
/// How long a connection's failure explains other errors. librdkafka repeats one after 30 s.
const FAILURE_AGE: Duration = Duration::from_secs(45);

/// Why a connection last failed, and when. A request only ever says that it timed out.
type LastFailure = Arc<Mutex<Option<(String, Instant)>>>;

#[derive(Clone)]
pub(super) struct Clients {
    pub settings: Settings,
    /// Once the topic has been seen, a broker that denies it is only wrong for a while.
    pub has_seen_topic: bool,
    last_failure: LastFailure,
}

pub(super) struct Context {
    /// A poll that does not wait ends at a log line, though more may be queued behind it.
    pub has_logged: AtomicBool,
    /// Whether all brokers were ever down at once, as they are before a cluster comes back empty.
    pub has_lost_cluster: AtomicBool,
    last_failure: LastFailure,
}

impl ClientContext for Context {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.has_logged.store(true, Ordering::Relaxed);
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        self.has_lost_cluster.fetch_or(code == Some(Code::AllBrokersDown), Ordering::Relaxed);
        if let Some(
            Code::Authentication | Code::SSL | Code::Resolve | Code::BrokerTransportFailure,
        ) = code
        {
            *self.last_failure.lock() = Some((reason.to_owned(), Instant::now()));
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<Sender<KafkaResult<(i32, i64)>>>;

    /// Passes each delivery report to the append that waits for it.
    fn delivery(&self, result: &DeliveryResult<'_>, waiting: Self::DeliveryOpaque) {
        let place = result.as_ref().map(|message| (message.partition(), message.offset()));
        _ = waiting.send(place.map_err(|(error, _)| error.clone()));
    }
}

impl Clients {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), has_seen_topic: false, last_failure: Arc::default() }
    }

    /// A client with `changes` to the topic's settings.
    pub fn create<C: FromClientConfigAndContext<Context>>(
        &self,
        changes: &[(&str, &str)],
    ) -> Result<C, TopicError> {
        let mut config = self.settings.client.clone();
        changes.iter().for_each(|&(key, value)| _ = config.set(key, value));
        let context = Context {
            has_logged: false.into(),
            has_lost_cluster: false.into(),
            last_failure: self.last_failure.clone(),
        };
        config.create_with_context(context).map_err(|error| self.error(&error))
    }

    pub fn producer(&self) -> Result<Arc<ThreadedProducer<Context>>, TopicError> {
        self.create(&[]).map(Arc::new)
    }

    pub fn consumer(&self, changes: &[(&str, &str)]) -> Result<BaseConsumer<Context>, TopicError> {
        // librdkafka wants a group even of a reader that assigns its own partitions and never
        // commits. Left to itself, it would jump in silence when its offset is not in the log.
        let own = [("group.id", "gemsbok"), ("auto.offset.reset", "error")];
        self.create(&[&own, changes].concat())
    }

    /// How many replicas each partition has.
    pub fn replicas(
        &self,
        client: &Client<Context>,
        timeout: Duration,
    ) -> Result<Vec<usize>, TopicError> {
        let metadata = client.fetch_metadata(Some(&self.settings.topic), timeout);
        let metadata = metadata.map_err(|error| self.error(&error))?;
        let topic = metadata.topics().first().map(|topic| (topic.error(), topic.partitions()));
        let failed = |code| Err(self.error(&KafkaError::MetadataFetch(code)));
        match topic.unwrap_or_default() {
            (Some(code), _) => failed(code.into()),
            (None, []) => failed(Code::UnknownTopicOrPartition),
            (None, all @ [_, _, ..]) if self.settings.role != Role::Input => {
                Err(self.unusable(format_args!(
                    "it has {} partitions, but its messages must stay in one order; make it with 1",
                    all.len()
                )))
            }
            (None, all) => Ok(all.iter().map(|partition| partition.replicas().len()).collect()),
        }
    }

    pub fn unusable(&self, cause: impl ToString) -> TopicError {
        TopicError::Unusable { topic: self.settings.topic.clone(), cause: cause.to_string() }
    }

    pub fn unavailable(&self, cause: impl ToString) -> TopicError {
        TopicError::Unavailable { topic: self.settings.topic.clone(), cause: cause.to_string() }
    }

    pub fn error(&self, error: &KafkaError) -> TopicError {
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::ClientCreation(_)) => self.unusable(error),
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition) => {
                let missing = TopicError::Missing { topic: self.settings.topic.clone() };
                if self.has_seen_topic { missing.into_transient() } else { missing }
            }
            Some(Code::TopicAuthorizationFailed) if !self.has_seen_topic => self.unusable(error),
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord)
                if matches!(error, KafkaError::MessageProduction(_)) =>
            {
                self.unusable(format_args!(
                    "{error}; check the topic's max.message.bytes and cleanup.policy"
                ))
            }
            _ => {
                let failure = self.last_failure.lock().clone();
                let failure = failure.filter(|(_, when)| when.elapsed() < FAILURE_AGE);
                self.unavailable(format_args!(
                    "{error}{}; check the broker at {}",
                    failure.map_or(String::new(), |(reason, _)| format!(", after {reason}")),
                    self.settings.brokers()
                ))
            }
        }
    }
}
