//! Deletes, and events that are dated in the past or in the future.

use std::collections::BTreeMap;

use operators::random::Random;

use crate::support::*;

const ALS: &str = "als r.csv -D oryx.als.hyperparams.features=4 -D oryx.ml.eval.test-fraction=0 -D oryx.batch.build-on-growth=false";
const YEAR_2099_MS: i64 = 4_070_908_800_000;

#[test]
fn a_delete_covers_what_came_before_it_and_what_is_dated_before_it() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    let before_ms = now_ms() - 1;
    server
        .add("/ingest", format!("x,map,1\nx,tent,1\nx,stove,1,{}\ngone,map,1", now_ms() + 120_000));
    for item in ["tent", "stove"] {
        server.apply("DELETE", &format!("/pref/x/{item}"), "");
    }
    // An erasure rewrites the generation, which must keep its deletes.
    server.request("DELETE", "/user/gone", &[], "").expect(204);
    for _ in 0..3 {
        server.add("/ingest", format!("x,tent,1,{before_ms}"));
        assert_eq!(server.ids("/knownItems/x"), ["map"]);
        server.build();
    }
    server.add("/admin/models/rollback?id=2", "");
    server.add("/pref/x/stove", "");
    assert_eq!(server.ids("/knownItems/x"), ["map", "stove"]);
}

#[test]
fn any_order_of_events_and_deletes_gives_the_same_pairs_live_and_after_a_build() {
    let site = Site::with("r.csv", RATINGS);
    let (server, mut random) = (site.serve(&format!("{ALS} -w 2")), Random::new(1));
    // By pair: the upload, the time and the place of each event, and whether it deletes.
    let mut history = BTreeMap::<String, Vec<(usize, usize, usize, bool)>>::new();
    for upload in 0..24 {
        let row = |place| {
            let (item, time, deletes) =
                (format!("i{}", random.below(30)), upload + random.below(9), random.below(4) == 0);
            history.entry(item.clone()).or_default().push((
                upload,
                time,
                upload * 100 + place,
                deletes,
            ));
            format!("x,{item},{},{}\n", if deletes { "" } else { "1" }, 1_700_000_000 + time)
        };
        server.add("/ingest", String::from_iter((0..20).map(row)));
        let survives = |events: &[(usize, usize, usize, bool)]| {
            let deletes = || events.iter().filter(|it| it.3);
            let mut kept = events.iter().filter(|it| !it.3);
            kept.any(|it| {
                deletes().all(|delete| it.0 >= delete.0 && (it.1, it.2) > (delete.1, delete.2))
            })
        };
        let expected =
            Vec::from_iter(history.iter().filter(|it| survives(it.1)).map(|it| it.0.clone()));
        assert_eq!(server.ids("/knownItems/x"), expected, "live, upload {upload}");
        if upload % 6 == 5 {
            server.build();
            assert_eq!(server.ids("/knownItems/x"), expected, "built, upload {upload}");
        }
    }
}

#[test]
fn an_event_from_the_future_counts_as_of_its_arrival_also_in_a_replay() {
    let site = Site::with("r.csv", RATINGS);
    let brief = "-D oryx.als.popularity.half-life-days=1s -D oryx.als.implicit=false";
    let server = site.serve(&format!("{ALS} {brief}"));
    // Straight onto the topic, as another program would put it.
    site.write("raw", format!("x,tent,1,{YEAR_2099_MS}\n"));
    site.run("input --input-file raw --dir d");
    server.add("/pref/x/tent", "5");
    server.add("/pref/y/tent", "5");
    assert_eq!(server.text("/estimate/x/tent"), server.text("/estimate/y/tent"));
    server.add("/ingest", format!("z,capo,5,{YEAR_2099_MS}"));
    let stamped_ms = now_ms();
    until("it has aged", || (now_ms() > stamped_ms + 2500).then_some(()));
    server.add("/pref/z/map", "5");

    let popular = |server: &Server| server.json("/recommend/nobody?fallback=true&howMany=3");
    let live = popular(&server);
    assert_eq!(live[0]["id"], "map");
    drop(server);
    let server = site.serve(&format!("{ALS} {brief}"));
    assert_eq!(popular(&server), live);
    server.build();
    assert_eq!(popular(&server)[0]["id"], "map");
    let [x, y] = ["x", "y"].map(|user| numbers(&server.json(&format!("/estimate/{user}/tent"))));
    assert_close(&x, &y, 0.01);
}

#[test]
fn a_delete_covers_an_event_from_a_writer_whose_clock_is_ahead() {
    let broker = Broker::start(1);
    let site = broker.site("app = als");
    site.write("r.csv", RATINGS);
    let server = site.serve(&format!("{ALS} --conf k.conf -w 2"));
    let time_ms = now_ms() + 120_000;
    let ahead = |item| Record { time_ms, ..Record::input(0, format!("x,{item},1,{time_ms}")) };
    broker.send("none", ["tent", "map"].map(ahead));
    server.apply("DELETE", "/pref/x/tent", "");
    for _ in 0..2 {
        assert_eq!(server.ids("/knownItems/x"), ["map"]);
        server.build();
    }
}
