//! Forests through their routes, and PMML.

use operators::random::Random;
use serde_json::json;

use crate::support::*;

const ONE_TREE: &str =
    "-D oryx.rdf.num-trees=1 -D oryx.ml.eval.test-fraction=0 -D oryx.batch.build-on-growth=false";

#[test]
fn a_file_and_a_target_are_enough_for_every_route() {
    let site = Site::with("a.csv", ANIMALS);
    let server = site.serve("rdf a.csv --target species");
    assert!(server.log().contains("inferred categorical columns: habitat, species"));
    assert_eq!(server.text("/predict/121,220,101,savanna,9,"), "gemsbok");
    assert_eq!(
        server.post("/predict", "121,NA,101,tundra,?,\n90,56,64,savanna,16,\n").expect(200),
        "gemsbok\nimpala\n"
    );
    let shares = server.json("/classificationDistribution/121,220,101,savanna,9,");
    assert_close(
        &[shares.as_array().unwrap().iter().map(|it| it["value"].as_f64().unwrap()).sum()],
        &[1.0],
        1e-9,
    );
    let importances = numbers(&server.json("/feature/importance"));
    assert_close(&[importances.iter().sum(), importances[5]], &[1.0, 0.0], 1e-9);
    assert_eq!(server.json("/feature/importance/1"), json!(importances[1]));
    server.get("/feature/importance/6").expect(400);
    assert!(server.post("/train", "1,2,3,savanna,4,impala\n1,2").expect(400).contains("line 2"));
    let evaluation = &server.json("/admin/models")[0]["evaluation"];
    assert!(
        evaluation["accuracy"].as_f64() > Some(0.9)
            && evaluation["confusion"]["gemsbok"]["gemsbok"].as_u64() > Some(0),
        "{evaluation}"
    );
}

#[test]
fn speed_adds_each_row_to_its_leaf_once_also_after_a_restart() {
    let site = Site::with("t.csv", "colour,y\nred,0.25\nred,0.25\nblue,-0.5\n");
    let server = site.serve(&format!("rdf t.csv --target y {ONE_TREE}"));
    assert_eq!(server.text("/predict/red,"), "0.25");
    server.get("/predict/green,").expect(200);
    server.get("/classificationDistribution/red,").expect(400);
    server.add("/train/red,1", "");
    assert_eq!(server.text("/predict/red,"), "0.5");
    drop(server);
    assert_eq!(site.serve(&format!("rdf {ONE_TREE}")).text("/predict/red,"), "0.5");
}

#[test]
fn identical_rows_give_a_tree_of_one_leaf() {
    let site = Site::with("t.csv", "1,a,yes\n".repeat(5));
    assert_eq!(site.json(&format!("rdf t.csv --target 2 {ONE_TREE}"))["leaves"], 1);
}

#[test]
fn an_exported_forest_predicts_the_same_when_imported() {
    let site = Site::with("a.csv", ANIMALS.replace("savanna", "\"dry <\"\"grass\"\"> & land\""));
    for (target, [own, other]) in [("species", ["a", "b"]), ("mass_kg", ["c", "d"])] {
        site.run(&format!("rdf a.csv --target {target} --dir {own} {UNSCORED}"));
        site.run(&format!("models export out --dir {own}"));
        site.run(&format!("models import out --dir {other} -D oryx.app=rdf"));
        assert_eq!(
            site.run(&format!("predict a.csv --dir {other}")),
            site.run(&format!("predict a.csv --dir {own}"))
        );
    }
}

const TREE: &str = r#"<PMML version="4.3"><DataDictionary><DataField name="x" optype="continuous"/><DataField name="y" optype="categorical"/></DataDictionary>
<TreeModel functionName="classification"><MiningSchema><MiningField name="x"/><MiningField name="y" usageType="target"/></MiningSchema><Node><True/>
<Node score="low"><SimplePredicate field="x" operator="lessThan" value="1"/></Node>
<Node score="mid"><SimplePredicate field="x" operator="lessOrEqual" value="2"/></Node>
<Node score="high"><SimplePredicate field="x" operator="greaterThan" value="2"/></Node></Node></TreeModel></PMML>"#;

