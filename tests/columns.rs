//! A table's columns: new ones, weights, times and those that `predict` keeps.

use serde_json::{Value, json};

use crate::support::*;

const QUICK: &str = "-D oryx.rdf.num-trees=1 -D oryx.ml.eval.test-fraction=0";
/// `x` decides nothing.
const NARROW: &str = "x,y\n1,no\n2,no\n1,yes\n2,yes\n";

/// `colour` decides the class, and the new columns do not come last.
fn wide() -> String {
    "serial,colour,x,y\n".to_owned()
        + &String::from_iter((0..40).map(|row| {
            format!(
                "{row},{},{},{}\n",
                ["red", "blue"][row % 2],
                1 + row / 20,
                ["no", "yes"][row % 2]
            )
        }))
}

fn setting(site: &Site, key: &str) -> Value {
    site.json("config --dir d")[format!("oryx.input-schema.{key}")]["value"].clone()
}

#[test]
fn a_file_adds_its_new_columns_and_older_rows_and_generations_stay_in_use() {
    let site = Site::with("narrow.csv", NARROW);
    site.write("wide.csv", wide());
    site.run(&format!("rdf narrow.csv --target y --dir d {QUICK}"));

    let unused = site.attempt("predict wide.csv --dir d --keep serial").log;
    assert!(unused.contains("unknown column colour;") && unused.contains("same --dir"), "{unused}");
    site.refuses("rdf wide.csv --dir d --ignore x,serial", 2, "use another --dir");
    site.write("bad.csv", "x,y,extra\n1,no,2\nbad,no,3\n");
    site.refuses("rdf bad.csv --dir d", 3, "line 3");
    assert_eq!(setting(&site, "feature-names"), json!(["x", "y"]));

    let server = site.serve(&format!("rdf wide.csv --ignore serial {QUICK} {STILL}"));
    assert!(server.log().contains("added new categorical columns: colour"));
    assert_eq!(setting(&site, "feature-names"), json!(["x", "y", "serial", "colour"]));
    assert_eq!(setting(&site, "ignored-features"), json!(["serial"]));
    until("the new column is learnt", || (server.status()["generation"] == 2).then_some(()));
    assert_eq!(server.post("/predict", "1,,,red\n1,,,blue").expect(200), "no\nyes\n");
    assert_eq!(server.json("/admin/models")[1]["records"], 44);

    for old in ["1,no", "y,x\nno,1", "[1,\"no\"]"] {
        server.add("/train", old);
    }
    server.add("/train/2,yes", "");
    server.get("/predict/1,").expect(200);
    for short in ["1", "1,no,7"] {
        assert!(server.post("/train", short).expect(400).contains("columns, not 4"));
    }
    assert_eq!(server.status()["rejected"], 0);

    server.add("/admin/models/rollback?id=1", "");
    server.add("/train", "1,no,,red");
    let answers = server.post("/predict", "1,,,red\n1,,,blue").expect(200);
    assert_eq!(answers, "no\nno\n");
    assert_eq!(server.status()["generation"], 1);
}

#[test]
fn a_body_with_an_unknown_column_is_stored_with_a_warning() {
    let site = Site::with("narrow.csv", NARROW);
    let server = site.serve(&format!("rdf narrow.csv --target y {QUICK} {STILL}"));
    for (path, status) in [("/train", 204), ("/predict", 200)] {
        let response = server.post(path, "x,größe\u{7},y\n1,5,no\n");
        let warning = response.headers["x-gemsbok-warning"].to_str().unwrap().to_owned();
        assert!(warning.contains(r"unknown column gr\u{f6}\u{df}e\u{7};"), "{warning}");
        response.expect(status);
        server.await_log(&format!("POST {path}: left out the unknown column größe"));
        assert!(!server.post(path, "y,x,\nno,1,\n").headers.contains_key("x-gemsbok-warning"));
    }
    let names = String::from_iter((0..5000).map(|at| format!("a_column_with_a_long_name_{at},")));
    let response = server.post("/train", format!("{names}x,y\n{}1,no\n", "0,".repeat(5000)));
    assert!(response.headers["x-gemsbok-warning"].len() < 1000);
    assert_eq!(setting(&site, "feature-names"), json!(["x", "y"]));
}

