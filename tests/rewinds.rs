//! A broker that loses the tail of its log, or all of it.

use std::ops::Range;

use crate::support::*;

/// Each line adds one to the count of `all`, and only once.
fn lines(numbers: Range<i32>, partitions: i32) -> impl Iterator<Item = Record> {
    numbers.map(move |n| Record::input(n % partitions, format!("all w{n}")))
}

#[track_caller]
fn assert_counts(server: &Server, expected: u64) {
    // The word is unknown, and so a 400, until its first line is served.
    let count = || server.get("/distinct/all").text();
    let counts = || (count(), server.status()["records"].as_u64().unwrap());
    let expected = (format!("{expected}\n"), expected);
    // Until all is read, the status counts each unread offset as a record, a marker's too.
    let is_read = || server.status()["layers"]["serving"]["lag"] == 0;
    let live = within(PATIENCE, || Some(counts()).filter(|it| *it == expected && is_read()));
    assert_eq!(live.unwrap_or_else(counts), expected, "live: {}", server.status());
    server.build();
    assert_eq!(counts(), expected, "after a build");
}

fn started(broker: &Broker, partitions: i32) -> (Site, Server) {
    let site = broker.site("app = wordcount");
    let server = site.serve("wordcount --conf k.conf");
    broker.send("none", lines(0..100, partitions));
    server.build();
    (site, server)
}

#[test]
fn after_the_input_topic_is_made_anew_its_records_count_from_the_first() {
    let mut broker = Broker::start(2);
    let (_site, server) = started(&broker, 2);
    broker.rewind(|record| record.topic != INPUT, lines(100..190, 2));
    (190..202).for_each(|n| server.insist("/add", &format!("all w{n}")));
    assert_counts(&server, 202);
    server.await_problem("the input topic went back or was replaced");
    assert!(!server.text("/metrics").contains("gemsbok_topic_rewinds_total{topic=\"input\"} 0"));
}

#[test]
fn a_log_that_was_replaced_and_has_grown_past_the_old_one_is_noticed_live_and_after_a_restart() {
    let mut broker = Broker::start(2);
    let (site, server) = started(&broker, 2);
    broker.rewind(|record| record.topic != INPUT, lines(100..250, 2));
    assert_counts(&server, 250);
    drop(server);
    // The same text again is other records.
    broker.rewind(|_| false, lines(100..400, 2));
    let server = site.serve("wordcount --conf k.conf");
    until("all is counted", || (server.status()["records"] == 550).then_some(()));
    server.build();
    assert_eq!(
        (server.text("/distinct/all"), server.status()["records"].as_u64()),
        ("400\n".into(), Some(550))
    );
    assert!(server.status()["rewinds"]["input"].as_u64() >= Some(2));
}

#[test]
fn transaction_markers_cost_no_request_each_and_hide_no_rewind() {
    let in_transactions = |numbers| lines(numbers, 1).flat_map(|it| [it, Record::marker(0)]);
    let mut broker = Broker::start(1);
    let site = broker.site("app = wordcount");
    let server = site.serve("wordcount --conf k.conf");
    let (started, before) = (now_ms(), broker.offset_requests());
    broker.send("none", in_transactions(0..500));
    assert_counts(&server, 500);
    // The layers also look at the topics' ends as time passes.
    let routine = (now_ms() - started) as usize / 20;
    assert!(broker.offset_requests() - before < 250 + routine, "{}", broker.offset_requests());
    assert_eq!(server.status()["problems"].to_string(), "[]");
    // Each old record's offset is now a marker's.
    let shifted = [Record::marker(0)].into_iter().chain(in_transactions(500..1100));
    broker.rewind(|record| record.topic != INPUT, shifted);
    assert_counts(&server, 1100);
}

#[test]
fn what_survives_a_truncation_counts_once_and_so_does_what_it_took() {
    let mut broker = Broker::start(1);
    let (_site, server) = started(&broker, 1);
    broker.rewind(|record| record.topic != INPUT || record.offset < 63, lines(100..160, 1));
    assert_counts(&server, 160);
    server.await_problem("partition 0 goes on at offset 63");
    assert_eq!(server.status()["lost_records"], 0);
}

