//! A cluster on shared storage, in which each process reads and writes its own shards.

use std::collections::BTreeSet;

use operators::random::Random;
use serde_json::Value;

use crate::support::*;

/// The other processes name the storage that process 0 has under its `--dir`.
fn storage(dir: &str) -> String {
    format!("-D oryx.batch.storage.data-dir={dir}/data -D oryx.batch.storage.model-dir={dir}/model")
}

fn followers(site: &Site, arguments: &str, processes: usize) -> Vec<Server> {
    (1..processes).map(|at| site.start(&format!("{arguments} -p {at}"), "unused")).collect()
}

/// Runs an app command on processes of one worker, and returns the first one's JSON.
#[track_caller]
fn build(site: &Site, app: &str, [own, others]: [&str; 2], processes: usize) -> Value {
    let all = format!("{app} -w 1 {}", site.cluster(processes));
    let mut followers = followers(site, &format!("{all} {others}"), processes);
    let result = site.json(&format!("{all} {own}"));
    followers.iter_mut().for_each(|it| assert_eq!(it.exit_code(), Some(0), "{}", it.log()));
    result
}

fn serve(site: &Site, app: &str, dir: &str, processes: usize) -> (Server, Vec<Server>) {
    let all = format!("{app} --serve {STILL} -w 1 {}", site.cluster(processes));
    let followers = followers(site, &format!("{all} {}", storage(dir)), processes);
    (site.start(&all, dir).ready(), followers)
}

/// So many events of 400 users and 30 items, which is too many users for ALS to send their vectors.
fn events(seed: u64, count: usize) -> Vec<String> {
    let mut random = Random::new(seed);
    let event = |at: usize| {
        let user = random.below(400);
        let item =
            if random.unit() < 0.7 { user % 5 * 6 + random.below(6) } else { random.below(30) };
        // Some delete their pair.
        let strength = if random.below(50) == 0 { "" } else { "1" };
        format!("u{user},i{item},{strength},{}", 1_600_000_000_000 + seed * 1_000_000 + at as u64)
    };
    (0..count).map(event).collect()
}

/// A site with five imported files, each a segment of history, and a file of later events.
fn with_history(site: Site, app: &str, dirs: &[&str]) -> Site {
    for part in 0..5 {
        let events = events(part, 500);
        let messages = Vec::from_iter(events.iter().map(String::as_str));
        site.write(&format!("oryx/part-{part}"), sequence_file(&messages));
    }
    site.write("e.csv", events(9, 500).join("\n") + "\nzq-secret,i1,1,1600009900000");
    dirs.iter().for_each(|dir| _ = site.run(&format!("import oryx -D oryx.app={app} --dir {dir}")));
    site
}

fn shard_files(site: &Site, dir: &str) -> usize {
    let all = files(&site.path(&format!("{dir}/model/generations")));
    all.iter().filter(|file| file.to_string_lossy().contains(".shard-")).count()
}

fn bytes(result: &Value, kind: &str) -> Vec<f64> {
    result["processes"].as_array().unwrap().iter().map(|it| it[kind].as_f64().unwrap()).collect()
}

const ALS: &str = "als -D oryx.als.hyperparams.features=6";

#[test]
fn shared_storage_spreads_the_bytes_and_changes_neither_the_model_nor_its_scores() {
    for (name, app) in [("als", ALS), ("recommend", "recommend")] {
        let site = with_history(Site::new(), name, &["shared", "apart"]);
        let both = |file: &str| {
            site.write("e.csv", file);
            let shared = build(&site, app, ["e.csv --dir shared", &storage("shared")], 4);
            (shared, build(&site, app, ["e.csv --dir apart", ""], 4))
        };
        both(&site.read("e.csv"));
        // The second build also scores the first one's shards.
        let (shared, apart) = both(&events(12, 1500).join("\n"));
        assert!(shared["evaluation"]["served"].is_object(), "{shared}");
        assert_eq!(
            [&shared["evaluation"], &shared["records"]],
            [&apart["evaluation"], &apart["records"]]
        );
        assert!(site.run("predict --dir shared") == site.run("predict --dir apart"), "{name}");
        assert!(name != "als" || site.exported("shared") == site.exported("apart"));
        for kind in ["read_bytes", "written_bytes"] {
            assert!(bytes(&shared, kind).iter().all(|&it| it > 5000.0), "{shared}");
            assert_eq!(bytes(&apart, kind)[1..], [0.0; 3]);
        }
        assert!(shard_files(&site, "shared") > 40 && shard_files(&site, "apart") == 0);
    }
}

