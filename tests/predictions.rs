//! Scores, weights, probabilities and reasons, for every app that predicts a column.

use operators::random::Random;
use serde_json::{Value, json};

use crate::support::*;

/// Each app's command with small settings, and what its reasons for a class add up to.
const APPS: &[(&str, &str)] = &[
    ("rdf -D oryx.rdf.num-trees=5", "probability"),
    (
        "boost -D oryx.boost={rounds=8,hyperparams{leaves=6,learning-rate=0.4,row-fraction=1}}",
        "log-odds",
    ),
];

const HEADER: &str = "x,colour,w,day,y\n";
const ROLES: &str = "--target y --weight w --time day";

#[derive(Clone)]
struct Case {
    weight: f64,
    day: usize,
    target: String,
    line: String,
}

/// Rows whose days are out of order, but rise from one hundred of rows to the next.
fn cases(rows: std::ops::Range<usize>, target: impl Fn(f64) -> String) -> Vec<Case> {
    let case = |row: usize| {
        let mut random = Random::new(3).at(row as u64);
        let (x, colour, weight) = (random.below(30), random.below(3), 1 + random.below(4));
        let target = target(x as f64 / 10.0 + f64::from(colour == 1) + 2.0 * random.unit());
        let day = row / 100 * 100 + row * 37 % 100;
        let line = format!("{x},{},{weight},{day},{target}\n", ["red", "green", "blue"][colour]);
        Case { weight: weight as f64, day, target, line }
    };
    rows.map(case).collect()
}

fn grade(level: f64) -> String {
    ["a", "b", "c"][usize::from(level > 2.2) + usize::from(level > 3.3)].into()
}

fn amount(level: f64) -> String {
    format!("{level:.2}")
}

fn text(cases: &[Case]) -> String {
    cases.iter().fold(HEADER.to_owned(), |text, case| text + &case.line)
}

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn evaluation(site: &Site, dir: &str) -> Value {
    let models = site.json(&format!("models list --dir {dir}"));
    let latest = models.as_array().unwrap().iter().max_by_key(|it| it["id"].as_u64());
    latest.unwrap()["evaluation"].clone()
}

fn mean(cases: &[Case], of: impl Fn(usize) -> f64) -> f64 {
    let sum: f64 = cases.iter().enumerate().map(|(at, case)| case.weight * of(at)).sum();
    sum / cases.iter().map(|case| case.weight).sum::<f64>()
}

/// Over all pairs of a row of `class` and another.
fn auc(cases: &[Case], answers: &[Value], class: &str) -> f64 {
    let pairs = |count: &dyn Fn(f64, f64) -> f64| {
        mean(cases, |own| {
            mean(cases, |other| match cases[own].target == class && cases[other].target != class {
                true => count(number(&answers[own][class]), number(&answers[other][class])),
                false => 0.0,
            })
        })
    };
    pairs(&|own, other| f64::from(own > other) + 0.5 * f64::from(own == other)) / pairs(&|_, _| 1.0)
}

#[track_caller]
fn assert_class_figures(figures: &Value, cases: &[Case], answers: &[Value]) {
    let due = [
        mean(cases, |at| f64::from(answers[at]["prediction"] == cases[at].target)),
        mean(cases, |at| -number(&answers[at][&cases[at].target]).max(1e-6).ln()),
        ["a", "b", "c"].map(|class| auc(cases, answers, class)).iter().sum::<f64>() / 3.0,
    ];
    assert_close(&["accuracy", "log_loss", "auc"].map(|name| number(&figures[name])), &due, 1e-9);
}

#[track_caller]
fn assert_errors(figures: &Value, cases: &[Case], estimate: impl Fn(usize) -> f64) {
    let actual = |at: usize| cases[at].target.parse::<f64>().unwrap();
    let (squared, centre) =
        (mean(cases, |at| (actual(at) - estimate(at)).powi(2)), mean(cases, actual));
    let r2 = 1.0 - squared / mean(cases, |at| (actual(at) - centre).powi(2));
    let due = [squared.sqrt(), mean(cases, |at| (actual(at) - estimate(at)).abs()), r2];
    assert_close(&["rmse", "mae", "r2"].map(|name| number(&figures[name])), &due, 1e-9);
}

