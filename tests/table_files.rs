//! Tables as people have them: ids, dates, amounts, spellings and totals.

use operators::random::Random;

use crate::support::*;

fn table(header: &str, rows: usize, mut row: impl FnMut(usize, &mut Random) -> String) -> String {
    let mut random = Random::new(1);
    format!("{header}\n") + &String::from_iter((0..rows).map(|at| row(at, &mut random) + "\n"))
}

#[test]
fn ids_and_row_numbers_are_left_out_unless_included() {
    let rest = |random: &mut Random| {
        let months = random.below(60);
        format!("{months},{},{}", random.below(9), ["stays", "leaves"][usize::from(months < 9)])
    };
    let with_ids = table(",customerID,EmployeeNumber,months,calls,churn", 200, |at, random| {
        format!("{at},C{},{},{}", at * 7919 % 1000, at * 31 % 200 + 5000, rest(random))
    });
    let site = Site::with("ids.csv", with_ids);
    site.write("clean.csv", table("months,calls,churn", 200, |_, random| rest(random)));
    let [dirty, clean] = ["ids", "clean"]
        .map(|it| site.json(&format!("rdf {it}.csv --target churn -D oryx.rdf.num-trees=5")));
    assert_eq!(dirty["evaluation"], clean["evaluation"]);
    assert_has(
        &site.log("kmeans ids.csv --dry-run"),
        &["\"0\" is left out, since it numbers the rows; --include 0"],
    );
    assert_eq!(site.roles("kmeans ids.csv"), "months=feature calls=feature");
    assert_eq!(
        site.roles("boost ids.csv --target churn --include customerID"),
        "customerID=feature months=feature calls=feature churn=target"
    );
    site.write(
        "shuffled.csv",
        table(",x,code,month", 50, |at, _| {
            format!(
                "{},{at}.5,{},2020-0{}",
                at * 37 % 101,
                ["250.83", "428", "V57"][at % 3],
                1 + at % 9
            )
        }),
    );
    let shown = site.json("rdf shuffled.csv --target x --dry-run")["files"][0]["columns"].clone();
    assert_eq!(
        [&shown[0]["role"], &shown[2]["type"], &shown[3]["type"]],
        ["ignored", "category", "date"]
    );
    site.write(
        "series.csv",
        table("day,rain,sold", 50, |at, random| format!("{at},{},{at}", random.below(3))),
    );
    assert_eq!(site.roles("rdf series.csv --target sold"), "day=feature rain=feature sold=target");
}

#[test]
fn a_date_gives_a_trend_and_a_calendar() {
    let date = |day: usize| jiff::civil::date(2020, 1, 6) + jiff::Span::new().days(day as i64);
    let sales = |weekend: usize, label: &dyn Fn(usize) -> String| {
        table("day,sold", 400, |day, random| {
            format!(
                "{},{}",
                label(day),
                day + random.below(20) + weekend * usize::from(day % 7 > 4)
            )
        })
    };
    let site = Site::with("numbered.csv", sales(0, &|day| day.to_string()));
    site.write("dated.csv", sales(0, &|day| date(day).to_string()));
    let [numbered, dated] = ["numbered", "dated"].map(|it| {
        let result = site.json(&format!("rdf {it}.csv --target sold -D oryx.rdf.num-trees=30"));
        result["evaluation"]["rmse"].as_f64().unwrap()
    });
    assert!(dated < 1.1 * numbered, "{dated} {numbered}");

    site.write("weekly.csv", sales(500, &|day| date(day).strftime("%d/%m/%Y").to_string()));
    let server = site.serve("rdf weekly.csv --target sold -D oryx.rdf.num-trees=30");
    // A Saturday and a Monday past the last day, and then the first again in the file's order.
    let asked = ["2021-03-06", "2021-03-08", "06%2F03%2F2021"]
        .map(|day| server.text(&format!("/predict/{day},")));
    let [saturday, monday, again] = asked.map(|it| it.trim().parse::<f64>().unwrap());
    assert!(saturday > monday + 300.0 && again == saturday, "{saturday} {monday} {again}");
    assert_eq!(server.json("/feature/importance").as_array().unwrap().len(), 2);
    assert_has(&server.text("/importances"), &["day.weekday"]);
    assert_has(&server.post("/train", "soon,3").expect(400), &["is not a date"]);
    site.write("compact.csv", sales(0, &|day| date(day).strftime("%Y%m%d").to_string()));
    assert_has(
        &site.run("rdf compact.csv --target sold --dry-run"),
        &["date    2020-01-06 | 2020-01-07"],
    );
    assert_eq!(site.roles("kmeans weekly.csv"), "sold=feature");
    assert_eq!(
        site.json("kmeans weekly.csv --include day")["schema"][0]["date_parts"][2],
        "day.weekday"
    );
}