#[test]
fn tables_and_text_give_the_model_of_one_process() {
    for (app, text) in [("kmeans", POINTS), ("rdf --target species", ANIMALS), ("wordcount", TEXT)]
    {
        let site = Site::with("in", text);
        let (name, options) = app.split_once(' ').unwrap_or((app, ""));
        // The second build reads the segment that the first has left.
        site.run(&format!("{app} in -w 2 --dir one"));
        site.run("backup two --dir one");
        let alone = site.json(&format!("{app} in -w 2 --dir one"));
        let cluster = build(&site, name, [&format!("in {options} --dir two"), &storage("two")], 2);
        assert_eq!(cluster["evaluation"], alone["evaluation"], "{app}");
        assert!(site.exported("one") == site.exported("two"), "{app}");
        assert_eq!(shard_files(&site, "two") > 0, app == "wordcount");
    }
}

#[test]
fn shards_of_four_are_kept_live_by_one_or_three_and_are_erased_backed_up_and_rolled_back() {
    for (name, app) in [("als", ALS), ("recommend", "recommend")] {
        let site = with_history(Site::new(), name, &["d"]);
        build(&site, app, ["e.csv --dir d", &storage("d")], 4);
        site.run("backup copy --dir d");
        let live =
            String::from_iter(events(20, 300).iter().map(|it| format!("{it}\n"))) + "new,new,1";
        let answers = |server: &Server| {
            let lists = (0..400).step_by(19).map(|user| format!("/recommend/u{user}"));
            Vec::from_iter(lists.chain(["/knownItems/new".into()]).map(|it| server.get(&it).text()))
        };
        let alone = site.start(&format!("{app} --serve {STILL} -w 1"), "copy").ready();
        let (server, _followers) = serve(&site, app, "d", 3);
        let before = answers(&server);
        [&alone, &server].into_iter().for_each(|it| it.add("/ingest", &live));
        assert!(answers(&server) == answers(&alone) && answers(&server) != before, "{name}");

        let traces = || {
            let all = files(&site.path("d/model/generations"));
            all.iter().filter(|file| holds(file, "zq-secret")).count()
        };
        assert!(traces() > 0);
        [&alone, &server].into_iter().for_each(|it| it.apply("DELETE", "/user/zq-secret", ""));
        for it in [&alone, &server] {
            it.build();
            it.add("/admin/models/rollback?id=1", "");
        }
        assert_eq!(traces(), 0);
        server.get("/recommend/zq-secret").expect(404);
        let ids = |it: &Server| {
            Vec::from_iter((0..400).step_by(19).map(|user| it.ids(&format!("/recommend/u{user}"))))
        };
        assert!(server.status()["generation"] == 1 && ids(&server) == ids(&alone), "{name}");
    }
}

#[test]
fn a_kill_while_reading_fitting_or_publishing_ends_in_the_same_model_and_no_stray_shard() {
    let cases = [
        (0, "segment-read:1"),
        (2, "segment-read:1"),
        (1, "fitted:1"),
        (0, "shard-written:9"),
        (2, "shard-written:3"),
    ];
    let dirs = ["d0", "d1", "d2", "d3", "d4", "calm"];
    let mut site = with_history(Site::new(), "als", &dirs);
    build(&site, ALS, ["--dir calm e.csv", &storage("calm")], 3);
    let calm = site.exported("calm");
    for ((victim, point), dir) in cases.into_iter().zip(dirs) {
        let all = format!("{ALS} --serve -w 1 {}", site.cluster(3));
        let start = |site: &Site, process: usize| match process {
            0 => site.start(&format!("{all} e.csv"), dir),
            _ => site.start(&format!("{all} {} -p {process}", storage(dir)), "unused"),
        };
        let _others = Vec::from_iter((0..3).filter(|&it| it != victim).map(|it| start(&site, it)));
        site.environment = vec![("GEMSBOK_FAIL", point.into())];
        start(&site, victim).await_log("fail point");
        site.environment.clear();
        assert_eq!(site.json(&format!("models list --dir {dir}")), Value::Array(Vec::new()));
        let _restarted = start(&site, victim);
        until("only one whole generation is left", || {
            let all = files(&site.path(&format!("{dir}/model/generations")));
            let folders = BTreeSet::from_iter(all.iter().map(|file| file.parent()));
            let is_listed = || site.json(&format!("models list --dir {dir}"))[0]["id"] == 1;
            (folders.len() == 1 && is_listed()).then_some(())
        });
        assert!(site.exported(dir) == calm, "process {victim} at {point}");
        assert_eq!(shard_files(&site, dir), shard_files(&site, "calm"));
    }
}

