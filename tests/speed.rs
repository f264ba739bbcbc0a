//! The speed layer's dataflow: any cut into epochs, any workers, and erasures in a live run.

use std::collections::BTreeSet;

use operators::random::Random;
use serde_json::Value;

use crate::support::*;

const SMALL: &str = "-D oryx.als.hyperparams.features=4 -D oryx.als.hyperparams.lambda=0.1 -D oryx.ml.eval.test-fraction=0 -D oryx.batch.build-on-growth=false";

/// Sends `rows` in many small writes and one that takes several epochs, to two processes. A replay
/// on three workers of one process cuts and spreads them otherwise, and must give the same text.
fn live_and_replayed(
    (app, sample, options): (&str, &str, &str),
    route: &str,
    rows: &[String],
    answers: impl Fn(&Server) -> String,
) -> String {
    let site = Site::with("in", sample);
    site.run(&format!("{app} in {options} {UNSCORED} --dir d"));
    let cluster = format!("{app} {options} {UNSCORED} {STILL} --serve -w 1 {}", site.cluster(2));
    let peer = site.start(&format!("{cluster} -p 1"), "unused");
    let server = site.start(&cluster, "d").ready();
    let built = answers(&server);
    let (small, large) = rows.split_at(90);
    small.chunks(3).chain([large]).for_each(|rows| server.add(route, rows.join("\n")));
    let live = answers(&server);
    assert!(live != built && server.status()["generation"] == 1);
    drop((server, peer));
    let replayed = answers(&site.serve(&format!("{app} {options} {UNSCORED} {STILL} -w 3")));
    assert!(replayed == live, "{replayed}\nagainst\n{live}");
    live
}

#[test]
fn centres_are_the_means_of_their_points_to_the_same_bits_on_any_workers() {
    let mut random = Random::new(1);
    let mut point = |_| [0; 3].map(|_| 1e6 + random.unit() * 1e3);
    let points = Vec::from_iter((0..8000).map(&mut point));
    let rows = Vec::from_iter(points.iter().map(|[x, y, z]| format!("{x},{y},{z}")));
    let app = ("kmeans", "0,0,0\n2,2,2\n999990,999990,999990\n", "-D oryx.kmeans.hyperparams.k=2");
    let live: Value = live_and_replayed(app, "/add", &rows, |it| it.json("/clusters").to_string())
        .parse()
        .unwrap();
    let moved = live.as_array().unwrap().iter().find(|cluster| cluster["size"] == 8001).unwrap();
    let mean = |at: usize| (points.iter().map(|it| it[at]).sum::<f64>() + 999_990.0) / 8001.0;
    assert_close(&numbers(&moved["center"]), &[0, 1, 2].map(mean), 1e-6);
}

#[test]
fn recommendations_are_the_same_on_any_workers() {
    let known = Vec::from_iter(PRODUCTS.lines().skip(1).filter_map(|line| line.split(',').next()));
    let mut random = Random::new(3);
    let mut row = |number: usize| {
        let item = match random.below(8) {
            0 => format!("new{}", random.below(9)),
            _ => known[random.below(known.len())].into(),
        };
        let event = ["view", "view", "view", "buy", "buy", "dislike", ""][random.below(7)];
        // Some are late, some precede the build's last event, and some share a basket.
        let time = 1_745_000_000 + number * 500 - random.below(3) * 20_000;
        format!("c{},{item},{event},{time}", 100 + random.below(150))
    };
    let rows = Vec::from_iter((0..3000).map(&mut row));
    let answers = |server: &Server| {
        let own = (95..125).flat_map(|it| [format!("/recommend/c{it}"), format!("/again/c{it}")]);
        let personal = own.chain(["/together/tent".into()]).map(|it| it + "?fallback=true&");
        let shared = ["/trending?", "/similarity/stove?", "/mostPopularItems?"].map(String::from);
        String::from_iter(personal.chain(shared).flat_map(|it| server.ids(&(it + "howMany=20"))))
    };
    live_and_replayed(("recommend", SHOP, ""), "/ingest", &rows, answers);
}

#[test]
fn leaves_are_the_same_on_any_workers() {
    let known = Vec::from_iter(ANIMALS.lines().skip(1));
    let mut random = Random::new(2);
    let mut row = |_| {
        let mut fields =
            Vec::from_iter(known[random.below(known.len())].split(',').map(String::from));
        fields[1] = (random.unit() * 300.0).to_string();
        fields.join(",")
    };
    let rows = Vec::from_iter((0..8000).map(&mut row));
    let predictions = |server: &Server| server.post("/predict", known.join("\n")).expect(200);
    let options = "--target mass_kg -D oryx.rdf.num-trees=5";
    live_and_replayed(("rdf", ANIMALS, options), "/train", &rows, predictions);
    let shares = |server: &Server| {
        known
            .iter()
            .take(30)
            .map(|it| server.text(&format!("/classificationDistribution/{it}")))
            .collect()
    };
    let options = "--target species -D oryx.rdf.num-trees=5";
    live_and_replayed(("rdf", ANIMALS, options), "/train", &rows, shares);
    let options = "--target species -D oryx.boost.rounds=3";
    live_and_replayed(("boost", ANIMALS, options), "/train", &rows, shares);
}

