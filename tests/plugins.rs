//! The two examples, which use the public API alone. `cargo test` builds them.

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

#[test]
fn an_app_in_one_file_gets_the_layers_and_the_guarantees() {
    let site = example("totals");
    let server = site.serve("totals -w 2");
    server.add("/add", "apples,3\napples,4");
    server.post("/add", "apples,1\npears").expect(400);
    server.build();
    server.post("/add", "apples,5").expect(204);
    drop(server);
    assert_eq!(site.serve("totals").text("/total/apples"), "12");
}
