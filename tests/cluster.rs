//! Batch and speed across processes.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn every_app_and_transport_gives_the_model_of_one_process() {
    let apps = [
        ("als", RATINGS, "in", &["torrent", "http", "direct"][..]),
        ("kmeans", POINTS, "in", &["http"]),
        ("rdf", ANIMALS, "in --target species", &["direct"]),
        ("rdf", ANIMALS, "in --target mass_kg", &["torrent"]),
        ("boost -D oryx.boost.rounds=4", ANIMALS, "in --target species", &["torrent"]),
    ];
    for (app, text, own, transports) in apps {
        let site = Site::with("in", text);
        site.run(&format!("{app} {own} -w 2 --dir one"));
        for transport in transports {
            let shared = format!(
                "-w 1 -D oryx.broadcast.factory={transport} -D oryx.broadcast.block-size=1024"
            );
            let result = site.json_of_two(app, &format!("{own} --dir {transport}"), &shared);
            assert!(site.exported(transport) == site.exported("one"), "{app} by {transport}");
            assert!(result["broadcast"]["bytes_sent"].as_u64() > Some(0), "{result}");
        }
    }
}

#[test]
fn recommend_gives_the_lists_of_one_process() {
    let site = crate::recommend::shop();
    site.run("recommend e.csv --items p.csv -w 2 --dir one");
    site.json_of_two("recommend", "e.csv --items p.csv --dir two", "-w 1");
    assert!(site.run("predict --dir one") == site.run("predict --dir two"));
}

#[test]
fn a_lost_peer_is_named_while_serving_goes_on_and_its_return_mends_all() {
    let site = Site::with("r.csv", RATINGS);
    let shared =
        format!("als --serve -w 1 {} -D oryx.cluster.heartbeat-timeout-sec=4", site.cluster(2));
    let mut peer = site.start(&format!("{shared} -p 1"), "unused");
    let server = site.start(&format!("{shared} r.csv"), "d").ready();
    for (round, (signal, cause)) in
        [(Signal::KILL, "lost process 1 at 127.0.0.1:"), (Signal::STOP, "it was silent for 4 s")]
            .into_iter()
            .enumerate()
    {
        peer.signal_all(signal);
        server.await_log(cause);
        server.text("/recommend/u1");
        server.post(&format!("/pref/late{round}/tent"), "").expect(204);
        drop(peer);
        peer = site.start(&format!("{shared} -p 1"), "unused");
        server.add("/pref/u1/tent", "");
        server.text(&format!("/recommend/late{round}"));
        server.build();
    }
}

#[test]
fn an_absent_peer_and_a_mismatch_are_errors_that_name_them() {
    let site = Site::new();
    let cluster = site.cluster(2);
    site.refuses(
        &format!("wordcount {cluster} -D oryx.cluster.connect-timeout-sec=1"),
        6,
        "process 1 at 127.0.0.1:",
    );
    let mut other = site.start(&format!("als {cluster} -p 1 -D oryx.als.iterations=3"), "unused");
    site.refuses(
        &format!("als {cluster}"),
        2,
        "oryx.als.iterations is \"10\" in process 0 but \"3\" in process 1",
    );
    assert_eq!(other.exit_code(), Some(2));
}

#[test]
fn a_kill_in_the_middle_of_a_build_ends_in_the_same_model() {
    let mut site = Site::with("r.csv", RATINGS);
    site.run("als r.csv -w 2 --dir calm");
    for (victim, dir) in [(0, "d0"), (1, "d1")] {
        let shared = format!("als --serve -w 1 {}", site.cluster(2));
        let arguments = [(format!("{shared} r.csv"), dir), (format!("{shared} -p 1"), "unused")];
        let _survivor = site.start(&arguments[1 - victim].0, arguments[1 - victim].1);
        site.environment = vec![("GEMSBOK_FAIL", "fitted:1".into())];
        site.start(&arguments[victim].0, arguments[victim].1).await_log("fail point fitted");
        site.environment.clear();
        let _restarted = site.start(&arguments[victim].0, arguments[victim].1);
        until("a generation is built", || {
            (site.json(&format!("models list --dir {dir}"))[0]["id"] == 1).then_some(())
        });
        assert!(site.exported(dir) == site.exported("calm"));
    }
}