#[test]
fn any_layer_that_meets_a_damaged_shard_falls_back_to_the_generation_before() {
    let site = with_history(Site::new(), "als", &["d"]);
    site.run(&format!("{ALS} e.csv --dir d"));
    build(&site, ALS, ["e.csv --dir d", &storage("d")], 2);
    for dir in ["speed", "batch"] {
        site.run(&format!("backup {dir} --dir d"));
    }
    for dir in ["d", "speed", "batch"] {
        let all = files(&site.path(&format!("{dir}/model/generations")));
        let shard = all.iter().rfind(|it| it.to_string_lossy().contains("user_vectors.shard-"));
        let mut bytes = std::fs::read(shard.unwrap()).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(shard.unwrap(), bytes).unwrap();
    }
    let (server, _followers) = serve(&site, ALS, "d", 2);
    server.await_log("its checksum is wrong");
    server.add("/pref/late/i1", "");
    assert!(server.status()["generation"] != 2 && server.ids("/knownItems/late") == ["i1"]);

    // No server runs on these two, so the layer itself must mark the generation.
    for layer in ["speed", "batch"] {
        // The changed setting calls for a build.
        let settings = "-D oryx.app=als -D oryx.ml.eval.gate-margin=0.9 -D oryx.als.iterations=3";
        let all = format!("{layer} {settings} -w 1 {}", site.cluster(2));
        let _follower = followers(&site, &format!("{all} {}", storage(layer)), 2);
        site.start(&all, layer).await_log("generation 2 cannot be served");
    }
}

#[test]
fn oryxs_class_names_on_process_0_alone_list_the_users_of_all_shards() {
    let site = with_history(Site::new(), "als", &["d"]);
    let tuned = ["lambda=0.001", "alpha=1.0", "epsilon=0.00001"];
    let app = format!("{ALS} -D oryx.als.hyperparams.{}", tuned.join(" -D oryx.als.hyperparams."));
    let own = format!(
        "e.csv --dir d {} -D oryx.input-topic.broker=embedded -D oryx.update-topic.broker=embedded \
         -D oryx.batch.update-class=com.cloudera.oryx.app.batch.mllib.als.ALSUpdate",
        storage("d")
    );
    build(&site, &app, [&own, &storage("d")], 2);
    let all = files(&site.path("d/model/generations"));
    let document = unpacked(all.iter().find(|it| it.ends_with("model.pmml")).unwrap());
    assert_has(&document, &["XIDs", "u0 u1 ", "zq-secret"]);
    assert!(shard_files(&site, "d") > 0);
}

#[test]
fn shards_go_to_a_bucket_and_come_back() {
    let bucket = Bucket::start();
    let site = with_history(bucket.site("als"), "als", &["local", "d --conf s3.conf"]);
    let result = build(&site, &format!("{ALS} --conf s3.conf"), ["e.csv --dir d", ""], 3);
    assert!(
        bytes(&result, "read_bytes")
            .iter()
            .chain(&bytes(&result, "written_bytes"))
            .all(|&it| it > 5000.0)
    );
    build(&site, ALS, ["e.csv --dir local", &storage("local")], 3);
    assert!(site.run("predict --conf s3.conf --dir d") == site.run("predict --dir local"));
}

#[test]
fn an_app_of_the_first_release_runs_unsharded_on_shared_storage() {
    let mut site = Site::new();
    site.program = site.program.with_file_name("examples").join("released_totals");
    let (server, _followers) = serve(&site, "totals", "d", 2);
    for total in ["7", "14"] {
        server.add("/add", "apples,3\napples,4");
        server.build();
        assert_eq!(server.text("/total/apples"), total);
    }
    assert_eq!(shard_files(&site, "d"), 0);
}

#[test]
fn sequence_numbers_past_2_to_the_32_change_no_model() {
    // With one time for all, the sequence numbers alone say what a delete covers.
    let untimed = |it: &String| format!("{},1600000000000\n", it.rsplit_once(',').unwrap().0);
    let file = String::from_iter(events(1, 3000).iter().map(untimed));
    for app in [ALS, "recommend"] {
        let mut site = Site::with("e.csv", &file);
        site.run(&format!("{app} e.csv {UNSCORED} -w 2 --dir early"));
        site.environment = vec![("GEMSBOK_SABOTAGE", "sequence".into())];
        site.run(&format!("{app} e.csv {UNSCORED} -w 2 --dir late"));
        assert!(site.run("predict --dir early") == site.run("predict --dir late"), "{app}");
    }
}
