//! ALS against plain arithmetic on its exported vectors.

use std::collections::BTreeMap;

use operators::random::Random;
use serde_json::{Value, json};

use crate::support::*;

const SMALL: &str = "-D oryx.als.hyperparams.features=4 -D oryx.ml.eval.test-fraction=0 -D oryx.batch.build-on-growth=false";

type Vectors = BTreeMap<String, Vec<f64>>;

fn vectors(site: &Site, side: &str) -> Vectors {
    site.run("models export out --dir d");
    unpacked(&site.path(&format!("out/{side}/part-00000.gz")))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Solves `(Σ weight·v vᵀ + ridge·I) x = right` by Gaussian elimination.
fn solve(terms: &[(f64, &Vec<f64>)], ridge: f64, right: Vec<f64>) -> Vec<f64> {
    let size = right.len();
    let entry = |i: usize, j: usize| {
        terms.iter().map(|(weight, v)| weight * v[i] * v[j]).sum::<f64>()
            + if i == j { ridge } else { 0.0 }
    };
    let mut rows: Vec<Vec<f64>> =
        (0..size).map(|i| (0..size).map(|j| entry(i, j)).chain([right[i]]).collect()).collect();
    for (pivot, other) in (0..size)
        .flat_map(|pivot| (0..size).map(move |other| (pivot, other)))
        .filter(|(a, b)| a != b)
    {
        let (factor, row) = (rows[other][pivot] / rows[pivot][pivot], rows[pivot].clone());
        rows[other].iter_mut().zip(row).for_each(|(value, by)| *value -= factor * by);
    }
    (0..size).map(|i| rows[i][size] / rows[i][i]).collect()
}

fn values(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|entry| entry["value"].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_ranks(
    server: &Server,
    path: &str,
    items: &Vectors,
    skipped: &[String],
    score: impl Fn(&[f64]) -> f64,
) {
    let mut expected: Vec<_> = items
        .iter()
        .filter(|(id, _)| !skipped.contains(id))
        .map(|(id, vector)| (id.clone(), score(vector)))
        .collect();
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (ids, scores): (Vec<_>, Vec<_>) = expected.into_iter().take(10).unzip();
    assert_eq!(server.ids(path), ids, "{path}");
    assert_close(&values(&server.json(path)), &scores, 1e-5);
}

#[test]
fn every_query_equals_a_plain_scan() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(&format!("als r.csv {SMALL}"));
    let (x, y, known) = (vectors(&site, "X"), vectors(&site, "Y"), server.ids("/knownItems/u1"));
    let rated = RATINGS.lines().filter_map(|line| line.strip_prefix("u1,")?.split(',').next());
    assert_eq!(known, Vec::from_iter(std::collections::BTreeSet::from_iter(rated)));
    let sum = |a: &[f64], b: &[f64], share: f64| {
        Vec::from_iter(a.iter().zip(b).map(|(a, b)| (a + b) * share))
    };

    assert_ranks(&server, "/recommend/u1", &y, &known, |item| dot(&x["u1"], item));
    assert_ranks(&server, "/recommend/u1?considerKnownItems=TRUE", &y, &[], |item| {
        dot(&x["u1"], item)
    });
    let both = [known.clone(), server.ids("/knownItems/u2")].concat();
    assert_ranks(&server, "/recommendToMany/u1/u2", &y, &both, |item| {
        dot(&sum(&x["u1"], &x["u2"], 0.5), item)
    });
    let pair = ["tent".to_owned(), "capo".to_owned()];
    assert_ranks(&server, "/similarity/tent/capo", &y, &pair, |item| {
        cosine(&sum(&y["tent"], &y["capo"], 1.0), item)
    });
    let unknown: Vec<_> = y.keys().filter(|id| !known.contains(id)).cloned().collect();
    assert_ranks(&server, "/because/u1/tent", &y, &unknown, |item| cosine(&y["tent"], item));
    assert!(values(&server.json("/mostSurprising/u1")).is_sorted());

    // From no vector, a strength of 3 has the target 0.5 + 3/4 · 0.5.
    let gram: Vec<_> = y.values().map(|vector| (1.0, vector)).collect();
    let folded = solve(&gram, 0.0, y["tent"].iter().map(|value| value * 0.875).collect());
    assert_ranks(&server, "/recommendToAnonymous/tent=3/nothing", &y, &pair[..1], |item| {
        dot(&folded, item)
    });
    assert_close(
        &[server.json("/estimateForAnonymous/map/tent=3").as_f64().unwrap()],
        &[dot(&folded, &y["map"])],
        1e-5,
    );
    assert_eq!(server.text("/recommendWithContext/u1/"), server.text("/recommend/u1"));
    assert_close(
        &numbers(&server.json("/estimate/u1/tent/nothing")),
        &[dot(&x["u1"], &y["tent"]), 0.0],
        1e-6,
    );
    assert_close(
        &numbers(&server.json("/similarityToItem/tent/map/nothing")),
        &[cosine(&y["tent"], &y["map"]), 0.0],
        1e-6,
    );

    let greatest = |feature: usize| {
        y.iter().max_by(|a, b| a.1[feature].total_cmp(&b.1[feature])).unwrap().0.clone()
    };
    assert_eq!(server.ids("/popularRepresentativeItems"), Vec::from_iter((0..4).map(greatest)));
    let most = y.keys().map(|id| RATINGS.matches(&format!(",{id},")).count()).max();
    assert_eq!(server.json("/mostPopularItems?howMany=1")[0]["count"], json!(most));
    assert_eq!(server.ids("/recommend/u1?offset=2&howMany=3"), server.ids("/recommend/u1")[2..5]);
    assert_eq!(
        (server.ids("/user/allIDs").len(), server.ids("/item/allIDs").len()),
        (x.len(), y.len())
    );

    for (path, status) in [
        ("/recommend/nobody", 404),
        ("/recommend/u1?howMany=0", 400),
        ("/recommend/u1?howMany=100000&offset=1", 400),
        ("/recommend/u1?howMany=x", 404),
        ("/recommendToAnonymous/nothing", 400),
        ("/recommendToAnonymous/tent=x", 400),
        ("/because/nobody/tent", 200),
        ("/mostActiveUsers?howMany=0", 200),
        ("/mostActiveUsers?offset=-1", 400),
        ("/estimate/u1", 404),
    ] {
        assert_eq!(server.get(path).status, status, "{path}");
    }
}

#[test]
fn a_touched_user_is_solved_exactly_over_the_whole_history() {
    let items: Vec<_> = std::collections::BTreeSet::from_iter(
        RATINGS.lines().skip(1).map(|line| line.split(',').nth(1).unwrap()),
    )
    .into_iter()
    .collect();
    for implicit in [true, false] {
        let history =
            String::from_iter(items[..20].iter().map(|item| format!("keen,{item},2,1700000000\n")));
        let site = Site::with("r.csv", RATINGS.to_owned() + &history);
        let server = site.serve(&format!("als r.csv {SMALL} -D oryx.als.implicit={implicit}"));
        let y = vectors(&site, "Y");
        server.add(&format!("/pref/keen/{}", items[20]), "2");

        let (weight, target, all) = if implicit { (2.0, 3.0, 1.0) } else { (1.0, 2.0, 0.0) };
        let terms: Vec<_> = y
            .values()
            .map(|it| (all, it))
            .chain(items[..21].iter().map(|item| (weight, &y[*item])))
            .collect();
        let exact = solve(
            &terms,
            0.1 * 21.0,
            (0..4).map(|at| items[..21].iter().map(|item| target * y[*item][at]).sum()).collect(),
        );
        let estimates = server.json(&format!("/estimate/keen/{}", items[21..].join("/")));
        assert_close(
            &numbers(&estimates),
            &Vec::from_iter(items[21..].iter().map(|item| dot(&exact, &y[*item]))),
            1e-4,
        );
    }
}

#[test]
fn newcomers_get_vectors_and_deletes_apply_at_once() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(&format!("als r.csv {SMALL}"));
    server.add("/ingest", "newcomer,guitar,5\nnewcomer,capo,5");
    let music =
        ["strings", "metronome", "tuner", "amplifier", "picks", "songbook", "strap", "cable"];
    assert!(
        server
            .ids("/recommend/newcomer?howMany=3")
            .iter()
            .all(|item| music.contains(&item.as_str()))
    );
    server.add("/ingest", "u2,ukulele,5\nu6,ukulele,5\nu10,ukulele,5");
    assert!(
        music.contains(&server.ids("/similarity/ukulele?exclude=guitar&exclude=capo")[0].as_str())
    );

    server.apply("DELETE", "/pref/newcomer/capo", "");
    assert_eq!(server.ids("/knownItems/newcomer"), ["guitar"]);
    server.add("/ingest", "newcomer,guitar,");
    server.get("/recommend/newcomer").expect(404);
}

