//! Damage, age limits, backups, and folders that earlier releases wrote.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

fn named(site: &Site, dir: &str, ending: &str) -> Vec<PathBuf> {
    files(&site.path(dir))
        .into_iter()
        .filter(|file| file.to_string_lossy().ends_with(ending))
        .collect()
}

fn flip_a_bit(file: &Path) {
    let mut bytes = std::fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

#[test]
fn a_damaged_generation_is_named_and_the_one_before_is_served_with_all_events() {
    let site = Site::with("one", "a b");
    site.write("two", "a c");
    site.run("wordcount one --dir d");
    site.run("wordcount two --dir d");
    flip_a_bit(&named(&site, "d", "counts.safetensors")[1]);
    let _speed = site.start("speed", "d");
    let server = site.start("serving", "d").ready();
    until("speed has replayed", || (server.text("/distinct/a") == "2\n").then_some(()));
    let status = server.status();
    assert!(
        status["generation"] == 1
            && status["problems"][0].as_str().unwrap().contains("counts.safetensors is damaged"),
        "{status}"
    );
    site.refuses("models rollback 2 --dir d", 1, "cannot be served");
}

#[test]
fn damaged_history_fails_the_build_and_changes_nothing() {
    let site = Site::with("text", TEXT);
    let server = site.serve("wordcount text");
    until("history is archived", || named(&site, "d", ".parquet").pop());
    until("it is listed", || named(&site, "d/data/index", "1.json").pop());
    flip_a_bit(&named(&site, "d", ".parquet")[0]);
    assert!(server.post("/admin/batch?wait=true", "").expect(409).contains("checksum is wrong"));
    let status = server.status();
    assert!(status["generation"] == 1 && status["last_build"]["error"].is_string());
    server.add("/add", "still alive");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let site = Site::with("text", "a b");
    site.run("wordcount text --dir d");
    let newest = named(&site, "d/model/register", ".json").pop().unwrap();
    let newer = std::fs::read_to_string(&newest).unwrap().replace("\"format\":1", "\"format\":2");
    std::fs::write(&newest, &newer).unwrap();
    site.refuses("wordcount text --dir d", 2, "format version 2");
    assert_eq!(
        named(&site, "d/model/register", ".json").pop().map(|file| unpacked(&file)),
        Some(newer)
    );
}

#[test]
fn records_on_the_topic_that_are_bad_are_set_aside_counted_and_listed() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve("als r.csv");
    site.write("raw", "only,three,1\n[\"json\",\"tent\",1,5]\n");
    site.run("input --input-file raw --dir d");
    server.add("/pref/u1/tent", "");
    for _ in 0..2 {
        assert_eq!(
            (server.status()["rejected"].as_u64(), server.ids("/knownItems/json")),
            (Some(1), vec!["tent".into()])
        );
        assert_eq!(server.json("/admin/rejected")[0]["message"], "only,three,1");
        assert_eq!(
            site.run("rejected --dir d"),
            "it has 3 of the 4 fields user,item,strength,time\tonly,three,1\n"
        );
        server.build();
    }
}

#[test]
fn old_history_generations_and_updates_go_under_the_age_limits() {
    let site = Site::new();
    let server = site.serve(&format!("wordcount {STILL} -D oryx.batch.storage.max-age-data-hours=0 -D oryx.batch.storage.max-age-model-hours=0"));
    server.add("/add", "old words");
    server.build();
    server.build();
    let is_trimmed =
        || named(&site, "d", "manifest.json").len() == 1 && site.tail("input").is_empty();
    until("only the served generation is left", || is_trimmed().then_some(()));
    let updates = || site.tail("update");
    until("only its announcement is left", || {
        (updates().matches("MODEL\t").count() == 1).then_some(())
    });
    server.add("/add", "new words");
    server.build();
    assert_eq!(
        (server.text("/distinct"), server.status()["records"].as_u64()),
        ("{new=1, words=1}\n".into(), Some(2))
    );
}

