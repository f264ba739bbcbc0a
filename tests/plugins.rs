//! The examples, which use the public API alone. `cargo test` builds them.

use std::collections::BTreeMap;

use operators::random::Random;
use serde_json::{Value, json};

use crate::support::*;

fn example(name: &str) -> Site {
    let mut site = Site::with("r.csv", RATINGS);
    site.program = site.program.with_file_name("examples").join(name);
    site
}

#[test]
fn a_rescorer_applies_before_ranking_and_paging() {
    let site = example("rescorer");
    site.refuses(
        "als -D oryx.als.rescorer-provider-class=org.example.Mine",
        2,
        "this program has prefix",
    );
    let server = site.serve("als r.csv -D oryx.als.rescorer-provider-class=prefix");
    let plain = server.json("/recommend/u1");
    let second = plain[1]["id"].as_str().unwrap();
    let raised = server.json(&format!("/recommend/u1?rescorerParams={second}"));
    let raised = raised.as_array().unwrap().iter().find(|entry| entry["id"] == second).unwrap();
    assert_eq!(raised["value"].as_f64(), plain[1]["value"].as_f64().map(|value| 2.0 * value));
    for list in ["/recommend/u1", "/mostPopularItems"] {
        let ids = server.ids(&format!("{list}?rescorerParams=-s"));
        assert!(ids.len() == 10 && !ids.iter().any(|id| id.starts_with('s')), "{ids:?}");
    }
}

/// `released/totals.rs` is the example of version 0.1, with its blocking `Speed`.
#[test]
fn an_app_that_was_written_for_the_first_release_runs_unchanged() {
    let site = example("released_totals");
    let server = site.serve("totals -w 2");
    server.add("/add", "apples,3\napples,4");
    server.post("/add", "apples,1\npears").expect(400);
    server.build();
    // Long enough to take several epochs.
    server.add("/add", "pears,1\nplums,2\n".repeat(40_000));
    assert_eq!([server.text("/total/pears"), server.text("/total/plums")], ["40000", "80000"]);
    server.post("/add", "apples,5").expect(204);
    drop(server);
    assert_eq!(site.serve("totals").text("/total/apples"), "12");
}

#[test]
fn a_sliding_window_equals_its_recomputation_through_builds_and_restarts() {
    const WINDOW_MS: i64 = 3_600_000;
    let (site, mut random) = (example("totals"), Random::new(5));
    let mut entries = Vec::<(String, i64, i64)>::new();
    // Returns the window's end.
    let check = |server: &Server, entries: &[(String, i64, i64)]| {
        let actual: Value = server.text("/totals").parse().unwrap();
        let (clock_ms, mut totals) = (actual["clock_ms"].as_i64().unwrap(), BTreeMap::new());
        for (name, amount, _) in entries.iter().filter(|entry| entry.2 > clock_ms - WINDOW_MS) {
            *totals.entry(name).or_insert(0) += amount;
        }
        assert_eq!(actual["totals"], json!(totals));
        clock_ms
    };
    let (mut clock_ms, mut retractions) = (None, 0);
    for workers in [2, 3, 1] {
        let server = site.serve(&format!("totals -w {workers} {STILL}"));
        // The clock comes from the input, so a replay finds the same one.
        assert!(clock_ms.is_none_or(|before| before == check(&server, &entries)));
        for upload in 0..12 {
            // Some are outside the window already, and others leave it within moments or much later.
            let (known, sent_ms) = (entries.len(), now_ms());
            entries.extend((0..[20, 700][upload % 2]).map(|_| {
                let left_ms = (1 << random.below(18)) - 8;
                let name = format!("n{}", random.below(400));
                (name, random.below(9) as i64 - 4, sent_ms - WINDOW_MS + left_ms)
            }));
            // This name is in the generation, and has left by the first epoch of the next replay.
            entries.extend((upload == 5).then(|| ("brief".into(), 1, sent_ms - WINDOW_MS + 400)));
            let line = |(name, amount, time_ms): &_| format!("{name},{amount},{time_ms}\n");
            server.add("/add", String::from_iter(entries[known..].iter().map(line)));
            let end = check(&server, &entries);
            assert!((sent_ms..=now_ms()).contains(&end));
            let left = clock_ms.replace(end).unwrap_or(end) - WINDOW_MS..end - WINDOW_MS;
            retractions += entries[..known].iter().filter(|entry| left.contains(&entry.2)).count();
            if upload == 5 {
                server.build();
                assert_eq!(check(&server, &entries), end);
                until("its time is over", || (now_ms() > sent_ms + 400).then_some(()));
            }
        }
    }
    assert!(retractions > 100, "{retractions}");
}
