//! The catalogue, cold start, releases, live quality, erasure and offline scoring.

use serde_json::json;

use crate::support::*;

const ALS: &str =
    "als r.csv -D oryx.als.hyperparams.features=4 -D oryx.batch.build-on-growth=false";

#[test]
fn a_hidden_item_leaves_every_list_at_once_and_lists_stay_full() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    let best = server.ids("/recommend/u1").remove(0);
    let lists = [
        "/recommend/u1?",
        "/recommendToMany/u1/u5?",
        "/recommend/nobody?fallback=true&",
        "/similarity/tent?",
        "/mostPopularItems?",
    ];
    let is_gone = |server: &Server| {
        let is_in = |path: &str| server.ids(path).contains(&best);
        assert!(
            !lists.iter().any(|list| is_in(&format!("{list}howMany=99")))
                && !is_in("/item/allIDs")
                && !is_in("/popularRepresentativeItems")
        );
        assert!(lists.iter().all(|list| server.ids(list).len() == 10));
    };
    server.apply("PUT", &format!("/item/{best}/meta"), r#"{"hidden": true}"#);
    is_gone(&server);
    server.build();
    drop(server);
    let server = site.serve(ALS);
    is_gone(&server);
    server.apply("DELETE", &format!("/item/{best}/meta"), "");
    assert!(server.ids("/recommend/u1").contains(&best));
    server.request("PUT", "/item/x/meta", &[], r#"{"hiden": true}"#).expect(400);
}

#[test]
fn two_filters_that_match_three_of_100000_items_give_exactly_those() {
    let site = Site::with(
        "m/model.pmml",
        r#"<PMML><Extension name="features" value="2"/><Extension name="implicit" value="true"/></PMML>"#,
    );
    site.write("m/X/part-0", r#"["u",[1,0.5]]"#);
    site.write(
        "m/Y/part-0",
        String::from_iter((0..100_000).map(|n| format!("[\"{n}\",[{n},{}]]\n", n % 7))),
    );
    site.write(
        "items.csv",
        String::from_iter(
            (0..100_000).step_by(50).map(|n| format!("{n},Item {n},round|t{}\n", n % 40_000)),
        ) + "1,One,t0\n",
    );
    site.run("models import m --dir d -D oryx.app=als");
    let server = site.serve("als --items items.csv");
    assert_eq!(server.ids("/recommend/u?tag=round&tag=t0"), ["80000", "40000", "0"]);
    assert_eq!(server.ids("/recommend/u?anyTag=t0&anyTag=t50&notTag=round"), ["1"]);
    assert_eq!(server.ids("/recommend/u?exclude=99999&howMany=1"), ["99998"]);
    assert_eq!(
        server.json("/recommend/u?tag=t0&details=true&howMany=1"),
        json!([{ "id": "80000", "value": 80002.0, "title": "Item 80000", "tags": ["round", "t0"] }])
    );
}

#[test]
fn metadata_may_precede_an_item_and_outlives_its_checkpoint() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    server.add("/items", "movieId,title,genres\nbanjo,\"Banjo, 5 strings\",new|music\n");
    server.add(
        "/items",
        String::from_iter(
            (0..1_100).map(|n| format!("{}\n", json!({ "id": n, "tags": ["filler"] }))),
        ),
    );
    server.add("/pref/u2/banjo", "5");
    assert_eq!(server.json("/recommend/u1?tag=new&details=true")[0]["title"], "Banjo, 5 strings");
    until("the notes are checkpointed", || site.tail("control").is_empty().then_some(()));
    drop(server);
    assert_eq!(site.serve(ALS).ids("/recommend/u1?tag=new"), ["banjo"]);
}

#[test]
fn an_unknown_user_gets_what_is_popular_lately_and_events_may_have_names() {
    let site = Site::with("r.csv", RATINGS);
    let server = site
        .serve(&format!("{ALS} -D oryx.als.event-weights.view=1 -D oryx.als.event-weights.buy=5"));
    server.add("/ingest", "u3,hose,view\nu7,hose,buy\nu3,rake,view");
    assert_eq!(server.ids("/recommend/nobody?fallback=true&howMany=2"), ["hose", "rake"]);
    assert_eq!(
        server.get("/recommend/nobody?fallback=true").headers["x-gemsbok-fallback"],
        "popular"
    );
    assert!(!server.get("/recommend/u1?fallback=true").headers.contains_key("x-gemsbok-fallback"));
    assert!(site.tail("input").contains("u7,hose,5.0,"));
    assert!(server.post("/pref/u1/hose", "steal").expect(400).contains("(buy, view)"));
}

#[test]
fn a_rollback_replays_later_events_fails_no_request_and_holds_until_released() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    server.add("/pref/newcomer/tent", "");
    let on_the_first = server.text("/recommend/newcomer");
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            server.build();
            assert_ne!(server.text("/recommend/newcomer"), on_the_first);
            server.add("/admin/models/rollback", "");
            assert_eq!(server.text("/recommend/newcomer"), on_the_first);
            server.build();
            assert_eq!(server.status()["generation"], 1);
        });
        while !operator.is_finished() {
            server.text("/recommend/newcomer");
        }
    });
    assert_eq!(
        Vec::from_iter(
            site.json("models list --dir d")
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["state"].clone())
        ),
        ["held", "kept", "kept"]
    );
    site.run("models release --dir d");
    until("the newest is served", || (server.status()["generation"] == 3).then_some(()));
    server.post("/admin/models/rollback?id=9", "").expect(409);
}

