//! The layers on librdkafka's mock cluster, which speaks Kafka's protocol on loopback.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rustix::process::Signal;
use serde_json::Value;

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

const TOPICS: [(&str, i32); 3] = [(INPUT, 3), (UPDATE, 1), (CONTROL, 1)];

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
    let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    cluster.topic_error("OryxUpdateControl", unknown).unwrap();
    let server = site.serve("wordcount --conf k.conf");
    server.add("/add", "a b");
    assert!(server.post("/admin/batch", "").expect(503).contains("gemsbok setup"));
}

#[test]
fn every_codec_is_read() {
    let broker = Broker::start(1);
    let site = broker.site("");
    let server = site.serve("wordcount --conf k.conf");
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // A batch that would not shrink is sent as it is.
        broker.send(
            codec,
            (0..50).map(|_| Record::input(0, format!("all {codec}{}", " all".repeat(50)))),
        );
    }
    until("all four have come", || (server.get("/distinct/all").text() == "4\n").then_some(()));
}

#[test]
fn a_batch_with_a_bad_checksum_is_reported_and_never_passed_over() {
    let broker = Broker::start(2);
    let site = broker.site("");
    let server = site.serve("wordcount --conf k.conf");
    broker.misbehave(BrokerFaults { corrupts: Some("all damaged"), ..Default::default() });
    for (partition, line) in [(0, "all damaged"), (0, "all after"), (1, "all beside")] {
        broker.send("none", [Record::input(partition, line)]);
    }
    server.await_problem(
        "partition 0 of the input topic holds records from offset 0 on that cannot be read",
    );
    assert!(server.has_problem("BadMessage"), "{}", server.status());
    until("the metrics show it", || {
        (!server.text("/metrics").contains("gemsbok_layer_errors{layer=\"speed\"} 0")).then_some(())
    });
    until("the other partition is served", || {
        (server.get("/distinct/all").status == 200).then_some(())
    });
    assert_eq!(server.text("/distinct/all"), "1\n");
    until("speed is killed", || server.kill("speed").then_some(()));
    broker.send("none", [Record::input(1, "all later")]);
    until("a new speed layer serves the other partition", || {
        (server.text("/distinct/all") == "2\n").then_some(())
    });
    broker.misbehave(BrokerFaults::default());
    until("it is mended", || {
        (server.text("/distinct/all") == "4\n" && !server.has_problem("topic")).then_some(())
    });
}

#[test]
fn a_row_that_is_read_late_adds_to_oryxs_leaf_counts_only_once() {
    let broker = Broker::start(2);
    let site = broker.site("app = rdf, rdf.num-trees = 1, ml.eval.test-fraction = 0");
    site.write("t.csv", "colour,y\nred,0\nblue,1\n");
    site.run("rdf t.csv --target y --conf k.conf --dir d");
    let sent = |key: &str| {
        let records = broker.records(UPDATE).into_iter();
        Vec::from_iter(records.filter(|it| it.key == Some(key.into())).map(|it| it.value))
    };
    let mut frames = sent("COMMIT").len();
    let mut await_frame = || {
        frames += 1;
        until("a frame", || (sent("COMMIT").len() >= frames).then_some(()));
    };
    let speed = site.start("speed --conf k.conf --target y", "d");
    await_frame();
    broker.send("none", [Record::input(0, "red,0.125")]);
    await_frame();
    drop(speed);

    broker.misbehave(BrokerFaults { corrupts: Some("red,0.125"), ..Default::default() });
    let _speed = site.start("speed --conf k.conf --target y", "d");
    await_frame();
    broker.send("none", [Record::input(1, "red,0.75")]);
    await_frame();
    broker.misbehave(BrokerFaults::default());
    await_frame();
    let means = sent("UP").into_iter().map(|it| it.parse::<Value>().unwrap()[2].as_f64().unwrap());
    assert_eq!(Vec::from_iter(means), [0.125, 0.75]);
}