#[test]
fn a_backup_taken_under_load_restores_with_all_that_was_acknowledged() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(&format!("als r.csv {UNSCORED} -D oryx.als.hyperparams.features=2 -D oryx.batch.storage.max-generations=1"));
    server.apply("PUT", "/item/tent/meta", r#"{"title": "Tent"}"#);
    let write = |n: usize| {
        server.post(&format!("/pref/busy/i{n}"), "").expect(204);
        server.post("/admin/batch", "").expect(202);
    };
    (0..20).for_each(write);
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| site.run("backup copy --dir d"));
        (20..).take_while(|_| !backup.is_finished()).for_each(write);
    });
    let restored = site.start("als --serve", "copy").ready();
    let known = restored.ids("/knownItems/busy");
    assert!(
        known.len() >= 20 && (0..known.len()).all(|n| known.contains(&format!("i{n}"))),
        "{known:?}"
    );
    assert_eq!(restored.json("/item/tent/meta")["title"], "Tent");
    restored.build();
    assert_eq!(restored.ids("/knownItems/busy"), known);
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");

/// A site with a copy of `folder` as `d`.
fn copy_of(folder: &Path) -> Site {
    let site = Site::new();
    for file in files(folder) {
        let name = format!("d/{}", file.strip_prefix(folder).unwrap().display());
        site.write(&name, std::fs::read(&file).unwrap());
    }
    site
}

/// Each folder under `fixtures` was written by a release, and `answers.json` is what that answered.
#[test]
fn folders_of_every_released_format_open_whole() {
    let expectations: Vec<_> = files(Path::new(FIXTURES))
        .into_iter()
        .filter(|file| file.ends_with("answers.json"))
        .collect();
    assert!(expectations.len() >= 4);
    for expectation in expectations {
        let site = copy_of(expectation.parent().unwrap());
        let expected: Value = serde_json::from_str(&unpacked(&expectation)).unwrap();
        // A fixture is old, and so a build would be due at once.
        let server = site.serve(&format!(
            "{} {STILL} -D oryx.batch.streaming.generation-interval-sec=4000000000",
            expected["app"].as_str().unwrap()
        ));
        for (path, answer) in expected["answers"].as_object().unwrap() {
            assert_eq!(server.json(path), *answer, "{path}");
        }
        server.build();
        assert_eq!(server.status()["records"], expected["records"]);
    }
}

#[test]
fn state_of_an_earlier_release_keeps_the_defaults_that_it_had() {
    let site = copy_of(&Path::new(FIXTURES).join("1/rdf"));
    site.write("c.conf", "oryx.app = rdf");
    let trees = |more: &str| {
        site.json(&format!("config --conf c.conf {more}"))["oryx.rdf.num-trees"].clone()
    };
    let kept = serde_json::json!({ "value": "20", "origin": "kept from the release that made this state" });
    let current = trees("--dir new");
    assert_ne!(current["value"], kept["value"]);
    assert_eq!(trees("--dir d"), kept);
    assert_eq!(trees("--dir new -D oryx.batch.storage.model-dir=d/model"), kept);
    assert_eq!(trees("--dir d -D oryx.ml.defaults=current"), current);
    site.refuses("config --dir d -D oryx.ml.defaults=old", 2, "auto, current, earlier");

    let never = "-D oryx.batch.streaming.generation-interval-sec=4000000000";
    let server = site.serve(&format!("rdf {STILL} {never}"));
    assert_eq!(server.status()["drift"], Value::Null);
    server.build();
    assert!(!server.log().contains("other settings"));
    drop(server);
    // What this release has added to the state does not make it new.
    assert_eq!(trees("--dir d"), kept);

    site.write("t.csv", "x,y\n1,no\n2,yes\n");
    site.run("rdf t.csv --target y --dir new -D oryx.rdf.num-trees=1");
    assert_eq!(trees("--dir new"), current);
}

#[test]
fn builds_without_a_pause_do_not_keep_generations_from_being_trimmed() {
    let site = Site::with("w.txt", TEXT);
    let server = site.serve("wordcount w.txt -D oryx.batch.storage.max-generations=2");
    (0..12).for_each(|_| server.build());
    until("most are trimmed", || {
        server.build();
        (server.json("/admin/models").as_array().unwrap().len() <= 6).then_some(())
    });
}
