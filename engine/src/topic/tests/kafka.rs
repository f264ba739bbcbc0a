//! The suite on librdkafka's mock cluster, which speaks Kafka's protocol on loopback.

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Fault};

use super::{block_of, read, values};
use crate::config::{Sources, load};
use crate::topic::{Address, Position, Role, TopicError};

type Cluster = MockCluster<'static, DefaultProducerContext>;

fn address(
    cluster: &Cluster,
    role: Role,
    client: &[(&str, &str)],
) -> Result<Address, crate::ConfigError> {
    let (brokers, section) = (cluster.bootstrap_servers(), format!("oryx.{}-topic", role.name()));
    let own =
        [("broker", &*brokers), ("message.topic", "t")].map(|(key, value)| (key.to_owned(), value));
    let client = client.iter().map(|(key, value)| (format!("client.{key}"), *value));
    let defines = own
        .into_iter()
        .chain(client)
        .map(|(key, value)| (format!("{section}.{key}"), value.to_owned()));
    let limit = ("oryx.update-topic.message.max-size".into(), "2000000".into());
    let config =
        load(&Sources { defines: defines.chain([limit]).collect(), ..Sources::default() }, &[])?;
    Address::read(&config, "unused".as_ref(), role)
}

fn cluster(partitions: i32) -> Cluster {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("t", partitions, 1).unwrap();
    cluster
}

/// A broker that fails the first few requests of each kind.
fn faulty() -> (Cluster, Address) {
    let cluster = cluster(1);
    let moved = Fault::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
    cluster.request_errors(
        Api::Produce,
        &[moved, Fault::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, Fault::RD_KAFKA_RESP_ERR__TRANSPORT],
    );
    cluster.request_errors(Api::Fetch, &[moved, Fault::RD_KAFKA_RESP_ERR__TRANSPORT]);
    let address = address(&cluster, Role::Update, &[]).unwrap();
    (cluster, address)
}

super::suite::run_on!(faulty());

#[test]
fn partitions_keep_their_own_order() {
    let cluster = cluster(3);
    let topic = address(&cluster, Role::Input, &[]).unwrap().open().unwrap();
    let blocks = [(2, 0..3), (0, 3..5), (2, 5..6)].map(|(partition, values)| {
        let mut block = block_of(values);
        block.partition = partition;
        block
    });
    assert_eq!(topic.append(blocks.into()).unwrap(), Position::from_iter([2, 0, 4]));
    let mut records = read(&*topic, &Position::from_iter([1, 0, 0]));
    records.sort_by_key(|record| record.partition);
    assert_eq!(records.iter().map(|record| record.value[0]).collect::<Vec<_>>(), b"40125");
}

#[test]
fn an_update_topic_of_several_partitions_is_refused() {
    let refusal = address(&cluster(2), Role::Update, &[]).unwrap().set_up().unwrap_err();
    assert!(refusal.to_string().contains("has 2 partitions"), "{refusal}");
}

#[test]
fn writes_are_refused_while_the_broker_is_down_and_then_resume() {
    let cluster = cluster(1);
    let topic =
        address(&cluster, Role::Input, &[("message.timeout.ms", "1500")]).unwrap().open().unwrap();
    cluster.broker_down(1).unwrap();
    assert!(matches!(topic.append(vec![block_of(["lost"])]), Err(TopicError::Unavailable { .. })));
    cluster.broker_up(1).unwrap();
    crate::process::with_retries(|| topic.append(vec![block_of(["kept"])])).unwrap();
    assert_eq!(values(&*topic, 0), ["kept"]);
}

#[test]
fn client_settings_are_checked_and_cannot_weaken_a_guarantee() {
    let refusal =
        |key, value| address(&cluster(1), Role::Input, &[(key, value)]).err().unwrap().to_string();
    assert!(refusal("acks", "1").contains("guarantees rest on it"));
    assert!(refusal("sasl.usernme", "x").contains("No such configuration property"));
}