#[test]
fn a_first_frame_that_is_written_in_turns_gives_the_answers_of_the_live_run() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    let event = |n: usize| {
        format!(
            "new{},{}\n",
            n / 2,
            if n.is_multiple_of(2) { "tent".into() } else { format!("fresh{}", n % 301) }
        )
    };
    server.add("/ingest", String::from_iter((0..4000).map(event)));
    let answers = || {
        let lists = (0..2000).step_by(57).map(|user| server.text(&format!("/recommend/new{user}")));
        (Vec::from_iter(lists), server.ids("/user/allIDs").len(), server.ids("/item/allIDs").len())
    };
    let live = answers();
    server.build();
    assert_ne!(answers(), live);
    server.add("/admin/models/rollback", "");
    assert_eq!(answers(), live);
}

#[test]
fn the_gate_keeps_back_a_worse_build_and_live_quality_is_kept_by_generation() {
    let site = Site::with("a.csv", ANIMALS);
    site.run("rdf a.csv --target species --dir d");
    let server = site.serve(&format!("rdf {STILL} -D oryx.ml.eval.gate-margin=0.05 -D oryx.rdf.hyperparams.max-depth=1 -D oryx.rdf.num-trees=1"));
    // What comes before the speed layer has opened its run is replayed, and so not scored.
    server.add("/train", ANIMALS.lines().last().unwrap());
    server.add("/train", ANIMALS);
    let quality = until("quality is reported", || server.status()["quality"].get(0).cloned());
    assert!(
        quality["generation"] == 1
            && quality["metric"] == "accuracy"
            && quality["value"].as_f64() > Some(0.9),
        "{quality}"
    );
    assert!(
        server
            .text("/metrics")
            .contains(r#"gemsbok_live_quality{generation="1",metric="accuracy"}"#)
    );
    server.post("/admin/batch?wait=true", "").expect(409);
    let status = server.status();
    assert!(
        status["generation"] == 1
            && status["last_build"]["kept_back"].as_str().unwrap().contains("gate-margin"),
        "{status}"
    );
}

#[test]
fn an_erased_user_leaves_the_answers_at_once_and_all_state_with_the_next_build() {
    const ID: &str = "zq-erase-me";
    let site =
        Site::with("r.csv", format!("{RATINGS}{ID},tent,5,1700000000\n{ID},map,5,1700000000\n"));
    let server = site.serve(ALS);
    server.add(&format!("/pref/{ID}/stove"), "");
    server.build();
    server.add(&format!("/pref/{ID}/flask"), "");
    let records = server.status()["records"].as_u64().unwrap();
    let is_gone = |server: &Server| {
        server.get(&format!("/recommend/{ID}")).expect(404);
        assert!(server.ids(&format!("/knownItems/{ID}")).is_empty());
        assert!(
            !(server.text("/user/allIDs") + &server.text("/mostActiveUsers?howMany=999"))
                .contains(ID)
        );
    };
    server.request("DELETE", &format!("/user/{ID}"), &[], "").expect(204);
    is_gone(&server);
    server.add("/admin/models/rollback", "");
    is_gone(&server);
    server.build();

    // Topics and history are compressed, so they are searched decoded as well as raw.
    let decoded = ["input", "update", "control"].map(|topic| site.tail(topic));
    assert!(!decoded.concat().contains(ID) && decoded[0].lines().count() as u64 == records - 4);
    for file in files(&site.path("d")) {
        assert!(!holds(&file, ID), "{}", file.display());
    }
    is_gone(&server);
    server.add("/admin/models/release", "");
    site.write("without.csv", RATINGS);
    site.run("als without.csv -D oryx.als.hyperparams.features=4 --dir calm");
    assert!(site.exported("d") == site.exported("calm"));

    server.add(&format!("/pref/{ID}/capo"), "");
    drop(server);
    assert_eq!(site.serve(ALS).ids(&format!("/knownItems/{ID}")), ["capo"]);
}

#[test]
fn predict_equals_the_routes_and_keeps_text_from_running_in_a_spreadsheet() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(ALS);
    server.add("/pref/%3Dcmd()/tent", "");
    site.write("users", "user\n=cmd()\nu1\n");
    let rows: Vec<serde_json::Value> = site
        .run("predict users --dir d --top 3 --json")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let served = ["%3Dcmd()", "u1"]
        .map(|user| {
            server.json(&format!("/recommend/{user}?howMany=3")).as_array().unwrap().clone()
        })
        .concat();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| json!({ "id": row["item"], "value": row["score"] }))),
        served
    );
    let all = site.run("predict --dir d");
    assert!(
        all.starts_with("user,rank,item,score\n")
            && all.contains("\n'=cmd(),1,")
            && all.lines().count() == 811,
        "{all}"
    );
}
