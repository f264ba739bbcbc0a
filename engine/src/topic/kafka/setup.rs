//! Creates a topic, and says where its settings put acknowledged records at risk.

use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::{Clients, Context, REQUEST_TIMEOUT};
use super::{Kafka, Settings};
use crate::topic::{Role, TopicError};

struct Admin {
    clients: Clients,
    client: AdminClient<Context>,
    options: AdminOptions,
    runtime: tokio::runtime::Runtime,
}

/// Creates the topic if it is missing, and says which it was.
pub(in crate::topic) fn create_if_missing(settings: &Settings) -> Result<String, TopicError> {
    let is_missing = match Kafka::open(settings) {
        Err(TopicError::Missing { .. }) => true,
        opened => opened.map(|_| false)?,
    };
    let admin = Admin::new(settings)?;
    let is_new = is_missing && admin.create()?;
    // The other brokers hear of a new topic a little later.
    let is_unheard = || matches!(Kafka::open(settings), Err(TopicError::Missing { .. }));
    (0..50)
        .take_while(|_| is_new && is_unheard())
        .for_each(|_| std::thread::sleep(Duration::from_millis(100)));
    let replicas = admin.clients.replicas(admin.client.inner(), REQUEST_TIMEOUT)?;
    let config = admin.describe();
    let setting = |name: &str| config.as_ref()?.get(name)?.value.clone();
    for risk in risks(settings.role, replicas.into_iter().min().unwrap_or(0), setting) {
        tracing::warn!("topic {} can lose acknowledged records: {risk}", settings.topic);
    }
    let state = if is_new { "created" } else { "found" };
    Ok(format!("{}: {state} on {}", settings.topic, settings.brokers()))
}

impl Admin {
    fn new(settings: &Settings) -> Result<Self, TopicError> {
        let clients = Clients::new(settings);
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        Ok(Self {
            client: clients.create(&[])?,
            options: AdminOptions::new()
                .operation_timeout(Some(REQUEST_TIMEOUT))
                .request_timeout(Some(3 * REQUEST_TIMEOUT)),
            runtime: runtime.map_err(|error| clients.unusable(error))?,
            clients,
        })
    }

    /// Whether it was this call that created the topic.
    fn create(&self) -> Result<bool, TopicError> {
        let settings = &self.clients.settings;
        let mut wishes = match settings.role {
            Role::Input => vec![],
            Role::Update => vec![("retention.ms", "86400000")],
            Role::Control => vec![("retention.ms", "-1")],
        };
        if settings.role == Role::Update && settings.is_size_given {
            wishes.extend(
                settings.client.get("message.max.bytes").map(|it| ("max.message.bytes", it)),
            );
        }
        loop {
            let replication = TopicReplication::Fixed(settings.replication);
            let topic = NewTopic::new(&settings.topic, settings.partitions, replication);
            let topic = wishes.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
            let created = self.runtime.block_on(self.client.create_topics([&topic], &self.options));
            match created.map_err(|error| self.clients.error(&error))?.pop() {
                Some(Err((_, Code::TopicAlreadyExists))) => return Ok(false),
                Some(Err((_, code @ (Code::PolicyViolation | Code::InvalidConfig))))
                    if let Some((key, value)) = wishes.pop() =>
                {
                    tracing::warn!(
                        "topic {} was refused ({code}); trying without {key}={value}",
                        settings.topic
                    );
                }
                Some(Err((_, code))) => {
                    return Err(self.clients.unusable(format_args!(
                        "the broker will not create it with {} partition(s) and a replication of \
                         {}: {code}; set those under oryx.input-topic and oryx.update-topic, or \
                         create it with the broker's own tools",
                        settings.partitions, settings.replication
                    )));
                }
                _ => return Ok(true),
            }
        }
    }

    /// `None` where the broker does not tell.
    fn describe(&self) -> Option<ConfigResource> {
        let topic = ResourceSpecifier::Topic(&self.clients.settings.topic);
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        self.runtime.block_on(self.client.describe_configs([&topic], &options)).ok()?.pop()?.ok()
    }
}

fn risks(role: Role, replicas: usize, setting: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let section = if role == Role::Input { "input-topic" } else { "update-topic" };
    let is = |name, value| setting(name).is_some_and(|it| it.contains(value));
    let mut risks = Vec::new();
    if replicas < 2 {
        risks.push(format!(
            "it has one replica, and Kafka acknowledges before it syncs; make it with \
             oryx.{section}.replication = 3"
        ));
    } else if setting("min.insync.replicas").as_deref() == Some("1") {
        risks.push("one replica alone may acknowledge; set its min.insync.replicas to 2".into());
    }
    if is("unclean.leader.election.enable", "true") {
        risks.push(
            "a replica that is behind may lead; turn unclean.leader.election.enable off".into(),
        );
    }
    if is("cleanup.policy", "compact") {
        risks.push(
            "compaction keeps one record of each key; set its cleanup.policy to delete".into(),
        );
    }
    risks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_can_lose_records_is_named() {
        let count = |replicas, settings: &[(&str, &str)]| {
            let setting =
                |name: &str| settings.iter().find(|it| it.0 == name).map(|it| it.1.into());
            risks(Role::Input, replicas, setting).len()
        };
        let safe = [("min.insync.replicas", "2"), ("unclean.leader.election.enable", "false")];
        assert_eq!([count(3, &safe), count(1, &safe), count(3, &[])], [0, 1, 0]);
        for risky in [
            ("min.insync.replicas", "1"),
            ("unclean.leader.election.enable", "true"),
            ("cleanup.policy", "compact,delete"),
        ] {
            assert_eq!(count(3, &[risky]), 1, "{risky:?}");
        }
    }
}
