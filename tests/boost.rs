//! What is boosting's own. `predictions.rs` has what it shares with forests.

use operators::random::Random;

use crate::support::*;

/// Rows whose `y` is 10 more from an `x` of 5 on, with noise, and `shift` more there.
fn steps(rows: usize, seed: u64, shift: f64) -> String {
    let mut random = Random::new(seed);
    let row = |_| {
        let x = random.below(10);
        format!("{x},{:.2}\n", f64::from(x >= 5) * (10.0 + shift) + random.unit() - 0.5)
    };
    (0..rows).map(row).collect()
}

fn trees(site: &Site, arguments: &str) -> u64 {
    site.json(&format!("boost {arguments}"))["trees"].as_u64().unwrap()
}

#[test]
fn live_rows_move_the_predictions_of_their_own_leaves_by_a_damped_step() {
    let site = Site::with("t.csv", steps(400, 1, 0.0));
    let stumps = "-D oryx.boost={rounds=4,hyperparams{leaves=2,learning-rate=0.5}}";
    let server = site.serve(&format!("boost t.csv --target 1 {stumps} {UNSCORED} {STILL}"));
    let predicted = || [2, 7].map(|x| server.text(&format!("/predict/{x},")).parse().unwrap());
    let [low, high]: [f64; 2] = predicted();
    // The generation counts as 40 rows.
    server.add("/train", format!("8,{}\n", high + 6.0).repeat(20));
    assert_close(&predicted(), &[low, high + 2.0], 1e-9);
    server.add("/train", format!("5,{}\n", high + 6.0).repeat(180));
    assert_close(&predicted(), &[low, high + 5.0], 1e-9);
}

#[test]
fn live_rows_turn_a_sure_classifier_round_without_overshooting() {
    let rows = |low: &str, high: &str| format!("1,{low}\n9,{high}\n").repeat(300);
    let site = Site::with("t.csv", rows("a", "b"));
    let quick = "-D oryx.boost={rounds=4,hyperparams.learning-rate=0.5}";
    let server = site.serve(&format!("boost t.csv --target 1 {quick} {UNSCORED} {STILL}"));
    let chance_of_b =
        |x| server.json(&format!("/classificationDistribution/{x},"))[1]["value"].as_f64().unwrap();
    assert!(chance_of_b(1) < 0.06 && chance_of_b(9) > 0.94);
    server.add("/train", rows("b", "b").repeat(5));
    assert!((0.5..0.99).contains(&chance_of_b(1)) && chance_of_b(9) > 0.94, "{}", chance_of_b(1));
}

#[test]
fn rounds_are_exact_or_stop_on_the_latest_rows() {
    // The step turns round in the latest tenth, which a random part would hardly show.
    let text = steps(5400, 2, 0.0) + &steps(600, 3, -20.0);
    let timed = text.lines().enumerate().map(|(day, line)| format!("{day},{line}\n"));
    let site = Site::with("t.csv", String::from_iter(timed));
    let common = format!("t.csv --target 2 {UNSCORED} -D oryx.boost.hyperparams.learning-rate=0.2");
    assert_eq!(trees(&site, &format!("{common} --time 0")), 1);
    assert!(trees(&site, &format!("{common} --ignore 0")) > 8);
    assert_eq!(trees(&site, &format!("{common} --time 0 -D oryx.boost.rounds=7")), 7);
}

#[test]
fn a_large_model_is_stored_compactly_and_still_exported() {
    let mut random = Random::new(4);
    let row = |_| format!("{},{},{}\n", random.unit(), random.unit(), random.unit());
    let site = Site::with("t.csv", String::from_iter((0..3000).map(row)));
    let large = "-D oryx.boost={rounds=40,hyperparams{leaves=1500,min-leaf-rows=1,max-depth=60,row-fraction=1,l2=0,max-split-candidates=64}}";
    let built = site.json(&format!("boost t.csv --target 2 {large} {UNSCORED} --dir d"));
    assert!(built["leaves"].as_u64() > Some(50_000), "{}", built["leaves"]);
    assert!(files(&site.path("d")).iter().all(|file| !file.ends_with("model.pmml")));
    assert_eq!(site.exported("d").matches("<TreeModel").count(), 1 + 40);
}

#[test]
fn too_many_classes_are_refused_by_their_number() {
    let rows = (0..900).map(|row| format!("{row},c{}\n", row % 300));
    let output = Site::with("t.csv", String::from_iter(rows)).attempt("boost t.csv --target 1");
    assert!(output.code != Some(0) && output.log.contains("300 classes"), "{}", output.log);
}
