//! A server prepares the next model beside the one that it serves.

use serde_json::Value;

use crate::support::*;

/// The three layers as processes of their own, each with its own pauses.
struct Layers {
    site: Site,
    batch: (Server, Pauses),
    speed: (Server, Pauses),
    serving: (Server, Pauses),
}

/// Vectors so long that a few hundred users make a frame of several blocks.
fn als() -> Layers {
    let mut site = Site::with("r.csv", RATINGS);
    let options = format!("{STILL} {UNSCORED} -w 1");
    site.run(&format!("als r.csv -D oryx.als.hyperparams.features=64 {options} --dir d"));
    let [batch, speed, serving] = ["batch", "speed", "serving"].map(|layer| {
        let pauses = site.pauses(&format!("{layer}-pauses"));
        (site.start(&format!("{layer} {options}"), "d"), pauses)
    });
    let serving = (serving.0.ready(), serving.1);
    serving.0.add("/pref/first/tent", "");
    Layers { site, batch, speed, serving }
}

impl Layers {
    /// Builds generation 2, and adds many users that it does not cover.
    fn build_behind_many_users(&self) {
        let (batch, pauses) = &self.batch;
        pauses.pause("fitted");
        self.serving.0.post("/admin/batch", "").expect(202);
        batch.await_log("paused at fitted");
        let lines = (0..3000).map(|n| format!("new{n},tent,{}\nnew{n},novelty,1\n", 1 + n % 5));
        self.serving.0.add("/ingest", String::from_iter(lines));
        pauses.resume("fitted");
    }

    /// A server that starts applies each frame whole, so it shows what the answers must be.
    fn assert_as_after_a_restart(self, paths: &[&str]) {
        let answers =
            |server: &Server| -> Vec<Value> { paths.iter().map(|it| server.json(it)).collect() };
        let before = answers(&self.serving.0);
        drop(self.serving);
        assert_eq!(before, answers(&self.site.start("serving", "d").ready()));
    }
}

const PATHS: [&str; 4] = [
    "/recommend/new0",
    "/recommend/new1500",
    "/recommend/new2999",
    "/mostPopularItems?howMany=1000",
];

#[test]
fn events_reach_the_answers_while_a_generation_is_being_loaded() {
    let layers = als();
    let (server, pauses) = &layers.serving;
    layers.speed.1.pause("opening-generation");
    pauses.pause("loading-model");
    server.post("/admin/batch", "").expect(202);
    server.await_log("paused at loading-model");
    server.add("/pref/late/tent", "");
    assert_eq!(server.status()["generation"], 1);

    pauses.resume("loading-model");
    layers.speed.1.resume("opening-generation");
    until("it is swapped in", || (server.status()["generation"] == 2).then_some(()));
    assert_eq!(server.ids("/knownItems/late"), ["tent"]);
}

#[test]
fn a_first_frame_that_is_applied_as_it_comes_misses_no_note() {
    let layers = als();
    let (server, pauses) = &layers.serving;
    server.apply("PUT", "/item/novelty/meta", r#"{"tags": ["fresh"]}"#);
    server.apply("PUT", "/item/tent/meta", r#"{"tags": ["stale"]}"#);
    pauses.pause("first-frame-begun");
    layers.build_behind_many_users();
    server.await_log("paused at first-frame-begun");
    server.apply("DELETE", "/item/tent/meta", "");
    pauses.resume("first-frame-begun");

    until("it is swapped in", || (server.status()["generation"] == 2).then_some(()));
    assert_eq!(server.ids("/mostPopularItems?tag=fresh"), ["novelty"]);
    assert!(server.ids("/mostPopularItems?tag=stale").is_empty());
    layers.assert_as_after_a_restart(&PATHS);
}

#[test]
fn a_first_frame_for_an_older_generation_is_not_served_on_the_newest() {
    let layers = als();
    let (server, pauses) = &layers.serving;
    layers.speed.1.pause("opening-generation");
    layers.build_behind_many_users();
    layers.speed.0.await_log("paused at opening-generation");
    let before = server.json("/recommend/u1");

    // The replay after an erasure is on generation 1, while the server has loaded generation 2.
    let records = server.status()["records"].as_u64().unwrap();
    pauses.pause("first-frame-begun");
    server.request("DELETE", "/user/new7", &[], "").expect(204);
    server.await_log("paused at first-frame-begun");
    pauses.resume("first-frame-begun");
    until("it is swapped in", || (server.status()["records"] == records - 2).then_some(()));
    assert_eq!(server.status()["generation"], 1);
    server.get("/recommend/new7").expect(404);
    let ids =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["id"].clone()));
    assert_eq!(ids(&server.json("/recommend/u1")), ids(&before));
}
