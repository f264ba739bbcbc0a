//! The command line and the life of its processes.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn each_sample_goes_through_all_layers_and_leaves_nothing_behind() {
    let site = Site::new();
    for app in ["recommend", "wordcount", "als", "kmeans", "rdf", "boost"] {
        let output = site.attempt(&format!("{app} --dir mine --profile"));
        assert!(output.code == Some(0) && output.log.contains("bundled"), "{}", output.log);
        assert!(output.log.contains("does not use --dir; to work on mine"), "{}", output.log);
        assert!(
            ["event to answer", "batch: fit", "worker 0"]
                .iter()
                .all(|part| output.out.contains(part)),
            "{}",
            output.out
        );
    }
    assert_eq!(files(&site.path("")), Vec::<std::path::PathBuf>::new());
}

#[test]
fn settings_are_checked_at_the_start_and_shown_with_their_origin() {
    let site = Site::with(
        "a.conf",
        "oryx { app = als, serving.api { user-name = ana, password = hunter2 } }",
    );
    site.refuses("als -D oryx.als.iteratoins=3", 2, "did you mean oryx.als.iterations?");
    site.refuses("-D oryx.als.hyperparams.features=0 als", 2, "oryx.als.hyperparams.features");
    site.refuses(
        "als --serve -D oryx.serving.api.password=x",
        2,
        "needs oryx.serving.api.user-name too",
    );
    site.refuses("kmeans --conf a.conf", 2, "for als, not for kmeans");
    site.refuses("models list --dir typo", 2, "holds no state");
    let shown = site.run("-D oryx.seed=5 config --conf a.conf -Doryx.als.iterations=2");
    for line in [
        "oryx.seed = \"5\"  # command line",
        "oryx.als.iterations = \"2\"",
        "password = \"*****\"  # a.conf",
        "oryx.id = null  # default",
    ] {
        assert!(shown.contains(line) && !shown.contains("hunter2"), "{line}\n{shown}");
    }
    for example in ["als", "boost", "kmeans", "rdf", "recommend", "wordcount"] {
        site.write(
            "e.conf",
            std::fs::read(format!("{}/../conf/{example}.conf", env!("CARGO_MANIFEST_DIR")))
                .unwrap(),
        );
        assert!(site.json(&format!("{example} --conf e.conf"))["generation"] == 1);
    }
}

