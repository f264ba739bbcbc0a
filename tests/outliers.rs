//! Values that are absurd, and values that are outside a stated range.

use crate::support::*;

#[test]
fn a_few_absurd_ratings_change_nobodys_answers_live_or_after_a_build() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve(&format!("als r.csv {UNSCORED} {STILL} -w 2 -D oryx.als.implicit=false -D oryx.als.hyperparams.features=4"));
    let answers =
        || Vec::from_iter((1..20).map(|user| server.text(&format!("/recommend/u{user}"))));
    let clean = answers();
    server.add("/ingest", "u3,tent,1e6\nu4,map,1e6\nu5,capo,-1e6\nu6,tent,1e20\nu7,whisk,1e6");
    for _ in 0..3 {
        assert_eq!((answers(), server.status()["rejected"].as_u64()), (clean.clone(), Some(5)));
        assert!(server.json("/admin/rejected")[0]["cause"].as_str().unwrap().contains("outlier"));
        server.build();
    }
    assert!(
        server.status()["last_build"]["warnings"].to_string().contains("set aside 5 outlier(s)")
    );
    assert_eq!(site.run("rejected --dir d").lines().count(), 5);
}

#[test]
fn an_absurd_row_in_a_file_gives_the_clean_files_model() {
    for (command, clean, row) in [
        ("kmeans", POINTS, "1,1e30,1\n"),
        ("rdf --target mass_kg", ANIMALS, "90,1e12,64,savanna,16,impala\n"),
    ] {
        let site = Site::with("clean.csv", clean);
        site.write("spoilt.csv", clean.to_owned() + row);
        site.run(&format!("{command} clean.csv --dir clean {UNSCORED}"));
        let output = site.attempt(&format!("{command} spoilt.csv --dir spoilt {UNSCORED}"));
        assert!(output.log.contains("set aside 1 outlier(s)"), "{}", output.log);
        assert_eq!(site.exported("spoilt"), site.exported("clean"));
    }
}

#[test]
fn many_large_values_are_a_change_of_scale_which_the_next_build_learns() {
    let site = Site::with("p.csv", POINTS);
    let server = site.serve(&format!("kmeans p.csv {UNSCORED} {STILL}"));
    server.add("/add", "1e9,1e9,1e9\n".repeat(50));
    assert_eq!(server.status()["rejected"], 50);
    server.build();
    assert_eq!(
        (server.status()["rejected"].as_u64(), server.text("/distanceToNearest/1e9,1e9,1e9")),
        (Some(0), "0.0".into())
    );
    assert!(server.status()["last_build"]["warnings"].to_string().contains("too often"));
}

#[test]
fn among_named_events_an_absurd_number_is_an_outlier_and_a_rare_large_weight_is_not() {
    let views = String::from_iter((0..200).map(|n| format!("u{},i{},view\n", n % 19, n % 23)));
    let site = Site::with("r.csv", views + "u1,i2,buy\n");
    let weights = "-D oryx.als.event-weights.view=1 -D oryx.als.event-weights.buy=5000";
    let server = site.serve(&format!("als r.csv {UNSCORED} {STILL} {weights}"));
    server.add("/ingest", "u2,i3,buy\nu3,i4,1e20");
    for _ in 0..2 {
        assert_eq!(server.status()["rejected"], 1);
        server.build();
    }
}

#[test]
fn a_stated_range_refuses_what_is_outside_it_and_keeps_all_within() {
    let site = Site::with("r.csv", format!("{RATINGS}u1,gold,1e6,1700000000\n"));
    let server = site.serve("als r.csv -D oryx.als.strength-range=[0.5,1e6]");
    assert!(
        server.post("/pref/u1/tent", "0.4").expect(400).contains("strength-range, 0.5 to 1000000")
    );
    assert!(server.post("/ingest", "a,b,1\na,c,2e6").expect(400).contains("line 2"));
    server.apply("DELETE", "/pref/u1/tent", "");
    assert!(server.ids("/knownItems/u1").contains(&"gold".to_owned()));
    drop(server);

    let site = Site::with("p.csv", POINTS);
    let ranges = "-D oryx.input-schema.ranges";
    site.refuses(&format!("kmeans p.csv {ranges}.height=[0,1]"), 2, "none of the 3 columns");
    site.refuses(&format!("kmeans p.csv {ranges}.depth_m=[0,1]"), 3, "line 2: column 2");
    let server = site.serve(&format!("kmeans p.csv {ranges}.depth_m=[null,100]"));
    for (path, body) in [("/add", "1,1,101"), ("/add/1,1,101", "")] {
        assert!(server.post(path, body).expect(400).contains("outside its range"));
    }
    server.add("/add", "1,1,\n1,1,-1e30");
    server.text("/assign/1,1,101");
    assert_eq!(server.status()["rejected"], 0);
}
