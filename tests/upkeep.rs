//! Archiving and trimming go on beside a build, and a build beside them.

use crate::support::*;

/// How many records have left the input topic.
fn archived(site: &Site) -> i64 {
    let log = rusqlite::Connection::open(site.path("d/topics/input.db")).unwrap();
    log.query_row("SELECT start FROM log", [], |row| row.get(0)).unwrap()
}

fn generations(site: &Site) -> usize {
    site.json("models list --dir d").as_array().unwrap().len()
}

/// Waits until upkeep has swept the generations twice, so that a whole round lies in between.
fn await_round(site: &Site) {
    for _ in 0..2 {
        // As a batch layer with the claim 1 would leave it, if it died.
        site.write("d/model/generations/1-0-1/model.json", "");
        until("it is swept", || (!site.path("d/model/generations/1-0-1").exists()).then_some(()));
    }
}

/// A folder with two generations, whose first line is in history and whose second is in the topic.
fn half_archived() -> (Site, Pauses) {
    let mut site = Site::with("one", "a b");
    site.write("two", "a c");
    site.write("three", "a d");
    let pauses = site.pauses("pauses");
    let server = site.serve(&format!("wordcount one {STILL}"));
    until("it is archived", || (archived(&site) == 1).then_some(()));
    drop(server);
    pauses.pause("archive-written");
    site.run("wordcount two --dir d");
    pauses.resume("archive-written");
    assert!(generations(&site) == 2 && archived(&site) == 1);
    (site, pauses)
}

#[test]
fn history_is_merged_and_trimmed_under_a_build_that_reads_it() {
    let (site, pauses) = half_archived();
    pauses.pause("history-opened");
    pauses.pause("generation-written");
    let server = site.serve("wordcount three -D oryx.batch.storage.max-generations=1");
    server.await_log("paused at history-opened");
    until("it is archived", || (archived(&site) == 2).then_some(()));
    until("it is trimmed", || (generations(&site) == 1).then_some(()));

    pauses.resume("history-opened");
    server.await_log("paused at generation-written");
    await_round(&site);
    pauses.resume("generation-written");
    until("the build is served", || (server.status()["generation"] == 3).then_some(()));
    assert_eq!(server.json("/admin/models/3")["records"], 3);
    assert_eq!(server.text("/distinct/a"), "3\n");
}

#[test]
fn no_history_expires_under_a_build_that_reads_it() {
    let (site, pauses) = half_archived();
    pauses.pause("history-opened");
    pauses.pause("fitted");
    let limits =
        "-D oryx.batch.storage.max-generations=1 -D oryx.batch.storage.max-age-data-hours=0";
    let server = site.serve(&format!("wordcount three {limits}"));
    server.await_log("paused at history-opened");
    await_round(&site);

    let segments = || files(&site.path("d/data/history")).len();
    let before = segments();
    pauses.resume("history-opened");
    server.await_log("paused at fitted");
    until("it expires while the build goes on", || (segments() < before).then_some(()));
    pauses.resume("fitted");
    until("the build is served", || (server.status()["generation"] == 3).then_some(()));
    assert_eq!(server.text("/distinct/a"), "3\n");
}

#[test]
fn builds_go_on_while_archiving_or_trimming_is_stuck() {
    for point in ["archive-written", "trimming"] {
        let mut site = Site::with("one", "a b");
        site.pauses("pauses").pause(point);
        let server = site.serve(&format!("wordcount one {STILL}"));
        server.await_log(&format!("paused at {point}"));
        server.add("/add", "a c");
        server.build();
        assert_eq!(server.json("/admin/models/2")["records"], 2, "{point}");
    }
}