#[test]
fn a_replay_gives_the_answers_of_the_live_run_however_its_steps_were_cut() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(&format!("als r.csv {SMALL} -w 3"));
    let (items, mut random) = (server.ids("/item/allIDs"), Random::new(1));
    for _ in 0..40 {
        let event = |_| {
            let item = if random.below(3) == 0 {
                format!("new{}", random.below(3))
            } else {
                items[random.below(8)].clone()
            };
            format!("u{},{item},{}\n", 70 + random.below(20), ["", "1", "3", "-2"][random.below(4)])
        };
        server.add("/ingest", String::from_iter((0..4).map(event)));
    }
    let answers = |server: &Server| {
        let paths = (70..90).flat_map(|user| {
            [format!("/recommend/u{user}?howMany=50"), format!("/knownItems/u{user}")]
        });
        Vec::from_iter(
            paths
                .chain(["/mostPopularItems".into(), "/recommend/nobody?fallback=true".into()])
                .map(|path| server.get(&path).text()),
        )
    };
    let live = answers(&server);
    drop(server);
    assert_eq!(answers(&site.serve(&format!("als {SMALL} -w 2"))), live);
}

#[test]
fn ids_come_back_unchanged_and_users_and_items_do_not_collide() {
    let ids = [
        "a",
        "b",
        "007",
        "7",
        "x,y",
        "say \"hi\"",
        "\"q",
        "a/b",
        "k=v",
        " pad ",
        "back\\slash",
        "日本語",
        "[1]",
        "two\nlines",
        "a;b",
    ];
    let site = Site::new();
    let server = site.start(&format!("als --serve {SMALL}"), "d");
    for (at, id) in ids.iter().enumerate() {
        server.add(
            &format!(
                "/pref/{}/{}",
                engine::path_segment(id),
                engine::path_segment(ids[(at + 1) % ids.len()])
            ),
            "",
        );
    }
    let check = |server: &Server| {
        for (at, id) in ids.iter().enumerate() {
            assert_eq!(
                server.ids(&format!("/knownItems/{}", engine::path_segment(id))),
                [ids[(at + 1) % ids.len()]]
            );
        }
    };
    check(&server);
    server.build();
    check(&server);
    assert_eq!(server.text("/knownItems/7"), "\"x,y\"\n");
    assert_eq!(server.ids("/recommendToAnonymous/k%3Dv=2?howMany=99").len(), ids.len() - 1);
    site.run("models export out --dir d");
    site.run("models import out --dir e -D oryx.app=als");
    let mut sorted = ids.map(String::from);
    sorted.sort();
    assert_eq!(site.start("als --serve", "e").ready().ids("/item/allIDs"), sorted);
}