#[test]
fn records_that_were_lost_before_storage_had_them_are_reported_and_leave_the_answers() {
    let mut broker = Broker::start(1);
    let (site, server) = started(&broker, 1);
    drop(server);
    let _speed = site.start("speed --conf k.conf", "speed");
    let server = site.start("serving --conf k.conf", "d").ready();
    broker.send("none", lines(100..130, 1));
    until("they are served", || (server.text("/distinct/all") == "130\n").then_some(()));
    broker.rewind(|record| record.topic != INPUT || record.offset < 110, lines(130..135, 1));
    server.await_problem("records were lost before storage had them");
    let _batch = site.start("batch --conf k.conf", "batch");
    assert_counts(&server, 115);
}

#[test]
fn the_catalogue_erasures_and_live_updates_outlast_the_update_and_control_topics() {
    let mut broker = Broker::start(1);
    let site = broker.site("als.hyperparams.features = 2, ml.eval.test-fraction = 0");
    site.write("r.csv", RATINGS);
    let server = site.serve("als r.csv --conf k.conf");
    server.apply("PUT", "/item/tent/meta", r#"{"title": "Old"}"#);
    server.apply("PUT", "/item/tent/meta", r#"{"title": "Tent"}"#);
    server.request("DELETE", "/user/u1", &[], "").expect(204);
    let is_copied = |file: &std::path::PathBuf| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains(r#""copied":3"#))
    };
    until("storage has the commands", || {
        files(&site.path("model/notes/index")).into_iter().find(is_copied)
    });
    (0..20).for_each(|n| server.add(&format!("/pref/early/i{n}"), ""));
    broker.rewind(
        |record| record.topic == INPUT || record.topic == CONTROL && record.offset == 0,
        [],
    );

    let check = |server: &Server, item: &str| {
        server.insist(&format!("/pref/late/{item}"), "");
        assert!(server.ids("/knownItems/late").contains(&item.to_owned()));
        server.apply("PUT", &format!("/item/{item}/meta"), r#"{"hidden": false, "title": "New"}"#);
        assert_eq!(server.json(&format!("/item/{item}/meta"))["title"], "New");
        assert_eq!(server.json("/item/tent/meta")["title"], "Tent");
        server.get("/recommend/u1").expect(404);
    };
    check(&server, "map");
    server.await_problem("the update topic went back");
    server.await_problem("the control topic went back");
    assert!(!server.log().contains("layer ended"));
    drop(server);
    let server = site.serve("als --conf k.conf");
    check(&server, "stove");
    server.build();
    check(&server, "flask");
    assert_eq!(server.ids("/knownItems/early").len(), 20);
}

#[test]
fn new_storage_starts_on_topics_that_went_back_under_an_earlier_deployment() {
    for keeps_updates in [false, true] {
        let mut broker = Broker::start(1);
        let (_site, earlier) = started(&broker, 1);
        broker.rewind(|record| keeps_updates && record.topic != INPUT, lines(100..110, 1));
        assert_counts(&earlier, 110);
        drop(earlier);
        let site = broker.site("app = wordcount");
        // Only a server that has a model waits to get as far as the frames that it finds.
        site.start("batch --conf k.conf", "batch").await_log("built generation 1");
        let server = site.serve("wordcount --conf k.conf");
        server.add("/add", "all new");
        assert_counts(&server, 11);
        assert!(!server.log().contains("no speed layer has caught up"));
    }
}

#[test]
fn an_embedded_topic_whose_file_was_deleted_goes_on_after_what_storage_holds() {
    let site = Site::with("text", "all a\nall b\nall c");
    let server = site.serve("wordcount text");
    server.build();
    until("history has them", || {
        site.path("d/data/index/000000000001.json").exists().then_some(())
    });
    drop(server);
    std::fs::remove_dir_all(site.path("d/topics")).unwrap();
    let server = site.serve(&format!("wordcount {STILL}"));
    server.add("/add", "all d");
    assert_counts(&server, 4);
    server.await_problem("the input topic went back");
}
