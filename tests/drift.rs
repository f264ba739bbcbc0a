//! Live input against the generation's.

use operators::random::Random;
use serde_json::Value;

use crate::support::*;

const HEADER: &str = "steady,moved,gappy,\"a \"\"kind\"\"\",y\n";
const FOREST: &str = "-D oryx.rdf.num-trees=1 -D oryx.rdf.hyperparams.max-depth=2";

/// Once it has drifted, `moved` is higher, half of `gappy` is missing and a quarter of the kinds are new.
fn rows(seed: u64, count: usize, has_drifted: bool) -> String {
    let mut random = Random::new(seed);
    let row = |at: usize| {
        let [steady, moved, gappy] = [(); 3].map(|()| random.normal());
        let moved = moved + if has_drifted { 1.5 } else { 0.0 };
        let gappy = if has_drifted && at % 2 == 1 { String::new() } else { gappy.to_string() };
        let kind =
            if has_drifted && at % 4 == 1 { "new" } else { ["a", "b", "c"][random.below(3)] };
        format!("{steady},{moved},{gappy},{kind},{}\n", ["no", "yes"][random.below(2)])
    };
    (0..count).map(row).collect()
}

fn warned(drift: &Value) -> Vec<&str> {
    let columns = drift["columns"].as_array().unwrap().iter();
    columns.filter(|it| it["warning"].is_string()).map(|it| it["name"].as_str().unwrap()).collect()
}

/// A write that arrives in a later millisecond than the last.
fn add_later(server: &Server, path: &str, rows: String) {
    let then = now_ms();
    until("the clock moves", || (now_ms() > then).then_some(()));
    server.add(path, rows);
}

#[test]
fn a_shift_after_a_long_calm_is_reported_alike_by_any_workers_and_after_a_restart() {
    let site = Site::with("t.csv", HEADER.to_owned() + &rows(1, 2000, false));
    let options = format!("{FOREST} {UNSCORED} {STILL}");
    let server = site.serve(&format!("rdf t.csv --target y -w 1 {options}"));
    assert_eq!(server.status()["drift"]["rows"], 0);
    for (seed, count, total) in [(2, 1, 1), (3, 40, 41), (4, 5000, 5000)] {
        add_later(&server, "/train", rows(seed, count, false));
        let drift = &server.status()["drift"];
        assert!(drift["rows"] == total && warned(drift).is_empty(), "{drift}");
    }
    (5..10).for_each(|seed| add_later(&server, "/train", rows(seed, 200, true)));

    let drift = server.status()["drift"].clone();
    assert_eq!(drift["rows"], 1000);
    assert_eq!(warned(&drift), ["moved", "gappy", "a \"kind\""]);
    let figure = |column: usize, name: &str| drift["columns"][column][name].as_f64().unwrap();
    // For normal values the index is the square of the distance, less what ten bins lose.
    assert!(figure(0, "shift") < 0.05 && (1.6..2.5).contains(&figure(1, "shift")), "{drift}");
    assert_eq!([figure(2, "missing"), figure(2, "missing_in_generation")], [0.5, 0.0]);
    assert_eq!([figure(3, "unseen"), figure(4, "unseen")], [0.25, 0.0]);
    let metrics = server.text("/metrics");
    for line in [
        "gemsbok_drift_rows 1000",
        r#"gemsbok_drift_missing_share{column="gappy"} 0.5"#,
        r#"gemsbok_drift_unseen_share{column="a \"kind\""} 0.25"#,
        r#"gemsbok_drift_warning{column="moved"} 1"#,
        r#"gemsbok_drift_warning{column="steady"} 0"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line}\n{metrics}");
    }

    drop(server);
    let server = site.serve(&format!("rdf -w 3 {options}"));
    assert_eq!(server.status()["drift"], drift);
    server.build();
    assert_eq!(server.status()["drift"]["rows"], 0);
}

#[test]
fn a_generations_profile_does_not_depend_on_the_workers() {
    let site = Site::with("t.csv", HEADER.to_owned() + &rows(1, 6000, true));
    let profile = |workers: usize| {
        site.run(&format!("rdf t.csv --target y -w {workers} --dir {workers} {FOREST} {UNSCORED}"));
        let all = files(&site.path(&format!("{workers}/model/generations")));
        unpacked(all.iter().find(|file| file.ends_with("profile.json")).unwrap())
    };
    assert_eq!(profile(1), profile(3));
}

#[test]
fn a_wide_table_sends_few_and_small_messages() {
    const COLUMNS: usize = 6000;
    let row = |first: usize| {
        Vec::from_iter((first..first + COLUMNS).map(|it| (it % 7).to_string())).join(",") + "\n"
    };
    let site = Site::with("t.csv", String::from_iter((0..7).map(row)));
    let server =
        site.serve(&format!("kmeans t.csv -D oryx.kmeans.hyperparams.k=2 {UNSCORED} {STILL}"));
    server.add("/add", row(0));
    assert_eq!(server.status()["drift"]["columns"].as_array().unwrap().len(), 1000);
    let updates = site.tail("update");
    let payloads = updates.lines().filter_map(|line| line.strip_prefix("DRIFT\t"));
    let counts = payloads.map(|it| serde_json::from_str::<Vec<[u64; 2]>>(it).unwrap().len());
    assert_eq!(Vec::from_iter(counts), [5000, COLUMNS - 5000]);
}
