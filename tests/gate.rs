//! Which builds are published, and which settings call for one.

use crate::support::*;

const EVAL: &str = "-D oryx.ml.eval";

#[test]
fn no_unchecked_model_replaces_another_while_a_gate_is_set() {
    let site = Site::with("r.csv", RATINGS);
    site.run("als r.csv --dir d -D oryx.als.hyperparams.features=8");
    for (settings, cause) in [
        (format!("{EVAL}.threshold=2"), "is below oryx.ml.eval.threshold"),
        (
            format!("{EVAL}.gate-margin=0 -D oryx.als.hyperparams.features=1"),
            "below the served generation's",
        ),
        (format!("{EVAL}.threshold=0 {EVAL}.test-fraction=0"), "test-fraction is 0"),
        (format!("{EVAL}.threshold=0 {EVAL}.test-fraction=0.001"), "no finite score"),
        (format!("{EVAL}.gate-margin=9 -D oryx.als.implicit=false"), "cannot be compared"),
    ] {
        site.refuses(&format!("als r.csv --dir d {settings}"), 1, cause);
    }
    assert_eq!(site.json("models list --dir d").as_array().unwrap().len(), 1);
    site.run(&format!("als r.csv --dir d {EVAL}.threshold=0.6 -D oryx.als.implicit=true -D oryx.als.hyperparams.features=4"));
    assert!(site.json("models show --dir d")["evaluation"]["score"].as_f64() > Some(0.6));
}

#[test]
fn a_restart_with_other_settings_says_so_and_builds_once() {
    let site = Site::with("p.csv", POINTS);
    site.run("kmeans p.csv --dir d -D oryx.kmeans.hyperparams.k=4");
    let server = site.serve("kmeans -D oryx.kmeans.hyperparams.k=2");
    server.await_log(r#"oryx.kmeans.hyperparams.k is "2", not "4""#);
    until("it is served", || {
        (server.json("/clusters").as_array().unwrap().len() == 2).then_some(())
    });
    until("it is no longer a problem", || (!server.has_problem("other settings")).then_some(()));
    drop(server);
    let server = site.serve(&format!("kmeans {UNSCORED}"));
    server.build();
    assert_eq!(server.status()["generation"], 3);
    assert!(!server.log().contains("other settings"));
}
