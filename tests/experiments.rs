//! Experiments, and new generations that start on a share of the users.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

fn header(server: &Client, path: &str, name: &str) -> Option<String> {
    server.get(path).headers.get(format!("x-gemsbok-{name}")).map(|it| it.to_str().unwrap().into())
}

/// Shows each of some visitors a list, and returns them by arm, each with the list's first item.
fn visit(
    server: &Client,
    visitors: std::ops::Range<u32>,
) -> BTreeMap<String, Vec<(String, String)>> {
    let mut arms = BTreeMap::<_, Vec<_>>::new();
    for user in visitors.map(|number| format!("v{number}")) {
        let response = server.get(&format!("/recommend/{user}?fallback=true&howMany=2"));
        let arm = response.headers["x-gemsbok-arm"].to_str().unwrap().to_owned();
        arms.entry(arm)
            .or_default()
            .push((user, response.expect(200).split(',').next().unwrap().into()));
    }
    arms
}

fn buy(server: &Client, visitors: &[(String, String)]) {
    server.add(
        "/ingest",
        String::from_iter(visitors.iter().map(|(user, item)| format!("{user},{item},buy\n"))),
    );
}

#[test]
fn an_experiment_credits_later_events_decides_and_survives_sigkill_and_a_backup() {
    for app in ["recommend", "als"] {
        let site = Site::with("e.csv", SHOP);
        let server = site.serve(&format!("{app} e.csv {STILL}"));
        server.apply("PUT", "/presets/yeast", "pin=yeast");
        let design = json!({ "goal": "buy", "arms": [{ "name": "popular", "source": "popular" }, { "name": "pinned", "preset": "yeast" }] });
        server.apply("PUT", "/admin/experiments/home", design.to_string());
        server.apply("PUT", "/presets/yeast", "pin=capo");
        server.add("/ingest", String::from_iter((0..200).map(|it| format!("v{it},easel,buy\n"))));
        let arms = visit(&server, 0..200);
        let (control, pinned) = (&arms["popular"], &arms["pinned"]);
        assert!(
            pinned.iter().all(|(_, first)| first == "yeast")
                && control.iter().all(|it| it.1 == control[0].1)
        );
        assert_eq!(header(&server, "/similarity/tent?user=v1", "arm"), None);
        let early = server.json("/admin/experiments/home");
        assert!(early["decided"] == false && early["arms"][1]["converted"] == 0, "{early}");

        buy(&server, &pinned[..60]);
        buy(&server, &pinned[..10]);
        buy(&server, &control[..5]);
        server.add(
            "/ingest",
            format!(
                "{},trowel,buy\n{},trowel,view\nnever-shown,trowel,buy",
                control[5].0, control[6].0
            ),
        );
        server.add(&format!("/user/account/merge/{}", control[7].0), "");
        server.add("/ingest", "account,trowel,buy");
        let report = server.json("/admin/experiments/home");
        let counts = |arm: &Value| {
            ["users", "converted", "converted_on_shown"]
                .map(|it| arm[it].as_u64().unwrap() as usize)
        };
        assert_eq!(
            [0, 1].map(|at| counts(&report["arms"][at])),
            [[control.len(), 7, 5], [pinned.len(), 60, 60]]
        );
        let lift = 60.0 / pinned.len() as f64 / (7.0 / control.len() as f64) - 1.0;
        let interval = numbers(&report["arms"][1]["lift_interval"]);
        assert_close(&[report["arms"][1]["lift"].as_f64().unwrap()], &[lift], 1e-9);
        assert!(
            0.0 < interval[0]
                && interval[0] < lift
                && lift < interval[1]
                && report["warnings"] == json!([])
        );
        assert_has(
            &site.run("experiments report --dir d"),
            &["Decided: pinned converts better than popular"],
        );
        assert_has(
            &site.run("experiments shown home --dir d"),
            &[&format!("\n{},pinned,yeast,20", pinned[0].0)],
        );

        drop(server);
        let server = site.serve(&format!("{app} {STILL}"));
        assert_eq!(server.json("/admin/experiments/home"), report);
        assert_eq!(
            header(&server, &format!("/recommend/{}", pinned[99 % pinned.len()].0), "arm").unwrap(),
            "pinned"
        );
        site.checkpoint(&server);
        site.run("backup copy --dir d");
        assert_eq!(site.json("experiments report home --dir copy"), report);
        assert_eq!(
            site.start(&format!("{app} --serve"), "copy")
                .ready()
                .ids("/similarity/tent?preset=yeast")[0],
            "capo"
        );

        server.add("/admin/experiments/home/stop", "");
        buy(&server, control);
        assert_eq!(header(&server, "/recommend/v1", "arm"), None);
        assert_eq!(server.json("/admin/experiments/home")["arms"], report["arms"]);
        site.run("experiments delete home --dir d");
        server.get("/admin/experiments/home").expect(404);
    }
}