/// Scores 400 rows, of which the last 100 are the latest, and predicts those from the others alone.
fn scored_and_predicted(app: &str, all: &[Case], options: &str) -> (Value, Vec<Value>) {
    let site = Site::with("all.csv", text(all));
    site.write("early.csv", text(&all[..300]));
    site.write("late.csv", text(&all[300..]));
    site.run(&format!("{app} all.csv {ROLES} --dir all -w 3 -D oryx.ml.eval.test-fraction=0.25"));
    site.run(&format!("{app} early.csv {ROLES} --dir early -w 1 {UNSCORED}"));
    (
        evaluation(&site, "all"),
        objects(&site.run(&format!("predict late.csv --dir early --json {options}"))),
    )
}

#[test]
fn scores_of_classes_equal_a_plain_recomputation_on_the_latest_rows() {
    for (app, _) in APPS {
        let all = cases(0..400, grade);
        let ((early, late), (scores, answers)) =
            (all.split_at(300), scored_and_predicted(app, &all, "--probabilities"));
        assert_class_figures(&scores, late, &answers);
        assert!(scores["score"] == scores["accuracy"] && scores["note"].is_null(), "{scores}");
        let mut blind = json!({ "prediction": "a" });
        for class in ["a", "b", "c"] {
            let is_given = |at: usize| f64::from(answers[at]["prediction"] == class);
            let has_it = |at: usize| f64::from(late[at].target == class);
            let right = mean(late, |at| is_given(at) * has_it(at));
            let due = [
                right / mean(late, is_given),
                right / mean(late, has_it),
                auc(late, &answers, class),
            ];
            let found =
                ["precision", "recall", "auc"].map(|it| number(&scores["classes"][class][it]));
            assert_close(&found, &due, 1e-9);
            let hits: f64 = (0..late.len()).map(|at| is_given(at) * has_it(at)).sum();
            assert_eq!(number(&scores["confusion"][class][class]), hits);
            blind[class] = mean(early, |at| f64::from(early[at].target == class)).into();
            if number(&blind[class]) > number(&blind[blind["prediction"].as_str().unwrap()]) {
                blind["prediction"] = class.into();
            }
        }
        assert_class_figures(&scores["baseline"], late, &vec![blind; late.len()]);
    }
}

#[test]
fn scores_of_numbers_equal_a_plain_recomputation_on_the_latest_rows() {
    for (app, _) in APPS {
        let all = cases(0..400, amount);
        let ((early, late), (scores, answers)) =
            (all.split_at(300), scored_and_predicted(app, &all, ""));
        assert_errors(&scores, late, |at| number(&answers[at]["prediction"]));
        let centre = mean(early, |at| early[at].target.parse().unwrap());
        assert_errors(&scores["baseline"], late, |_| centre);
    }
}

#[test]
fn the_served_generation_is_scored_on_the_latest_new_rows() {
    for (app, _) in APPS {
        // The new rows are older than the served ones, and bring a category that sorts first.
        let mut fresh = cases(0..100, grade);
        fresh.iter_mut().step_by(9).for_each(|it| it.line = it.line.replace("red", "amber"));
        let latest = Vec::from_iter(fresh.iter().filter(|it| it.day >= 60).cloned());
        let site = Site::with("old.csv", text(&cases(100..300, grade)));
        site.write("fresh.csv", text(&fresh));
        site.write("latest.csv", text(&latest));
        site.run(&format!("{app} old.csv {ROLES} --dir d -D oryx.ml.eval.test-fraction=0.4"));
        let answers = objects(&site.run("predict latest.csv --dir d --probabilities --json"));
        let report =
            site.run(&format!("{app} fresh.csv --dir d -D oryx.ml.eval.test-fraction=0.4"));
        assert!(report.contains("served") && report.contains("baseline"), "{report}");
        assert_class_figures(&evaluation(&site, "d")["served"], &latest, &answers);
    }
}

/// Rows that look alike, of which one in ten is a fraud. In all, the frauds weigh three times the others.
fn frauds() -> Site {
    Site::with(
        "t.csv",
        format!("x,w,y\n{}", ("1,27,fraud\n".to_owned() + &"1,1,ok\n".repeat(9)).repeat(30)),
    )
}

