//! Oryx's configuration files and messages, both ways.

use serde_json::{Value, json};

use crate::support::*;

const ALS_CONF: &str = r#"
brokers = embedded
oryx {
  id = "ALSExample"
  input-topic = { broker = ${brokers}, lock.master = "zk:2181" }
  update-topic { broker = ${brokers} }
  batch {
    streaming { num-executors = 4, executor-memory = "4g", config { "spark.ui.enabled" = false } }
    update-class = "com.cloudera.oryx.app.batch.mllib.als.ALSUpdate"
    storage { data-dir = "oryx/data/", model-dir = "oryx/model/" }
  }
  serving {
    api.host = "127.0.0.1"
    model-manager-class = "com.cloudera.oryx.app.serving.als.model.ALSServingModelManager"
    application-resources = "com.cloudera.oryx.app.serving,com.cloudera.oryx.app.serving.als"
  }
  als.hyperparams.alpha = 40
}"#;

fn send(site: &Site, lines: &str) {
    site.write("messages", lines);
    site.run("kafka-input --topic update --keyed --input-file messages --dir d");
}

/// Serving and speed, with no batch layer of ours.
fn followers(site: &Site, settings: &str) -> (Server, Server) {
    (site.start(&format!("serving {settings}"), "d"), site.start(&format!("speed {settings}"), "d"))
}

#[test]
fn with_oryxs_class_names_we_write_what_its_readers_expect() {
    let site = Site::with("oryx.conf", ALS_CONF);
    site.write("r.csv", "a,x,1,1\na,y,1,2\nb,y,1,3\n");
    let output = site.attempt("als r.csv --conf oryx.conf --dir d --jvm-args -Doryx.als.hyperparams.features=2 --layer-jar x.jar");
    assert_eq!(output.log.matches("matter only to Oryx").count(), 1, "{}", output.log);
    let messages = site.run("kafka-tail --topic update --from-beginning --exit --dir d");
    let model = messages.lines().find_map(|line| line.strip_prefix("MODEL\t")).unwrap();
    for part in [
        r#"PMML-4_3" version="4.3""#,
        r#"name="features" value="2""#,
        r#"name="alpha" value="40.0""#,
        r#"<Extension name="XIDs">a b</Extension>"#,
    ] {
        assert!(model.contains(part), "{model}");
    }
    let updates =
        messages.lines().filter_map(|line| line.strip_prefix("UP\t")?.parse::<Value>().ok());
    let shapes = updates.map(|it| json!([it[0], it[1], it[2].as_array().unwrap().len(), it[3]]));
    assert_eq!(
        Value::from_iter(shapes),
        json!([
            ["Y", "x", 2, null],
            ["Y", "y", 2, null],
            ["X", "a", 2, ["x", "y"]],
            ["X", "b", 2, ["y"]]
        ])
    );
    assert!(site.run("config").contains("oryx.app = \"als\""));
    site.refuses("config -D oryx.batch.update-class=org.example.Mine", 2, "docs/writing-an-app.md");
}

#[test]
fn an_als_model_is_loaded_aside_until_whole_and_then_folded_into() {
    let site = Site::new();
    let (server, speed) = followers(&site, "-D oryx.app=als");
    let model = |items: &str| {
        format!(
            "MODEL\t<PMML><Extension name=\"features\" value=\"2\"/><Extension name=\"implicit\" value=\"false\"/><Extension name=\"XIDs\">u</Extension><Extension name=\"YIDs\">{items}</Extension></PMML>\n"
        )
    };
    send(
        &site,
        &(model("a \"b c\"")
            + "UP\t[\"Y\",\"a\",[1,0]]\nUP\t[\"Y\",\"b c\",[0,1]]\nnonsense\tx\nUP\t[\"X\",\"u\",[2,3],[\"a\"]]\n"),
    );
    let server = server.ready();
    // A run on one of Oryx's models starts where the input ended when the speed layer started.
    speed.await_log("its key is unknown");
    assert_eq!(server.text("/recommend/u"), "b c,3.0\n");
    server.add("/pref/v/a", "4");
    assert_eq!(server.text("/estimate/v/a/b%20c"), "4.0\n0.0\n");
    drop(speed);
    let _speed = site.start("speed -D oryx.app=als", "d");
    server.add("/pref/w/a", "1");
    assert_eq!(server.text("/estimate/v/a"), "4.0\n");

    send(&site, &(model("z") + "UP\t[\"X\",\"u\",[5,5]]\n"));
    server.add("/pref/w/a", "1");
    assert_eq!(server.text("/recommend/u"), "b c,3.0\n");
    send(&site, "UP\t[\"Y\",\"z\",[1,1]]\n");
    until("the new model is served", || (server.text("/recommend/u") == "z,10.0\n").then_some(()));
}

