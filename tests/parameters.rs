//! No query parameter is without effect in silence.

use crate::support::*;

#[test]
fn a_new_app_refuses_an_unknown_parameter_with_the_nearest() {
    let site = Site::with("e.csv", "a,tent\na,map\nb,tent\nb,lamp\nc,stove\n");
    let server = site.serve("recommend e.csv");
    for (query, cause) in [
        ("howmany=2", "\"howmany\" is unknown; did you mean howMany?"),
        ("limit=2", "did you mean howMany?"),
        ("notTags=x", "did you mean notTag?"),
        ("details=1", "details must be true or false"),
    ] {
        assert_has(&server.get(&format!("/recommend/a?{query}")).expect(400), &[cause]);
    }
    assert_has(&server.post("/pref/z/tent?wiat=true", "").expect(400), &["did you mean wait?"]);
    assert_eq!(site.messages("d").len(), 5);
    assert_eq!(server.ids("/recommend/c?exclude=tent,map"), ["lamp"]);

    let site = Site::with("t.csv", "x,y\n1,no\n2,yes\n");
    let refusal =
        site.serve("boost t.csv --target y").post("/predict?probability=true", "1,").expect(400);
    assert_has(&refusal, &["did you mean probabilities?"]);
}

#[test]
fn a_released_app_answers_and_names_it_in_a_header() {
    let site = Site::with("e.csv", "a,tent\na,map\nb,tent\nb,lamp\nc,stove\nc,\"map,lamp\"\n");
    let server = site.serve("als e.csv");
    let answer = server.get("/recommend/b?howmany=1&considerKnownItems=yes&notTag=x,y");
    assert_has(
        &answer.warnings(),
        &["did you mean howMany?", "must be true or false", "repeat the parameter"],
    );
    assert_eq!(answer.expect(200), server.text("/recommend/b"));
    assert_eq!(server.get("/recommend/b?howMany=1").warnings(), "");
    assert_has(&server.get("/user/allIDs?howMany=1").warnings(), &["this route takes none"]);
    assert_eq!(server.ids("/mostPopularItems?exclude=tent,map,stove").len(), 2);
    // An item's own id is not a list.
    assert_eq!(server.ids("/mostPopularItems?exclude=map,lamp").len(), 4);
}