#[test]
fn weights_of_rows_and_of_classes_move_the_probabilities() {
    for (app, _) in APPS {
        let (site, name) = (frauds(), app.split(' ').next().unwrap());
        let classes = format!("-D oryx.{name}.class-weights");
        for (dir, (options, due)) in [
            ("--ignore w".to_owned(), 0.1),
            ("--weight w".into(), 0.75),
            (format!("--ignore w {classes}=balanced"), 0.5),
            (format!("--weight w {classes}.ok=2"), 0.6),
        ]
        .into_iter()
        .enumerate()
        {
            site.run(&format!("{app} t.csv --target y {options} {UNSCORED} --dir d{dir}"));
            let answers =
                objects(&site.run(&format!("predict t.csv --probabilities --json --dir d{dir}")));
            assert_close(&[number(&answers[0]["fraud"])], &[due], 0.02);
        }
        let log = site.attempt(&format!("{app} t.csv --target y {classes}.frod=2")).log;
        assert!(log.contains("names \"frod\"") && log.contains("\"fraud\", \"ok\""), "{log}");
        site.refuses(&format!("{app} t.csv --target y {classes}=even"), 2, "must be balanced, or");
        site.refuses(&format!("{app} t.csv --target y {classes}.ok=0"), 2, "must be from 1e-9");
        site.refuses(
            &format!("{app} t.csv --target w {classes}=balanced"),
            2,
            "the target is a number",
        );
    }
}

#[test]
fn a_live_row_counts_by_its_own_weight_times_that_of_its_class() {
    for (app, _) in APPS {
        let (site, name) = (frauds(), app.split(' ').next().unwrap());
        let options =
            format!("--target y --weight w -D oryx.{name}.class-weights.ok=3 {UNSCORED} {STILL}");
        let server = site.serve(&format!("{app} t.csv {options}"));
        let fraud = || number(&server.json("/classificationDistribution/1,,")[0]["value"]);
        server.add("/train", "1,0,ok\n1,300,fraud\n1,100,ok\n");
        assert_close(&[fraud()], &[0.5], 1e-6);
        server.add("/train/1,5000,fraud", "");
        assert!(fraud() > 0.505, "{}", fraud());
    }
}

#[test]
fn a_rare_class_is_named_and_log_loss_chooses() {
    let rare = |level: f64| if level > 4.1 { "yes" } else { "no" }.to_owned();
    let site = Site::with("t.csv", text(&cases(0..500, rare)));
    for (app, _) in APPS {
        let output = site.attempt(&format!("{app} t.csv {ROLES}"));
        assert!(output.log.contains("class \"yes\" is rare"), "{}", output.log);
    }
    let search = "-D oryx.rdf.num-trees=1 -D oryx.rdf.hyperparams.max-depth=[1,2,3,4,6,20] \
        -D oryx.ml.eval.candidates=6 -D oryx.ml.eval.hyperparam-search=grid -D oryx.ml.eval.test-fraction=0.3";
    let report = site.json(&format!("rdf t.csv {ROLES} {search}"));
    let candidates = report["candidates"].as_array().unwrap();
    let loss = |it: &&Value| number(&it["scores"]["log_loss"]);
    let best = candidates.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap();
    assert!(
        best["chosen"] == true && best["scores"]["score"] == best["scores"]["accuracy"],
        "{report}"
    );
}

fn post_json(server: &Server, path: &str, body: &str) -> Vec<Value> {
    let response = server.request("POST", path, &[("accept", "application/json")], body);
    serde_json::from_str(&response.expect(200)).unwrap()
}

fn total(reason: &Value) -> f64 {
    let parts = reason["contributions"].as_object().unwrap().values();
    number(&reason["base"]) + parts.map(number).sum::<f64>()
}