#[test]
fn amounts_are_numbers_in_files_and_in_queries() {
    let site = Site::of_cases();
    site.run("kmeans commas.csv --dir a");
    site.run("kmeans points.csv --dir b");
    assert_eq!((&*site.messages("a")[0], site.messages("a")), ("57,30296.71", site.messages("b")));
    let server = site.serve("rdf apps.csv --target stars");
    assert_eq!(site.messages("d")[0], "0,0.76,885000,5");
    let plain = server.text("/predict/7.99,0.63,47000,");
    assert_eq!(server.text("/predict/$7.99,63%25,%2247,000%22,"), plain);
    for body in
        ["$7.99,63%,\"47,000\",", r#"{"installs": "47,000", "price": 7.99, "share": "63 %"}"#]
    {
        assert_eq!(server.post("/predict", body).expect(200).trim(), plain.trim());
    }
    site.write("t.csv", "a,b\n\"1,234\",1\n\"2,345\",2\n");
    site.refuses("kmeans t.csv", 3, "decimal-mark");
}

#[test]
fn spellings_of_a_category_agree_and_mixed_codes_are_categories() {
    let grades = table("grade,member,doors,out", 120, |at, random| {
        let (grade, member, form) =
            (1 + random.below(3), random.below(2), usize::from(at % 5 == 0));
        let (flag, doors) =
            ([["False", "True"], ["false", "TRUE"]][form][member], ["2", "4", "5more"][at % 3]);
        format!("{grade}{},{flag},{doors},{}", ["", ".0"][form], 10 * grade + 100 * member)
    });
    let site = Site::with("t.csv", grades);
    let built = site.attempt("rdf t.csv --target out --categorical grade --dir d --json");
    assert_has(&built.log, &["codes such as \"5more\"", "are one category"]);
    assert_has(&built.out, &[r#""categories":["1","2","3"]"#, r#""categories":["False","True"]"#]);
    site.write("ask.csv", "grade,member,doors\n3,True,4\n3.0,true,4.0\n");
    let answers = site.run("predict ask.csv --dir d");
    let answers = Vec::from_iter(answers.lines().skip(1).map(|it| it.parse::<f64>().unwrap()));
    assert!(answers[0] == answers[1] && (answers[0] - 130.0).abs() < 10.0, "{answers:?}");
}

#[test]
fn a_missing_column_is_named_and_the_others_may_come_in_any_order() {
    let rows = table("x0,x1,x2,y", 60, |_, random| {
        let first = random.below(10);
        format!("{first}.5,{},{},{}", random.below(10), random.below(10), ["p", "q"][first / 5])
    });
    let site = Site::with("t.csv", rows);
    let server = site.serve("boost t.csv --target y");
    for body in ["x0,x2,y\n1,2,", "x2,x0\n1,2", "x0,xl,x2\n1,2,3", r#"{"x0": 1, "x2": 2}"#] {
        site.write("ask", body);
        site.refuses("predict ask --dir d", 3, "it lacks the column x1;");
        assert_has(&server.post("/predict", body).expect(400), &["it lacks the column x1;"]);
    }
    assert_has(&server.post("/predict", "1,2").expect(400), &["2 columns, not 4: x0, x1, x2, y"]);
    for body in
        ["x1,x0,x2,y\n0,9,0,\n9,0,0,", r#"[{"x1": 0, "x0": 9, "x2": null}, {"x0": 0, "x1": 9}]"#]
    {
        assert_eq!(server.post("/predict", body).expect(200), "q\np\n", "{body}");
    }
}

#[test]
fn rows_far_down_a_large_file_are_read_and_refused_like_the_first() {
    let row = "1.5,-20,0.000125,word,7\n";
    let cli = apps::cli();
    let trial = cli.trial("rdf", &[("input-schema.target-feature", "4")]);
    for (odd, outcome) in [
        ("1e3,,-.5, word ,+7", "1e3,,-.5,word,7"),
        ("$1.5,NA,0.000125,a\\b,7", "1.5,NA,0.000125,\"a\\\\b\",7"),
        ("1.5,1.2.3,0.000125,word,7", "line 10002: column 1"),
        ("1.5,-20,0.000125,word,1e99", "line 10002: column 4"),
        ("1.5,-20,0.000125,word,7,8", "line 10002: it has 6 columns"),
    ] {
        let read =
            trial.read(format!("{}{odd}\n{row}", row.repeat(10_001)).as_bytes(), false, None);
        assert_has(&read.map_or_else(|refusal| refusal, |all| all[10_001].clone()), &[outcome]);
    }
}

#[test]
fn a_row_of_totals_is_never_learnt_in_silence() {
    let site = Site::of_cases();
    let people = site.read("people.csv");
    for (text, records, warning) in [
        (people.clone(), 30, "line 32 is a row of totals, and was left out"),
        (people.replace("Total", ""), 30, "line 32 is a row of totals"),
        (people.clone() + "Zed,40,30000\n", 32, "from line 32 on, are named like totals"),
    ] {
        site.write("t.csv", text);
        assert_has(&site.log("kmeans t.csv"), &[warning, &format!("stored {records} records")]);
    }
    site.write("t.csv", people.replace("Total,1234,1128950.75\n", ""));
    assert!(!site.log("kmeans t.csv").contains("total"));
}
