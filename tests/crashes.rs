//! A writer, a reader and builds go on while layers are killed, at random and at fail points.
//!
//! `GEMSBOK_KILLS` sets the kills of each run, and `GEMSBOK_SEED` the seed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use operators::random::Random;
use serde_json::Value;

use crate::support::*;

const FAIL_POINTS: [&str; 17] = [
    "before-append",
    "after-append",
    "claimed",
    "planned",
    "loaded",
    "fitted",
    "generation-written",
    "manifest-written",
    "generation-listed",
    "announced",
    "build-reported",
    "archive-written",
    "archive-listed",
    "trimming",
    "before-frame",
    "after-frame",
    "before-swap",
];
/// The events that are in the first file.
const FIRST: usize = 20;

struct Subject {
    app: &'static str,
    route: &'static str,
    event: fn(usize) -> String,
    probe: &'static str,
    /// How many events an answer stands for; `None` if it stands for no prefix of them.
    count: fn(&Value) -> Option<usize>,
}

fn coordinate(n: usize) -> usize {
    Random::new(7).at(n as u64).below(1000)
}

const WORDCOUNT: Subject = Subject {
    app: "wordcount",
    route: "/add",
    probe: "/distinct",
    event: |n| format!("hub w{n}"),
    count: |counts| {
        Some(counts["hub"].as_u64()? as usize)
            .filter(|&hub| hub + 1 == counts.as_object().unwrap().len())
    },
};

const ALS: Subject = Subject {
    app: "als -D oryx.als.hyperparams.features=3 -D oryx.als.iterations=2",
    route: "/ingest",
    probe: "/mostActiveUsers?howMany=99",
    event: |n| format!("u{},i{n},1,{}", n % 7, n + 1),
    count: |users| {
        Some(users.as_array()?.iter().map(|user| user["count"].as_u64().unwrap() as usize).sum())
    },
};

const RECOMMEND: Subject = Subject { app: "recommend", ..ALS };

const KMEANS: Subject = Subject {
    app: "kmeans -D oryx.kmeans.hyperparams.k=6 -D oryx.kmeans.iterations=2",
    route: "/add",
    probe: "/clusters",
    event: |n| format!("{},{}", coordinate(n), n % 13),
    count: |clusters| {
        let parts = clusters
            .as_array()?
            .iter()
            .map(|it| (it["size"].as_f64().unwrap(), it["center"][0].as_f64().unwrap()));
        let (size, sum) =
            parts.fold((0.0, 0.0), |(all, sum), (size, mean)| (all + size, sum + size * mean));
        Some(size as usize)
            .filter(|&size| (sum - (0..size).map(coordinate).sum::<usize>() as f64).abs() < 0.01)
    },
};

const RDF: Subject = Subject {
    app: "rdf --target 1 -D oryx.rdf.num-trees=2",
    route: "/train",
    probe: "/admin/status",
    event: |n| format!("{},c{}", coordinate(n), n % 3),
    count: |status| {
        Some(if status["ready"] == true {
            status["records"].as_u64()? - status["layers"]["serving"]["lag"].as_u64()?
        } else {
            u64::MAX
        } as usize)
    },
};

