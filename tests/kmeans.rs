//! k-means through its routes.

use serde_json::json;

use crate::support::*;

#[test]
fn speed_moves_a_centre_exactly_and_a_rebuild_keeps_the_ids() {
    let site = Site::with("p.csv", POINTS);
    let server = site.serve("kmeans p.csv -D oryx.kmeans.hyperparams.k=4");
    let probes = "2,3,12\n9,4,15\n5,11,9\n13,12,18";
    let assigned = server.post("/assign", probes).expect(200);
    assert_eq!(std::collections::BTreeSet::from_iter(assigned.lines()).len(), 4);

    let place: usize = server.text("/assign/2,3,12").parse().unwrap();
    let before = server.json("/clusters")[place].clone();
    let (size, centre) = (before["size"].as_f64().unwrap(), numbers(&before["center"]));
    let distance =
        centre.iter().zip([2.0, 3.0, 12.0]).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    assert_close(&[server.text("/distanceToNearest/2,3,12").parse().unwrap()], &[distance], 1e-12);
    server.add("/add/1,2,10", "");
    let after = server.json("/clusters")[place].clone();
    assert_eq!(after["size"].as_f64(), Some(size + 1.0));
    assert_close(
        &numbers(&after["center"]),
        &Vec::from_iter(
            centre.iter().zip([1.0, 2.0, 10.0]).map(|(c, p)| (c * size + p) / (size + 1.0)),
        ),
        1e-12,
    );

    drop(server);
    let server = site.serve("kmeans -D oryx.seed=99");
    server.build();
    assert_eq!(server.post("/assign", probes).expect(200), assigned);
    assert!(server.get("/assign/1,x,3").expect(400).contains("column 1"));
    server.get("/distanceToNearest/1,2").expect(400);
    server.post("/assign", "1,2,3\n\n1,2,3").expect(400);
    assert_eq!(server.text("/assign/2,NA,12"), place.to_string());
}

#[test]
fn three_distinct_points_give_three_centres_and_a_warning() {
    let output = Site::with("p.csv", "0,0\n1,1\n5,5\n".repeat(4))
        .attempt("kmeans p.csv -D oryx.kmeans.hyperparams.k=5");
    assert!(
        output.out.starts_with("3 clusters") && output.log.contains("only 3 of 5"),
        "{}{}",
        output.out,
        output.log
    );
    assert!(output.log.contains("the model is unscored"));
}

#[test]
fn the_silhouette_finds_the_number_of_clusters() {
    let site = Site::with("p.csv", POINTS);
    site.write("k.conf", include_str!("../conf/kmeans.conf"));
    assert_eq!(site.json("kmeans p.csv --conf k.conf")["clusters"], 4);
}

#[test]
fn standardising_is_kept_in_the_model_and_survives_export_and_import() {
    let rows = (0..40).map(|n| format!("{},{},name{n}\n", 1_700_000_000_000_i64 + n * 1000, n % 2));
    let site = Site::with("p.csv", String::from_iter(rows));
    site.run(&format!("kmeans p.csv --dir e {UNSCORED} -D oryx.kmeans.hyperparams.k=2 -D oryx.kmeans.standardize=true"));
    site.run("models export out --dir e");
    site.run("models import out --dir d -D oryx.app=kmeans");
    let server = site.serve("kmeans");
    let seconds = server
        .json("/clusters")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["center"][1].as_f64().unwrap())
        .sum::<f64>();
    assert_eq!(json!(seconds), json!(1.0));
    assert_ne!(server.text("/assign/1700000000000,0,"), server.text("/assign/1700000000000,1,"));
    assert_eq!(site.run("predict p.csv --dir d"), site.run("predict p.csv --dir e"));
}