#[test]
fn another_writers_tree_is_read_and_what_is_not_supported_is_named() {
    let site = Site::with("t.pmml", TREE);
    site.write("x.csv", "x\n0.5\n1\n2\n2.5\n");
    site.run("models import t.pmml --dir d -D oryx.app=rdf");
    assert_eq!(site.run("predict x.csv --dir d"), "prediction\nlow\nmid\nmid\nhigh\n");
    for (text, cause) in [
        (TREE.replacen("SimplePredicate", "CompoundPredicate", 1), "CompoundPredicate"),
        (TREE.replace("TreeModel", "NeuralNetwork"), "NeuralNetwork"),
        (format!("<PMML>{}", "<a>".repeat(100_000)), "limit of 160"),
        (format!(r#"<!DOCTYPE a [<!ENTITY e "x">]>{TREE}"#), "DTD"),
    ] {
        site.write("bad.pmml", text);
        site.refuses("models import bad.pmml --dir d", 3, cause);
    }
}

#[test]
fn no_mutation_of_a_model_panics() {
    let (site, mut random) = (Site::new(), Random::new(1));
    let words: Vec<&str> = TREE.split('"').collect();
    for case in 0..60 {
        let mut mutant = words.clone();
        let values = [
            "",
            "x",
            "y",
            "1e999",
            "-1",
            "isIn",
            "equal",
            "categorical",
            "continuous",
            "target",
            "regression",
        ];
        (0..2).for_each(|_| {
            mutant[1 + 2 * random.below(words.len() / 2)] = values[random.below(values.len())]
        });
        site.write("m.pmml", mutant.join("\""));
        let output = site.attempt(&format!("models import m.pmml --dir d{case} -D oryx.app=rdf"));
        assert!(matches!(output.code, Some(0 | 2 | 3)), "{}\n{}", mutant.join("\""), output.log);
    }
}

#[test]
fn an_imported_tree_without_counts_has_reasons() {
    let site = Site::with("t.pmml", TREE);
    site.write("x.csv", "x\n1.5\n");
    site.run("models import t.pmml --dir d -D oryx.app=rdf");
    let reason = site.json("predict x.csv --dir d --explain");
    let parts = ["probability", "base", "x"].map(|name| reason[name].as_f64().unwrap());
    assert_close(&parts, &[1.0, 1.0 / 3.0, 2.0 / 3.0], 1e-12);
}

#[test]
fn the_defaults_grow_deep_trees_except_under_oryxs_class_names() {
    let site = Site::with("a.csv", ANIMALS);
    let class = "-D oryx.batch.update-class=com.cloudera.oryx.app.batch.mllib.rdf.RDFUpdate \
        -D oryx.input-topic.broker=embedded -D oryx.update-topic.broker=embedded";
    let settings = site.run(&format!("config {class}"));
    for setting in ["num-trees = \"20\"", "max-depth = \"8\"", "max-leaves = null"] {
        assert!(settings.contains(setting), "{settings}");
    }
    assert_eq!(site.json(&format!("rdf a.csv --target species {UNSCORED}"))["trees"], 100);
    let small = "-D oryx.rdf.num-trees=3 -D oryx.rdf.max-leaves=7";
    assert_eq!(site.json(&format!("rdf a.csv --target mass_kg {UNSCORED} {small}"))["leaves"], 21);
    site.refuses("rdf a.csv --target species -D oryx.rdf.max-leaves=1", 2, "must be from 2 to");
}

#[test]
fn a_large_forest_learns_live_bounds_its_reasons_and_becomes_pmml_on_export() {
    let row = |x: u64| format!("{},{},{}\n", x % 50, x / 50, Random::new(1).at(x).unit());
    let site = Site::with("t.csv", String::from_iter((0..2500).map(row)));
    let server =
        site.serve(&format!("rdf t.csv --target 2 -D oryx.rdf.num-trees=33 {UNSCORED} {STILL}"));
    let stored = |name: &str| files(&site.path("d")).iter().any(|file| file.ends_with(name));
    assert!(stored("trees.bin") && !stored("model.pmml"));
    server.add("/train/7,7,100", "");
    assert!(server.text("/predict/7,7,").parse::<f64>().unwrap() > 10.0);
    assert!(
        server.post("/explain", "7,7,\n".repeat(500)).expect(400).contains("predict --explain")
    );
    let leaves = site.exported("d").matches(" score=").count();
    assert!((50_001..56_000).contains(&leaves), "{leaves}");
}
