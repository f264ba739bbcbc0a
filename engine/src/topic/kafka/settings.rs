//! One Kafka topic's settings.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;

use crate::topic::Role;
use crate::{Config, ConfigError};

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
    /// For a new topic; -1 leaves them to the broker.
    pub(super) partitions: i32,
    pub(super) replication: i32,
    /// Whether the user chose the size of a message, which the broker is then asked for.
    pub(super) is_size_given: bool,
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
        let given = config.section(&format!("{section}.client"));
        // The bundled OpenSSL looks for authorities where it was built, unless it is told otherwise.
        let names_authorities = given.iter().any(|(key, _)| key.starts_with("ssl.ca"))
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|it| std::env::var_os(it).is_some());
        if cfg!(feature = "kafka-tls") && !names_authorities {
            client.set("ssl.ca.location", "probe");
        }
        let has_own_settings = !given.is_empty();
        for (key, value) in given {
            let refuse = |rule: &str| config.invalid(&format!("{section}.client.{key}"), rule);
            if FIXED.iter().any(|(fixed, due)| *fixed == key && *due != value) {
                return Err(refuse("cannot be changed, since the guarantees rest on it"));
            }
            if let Err(KafkaError::ClientConfig(_, cause, ..)) =
                ClientConfig::new().set(&key, &value).create_native_config()
            {
                let remedy = remedy(&cause);
                return Err(refuse(&format!("is refused by librdkafka: {cause}{remedy}")));
            }
            client.set(key, value);
        }
        FIXED.iter().for_each(|&(key, value)| _ = client.set(key, value));
        let rule = "must be above 0, or -1 for the broker's default";
        let count = |key: &str| config.checked(key, rule, |count| *count > 0 || *count == -1);
        let is_name = |name: &String| {
            (1..250).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let name_key = format!("{}-topic.message.topic", role.name());
        let settings = Self {
            topic: config.checked(
                &name_key,
                "must be letters, digits, dots, dashes and underscores",
                is_name,
            )?,
            partitions: if role == Role::Input { count("input-topic.partitions")? } else { 1 },
            replication: count(&format!("{section}.replication"))?,
            is_size_given: config.is_given("update-topic.message.max-size"),
            role,
            max_message_bytes,
            client,
        };
        if has_own_settings {
            settings.check(config, section)?;
        }
        Ok(settings)
    }

    /// A little longer than a message may take.
    pub(super) fn delivery_patience(&self) -> Duration {
        let timeout =
            self.client.get("delivery.timeout.ms").or(self.client.get("message.timeout.ms"));
        match timeout.and_then(|it| it.parse().ok()).unwrap_or(0) {
            0 => Duration::MAX,
            timeout_ms => Duration::from_millis(timeout_ms + 5000),
        }
    }

    pub(super) fn brokers(&self) -> &str {
        self.client.get("bootstrap.servers").unwrap_or_default()
    }

    /// Makes a client that connects to nothing, since only that checks the settings together.
    fn check(&self, config: &Config, section: &str) -> Result<(), ConfigError> {
        let mut client = self.client.clone();
        let made = client.remove("bootstrap.servers").remove("metadata.broker.list").create();
        made.map(|_: BaseProducer| ()).map_err(|error| {
            let cause = error.to_string();
            let origin = config.invalid(&format!("{section}.broker"), "cannot be used");
            ConfigError::new(format_args!(
                "{origin} with the settings under oryx.{section}.client: {cause}{}",
                remedy(&cause)
            ))
        })
    }
}

/// What to do about a refusal that comes from how librdkafka was built.
fn remedy(cause: &str) -> &'static str {
    if ["GSSAPI", "kerberos", "Kerberos", "libsasl2"].iter().any(|word| cause.contains(word)) {
        "; Kerberos is not built in, so set sasl.mechanism to PLAIN or SCRAM, or use a client certificate"
    } else if !cfg!(feature = "kafka-tls") && ["SSL", "SCRAM"].iter().any(|it| cause.contains(it)) {
        "; install with `--features kafka-tls`"
    } else {
        ""
    }
}