const BOOST: Subject = Subject { app: "boost --target 1 -D oryx.boost.rounds=2", ..RDF };

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn ensure(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn answer(client: &Client, path: &str) -> Option<Value> {
    let response = client.attempt("GET", path, &[("accept", "application/json")], b"")?;
    serde_json::from_slice(&response.bytes).ok().filter(|_| response.status == 200)
}

/// Writes events in order, each until it is acknowledged, and some twice.
fn write(client: &Client, subject: &Subject, acknowledged: &AtomicUsize, is_over: &AtomicBool) {
    while !is_over.load(SeqCst) {
        let n = acknowledged.load(SeqCst);
        let send = || {
            client.attempt(
                "POST",
                subject.route,
                &[("idempotency-key", &n.to_string())],
                (subject.event)(n).as_bytes(),
            )
        };
        for _ in 0..1 + usize::from(n.is_multiple_of(5)) {
            until("a write is acknowledged", || send().filter(|response| response.status == 204));
        }
        acknowledged.store(n + 1, SeqCst);
        if n.is_multiple_of(25) {
            client.attempt("POST", "/admin/batch", &[], b"");
        }
        // The pace keeps a long run's builds short.
        std::thread::sleep(Duration::from_millis(15));
    }
}

fn read(client: &Client, subject: &Subject, is_over: &AtomicBool) -> Result<(), String> {
    let mut seen = 0;
    while !is_over.load(SeqCst) {
        if let Some(answer) = answer(client, subject.probe) {
            let count =
                (subject.count)(&answer).ok_or("an answer stands for no prefix of the events")?;
            ensure(count >= seen, "an answer went back in time")?;
            seen = if count == usize::MAX { seen } else { count };
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn torment(subject: &Subject, processes: usize, kills: u64, sabotage: &str) -> Result<(), String> {
    let lines = |events: std::ops::Range<usize>| {
        String::from_iter(events.map(|n| (subject.event)(n) + "\n"))
    };
    let (mut site, mut random) = (
        Site::with("first", lines(0..FIRST)),
        Random::new(setting("GEMSBOK_SEED", 1)).named(subject.app),
    );
    let command =
        format!("{} --serve -w {} {}", subject.app, 2 / processes, site.cluster(processes));
    let start = |site: &mut Site, process: usize, fail: String, extra: &str| {
        site.environment = vec![("GEMSBOK_FAIL", fail), ("GEMSBOK_SABOTAGE", sabotage.into())];
        site.start(
            &format!("{command} {extra} {}", ["first", "-p 1"][process]),
            ["d", "unused"][process],
        )
    };
    let mut peer = (processes > 1).then(|| start(&mut site, 1, String::new(), ""));
    let mut server = start(&mut site, 0, String::new(), "").ready();
    site.write("bad", b"\xff\n");
    site.run("input --input-file bad --dir d");

    let (client, acknowledged, is_over) =
        ((*server).clone(), AtomicUsize::new(FIRST), AtomicBool::new(false));
    let (server, _peer, reading) = std::thread::scope(|scope| {
        scope.spawn(|| write(&client, subject, &acknowledged, &is_over));
        let reader = scope.spawn(|| read(&client, subject, &is_over));
        until("some writes are acknowledged", || {
            (acknowledged.load(SeqCst) >= 2 * FIRST).then_some(())
        });
        let mut done = 0;
        while done < kills {
            let due = acknowledged.load(SeqCst) + random.below(40);
            within(Duration::from_millis(1500), || {
                (acknowledged.load(SeqCst) >= due).then_some(())
            });
            match random.below(4 + processes) {
                layer @ 0..3 => {
                    done += u64::from(server.kill(["batch", "speed", "serving"][layer]))
                }
                5 => {
                    drop(peer.take());
                    (peer, done) = (Some(start(&mut site, 1, String::new(), "")), done + 1);
                }
                _ => {
                    done += 1 + u64::from(server.log().contains("fail point"));
                    drop(server);
                    let point = FAIL_POINTS[random.below(FAIL_POINTS.len())];
                    let passes =
                        if point.contains("append") || point.contains("frame") { 20 } else { 2 };
                    server =
                        start(&mut site, 0, format!("{point}:{}", 1 + random.below(passes)), "");
                }
            }
        }
        drop(server);
        let server = start(&mut site, 0, String::new(), "");
        is_over.store(true, SeqCst);
        (server, peer, reader.join().unwrap())
    });
    reading?;

    let total = acknowledged.load(SeqCst);
    let patience = if sabotage == "set-aside" { Duration::from_secs(8) } else { PATIENCE };
    let settled = within(patience, || {
        answer(&server, "/admin/status")
            .filter(|it| it["ready"] == true && it["layers"]["serving"]["lag"] == 0)
    });
    let status = settled.ok_or_else(|| format!("a record stopped a layer\n{}", server.log()))?;
    ensure(status["records"].as_u64() >= Some(total as u64), "an acknowledged event was lost")?;
    ensure(status["records"] == total && status["rejected"] == 1, "an event counted twice")?;
    ensure(
        (subject.count)(&server.json(subject.probe)) == Some(total),
        "the answers lack an event",
    )?;

    server.build();
    site.environment.clear();
    // A record that is set aside still takes a place in the input, and draws depend on places.
    site.write("rest", lines(FIRST..total));
    let calm = |file| format!("{} {file} -w 2", subject.app);
    [calm("first"), "input --input-file bad".into(), calm("rest")]
        .iter()
        .for_each(|step| drop(site.run(&format!("{step} --dir calm"))));
    // Cluster ids come from earlier generations, so the parts of a model are compared in any order.
    let parts = |dir| {
        let model = match subject.app {
            "recommend" => site.run(&format!("predict --dir {dir}")),
            _ => site.exported(dir),
        };
        std::collections::BTreeSet::from_iter(
            model.split('<').filter(|it| !it.starts_with("Cluster ")).map(String::from),
        )
    };
    ensure(parts("d") == parts("calm"), "the end state differs from a recomputation")?;

    if processes == 1 && subject.probe == KMEANS.probe {
        drop(server);
        let server =
            start(&mut site, 0, String::new(), &format!("{STILL} -D oryx.ml.eval.threshold=2"))
                .ready();
        server.add(subject.route, lines(total..total + 400));
        ensure(
            server.post("/admin/batch?wait=true", "").status == 409,
            "a rejected model was published",
        )?;
    }
    Ok(())
}

macro_rules! survives {
    ($($name:ident: $subject:expr, $processes:expr;)*) => {$(
        #[test]
        fn $name() {
            torment(&$subject, $processes, setting("GEMSBOK_KILLS", 10), "").unwrap_or_else(|fault| panic!("{fault}"));
        }
    )*};
}

survives! {
    wordcount_survives: WORDCOUNT, 1;
    als_survives: ALS, 1;
    recommend_survives: RECOMMEND, 1;
    kmeans_survives: KMEANS, 1;
    rdf_survives: RDF, 1;
    boost_survives: BOOST, 1;
    wordcount_survives_on_two_processes: WORDCOUNT, 2;
    als_survives_on_two_processes: ALS, 2;
    kmeans_survives_on_two_processes: KMEANS, 2;
    rdf_survives_on_two_processes: RDF, 2;
}

#[test]
fn the_harness_catches_the_loss_of_each_guarantee() {
    for (safeguard, subject, faults) in [
        ("append", &RDF, &["was lost"][..]),
        ("ledger", &WORDCOUNT, &["counted twice"]),
        ("replay", &KMEANS, &["no prefix", "back in time", "was lost", "lack an event"]),
        ("set-aside", &WORDCOUNT, &["stopped a layer"]),
        ("threshold", &KMEANS, &["was published"]),
        ("seed", &ALS, &["recomputation"]),
    ] {
        // A build that happens to cover every event leaves nothing to replay, so a run may miss it.
        let fault = (0..3).find_map(|_| torment(subject, 1, 4, safeguard).err()).expect(safeguard);
        assert!(faults.iter().any(|expected| fault.contains(expected)), "{safeguard}: {fault}");
    }
}