#[test]
fn help_completions_and_json_logs_work() {
    let site = Site::new();
    let help = site.run("-h");
    assert!(
        help.contains("Exit codes")
            && help.contains("Keeps machine-learning models live")
            && site.run("als -h").contains("--serve")
    );
    assert!(
        site.run("completions bash").contains("kafka-tail")
            && site.run("--version").starts_with("gemsbok 0.")
    );
    let log = site.attempt("wordcount --log-format json").log;
    assert!(
        log.lines().count() > 2
            && log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "{log}"
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let (site, (reader, writer)) = (Site::new(), std::io::pipe().unwrap());
    drop(reader);
    let output = site.command("config").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_folder_has_one_user_one_app_and_one_schema() {
    let site = Site::with("a.csv", ANIMALS);
    let server = site.serve("rdf a.csv --target species");
    site.refuses("rdf --serve --dir d --port 0", 2, "another gemsbok is using");
    drop(server);
    site.refuses("als --serve --dir d --port 0", 2, "is for rdf");
    site.refuses("rdf a.csv --dir d --target herd", 2, "differs from \"species\"");
}

#[test]
fn every_process_ends_with_the_supervisor_however_it_goes() {
    for (signal, code) in [(Signal::TERM, Some(0)), (Signal::INT, Some(0)), (Signal::KILL, None)] {
        let site = Site::new();
        let mut server = site.serve("wordcount");
        server.signal(signal);
        assert!(
            within(Duration::from_secs(5), || (!server.has_processes()).then_some(())).is_some(),
            "{signal:?}"
        );
        assert_eq!(server.exit_code(), code);
    }
}

#[test]
fn a_second_layer_fences_the_first() {
    let site = Site::new();
    let server = site.start("serving -D oryx.app=wordcount", "d");
    let layers = || {
        ["batch", "speed"].map(|layer| site.start(&format!("{layer} -D oryx.app=wordcount"), "d"))
    };
    let mut first = layers();
    server.add("/add", "a b");
    server.await_speed();
    let _second = layers();
    assert_eq!(first.each_mut().map(Server::exit_code), [Some(4); 2]);
    server.add("/add", "a c");
    server.build();
    assert_eq!(server.text("/distinct/a"), "2\n");
}

#[test]
fn bench_reports_both_latencies_and_writes_its_files() {
    let site = Site::new();
    let result = site.json("bench als --rate 50 --duration 1 --writes 0.5");
    let count = |kind: &str| result["latency"][kind]["count"].as_u64().unwrap();
    assert!(
        count("request") + count("event to answer") == 50 && count("event to answer") > 10,
        "{result}"
    );
    assert!(
        site.read("bench.hlog").contains("HISTF") && site.read("bench.svg").contains("polyline")
    );
}

#[test]
fn config_takes_units_and_refuses_what_a_start_would() {
    let site = Site::new();
    let shown = site.run("config -D oryx.batch.streaming.generation-interval-sec=5m -D oryx.update-topic.message.max-size=16M -D oryx.batch.storage.max-age-data-hours=2d");
    for line in ["interval-sec = \"300\"", "max-size = \"16777216\"", "data-hours = \"48\""] {
        assert!(shown.contains(line), "{line}");
    }
    site.run("config -D oryx.app=rdf");
    for (setting, cause) in [
        ("batch.streaming.generation-interval-sec=soon", "must be a whole number"),
        ("serving.api.port=http", "0 to 65535"),
        ("serving.api.user-name=ana", "password"),
        ("cluster.heartbeat-timeout-sec=0", "heartbeat"),
        ("batch.storage.data-dir=ftp://host/data", "not a known scheme"),
        ("input-topic.start=end", "only to a topic on Kafka"),
        ("app=als -D oryx.als.strength-range=[5,1]", "the least and the greatest"),
        ("app=kmeans -D oryx.kmeans.hyperparams.k=1", "hyperparams.k"),
        ("app=rdf -D oryx.rdf.num-trees=0", "num-trees"),
        ("app=boost -D oryx.boost.rounds=0", "from 1 to 100000, or auto"),
        ("app=boost -D oryx.boost.hyperparams.learning-rate=0", "from 0.0001 to 1"),
    ] {
        site.refuses(&format!("config -D oryx.{setting}"), 2, cause);
    }
    for conf in [
        "oryx.batch.storage.data-dir = abfs://x",
        "base = hdfs://x\noryx.batch.storage.data-dir = ${base}/data",
    ] {
        site.write("cut.conf", conf);
        site.refuses("config --conf cut.conf", 2, "put it in quotes");
    }
}

#[test]
fn a_folder_may_be_named_through_its_parent() {
    let site = Site::with("inner/text", "a b");
    site.run("wordcount inner/text --dir inner/../state");
    assert_eq!(site.json("models list --dir state")[0]["records"], 1);
}

#[test]
fn a_key_under_plugin_that_nothing_reads_draws_one_warning_and_stops_nothing() {
    let site = Site::with("text", "a b");
    for command in ["wordcount text", "config"] {
        let output = site.attempt(&format!("{command} -D oryx.plugin.mine=1 --dir d"));
        let warnings = output.log.matches("oryx.plugin.mine (command line) is not a setting");
        assert_eq!((output.code, warnings.count()), (Some(0), 1), "{}", output.log);
    }
}

#[test]
fn a_column_option_is_not_ignored_in_silence_by_an_app_without_columns() {
    let site = Site::new();
    let log = site.attempt("wordcount --time 0").log;
    assert!(log.contains("input-schema.time-feature (command line) has no effect"), "{log}");
    let output = site.attempt("kmeans --sample --ignore 0");
    assert!(output.code == Some(0) && !output.log.contains("no effect"), "{}", output.log);
}
