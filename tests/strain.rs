//! One sick layer or one greedy client must not spoil it for the rest.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn while_another_process_holds_the_logs_lock_writers_get_503_and_readers_go_on() {
    let site = Site::with("text", "a b");
    let server = site.serve("wordcount text");
    let holder = rusqlite::Connection::open(site.path("d/topics/input.db")).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let client: &Client = &server;
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                assert!(client.post("/add", "a c").expect(503).contains("holds its lock"))
            });
        }
    });
    assert!(server.has_problem("holds its lock"));
    assert_eq!(server.text("/distinct/a"), "1\n");
    drop(holder);
    server.add("/add", "a d");
    assert!(!server.has_problem("holds its lock"));
}

#[test]
fn a_paused_layer_is_named_and_then_restarted() {
    let site = Site::new();
    let server = site.serve("wordcount");
    for layer in ["batch", "speed"] {
        until("it is paused", || server.signal_layer(layer, Signal::STOP).then_some(()));
    }
    for layer in ["batch", "speed"] {
        server.await_problem(&format!("the {layer} layer has not reported"));
    }
    server.add("/add", "a b");
    server.build();
    assert!(server.log().contains("the batch layer has been silent"));
    until("all is well", || (server.status()["problems"] == serde_json::json!([])).then_some(()));
}

#[test]
fn a_layer_restarts_after_the_program_was_replaced() {
    let mut site = Site::new();
    // A copy might still be open for writing in another test's child, and could not be run.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("gemsbok");
    std::fs::hard_link(&site.program, &program).unwrap();
    site.program = program;
    // With no build, only the speed layer can reflect the write.
    let server = site.serve(&format!("wordcount {STILL}"));
    std::fs::remove_file(&site.program).unwrap();
    std::fs::write(&site.program, "another version").unwrap();
    until("speed is killed", || server.kill("speed").then_some(()));
    server.await_log("starting it again");
    server.add("/add", "a b");
}

#[test]
fn keys_stay_out_of_the_index_and_outlast_a_backup() {
    let site = Site::new();
    let server = site.serve(&format!("wordcount {STILL}"));
    let write = |server: &Server, key: usize| {
        server.request("POST", "/add", &[("idempotency-key", &key.to_string())], "a b").expect(204);
    };
    (0..200).for_each(|key| write(&server, key));
    server.build();
    let index = until("the keys are archived", || {
        let newest = std::fs::read_to_string(files(&site.path("d/data/index")).pop()?).ok()?;
        newest.contains(r#""end":[200]"#).then_some(newest)
    });
    assert!(index.len() < 1000, "{index}");
    site.run("backup copy --dir d");
    let restored = site.start("wordcount --serve", "copy").ready();
    (190..201).for_each(|key| write(&restored, key));
    restored.build();
    assert_eq!(restored.status()["records"], 201);
}

#[test]
fn a_robot_is_solved_from_a_sample_that_comes_close_to_the_whole() {
    let tastes =
        |n: usize| format!("fan{},i{n},{}\nrobot,i{n},{}\n", n % 7, 1 + n % 5, 1 + n % 7 / 2);
    let site = Site::with("r.csv", String::from_iter((0..9000).map(tastes)));
    let server = site.serve(&format!(
        "als r.csv {UNSCORED} {STILL} -D oryx.als.implicit=false -D oryx.als.hyperparams.features=4"
    ));
    let estimates = || numbers(&server.json("/estimate/robot/i1/i2/i3/i4/i5/i6"));
    let built = estimates();
    server.add("/pref/robot/i0", "1");
    assert_close(&estimates(), &built, 0.15);
    assert_ne!(estimates(), built);

    // Heavy queries take turns, and each still gets its whole answer.
    let client: &Client = &server;
    std::thread::scope(|scope| {
        for path in ["/knownItems/robot", "/recommend/robot?howMany=99999&considerKnownItems=true"]
            .repeat(4)
        {
            scope.spawn(move || assert_eq!(client.ids(path).len(), 9000));
        }
    });
    let metrics = server.text("/metrics");
    let heavy = metrics.lines().find_map(|it| it.strip_prefix("gemsbok_heavy_queries_total "));
    assert!(heavy.unwrap().parse::<f64>().unwrap() >= 4.0, "{metrics}");
}