#[test]
fn probabilities_and_reasons_agree_in_every_form_and_follow_live_rows() {
    let two = |level: f64| if level > 2.8 { "\"a, b\"" } else { "prediction" }.to_owned();
    for (app, scale) in APPS {
        let site = Site::with("t.csv", text(&cases(0..300, two)));
        let rows = "3,red,,,\n25,,,,\n,purple,,,\n";
        site.write("q.csv", rows);
        let server = site.serve(&format!("{app} t.csv {ROLES} {UNSCORED} {STILL}"));
        let before = server.json("/explain/3,red,,,");
        server.add("/train", "3,red,4,900,\"a, b\"\n".repeat(5));
        assert_ne!(server.json("/explain/3,red,,,")["value"], before["value"]);

        let table = server.post("/predict?probabilities=true", rows).expect(200);
        assert!(table.starts_with("prediction,\"a, b\",prediction_2\n"), "{table}");
        assert_eq!(site.run("predict q.csv --dir d --probabilities"), table);
        let log = site.attempt("predict q.csv --dir d").log;
        assert!(log.contains("not seen count as missing: 1 in \"colour\"\n"), "{log}");
        assert_eq!(
            site.run("predict q.csv --dir d --explain"),
            server.post("/explain", rows).expect(200)
        );
        let answers = post_json(&server, "/predict?probabilities=true", rows);
        for (answer, reason) in
            answers.iter().zip(post_json(&server, "/explain?class=a,%20b", rows))
        {
            let chance = number(&answer["a, b"]);
            let due = if *scale == "probability" { chance } else { (chance / (1.0 - chance)).ln() };
            assert_close(&[total(&reason), number(&reason["value"])], &[due, due], 1e-9);
            assert!(reason["scale"] == *scale && reason["prediction"] == answer["prediction"]);
        }
        let reason = server.json("/explain/29,red,,,");
        assert!(
            reason["class"] == "a, b" && number(&reason["contributions"]["x"]) > 0.1,
            "{reason}"
        );
        assert!(
            server.get("/explain/3,red,,,?class=c").expect(400).contains("none of the model's 2")
        );
        assert!(server.post("/explain", "3,red,,,\nx,,,,\n").expect(400).contains("line 2"));
    }
}

#[test]
fn classes_and_columns_stay_text_in_a_spreadsheet() {
    let site = Site::with("t.csv", format!("@x,y\n{}", "1,=a()\n2,-1\n".repeat(20)));
    let server = site.serve(&format!("{} t.csv --target y --categorical y {UNSCORED}", APPS[0].0));
    let table = server.post("/predict?probabilities=true", "1,").expect(200);
    assert_eq!(table, "prediction,-1,'=a()\n'=a(),0.0,1.0\n");
    assert!(server.text("/explain/1,").contains(",base,'@x\n'=a(),'=a(),"));
}

#[test]
fn a_number_has_reasons_and_importances_but_no_probabilities() {
    for (app, _) in APPS {
        let site = Site::with("t.csv", text(&cases(0..300, amount)));
        let server = site.serve(&format!("{app} t.csv --target y --ignore day {UNSCORED}"));
        let reason = server.json("/explain/28,green,2,,");
        assert_close(
            &[total(&reason)],
            &[server.text("/predict/28,green,2,,").parse().unwrap()],
            1e-9,
        );
        let parts = ["x", "colour", "w"].map(|name| number(&reason["contributions"][name]));
        assert!(parts[0] > 0.7 && parts[1] > 0.2 && parts[2].abs() < parts[0] / 2.0, "{reason}");

        let (ranked, by_use) = (server.json("/importances"), server.json("/feature/importance"));
        assert!(ranked[0]["column"] == "x" && ranked[0]["use"] == by_use[0], "{ranked}");
        assert_close(&[(0..3).map(|at| number(&ranked[at]["gain"])).sum()], &[1.0], 1e-9);
        assert!(server.text("/importances").starts_with("column,gain,use\nx,0."));

        assert!(
            server
                .post("/predict?probabilities=true", "1,red,1,,")
                .expect(400)
                .contains("a number")
        );
        server.get("/explain/1,red,1,,?class=a").expect(400);
        let refusal = site.attempt("predict t.csv --dir d --probabilities");
        assert!(refusal.code != Some(0) && refusal.log.contains("no classes"), "{}", refusal.log);
        let refusal = site.attempt("predict t.csv --dir d --percentile");
        assert!(refusal.code != Some(0) && refusal.log.contains("--percentile"), "{}", refusal.log);
    }
}