#[test]
fn a_clustering_comes_by_reference_and_a_missing_one_is_skipped() {
    let site = Site::with(
        "models/1/model.pmml",
        r#"<PMML><DataDictionary><DataField name="0" optype="continuous"/></DataDictionary><ClusteringModel><MiningSchema><MiningField name="0"/></MiningSchema>
        <ComparisonMeasure kind="distance"><squaredEuclidean/></ComparisonMeasure><ClusteringField field="0"/>
        <Cluster id="7" size="3"><Array>10</Array></Cluster><Cluster id="2" size="1"><Array>0</Array></Cluster></ClusteringModel></PMML>"#,
    );
    let (server, speed) =
        followers(&site, "-D oryx.app=kmeans -D oryx.input-schema.num-features=1");
    let reference = |name| format!("MODEL-REF\tfile:{}/model.pmml\n", site.path(name).display());
    send(&site, &(reference("models/0") + &reference("models/1") + "UP\t[2,[1.0],2]\n"));
    let server = server.ready();
    [&server, &speed].iter().for_each(|layer| layer.await_log("skipped the model"));
    server.add("/add/14", "");
    assert_eq!(server.json("/clusters")[1], json!({ "id": 7, "size": 4, "center": [11.0] }));
}

#[test]
fn a_forest_and_a_wordcount_take_oryxs_updates() {
    let site = Site::new();
    let server = site.start("serving -D oryx.app=rdf -D oryx.input-schema.feature-names=c,y -D oryx.input-schema.numeric-features=[] --target y", "d");
    let tree = r#"<PMML><Header><Application name="Oryx"/></Header><DataDictionary><DataField name="c" optype="categorical"><Value value="red"/><Value value="blue"/></DataField><DataField name="y" optype="categorical"><Value value="no"/><Value value="yes"/></DataField></DataDictionary><TreeModel functionName="classification"><MiningSchema><MiningField name="c" importance="0.25"/><MiningField name="y" usageType="predicted"/></MiningSchema><Node id="r" defaultChild="r-"><True/><Node id="r-"><True/><ScoreDistribution value="no" recordCount="1"/></Node><Node id="r+"><SimpleSetPredicate field="c" booleanOperator="isNotIn"><Array type="string">red</Array></SimpleSetPredicate><ScoreDistribution value="yes" recordCount="1"/></Node></Node></TreeModel></PMML>"#;
    send(
        &site,
        &format!("MODEL\t{tree}\nUP\t[0,\"r+\",{{\"0\":3}}]\nUP\t[0,\"r+-\",{{\"0\":9}}]\n"),
    );
    let server = server.ready();
    server.await_log("skipped an update");
    assert_eq!(server.text("/classificationDistribution/blue,"), "no,0.75\nyes,0.25\n");
    assert_eq!(numbers(&server.json("/feature/importance")), [0.25, 0.0]);

    let site = Site::new();
    send(&site, "MODEL\t{\"a\":3,\"b\":1}\nUP\tb,4\n");
    assert_eq!(
        site.start("serving -D oryx.app=wordcount", "d").ready().text("/distinct"),
        "{a=3, b=4}\n"
    );
}
