//! Wordcount against a plain count.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::*;

fn plain(text: &str) -> Value {
    let mut partners = BTreeMap::<&str, BTreeSet<&str>>::new();
    for words in text.lines().map(|line| line.split(' ').filter(|word| !word.is_empty())) {
        for (word, other) in
            words.clone().flat_map(|word| words.clone().map(move |other| (word, other)))
        {
            (word != other).then(|| partners.entry(word).or_default().insert(other));
        }
    }
    partners.into_iter().map(|(word, others)| (word, others.len())).collect()
}

#[test]
fn counts_are_exact_with_any_workers_and_processes() {
    let site = Site::with("text", TEXT);
    for workers in [1, 8] {
        assert_eq!(site.json(&format!("-w {workers} wordcount text"))["counts"], plain(TEXT));
    }
    assert_eq!(site.json_of_two("wordcount", "text", "-w 2")["counts"], plain(TEXT));
}

#[test]
fn counts_stay_exact_between_and_during_builds() {
    let site = Site::new();
    let server = site.serve("wordcount -w 3");
    let mut sent = String::new();
    for (number, line) in TEXT.lines().enumerate() {
        if number % 7 == 0 {
            server.post("/admin/batch", "").expect(202);
        }
        server.add("/add", line);
        sent += &format!("{line}\n");
        assert_eq!(server.json("/distinct"), plain(&sent));
    }
}

#[test]
fn the_routes_answer_as_oryxs_do() {
    let site = Site::new();
    let server = site.serve("wordcount");
    server.add("/add/a,b%20c%2Fd", "");
    assert_eq!(server.text("/distinct"), "{a,b=1, c/d=1}\n");
    assert_eq!(server.json("/distinct/c%2Fd"), json!(1));
    server.get("/distinct/alone").expect(400);
}

#[test]
fn one_event_and_then_silence_becomes_visible_with_no_tick() {
    let site = Site::new();
    let server = site.serve(&format!("wordcount {STILL}"));
    server.post("/add", "x y").expect(204);
    until("the event shows", || (server.get("/distinct/x").status == 200).then_some(()));
    assert_eq!(server.status()["generation"], 1);
}
