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

/// Two kinds of customer, who differ in their plan and their calls, but not in their age.
fn customers() -> String {
    let row = |n: u32| {
        let (plan, calls) = if n.is_multiple_of(4) { ("\"pro, yearly\"", 9) } else { ("free", 1) };
        format!("c{n},{plan},{},{}\n", calls + n % 3, 30 + n / 4 % 2)
    };
    String::from("id,plan,calls,age\n") + &String::from_iter((0..120).map(row))
}

#[test]
fn categories_are_learnt_described_moved_and_exported() {
    let site = Site::with("c.csv", customers());
    let options = format!("--categorical plan -D oryx.kmeans.hyperparams.k=2 {UNSCORED} {STILL}");
    let report = site.run(&format!("kmeans c.csv --dir d {options} -w 3"));
    assert!(
        report.contains("calls +1.7 sd") && report.contains("plan=pro, yearly 100% (all 25%)"),
        "{report}"
    );
    site.write("q.csv", "id,plan,calls,age\na,free,2,30.5\nb,trial,2,30.5\nc,,2,30.5\n");
    let predicted = site.run("predict q.csv --dir d");
    assert!(predicted.starts_with("cluster,distance\n"));
    let distances =
        predicted.lines().skip(1).map(|it| it.split_once(',').unwrap().1.parse().unwrap());
    // An unseen category differs in two indicators; a missing one stands at 3/4 and 1/4.
    assert_close(&Vec::from_iter(distances), &[0.0, 2f64.sqrt(), 0.125f64.sqrt()], 1e-7);
    site.run("models export out --dir d");
    site.run("models import out --dir e -D oryx.app=kmeans");
    assert_eq!(site.run("predict q.csv --dir e"), predicted);
    site.refuses("predict q.csv --dir e --percentile", 3, "the next build adds them");

    let server = site.serve("kmeans");
    let place: usize = server.text("/assign/,free,10,30").parse().unwrap();
    server.add("/add", "x,free,10,30.5\ny,trial,10,30.5");
    let cluster = &server.json("/clusters")[place];
    let shares =
        ["free", "pro, yearly"].map(|it| cluster["categories"]["plan"][it].as_f64().unwrap());
    assert_close(&shares, &[1.0 / 32.0, 30.0 / 32.0], 1e-12);
    assert_close(&numbers(&cluster["center"]), &[10.0, 30.5], 1e-12);
    let segment = &server.json("/segments?howMany=2")[place];
    let columns = segment["columns"].as_array().unwrap();
    assert_eq!((columns.len(), &columns[1]["category"]), (2, &json!("pro, yearly")));
    assert_close(&[columns[1]["overall"].as_f64().unwrap()], &[30.0 / 122.0], 1e-12);
    assert!(server.text("/segments").contains(",plan,\"pro, yearly\",0.93"));
    server.get("/segments?howMany=0").expect(400);

    // A category that comes later takes the place of another, and the clusters keep their ids.
    server.add("/add", "z,team,10,30\n".repeat(40));
    server.build();
    assert_eq!(server.text("/assign/,team,10,30"), place.to_string());
    assert!(server.json("/clusters")[place]["categories"]["plan"]["team"].as_f64() > Some(0.5));
}

#[test]
fn a_percentile_counts_the_training_rows_that_are_nearer() {
    let site = Site::with("p.csv", POINTS);
    let server =
        site.serve(&format!("kmeans p.csv -D oryx.kmeans.hyperparams.k=4 {UNSCORED} -w 2"));
    let output = site.run("predict p.csv --dir d --percentile --keep depth_m --json");
    let rows =
        Vec::from_iter(output.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
    assert!(rows[0].get("depth_m").is_some());
    let column = |name: &str| Vec::from_iter(rows.iter().map(|row| row[name].as_f64().unwrap()));
    let distances = column("distance");
    let count = |own: &f64| distances.iter().filter(|it| *it < own).count() as f64 / 4.0;
    let expected = Vec::from_iter(distances.iter().map(count));
    assert_close(&column("percentile"), &expected, 1e-9);
    let answers = server.post("/percentile", POINTS).expect(200);
    assert_close(&Vec::from_iter(answers.lines().map(|it| it.parse().unwrap())), &expected, 1e-9);
    assert_eq!(server.json("/percentile/90,90,90"), json!(100.0));
    assert!(server.get("/percentile/1,x,3").expect(400).contains("column 1"));
    assert!(!server.log().contains("decides the clusters"));
}

#[test]
fn a_build_names_a_deciding_column_the_gaps_and_the_merged_categories() {
    let row = |n: u32| {
        let age = if n < 3 { String::new() } else { (20 + n % 40).to_string() };
        format!("{age},{},town{}\n", 20_000 + n * 997 % 50_000, n % 5)
    };
    let site = Site::with(
        "p.csv",
        String::from("age,income,town\n") + &String::from_iter((0..100).map(row)),
    );
    let command =
        format!("kmeans p.csv {UNSCORED} --categorical town -D oryx.kmeans.max-categories=3");
    let Output { out, log, .. } = site.attempt(&format!("{command} --json"));
    for warning in [
        "the scale of \"income\" decides the clusters",
        "oryx.kmeans.standardize=true",
        "filled 3 missing value(s) with the column's mean or shares: 3 in \"age\"",
        "the rest count as one: \"town\" has 5",
    ] {
        assert!(log.contains(warning), "{warning}\n{log}");
    }
    assert!(out.contains(r#""missing":{"age":3}"#), "{out}");
    assert!(
        !site
            .attempt(&format!("{command} -D oryx.kmeans.standardize=true"))
            .log
            .contains("decides")
    );
    site.refuses("kmeans p.csv -D oryx.kmeans.max-categories=0", 2, "max-categories");
}
