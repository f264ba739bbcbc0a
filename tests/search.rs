//! Which candidates a build tries, and what it compares the winner with.

use operators::random::Random;
use serde_json::Value;

use crate::support::*;

const K: &str = "-D oryx.kmeans.hyperparams.k";

/// The value of a hyperparameter in each candidate.
fn tried(result: &Value, name: &str) -> Vec<u64> {
    let candidates = result["candidates"].as_array().unwrap();
    candidates.iter().map(|it| it["params"][name].as_u64().unwrap()).collect()
}

#[test]
fn a_range_is_searched_unless_told_otherwise() {
    let site = Site::with("p.csv", POINTS);
    site.write("r.csv", RATINGS);
    let small = site.json("als r.csv -D oryx.als.hyperparams.features=[2,4]");
    assert_eq!(tried(&small, "features"), [2, 3, 4]);
    let large = site.json(&format!("kmeans p.csv {K}=[2,32]"));
    assert_eq!(tried(&large, "k"), Vec::from_iter((2..=32).step_by(2)));
    assert_eq!(large["clusters"], 4);
    let counted = site.json(&format!("kmeans p.csv {K}=[2,32] -D oryx.ml.eval.candidates=1"));
    assert_eq!(tried(&counted, "k").len(), 1);
    let log = site.attempt(&format!("kmeans p.csv {K}=[2,6] {UNSCORED}")).log;
    let cause = "no search took place, since oryx.ml.eval.test-fraction is 0; the model has k=4";
    assert!(log.contains(cause), "{log}");
}

#[test]
fn oryxs_class_names_keep_its_one_candidate() {
    let oryx = "-D oryx.batch.update-class=com.cloudera.oryx.app.batch.mllib.kmeans.KMeansUpdate \
        -D oryx.input-topic.broker=embedded -D oryx.update-topic.broker=embedded \
        -D oryx.batch.storage.data-dir=data -D oryx.batch.storage.model-dir=models \
        -D oryx.serving.api.host=127.0.0.1 --port 0";
    let output =
        Site::with("p.csv", POINTS).attempt(&format!("kmeans p.csv {oryx} {K}=[2,6] --json"));
    assert!(output.log.contains("oryx.ml.eval.candidates is 1 unless it is set"), "{}", output.log);
    assert_eq!(tried(&serde_json::from_str(&output.out).unwrap(), "k").len(), 1);
}

#[test]
fn auto_finds_the_number_of_blobs_and_prints_the_curve() {
    let mut random = Random::new(3);
    let mut row = |at: u32| {
        let [x, y] = [at % 13 % 4, at % 13 / 4].map(|cell| f64::from(cell * 12) + random.normal());
        format!("{x},{y}\n")
    };
    let site = Site::with("blobs.csv", String::from_iter((0..260).map(&mut row)));
    let result = site.json(&format!("kmeans blobs.csv {K}=auto {UNSCORED} -w 2"));
    assert_eq!((tried(&result, "k"), &result["clusters"]), (Vec::from_iter(2..=20), &13.into()));
    assert_eq!(result["candidates"][11]["chosen"], true);

    site.write("p.csv", POINTS);
    site.write("k.conf", include_str!("../conf/kmeans.conf"));
    let report = site.run("kmeans p.csv --conf k.conf");
    let chosen = report.lines().find(|line| line.contains("(chosen)")).unwrap();
    assert!(report.starts_with("4 clusters") && chosen.ends_with(&"#".repeat(20)), "{report}");
    site.refuses(
        &format!("kmeans p.csv {K}=auto -D oryx.kmeans.evaluation-strategy=SSE"),
        2,
        "falls",
    );
    site.refuses(&format!("kmeans p.csv {K}=many"), 2, "or auto");
}

#[test]
fn the_served_generation_is_scored_on_the_same_rows_and_an_unfair_score_is_marked() {
    let lines = Vec::from_iter(POINTS.lines().skip(1));
    let site = Site::with("a.csv", lines[..200].join("\n"));
    site.write("b.csv", lines[200..].join("\n"));
    let first = site.json(&format!("kmeans a.csv --dir d {K}=2"));
    assert_eq!(first["evaluation"].get("served"), None);
    let second = &site.json(&format!("kmeans b.csv --dir d {K}=4 {STILL}"))["evaluation"];
    assert!(second["served"]["sse"].as_f64().unwrap() > 2.0 * second["sse"].as_f64().unwrap());
    assert_eq!(second["served"].get("has_learnt_test_rows"), None);

    // With no new rows, the search falls back on older ones.
    let report = site.run(&format!("kmeans b.csv --dir d {K}=[3,5] -D oryx.ml.eval.candidates=3"));
    assert!(report.starts_with("4 clusters") && report.contains("\nserved*"), "{report}");
    assert!(report.contains("no fair comparison"));
}