#[test]
fn a_query_before_any_model_says_why_and_what_happens_next() {
    let site = Site::new();
    let server = site.start("als --serve", "d");
    until("it explains", || {
        server
            .get("/recommend/u")
            .expect(503)
            .contains("no model yet; send input to /ingest")
            .then_some(())
    });
    server.get("/health").expect(200);
}

#[test]
fn more_features_than_users_give_finite_scores() {
    let site = Site::with("r.csv", String::from_iter((0..10).map(|n| format!("u{n},i{n}\n"))));
    let server = site.serve("als r.csv -D oryx.als.hyperparams.features=15");
    assert_eq!(values(&server.json("/recommend/u3")).len(), 9);
    assert_eq!(values(&server.json("/recommendToAnonymous/i3")).len(), 9);
}

#[test]
fn fold_in_does_not_depend_on_the_scale_of_the_factors() {
    let estimate = |scale: f64| {
        let site = Site::with(
            "m/model.pmml",
            r#"<PMML><Extension name="features" value="2"/><Extension name="implicit" value="true"/></PMML>"#,
        );
        site.write("m/X/part-0", "");
        site.write(
            "m/Y/part-0",
            String::from_iter(
                [("a", 1.0, 0.2), ("b", 0.3, 1.0), ("c", 0.7, 0.6)]
                    .map(|(id, x, y)| format!("{}\n", json!([id, [x * scale, y * scale]]))),
            ),
        );
        site.run("models import m --dir d -D oryx.app=als");
        site.serve("als").json("/estimateForAnonymous/c/a").as_f64().unwrap()
    };
    assert!(estimate(1.0) > 0.1);
    assert_close(&[estimate(1e-4)], &[estimate(1.0)], 1e-5);
}

#[test]
fn tuning_scores_every_candidate_and_the_manifest_keeps_the_table() {
    let site = Site::with("r.csv", RATINGS);
    let tuning = "-D oryx.als.hyperparams.features=[1,4] -D oryx.ml.eval.candidates=2 -D oryx.ml.eval.hyperparam-search=grid -D oryx.ml.eval.parallelism=2";
    let result = site.json(&format!("als r.csv --dir d {tuning}"));
    assert_eq!(result["features"], 4);
    assert!(
        result["evaluation"]["auc"].as_f64() > Some(0.75)
            && result["evaluation"]["recall_at_10"].as_f64() > Some(0.6),
        "{result}"
    );
    assert_eq!(site.json("models show --dir d")["candidates"], result["candidates"]);
    assert_eq!(result["candidates"].as_array().unwrap().len(), 2);
}