#[test]
fn a_wrong_experiment_is_refused_by_name_and_an_uneven_split_decides_nothing() {
    let site = Site::with("e.csv", SHOP);
    let server = site.serve(&format!("recommend e.csv {STILL}"));
    let design = |arm: Value| json!({ "arms": [{ "name": "a" }, arm] });
    let start = |name: &str, design: &Value| {
        server.request("PUT", &format!("/admin/experiments/{name}"), &[], design.to_string())
    };
    for (field, value) in [
        ("source", json!("best")),
        ("preset", json!("none")),
        ("generation", json!(9)),
        ("share", json!(2)),
        ("shares", json!(2)),
    ] {
        assert_has(
            &start("e", &design(json!({ "name": "b", field: value }))).expect(400),
            &[field],
        );
    }
    assert_has(
        &start("e", &json!({ "goal": "", "arms": [{ "name": "a" }, { "name": "b" }] })).expect(400),
        &["goal"],
    );
    let right = design(json!({ "name": "b", "source": "transitions" }));
    let statuses = ["e", "e", "other", "a%0Ab"].map(|name| start(name, &right).status);
    assert_eq!(statuses, [204, 204, 409, 400]);

    // The same name deals users in the same way, so only those of one arm can be sent again.
    let arms = visit(&server, 0..200);
    let list = |rule| server.text(&format!("/recommend/{}?fallback=true&{rule}", arms["b"][0].0));
    assert_eq!(list("rankBy=popular"), list(""));
    server.apply("DELETE", "/admin/experiments/e", "");
    start("e", &right).expect(204);
    let again = [&arms["b"][..], &arms["a"][..5]].concat();
    again.iter().for_each(|(user, _)| _ = server.text(&format!("/recommend/{user}?fallback=true")));
    buy(&server, &arms["b"]);
    let report = server.json("/admin/experiments/e");
    assert!(
        report["decided"] == false && report["warnings"][0].as_str().unwrap().contains("uneven"),
        "{report}"
    );
}