#[test]
fn stated_columns_grow_only_by_the_settings_also_with_layers_apart() {
    let conf = |names| {
        format!(
            "oryx {{ app = kmeans, kmeans.hyperparams.k = 2, ml.eval.test-fraction = 0\n\
             input-schema {{ feature-names = [{names}], categorical-features = [] }} }}"
        )
    };
    let site = Site::with("old.conf", conf("a, b"));
    site.write("new.conf", conf("a, b, c"));
    site.write("t.csv", "a,b,c\n0,0,5\n0,1,5\n9,9,5\n9,8,5\n");
    let log = site.attempt("kmeans t.csv --conf old.conf --dir d").log;
    assert!(log.contains("t.csv: left out the unknown column c;"), "{log}");
    // Storage alone must tell how wide the rows were.
    std::fs::remove_file(site.path("d/gemsbok.json")).unwrap();

    let server = site.start("serving --conf new.conf", "d").ready();
    assert_eq!(server.text("/assign/9,9,100"), server.text("/assign/9,8"));
    let _others = ["batch", "speed"].map(|it| site.start(&format!("{it} --conf new.conf"), "d"));
    server.add("/add", "0,0,7\n9,9,7\n9,9");
    server.post("/add", "9").expect(400);
    server.build();
    let clusters = server.json("/clusters");
    assert_eq!(numbers(&clusters[0]["center"])[2], 7.0);
    assert_eq!(json!([server.status()["records"], server.status()["rejected"]]), json!([7, 0]));
    // The generation that knew two columns is no longer the newest.
    assert_eq!(site.run("rejected --conf new.conf --dir d"), "");
}

#[test]
fn a_longer_list_of_names_extends_an_inferred_schema() {
    let site = Site::with("narrow.csv", NARROW);
    site.write("wide.csv", wide());
    site.run(&format!("rdf narrow.csv --target y --dir d {QUICK}"));
    let names = "--dir d -D oryx.input-schema.feature-names";
    site.refuses(&format!("rdf wide.csv {names}=colour,x,y"), 2, "use another --dir");
    let log = site.attempt(&format!("rdf wide.csv {names}=x,y,colour {QUICK}")).log;
    assert!(log.contains("categorical columns: colour") && log.contains("column serial;"), "{log}");
    site.run(&format!("config {names}=x,y,colour"));
    site.write("q.csv", "colour,x\nblue,1\nred,1\n");
    assert_eq!(site.run("predict q.csv --dir d"), "prediction\nyes\nno\n");
}

#[test]
fn predict_copies_columns_as_the_file_has_them() {
    let site = Site::with("t.csv", "id,x,y\n1,1,no\n2,2,yes\n3,1,no\n4,2,yes\n");
    site.run(&format!("rdf t.csv --target y --ignore id --dir d {QUICK}"));
    site.write("q.csv", "x;prediction;id\n1,0;\"a;b\";007\n2;=1+1;1e3\n");
    assert_eq!(
        site.run("predict q.csv --dir d --keep id,x --keep 1"),
        "id,x,prediction_2,prediction\n007,\"1,0\",a;b,no\n1e3,2,'=1+1,yes\n"
    );
    for (row, kept) in [("007,1,", "007"), ("[\"a,b\",1,null]", "a,b")] {
        site.write("q.csv", row);
        let answer = site.json("predict q.csv --dir d --keep id --keep 0");
        assert_eq!(answer, json!({ "id": kept, "id_2": kept, "prediction": "no" }));
    }
    site.refuses("predict t.csv --dir d --keep z", 3, "none of its 3 columns: id, x, y");
}

#[test]
fn an_app_refuses_by_name_the_options_that_it_lacks() {
    let site = Site::with("w.txt", "a b");
    site.run("wordcount w.txt --dir d");
    site.refuses("predict --dir d --explain", 2, "does not support predict --explain");
}

#[test]
fn weights_and_times_are_checked_and_queries_need_neither() {
    let rows =
        "w,day,x,y\n2,2024-01-31,1,no\n,2024-02-01T09:05:00Z,2,yes\n0.5,NA,1,no\n1,17,2,yes\n";
    let site = Site::with("t.csv", rows);
    let roles = "--target y --weight w --time day";
    for (row, cause) in [
        ("-1,2024-01-31,1,no", "line 6: column 0 (\"w\"): \"-1\" is not a weight"),
        ("heavy,2024-01-31,1,no", "\"heavy\" is not a weight"),
        ("1,2024-02-30,1,no", "\"2024-02-30\" is not a time"),
    ] {
        site.write("bad.csv", format!("{rows}{row}\n"));
        site.refuses(&format!("rdf bad.csv {roles}"), 3, cause);
    }
    site.refuses("rdf t.csv --target y --weight y", 2, "another use");
    site.refuses("kmeans t.csv --weight w", 2, "cannot be set for clustering");

    let schema = &site.json(&format!("rdf t.csv {roles} --dir d {QUICK}"))["schema"];
    assert_eq!([0, 1, 2].map(|at| &schema[at]["kind"]), ["ignored", "ignored", "numeric"]);
    site.write("q.csv", "x\n1\n2\n");
    assert_eq!(site.run("predict q.csv --dir d"), "prediction\nno\nyes\n");
}
