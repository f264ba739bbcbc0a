//! The layers on librdkafka's mock cluster, which speaks Kafka's protocol on loopback.

use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rustix::process::Signal;

use crate::support::*;

/// A broker, and a site whose `k.conf` points at it.
fn broker(
    topics: &[(&str, i32)],
    settings: &str,
) -> (MockCluster<'static, DefaultProducerContext>, Site) {
    let cluster = MockCluster::new(1).unwrap();
    topics
        .iter()
        .for_each(|&(name, partitions)| cluster.create_topic(name, partitions, 1).unwrap());
    let conf = format!(
        "oryx {{ input-topic.broker = \"{0}\", update-topic.broker = \"{0}\", batch.storage {{ data-dir = data, model-dir = model }}\n{settings} }}",
        cluster.bootstrap_servers()
    );
    (cluster, Site::with("k.conf", conf))
}

const TOPICS: [(&str, i32); 3] = [("OryxInput", 3), ("OryxUpdate", 1), ("OryxUpdateControl", 1)];

#[test]
fn replicas_agree_on_a_model_larger_than_a_message_and_keep_a_users_order() {
    let (_cluster, site) = broker(
        &TOPICS,
        "app = als, als.hyperparams.features = 4, update-topic.message.max-size = 1200",
    );
    let _layers =
        ["batch", "speed"].map(|layer| site.start(&format!("{layer} --conf k.conf"), layer));
    let replicas = ["one", "two"].map(|dir| site.start("serving --conf k.conf", dir));
    for _ in 0..2 {
        replicas[0]
            .request("POST", "/ingest?wait=true", &[("idempotency-key", "k")], RATINGS)
            .expect(204);
    }
    replicas[0].build();
    replicas[0].add("/ingest", "x,tent,1,5\nx,map,1,5\nx,tent,,5\n");
    replicas[1].apply("PUT", "/item/stove/meta", r#"{"hidden": true}"#);
    until("the replicas agree", || {
        (replicas[0].get("/recommend/x").text() == replicas[1].get("/recommend/x").text())
            .then_some(())
    });
    replicas[1].build();
    assert_eq!(replicas[1].ids("/knownItems/x"), ["map"]);
    assert_eq!(replicas[1].status()["records"], RATINGS.lines().count() + 2);
    assert!(
        site.run("tail --conf k.conf --topic update --from-beginning --exit")
            .contains("MODEL-REF\tfile:")
    );
}

#[test]
fn with_the_broker_down_reads_go_on_writes_are_refused_and_sigterm_works() {
    let (cluster, site) = broker(&TOPICS, r#"input-topic.client { "message.timeout.ms" = 2000 }"#);
    let mut server = site.serve("wordcount --conf k.conf");
    server.add("/add", "a b");
    cluster.broker_down(1).unwrap();
    server.post("/add", "a c").expect(503);
    assert_eq!(server.text("/distinct/a"), "1\n");
    cluster.broker_up(1).unwrap();
    until("writes resume", || (server.post("/add?wait=true", "a d").status == 204).then_some(()));
    assert_eq!(server.text("/distinct/a"), "2\n");
    cluster.broker_down(1).unwrap();
    server.signal(Signal::TERM);
    assert!(within(Duration::from_secs(5), || (!server.has_processes()).then_some(())).is_some());
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn input_that_the_broker_dropped_unread_is_counted() {
    let (_cluster, site) = broker(&[("OryxInput", 1), TOPICS[1], TOPICS[2]], "");
    drop(site.serve("wordcount --conf k.conf"));
    // The mock keeps 5 MiB of a partition.
    site.write("flood", format!("{} b\n", "a".repeat(100_000)).repeat(80));
    site.run("input --conf k.conf --input-file flood");
    let server = site.serve("wordcount --conf k.conf");
    server.build();
    let status = until("the loss is reported", || {
        Some(server.status()).filter(|status| status["lost_records"] != 0)
    });
    assert_eq!(status["lost_records"].as_u64().unwrap() + status["records"].as_u64().unwrap(), 80);
    assert!(server.log().contains("records of input partition 0 were lost"));
}

#[test]
fn without_a_control_topic_its_features_say_so_and_the_rest_works() {
    let (cluster, site) = broker(&TOPICS, "");
    let unknown = rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    cluster.topic_error("OryxUpdateControl", unknown).unwrap();
    let server = site.serve("wordcount --conf k.conf");
    server.add("/add", "a b");
    assert!(server.post("/admin/batch", "").expect(503).contains("gemsbok setup"));
}
