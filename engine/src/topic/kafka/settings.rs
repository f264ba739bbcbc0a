//! One Kafka topic's settings, and the clients made from them.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::topic::{Role, TopicError};
use crate::{Config, ConfigError};

/// The longest wait for an answer about metadata or offsets.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Room around the largest value, for its key, its headers and the batch.
const FRAMING_BYTES: usize = 64 << 10;

/// What the guarantees rest on, and so what a user may not override.
const FIXED: [(&str, &str); 6] = [
    ("acks", "all"),
    ("enable.idempotence", "true"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "earliest"),
    ("allow.auto.create.topics", "false"),
];

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) topic: String,
    pub(super) role: Role,
    pub(super) max_message_bytes: usize,
    pub(super) client: ClientConfig,
    partitions: i32,
    replication: i32,
}

impl Settings {
    pub fn read(
        config: &Config,
        section: &str,
        brokers: &str,
        role: Role,
        max_message_bytes: usize,
    ) -> Result<Self, ConfigError> {
        let limit = (max_message_bytes.max(crate::MAX_LINE_BYTES * 2) + FRAMING_BYTES).to_string();
        let mut client = ClientConfig::new();
        for (key, value) in [
            ("bootstrap.servers", brokers),
            ("client.id", "gemsbok"),
            ("message.max.bytes", &limit),
            // A write is refused after this long, where the default would hold it for 5 minutes.
            ("message.timeout.ms", "10000"),
            ("linger.ms", "1"),
            ("socket.nagle.disable", "true"),
            ("fetch.wait.max.ms", "100"),
            // By default a reader whose queue was full rests for a second.
            ("fetch.queue.backoff.ms", "10"),
            ("reconnect.backoff.max.ms", "1000"),
            ("check.crcs", "true"),
        ] {
            client.set(key, value);
        }
        for (key, value) in config.section(&format!("{section}.client")) {
            let refuse = |rule: &str| config.invalid(&format!("{section}.client.{key}"), rule);
            if FIXED.iter().any(|(fixed, due)| *fixed == key && *due != value) {
                return Err(refuse("cannot be changed, since the guarantees rest on it"));
            }
            if let Err(KafkaError::ClientConfig(_, cause, ..)) =
                ClientConfig::new().set(&key, &value).create_native_config()
            {
                let remedy = if cause.contains("SSL") {
                    "; install with `--features kafka-tls`"
                } else {
                    ""
                };
                return Err(refuse(&format!("is refused by librdkafka: {cause}{remedy}")));
            }
            client.set(key, value);
        }
        FIXED.iter().for_each(|&(key, value)| _ = client.set(key, value));
        let count = |key: &str| config.checked(key, "must be above 0", |count| *count > 0);
        let is_name = |name: &String| {
            (1..250).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let name_key = format!("{}-topic.message.topic", role.name());
        Ok(Self {
            topic: config.checked(
                &name_key,
                "must be letters, digits, dots, dashes and underscores",
                is_name,
            )?,
            partitions: if role == Role::Input { count("input-topic.partitions")? } else { 1 },
            replication: count(&format!("{section}.replication"))?,
            role,
            max_message_bytes,
            client,
        })
    }

    /// Says which it was.
    pub fn create_if_missing(&self) -> Result<String, TopicError> {
        let described = |state| {
            format!(
                "{}: {state} on {}",
                self.topic,
                self.client.get("bootstrap.servers").unwrap_or_default()
            )
        };
        match super::Kafka::open(self) {
            Err(TopicError::Missing { .. }) => {}
            opened => return opened.map(|_| described("found")),
        }
        let mut topic =
            NewTopic::new(&self.topic, self.partitions, TopicReplication::Fixed(self.replication));
        let limit = self.client.get("message.max.bytes").unwrap_or_default();
        topic = match self.role {
            Role::Input => topic,
            Role::Update => topic.set("retention.ms", "86400000").set("max.message.bytes", limit),
            Role::Control => topic.set("retention.ms", "-1"),
        };
        let admin: AdminClient<DefaultClientContext> =
            self.client.create().map_err(|error| self.error(&error))?;
        let options = AdminOptions::new()
            .operation_timeout(Some(REQUEST_TIMEOUT))
            .request_timeout(Some(3 * REQUEST_TIMEOUT));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .map_err(|error| self.unusable(error))?;
        match runtime
            .block_on(admin.create_topics([&topic], &options))
            .map_err(|error| self.error(&error))?
            .pop()
        {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                return Err(self.unusable(code));
            }
            _ => {}
        }
        // The other brokers hear of a new topic a little later.
        let is_missing = || matches!(super::Kafka::open(self), Err(TopicError::Missing { .. }));
        (0..50)
            .take_while(|_| is_missing())
            .for_each(|_| std::thread::sleep(Duration::from_millis(100)));
        Ok(described("created"))
    }

    pub(super) fn unusable(&self, cause: impl ToString) -> TopicError {
        TopicError::Unusable { topic: self.topic.clone(), cause: cause.to_string() }
    }

    pub(super) fn error(&self, error: &KafkaError) -> TopicError {
        let topic = self.topic.clone();
        match (error, error.rdkafka_error_code()) {
            (_, Some(Code::UnknownTopic | Code::UnknownTopicOrPartition)) => {
                TopicError::Missing { topic }
            }
            (KafkaError::ClientCreation(_), _)
            | (
                _,
                Some(
                    Code::MessageSizeTooLarge
                    | Code::TopicAuthorizationFailed
                    | Code::InvalidRecord,
                ),
            ) => self.unusable(error),
            _ => {
                let brokers = self.client.get("bootstrap.servers").unwrap_or_default();
                TopicError::Unavailable {
                    topic,
                    cause: format!("{error}; check the broker at {brokers}"),
                }
            }
        }
    }
}
