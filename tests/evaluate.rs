//! Knowing how good a recommender is: `gemsbok evaluate`, a build's report, and the warnings.

use operators::random::Random;
use serde_json::Value;

use crate::recommend::{RECOMMEND, shop};
use crate::support::*;

fn figure(result: &Value, model: &str, name: &str) -> [f64; 3] {
    let row = result["models"].as_array().unwrap().iter().find(|it| it["model"] == model).unwrap();
    ["low", "value", "high"].map(|end| row[name][end].as_f64().unwrap())
}

#[test]
fn evaluate_holds_out_the_latest_events_of_files_and_of_folders() {
    let site = shop();
    let result = site.json("evaluate e.csv --items p.csv");
    assert_eq!(result["split"], "by-time");
    let [own, popular] =
        ["recommend", "popularity"].map(|it| figure(&result, it, "hit_rate_at_10"));
    assert!(own[0] > popular[2] && own[0] < own[1] && own[1] < own[2], "{result}");
    site.run(&format!("{RECOMMEND} --dir d"));
    assert_eq!(site.json("evaluate --dir d -w 3")["test_events"], result["test_events"]);

    // Without times it is each user's last event. Only the first user's is the most popular left.
    let tails = [["x", "top"], ["y", "rare"]];
    let users =
        (0..2).flat_map(|n| ["a", tails[n][0], tails[n][1]].map(|it| format!("u{n},{it}\n")));
    site.write("r.csv", String::from_iter(users) + "p,top\nq,top\nr,other\n");
    site.run("als r.csv --dir old");
    for source in ["r.csv", "--dir old"] {
        let result = site.json(&format!("evaluate {source}"));
        assert_eq!(
            (&result["split"], &result["test_events"]),
            (&"last-of-each-user".into(), &2.into())
        );
        assert_eq!(figure(&result, "popularity", "ndcg_at_10")[1], 0.5);
    }
    assert!(site.run("evaluate r.csv").contains("hit rate at 10"));
    site.write("one.csv", "u,a");
    site.refuses("evaluate one.csv", 1, "nothing to predict");
    site.refuses("evaluate", 2, "give a FILE");
}

#[test]
fn a_build_is_scored_beside_popularity_and_the_served_generation() {
    // Users step up through a ring of items, and later on step down.
    let walks = |users: std::ops::Range<usize>, step: usize| {
        let event = move |user: usize, n: usize| {
            format!("u{user},i{},1,{}\n", (user * 7 + n * step) % 300, 1000 + user * 10 + n)
        };
        String::from_iter(users.flat_map(|user| (0..6).map(move |n| event(user, n))))
    };
    let site = Site::with("e.csv", walks(0..300, 1));
    let server = site.serve(&format!("recommend e.csv {STILL}"));
    let report = || {
        server.build();
        site.json("models show --dir d")["evaluation"].clone()
    };
    let same = report();
    assert_eq!(same["served"]["has_learnt_test_rows"], true);
    server.add("/ingest", walks(300..900, 37));
    let changed = report();
    let ndcg = |row: &Value| row["ndcg_at_10"].as_f64().unwrap();
    assert!(changed["served"]["has_learnt_test_rows"].is_null());
    assert_eq!(changed["served"]["test_events"], changed["test_events"]);
    assert!(ndcg(&changed) > ndcg(&changed["served"]), "{changed}");
    assert!(ndcg(&changed["served"]) > 3.0 * ndcg(&changed["popularity"]), "{changed}");
}

/// Users who take items by popularity alone, and rate them at random.
fn tasteless(rating: impl Fn(&mut Random) -> usize) -> String {
    let mut random = Random::new(1);
    let mut row = |n: usize| {
        format!(
            "u{},i{},{}\n",
            n % 300,
            (random.unit().powi(4) * 200.0) as usize,
            rating(&mut random)
        )
    };
    (0..4000).map(&mut row).collect()
}

#[test]
fn als_chooses_by_ndcg_and_warns_when_it_loses_to_popularity() {
    let site = Site::with("r.csv", tasteless(|_| 1));
    let grid = "-D oryx.als.hyperparams={features=[2,8,40],lambda=[0.001,0.1,3]}";
    let candidates = site.json(&format!("als r.csv {grid}"))["candidates"].clone();
    let all = candidates.as_array().unwrap();
    let ndcg = |it: &&Value| it["scores"]["ndcg_at_10"].as_f64().unwrap();
    let best = all.iter().max_by(|a, b| ndcg(a).total_cmp(&ndcg(b))).unwrap();
    assert_eq!(best["chosen"], true);
    assert_eq!(best["scores"]["score"], best["scores"]["auc"], "a threshold still means AUC");

    let overfitted = site.attempt("als r.csv -D oryx.als.hyperparams.lambda=0.001");
    assert!(overfitted.out.contains("\npopularity "), "{}", overfitted.out);
    assert!(overfitted.log.contains("loses to a list of the most popular"), "{}", overfitted.log);
    assert!(!site.attempt("als").log.contains("loses to"));
}

#[test]
fn als_says_that_a_changed_weight_leaves_the_past_alone() {
    let site = Site::with("r.csv", "ann,tent,buy\nbob,tent,buy");
    let run =
        |weight| site.attempt(&format!("als r.csv --dir d -D oryx.als.event-weights.buy={weight}"));
    assert!(!run("5").log.contains("history keeps") && !run("5.0").log.contains("history keeps"));
    let log = run("8").log;
    assert_eq!(log.matches("buy from 5.0 to 8, but only for new events").count(), 1, "{log}");
}

#[test]
fn als_can_leave_out_items_that_few_users_rated_and_says_when_it_should() {
    let obscure = String::from_iter((0..150).map(|n| format!("u{n},obscure{n},10\n")));
    let site = Site::with("r.csv", tasteless(|random| 2 + random.below(4)) + &obscure);
    let als = format!("als r.csv -D oryx.als.implicit=false {STILL}");
    let count = |server: &Server| server.text("/recommend/u200").matches("obscure").count();
    let server = site.serve(&als);
    assert!(count(&server) > 5);
    server.await_log("oryx.als.min-item-users=5");
    drop(server);
    let server = site.serve(&format!("{als} -D oryx.als.min-item-users=5"));
    assert!(count(&server) == 0 && server.ids("/recommend/u200").len() == 10);
    server.add("/ingest", String::from_iter((201..205).map(|n| format!("u{n},obscure0,10\n"))));
    assert!(server.ids("/recommend/u200?howMany=999").contains(&"obscure0".into()));
}