#[test]
fn nothing_is_lost_or_doubled_on_a_broker_that_is_slow_and_loses_answers() {
    let broker = Broker::start(3);
    let site = broker.site("");
    let server = site.serve("wordcount --conf k.conf");
    broker.misbehave(BrokerFaults { lost_answers: 0.2, slow_answers: 0.03, corrupts: None });
    let throttled = RDKafkaRespErr::RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED;
    broker.cluster.request_errors(RDKafkaApiKey::Fetch, &[throttled; 5]);
    (0..12).for_each(|n| server.insist("/add", &format!("all a{n}\nall b{n}")));
    broker.misbehave(BrokerFaults::default());
    for _ in 0..2 {
        assert_eq!(
            (server.text("/distinct/all"), server.status()["records"].as_u64()),
            ("24\n".into(), Some(24))
        );
        server.build();
    }
    assert!(broker.injected() > 0);
    assert_eq!(server.status()["rewinds"].to_string(), r#"{"control":0,"input":0,"update":0}"#);
}

#[test]
fn a_broker_that_denies_a_topic_for_a_while_ends_no_layer() {
    let broker = Broker::start(1);
    let site = broker.site("");
    let mut server = site.serve("wordcount --conf k.conf");
    server.await_speed();
    let deny =
        |error| [INPUT, UPDATE].map(|topic| broker.cluster.topic_error(topic, error).unwrap());
    deny(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    until("speed is killed", || server.kill("speed").then_some(()));
    server.await_log("the broker does not know it");
    server.await_problem("the broker does not know it");
    deny(RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
    server.insist("/add", "a b");
    assert_eq!(server.log().matches("layer ended").count(), 1);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn keys_land_where_javas_client_puts_them_unless_the_deployment_has_placed_them_otherwise() {
    let places = |broker: &Broker| {
        BTreeSet::from_iter(
            broker.records(INPUT).into_iter().map(|it| (it.key.unwrap(), it.partition)),
        )
    };
    let rows = |item| String::from_iter((0..30).map(|user| format!("user{user},{item}\n")));
    let ingest = |site: &Site, item, settings| {
        site.write("r.csv", rows(item));
        site.run(&format!("als r.csv --conf k.conf --dir d {UNSCORED} {settings}"));
    };
    let (broker, reference) = (Broker::start(4), Broker::start(4));
    ingest(&broker.site(""), "a", "");
    let mut config = rdkafka::ClientConfig::new();
    config
        .set("bootstrap.servers", reference.cluster.bootstrap_servers())
        .set("partitioner", "murmur2");
    let producer: BaseProducer = config.create().unwrap();
    for (key, _) in places(&broker) {
        producer.send(BaseRecord::to(INPUT).key(&key).payload("")).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    assert_eq!(places(&broker), places(&reference));

    let old = Broker::start(4);
    let site = old.site("");
    ingest(&site, "a", "-D oryx.input-topic.partitioner=xxh3");
    for index in files(&site.path("data/index")) {
        std::fs::write(&index, unpacked(&index).replace(r#""partitioner":"xxh3","#, "")).unwrap();
    }
    ingest(&site, "b", "");
    // With no storage to go by, the topic's own keys tell.
    ingest(&old.site(""), "c", "");
    assert_eq!(places(&old).len(), 30);
    assert_ne!(places(&old), places(&reference));
}

#[test]
fn after_an_import_the_start_is_asked_for_and_obeyed() {
    let broker = Broker::start(2);
    let records = [(0, "all a"), (1, "all b"), (1, "all c")];
    broker.send("none", records.map(|(partition, line)| Record::input(partition, line)));
    let imported = || {
        let site = broker.site("app = wordcount");
        site.write("oryx/part-0", sequence_file(&["all a", "all b"]));
        site.run("import oryx --conf k.conf");
        site
    };
    let site = imported();
    site.refuses("batch --conf k.conf", 2, "ZooKeeper");
    site.refuses(
        "batch --conf k.conf -D oryx.input-topic.start=[1,9]",
        2,
        "up to their ends at [1,2]",
    );
    for (start, records) in [("[1,1]", 3), ("end", 2), ("beginning", 5)] {
        let site = imported();
        let server =
            site.serve(&format!("wordcount --conf k.conf -D oryx.input-topic.start={start}"));
        assert_eq!(server.status()["records"], records, "{start}");
    }
    broker.commit("OryxGroup-BatchLayer-shop", 1);
    assert_eq!(imported().serve("wordcount --conf k.conf -D oryx.id=shop").status()["records"], 3);

    let site = broker.site("app = wordcount");
    drop(site.serve("wordcount --conf k.conf"));
    site.write("oryx/part-0", sequence_file(&["all a"]));
    site.refuses("import oryx --conf k.conf", 2, "may count twice");
}

#[test]
fn new_storage_takes_nothing_from_the_frames_that_an_earlier_deployment_left() {
    // Frames of version 0.1 lack their generation's time, so only its position tells them apart.
    for has_times in [true, false] {
        let (earlier, broker) = (Broker::start(1), Broker::start(1));
        let words = ["all a", "all b"];
        if has_times {
            earlier.send("none", words.map(|line| Record::input(0, line)));
        }
        let site = earlier.site("");
        let server = site.serve("wordcount --conf k.conf");
        if !has_times {
            server.add("/add", words.join("\n"));
        }
        let is_commit = |record: &Record| record.key.as_deref() == Some(b"COMMIT");
        let mut updates = until("a frame", || {
            Some(earlier.records(UPDATE)).filter(|it| it.iter().any(is_commit))
        });
        for commit in updates.iter_mut().filter(|it| !has_times && is_commit(it)) {
            let mut fields: serde_json::Map<_, _> = serde_json::from_str(&commit.value).unwrap();
            fields.remove("created_ms").unwrap();
            commit.value = serde_json::json!(fields).to_string();
        }
        broker.send("none", earlier.records(INPUT).into_iter().chain(updates));

        // Its first generation has the same number, and none of those words.
        let site = broker.site("app = wordcount, input-topic.start = end");
        let batch = site.start("batch --conf k.conf", "batch");
        batch.await_log("built generation 1");
        let server = site.start("serving --conf k.conf", "serving").ready();
        assert_eq!(server.json("/distinct"), serde_json::json!({}));
        assert_eq!(server.status()["records"], 0);
        let _speed = site.start("speed --conf k.conf", "speed");
        server.add("/add", "all c");
        assert_eq!(server.json("/distinct"), serde_json::json!({"all": 1, "c": 1}));
    }
}

#[test]
fn errors_name_their_cause_and_kerberos_is_said_to_be_absent() {
    let (cluster, site) = broker(&TOPICS, "");
    let client = "config --conf k.conf -D oryx.input-topic.client";
    site.refuses(
        &format!("{client}.security.protocol=SASL_PLAINTEXT"),
        2,
        "Kerberos is not built in",
    );
    cluster.broker_down(1).unwrap();
    site.refuses("setup --conf k.conf", 1, "Connection refused");
}

#[test]
fn setup_warns_of_a_topic_with_one_replica() {
    let (_cluster, site) = broker(&TOPICS, "");
    let output = site.attempt("setup --conf k.conf -D oryx.input-topic.partitions=-1");
    assert_eq!(
        (output.code, output.log.matches("it has one replica").count()),
        (Some(0), 3),
        "{}",
        output.log
    );
}

#[test]
fn the_longest_ids_make_no_update_too_large_for_a_brokers_default() {
    let broker = Broker::start(1);
    let site = broker.site("app = als, als.hyperparams.features = 2");
    site.write("r.csv", RATINGS);
    let server = site.serve("als r.csv --conf k.conf");
    let escaped = "\u{1}".repeat(1000);
    server.add("/ingest", String::from_iter((0..200).map(|n| format!("x,i{escaped}{n}\n"))));
    assert_eq!(server.ids("/knownItems/x").len(), 200);
    assert!(broker.records(UPDATE).iter().all(|record| record.value.len() < 1_000_000));
}