#[test]
fn an_arm_on_a_kept_generation_answers_as_a_rollback_would_and_keeps_it_from_being_dropped() {
    for app in ["recommend", "als"] {
        let site = Site::with("e.csv", SHOP);
        let server =
            site.serve(&format!("{app} e.csv {STILL} -D oryx.batch.storage.max-generations=2"));
        server.add("/ingest", String::from_iter((1..40).map(|user| format!("c{user},banjo,5\n"))));
        server.build();
        let design = r#"{"arms": [{"name": "new"}, {"name": "old", "generation": 1}]}"#;
        server.apply("PUT", "/admin/experiments/e", design);
        let elsewhere = design.replacen('{', r#"{"routes": ["/search"], "#, 1);
        server.apply("PUT", "/admin/experiments/lasting", elsewhere);
        (0..2).for_each(|_| server.build());
        until("only the second is dropped", || {
            let kept = server.json("/admin/models");
            ([&kept[0]["id"], &kept[1]["id"]] == [1, 3]).then_some(())
        });
        let old = visit(&server, 0..20).remove("old").unwrap();
        let lists = Vec::from_iter(old.iter().map(|(user, _)| format!("/recommend/{user}")));
        server.apply("PUT", "/item/songbook/meta", r#"{"hidden": true}"#);
        for (user, _) in &old {
            server.add(&format!("/pref/{user}/capo"), "5");
            assert_eq!(header(&server, &format!("/recommend/{user}"), "generation").unwrap(), "1");
        }
        for path in ["/similarity/tent", "/recommend/nobody", "/admin/status"] {
            assert_eq!(header(&server, path, "generation").unwrap(), "4");
        }
        let answers = || Vec::from_iter(lists.iter().map(|list| server.text(list)));
        let in_the_arm = answers();
        server.add("/admin/experiments/e/stop", "");
        assert_ne!(answers(), in_the_arm);
        server.apply("DELETE", "/admin/experiments/e", "");
        server.apply("PUT", "/admin/experiments/e", design);
        server.add("/admin/models/rollback?id=1", "");
        server.add("/admin/experiments/e/stop", "");
        assert_eq!(answers(), in_the_arm);

        server.apply("DELETE", "/admin/experiments/e", "");
        server.apply("PUT", "/admin/experiments/e", design);
        server.request("DELETE", &format!("/user/{}", old[0].0), &[], "").expect(204);
        server.get(&lists[0]).expect(404);
        server.build();
        until("the purged copy answers", || header(&server, &lists[1], "arm"));
        server.get(&lists[0]).expect(404);
    }
}

#[test]
fn a_new_generation_starts_on_a_share_and_is_rolled_back_or_served_by_itself() {
    let site = Site::with("e.csv", SHOP);
    let command = format!("recommend {STILL} {UNSCORED} -D oryx.batch.canary.share=0.3");
    let server = site.serve(&format!("{command} e.csv"));
    let states = |server: &Server| {
        let all = server.json("/admin/models");
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["state"].as_str().unwrap()))
            .join(", ")
    };
    let await_states = |server: &Server, expected: &str| {
        until(expected, || (states(server) == expected).then_some(()))
    };
    let await_trial = |server: &Server, id: Option<u64>| {
        let name = id.map(|id| format!("generation-{id}"));
        until("the trial begins or ends", || {
            (header(server, "/recommend/c1", "experiment") == name).then_some(())
        });
    };
    server.build();
    await_trial(&server, Some(2));
    assert_eq!(states(&server), "served, waiting");
    let arms = visit(&server, 0..300);
    assert!((60..120).contains(&arms["new"].len()));
    let generations = ["served", "new"].map(|arm| {
        header(&server, &format!("/recommend/{}?fallback=true", arms[arm][0].0), "generation")
    });
    assert_eq!(generations.map(Option::unwrap), ["1", "2"]);
    server.post("/admin/experiments/generation-2/stop", "").expect(409);
    server.json("/admin/experiments");
    drop(server);

    let server = site.serve(&command);
    buy(&server, &arms["served"]);
    await_states(&server, "served, rolled back");
    await_trial(&server, None);
    ["rollback?id=1", "release"]
        .iter()
        .for_each(|it| server.add(&format!("/admin/models/{it}"), ""));
    assert_eq!(states(&server), "served, rolled back");
    server.build();
    await_trial(&server, Some(3));
    buy(&server, &visit(&server, 300..600)["new"]);
    await_states(&server, "kept, rolled back, served");

    server.build();
    await_trial(&server, Some(4));
    server.add("/admin/models/rollback", "");
    await_trial(&server, None);
    assert_eq!(states(&server), "kept, rolled back, held, kept");
    server.add("/admin/models/release", "");
    drop(server);
    let server = site.serve(&format!("{command} -D oryx.batch.canary.hours=0.0001"));
    server.build();
    await_states(&server, "kept, rolled back, kept, kept, served");
}