#[test]
fn vectors_are_the_same_on_any_workers() {
    let (mut random, items) = (Random::new(3), ["tent", "map", "stove", "capo", "n1", "n2", "n3"]);
    let mut row = |_| {
        let strength = ["", "1", "3", "-2"][random.below(4)];
        format!("u{},{},{strength}", random.below(120), items[random.below(items.len())])
    };
    let rows = Vec::from_iter((0..10_000).map(&mut row));
    let lists = |server: &Server| {
        (0..120).map(|user| server.get(&format!("/recommend/u{user}?howMany=50")).text()).collect()
    };
    let app = ("als", RATINGS, "-D oryx.als.hyperparams.features=24");
    live_and_replayed(app, "/ingest", &rows, lists);
}

/// The runs that have a frame on the update topic.
fn runs(site: &Site) -> BTreeSet<u64> {
    let messages = site.tail("update");
    let commits = messages.lines().filter(|line| line.contains("COMMIT"));
    let frame =
        |line: &str| line[line.find('{').unwrap()..].parse::<Value>().unwrap()["frame"].take();
    commits.map(frame).map(|id| id[1].as_u64().unwrap()).collect()
}

#[test]
fn erasures_wait_for_no_replay_and_then_share_one() {
    let mut site = Site::with("r.csv", RATINGS);
    let pauses = site.pauses("pauses");
    let options = format!("als {SMALL} -w 2");
    let server = site.serve(&format!("{options} r.csv"));
    let erased = ["u1", "u2", "u3", "new0", "new1", "new2", "nobody"];
    let events =
        (0..30).flat_map(|n| [format!("new{n},tent\n"), format!("u{n},novelty{}\n", n % 4)]);
    server.add("/ingest", String::from_iter(events) + "new0,private\n");
    server.await_speed();
    let records = server.status()["records"].as_u64().unwrap();

    // No replay can read its input meanwhile.
    pauses.pause("reading-input");
    for user in erased {
        server.request("DELETE", &format!("/user/{user}"), &[], "").expect(204);
        server.get(&format!("/recommend/{user}")).expect(404);
        assert!(server.ids(&format!("/knownItems/{user}")).is_empty());
    }
    assert!(!server.ids("/item/allIDs").contains(&"private".into()));
    server.add("/pref/u1/capo", "");
    assert_eq!(server.ids("/knownItems/u1"), ["capo"]);
    assert_eq!(runs(&site), [1].into());

    // The replay leaves out the erased users' 7 events, and what they had taught the items.
    pauses.resume("reading-input");
    until("all is replayed", || (server.status()["records"] == records + 1 - 7).then_some(()));
    let runs = runs(&site);
    assert!(runs.len() <= 3, "the erasures may fall before and into one replay: {runs:?}");
    // `predict` replays on its own.
    site.write("users", "u1\nu5\nnew9\n");
    let rows = site.run("predict users --dir d --top 20 --json");
    let expected =
        Vec::from_iter(rows.lines().map(|row| row.parse::<Value>().unwrap()["score"].take()));
    let scores = |user| {
        let list = server.json(&format!("/recommend/{user}?howMany=20"));
        Vec::from_iter(list.as_array().unwrap().iter().map(|entry| entry["value"].clone()))
    };
    until("the answers agree", || {
        (["u1", "u5", "new9"].map(scores).concat() == expected).then_some(())
    });
}

#[test]
fn a_replay_that_outlasts_the_next_build_leaves_no_erased_id_on_the_update_topic() {
    const ID: &str = "zq-erase-me";
    let mut site = Site::with("r.csv", format!("{RATINGS}{ID},tent,5,1700000000\n"));
    let pauses = site.pauses("pauses");
    let server = site.serve(&format!("als r.csv {SMALL}"));
    server.add("/pref/u1/capo", "");
    server.await_speed();
    pauses.pause("reading-input");
    server.request("DELETE", &format!("/user/{ID}"), &[], "").expect(204);
    server.await_log("paused at reading-input");
    let updates = || site.tail("update");
    std::thread::scope(|scope| {
        let client = Client::clone(&server);
        scope.spawn(move || client.build());
        until("it is served", || (server.status()["generation"] == 2).then_some(()));
        assert!(updates().contains(ID));
        pauses.resume("reading-input");
    });
    assert!(!updates().contains(ID));
    assert_eq!(server.ids("/knownItems/u1").iter().filter(|it| *it == "capo").count(), 1);
}

#[test]
fn tail_prints_a_compact_vector_as_the_up_that_oryx_would_get() {
    let ups = |options: &str| {
        let site = Site::with("r.csv", RATINGS);
        let server = site.serve(&format!("als r.csv {SMALL} {options}"));
        server.add("/pref/new%22comer/tent", "");
        let messages = site.tail("update");
        let own =
            messages.lines().filter(|line| line.starts_with("UP\t") && line.contains("comer"));
        Vec::from_iter(own.map(String::from))
    };
    let compact = ups("");
    assert!(compact.len() == 1 && compact[0].ends_with(r#"],["tent"]]"#), "{compact:?}");
    let class = "com.cloudera.oryx.app.speed.als.ALSSpeedModelManager";
    // Oryx's defaults name a broker and folders that are not the test's own.
    let own = "-D oryx.input-topic.broker=embedded -D oryx.update-topic.broker=embedded \
        -D oryx.batch.storage.data-dir=data -D oryx.batch.storage.model-dir=models \
        -D oryx.serving.api.host=127.0.0.1";
    assert_eq!(compact, ups(&format!("-D oryx.speed.model-manager-class={class} {own}")));
}
