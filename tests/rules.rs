//! Boosts, caps, pins, ranges, cursors, presets and lists in bulk.

use std::collections::{BTreeMap, BTreeSet};

use operators::random::Random;
use serde_json::{Value, json};

use crate::support::*;

fn scored(server: &Client, path: &str) -> Vec<(String, f64)> {
    let entry = |it: &Value| (it["id"].as_str().unwrap().into(), it["value"].as_f64().unwrap());
    server.json(path).as_array().unwrap().iter().map(entry).collect()
}

/// Each item's tags and price, made up from its id.
fn facts(id: &str) -> (Vec<String>, usize) {
    let mut random = Random::new(1).named(id);
    let mut tags = vec![
        format!("brand:{}", random.below(8) * random.below(2)),
        format!("shelf:{}", random.below(5)),
    ];
    tags.extend((random.below(4) == 0).then(|| "sale".into()));
    tags.extend((random.below(50) == 0).then(|| "rare".into()));
    (tags, random.below(1000))
}

fn describe(server: &Client) {
    let row = |id: &String| format!("{id},{},{}\n", facts(id).0.join("|"), facts(id).1);
    let rows = String::from_iter(server.ids("/item/allIDs").iter().map(row));
    server.add("/items", format!("id,tags,price\n{rows}"));
}

/// Seeded mixes of rules must give what sorting and filtering the whole plain list gives.
fn check_against_the_whole_list(server: &Client, list: &str, boosted: fn(f64, f64) -> f64) {
    let whole = scored(server, &format!("{list}?howMany=100000"));
    for seed in 0..60 {
        let (mut random, mut query) = (Random::new(seed), String::from("howMany=12"));
        let mut expected = whole.clone();
        let mut factors = Vec::new();
        for (tag, factor) in [("sale", 3.0), ("rare", 40.0), ("brand:0", 0.25)] {
            if random.below(2) == 0 {
                query += &format!("&boost={tag}:{factor}");
                factors.push((tag.to_owned(), factor));
            }
        }
        for (id, score) in &mut expected {
            let own = factors.iter().filter(|(tag, _)| facts(id).0.contains(tag));
            *score = boosted(*score, own.map(|it| it.1).product());
        }
        expected.sort_by(|a, b| b.1.total_cmp(&a.1));
        let prices = [0..=1000, 100..=600, 500..=520][random.below(3)].clone();
        query += &format!("&minValue=price:{}&maxValue=price:{}", prices.start(), prices.end());
        expected.retain(|(id, _)| prices.contains(&facts(id).1));
        let pins =
            Vec::from_iter((0..random.below(2)).map(|_| whole[random.below(whole.len())].clone()));
        pins.iter().for_each(|(id, _)| query += &format!("&pin={id}"));
        expected.retain(|(id, _)| pins.iter().all(|pin| pin.0 != *id));
        expected.splice(..0, pins.clone());
        let most = [1, 2, 99][random.below(3)];
        query += &format!("&atMost={most}:brand:");
        let mut counts = BTreeMap::<String, usize>::new();
        expected.retain(|(id, _)| {
            let count = counts.entry(facts(id).0.remove(0)).or_default();
            *count += 1;
            *count <= most
        });
        expected.truncate(12);

        let actual = scored(server, &format!("{list}?{query}"));
        let ids = |list: &[(String, f64)]| Vec::from_iter(list.iter().map(|it| it.0.clone()));
        assert_eq!(ids(&actual), ids(&expected), "{list}?{query}");
        let scores =
            |list: &[(String, f64)]| Vec::from_iter(list[pins.len()..].iter().map(|it| it.1));
        assert_close(&scores(&actual), &scores(&expected), 1e-6);
        assert!(actual.is_sorted_by(|a, b| a.1 >= b.1));
    }
}

#[test]
fn rules_of_als_equal_sorting_all_of_20000_items() {
    let site = Site::with(
        "m/model.pmml",
        r#"<PMML><Extension name="features" value="4"/><Extension name="implicit" value="true"/></PMML>"#,
    );
    let mut random = Random::new(1);
    let mut row = |id: String| format!("{}\n", json!((id, [0; 4].map(|_| random.normal() as f32))));
    site.write("m/X/part-0", row("u".into()));
    site.write("m/Y/part-0", String::from_iter((0..20_000).map(|n| row(format!("i{n}")))));
    site.run("models import m --dir d -D oryx.app=als");
    let server = site.serve("als");
    describe(&server);
    for list in ["/recommend/u", "/similarity/i7"] {
        check_against_the_whole_list(&server, list, |score, by| {
            if score < 0.0 { score / by } else { score * by }
        });
    }
}

#[test]
fn rules_of_recommend_equal_sorting_the_whole_list_and_multiply_odds() {
    let site = Site::with("e.csv", SHOP);
    let server = site.serve(&format!("recommend e.csv {STILL}"));
    describe(&server);
    let of_odds = |chance: f64, by: f64| {
        let odds = by * chance / (1.0 - chance);
        odds / (1.0 + odds)
    };
    check_against_the_whole_list(&server, "/recommend/c1", of_odds);
    check_against_the_whole_list(&server, "/together/tent", of_odds);
}

#[test]
fn every_list_takes_every_rule_and_a_bad_one_is_named() {
    each_recommender(|_, server, app| {
        server.add("/ingest", "c1,capo,1\nc1,easel,1\nc1,yeast,1\nc1,trowel,1");
        let document = server.json("/openapi.json");
        let takes_pins = |it: &Value| it["get"]["parameters"].to_string().contains(r#""pin""#);
        let lists = document["paths"].as_object().unwrap().iter().filter(|(_, it)| takes_pins(it));
        let lists = Vec::from_iter(lists.map(|(path, _)| path));
        assert_eq!(lists.len(), if app == "als" { 9 } else { 13 }, "{lists:?}");
        for path in lists {
            let items =
                if path.starts_with("/rank") { "capo/songbook/easel/eraser" } else { "tent" };
            let path = (path.replace("{user}", "c1").replace("{users}", "c1/c2"))
                .replace("{items}", items)
                .replace("{item}", "tent");
            let path = path.clone() + if path == "/search" { "?q=c&" } else { "?" };
            let list = server
                .ids(&format!("{path}pin=yeast&pin=stove&exclude=stove&atMost=1:&boost=guitar:9"));
            let tags = list.iter().flat_map(|id| {
                server.json(&format!("/item/{id}/meta"))["tags"].as_array().cloned()
            });
            let tags = Vec::from_iter(tags.flatten().map(|tag| tag.to_string()));
            assert!(
                list.len() == 2 && list[0] == "yeast"
                    || list.len() > 2 && list.contains(&"solar-charger".into()),
                "{path} {list:?}"
            );
            assert_eq!(BTreeSet::from_iter(&tags).len(), tags.len(), "{path} {list:?}");
            let bad = [
                "boost=sale",
                "boost=sale:0",
                "boost=sale:NaN",
                "atMost=brand:2",
                "atMost=0:a",
                "pin=",
                "cursor=x",
                "minValue=price",
                "preset=none",
            ];
            for rule in bad {
                let name = rule.split('=').next().unwrap();
                assert_has(&server.get(&format!("{path}{rule}")).expect(400), &[name]);
            }
        }
        for rule in ["explore=2", "rankBy=best", "excludeEvents=5"] {
            assert_has(
                &server.get(&format!("/recommend/c1?{rule}")).expect(400),
                &[rule.split('=').next().unwrap()],
            );
        }
        let warnings = server
            .get("/recommend/c1?pin=ghost&maxValue=nothing:1&boost=sael:2&atMost=1:brand:")
            .warnings();
        assert_has(&warnings, &["ghost", "sael", "facet", "nothing"]);
        server.add(
            "/items?columns=facet=Brand,tags=Kind",
            "id,Brand,Kind\ncapo,Reed,x\neasel,Reed,x",
        );
        assert_eq!(server.json("/item/capo/meta")["tags"], json!(["brand:Reed", "x"]));
        server.apply("PUT", "/item/yeast/meta", r#"{"hidden": true}"#);
        assert!(!server.ids("/recommend/c1?pin=yeast").contains(&"yeast".into()));
    });
}

#[test]
fn pages_by_cursor_repeat_and_skip_nothing_while_events_arrive() {
    each_recommender(|_, server, _| {
        let (mut seen, mut cursor) = (Vec::new(), String::new());
        let list = "/recommend/c1?considerKnownItems=true&pin=capo&atMost=3:&howMany=5";
        let all = server.ids("/recommend/c1?considerKnownItems=true&howMany=999");
        for page in 0.. {
            let response = server.get(&format!("{list}&cursor={cursor}"));
            let next =
                response.headers.get("x-gemsbok-next").map(|it| it.to_str().unwrap().to_owned());
            seen.extend(
                response.expect(200).lines().map(|line| line.split(',').next().unwrap().to_owned()),
            );
            let Some(next) = next else { break };
            cursor = next;
            server.add(&format!("/pref/c1/{}", all[all.len() - 1 - page]), "5");
        }
        assert_eq!(seen.len(), all.len());
        assert_eq!(BTreeSet::from_iter(seen), BTreeSet::from_iter(all));
    });
}

#[test]
fn what_was_bought_is_left_out_and_what_was_only_seen_is_not() {
    let site =
        Site::with("e.csv", format!("{SHOP}x,tent,Buy,1746000000,\nx,stove,view,1746000001,\n"));
    let server = site.serve(&format!("recommend e.csv {STILL}"));
    server.add("/ingest", "x,capo,view\nx,capo,buy\nx,easel,view");
    for _ in 0..2 {
        for list in ["/recommend/x?", "/similarity/matches?user=x&", "/mostPopularItems?user=x&"] {
            let ids = server.ids(&format!("{list}excludeEvents=buy&howMany=99"));
            let has = ["tent", "capo", "stove", "easel"].map(|id| ids.contains(&id.into()));
            assert_eq!(has, [false, false, true, true], "{list}");
        }
        server.build();
    }
    assert_has(&server.get("/recommend/x?excludeEvents=bye").warnings(), &["bye"]);
}

#[test]
fn a_preset_adds_its_rules_and_is_checked_when_it_is_stored() {
    each_recommender(|_, server, _| {
        let rules = "howMany=3&tag=gear&boost=coffee:5&pin=yeast";
        server.apply("PUT", "/presets/home", rules);
        assert_eq!(
            server.text("/recommend/c1?preset=home"),
            server.text(&format!("/recommend/c1?{rules}"))
        );
        assert_eq!(
            server.text("/recommend/c1?preset=home&howMany=5&tag=guitar"),
            server.text("/recommend/c1?howMany=5&tag=gear&tag=guitar&pin=yeast")
        );
        server.apply(
            "PUT",
            "/presets/home",
            r#"{"pin": ["capo"], "howMany": 2, "pin": "easel", "fallback": true}"#,
        );
        assert_eq!(server.ids("/recommend/nobody?preset=home"), ["capo", "easel"]);
        assert_eq!(
            server.json("/presets"),
            json!({ "home": { "pin": ["capo", "easel"], "howMany": "2", "fallback": "true" } })
        );
        assert_has(&server.get("/mostPopularItems?preset=home").warnings(), &["fallback"]);
        for (body, cause) in [
            ("bost=a:2", "boost"),
            ("boost=a", "boost"),
            ("howMany=x", "howMany"),
            ("user=c2", "user"),
            (r#"{"tag": {}}"#, "tag"),
        ] {
            assert_has(&server.request("PUT", "/presets/bad", &[], body).expect(400), &[cause]);
        }
        server.apply("DELETE", "/presets/home", "");
        server.get("/recommend/c1?preset=home").expect(400);
    });
}

#[test]
fn lists_in_bulk_equal_the_routes_with_their_rules() {
    each_recommender(|site, server, _| {
        server.apply("PUT", "/presets/mail", "pin=yeast");
        server.add("/user/c1/merge/c2", "");
        let rules = "boost=guitar:4&atMost=2:";
        for (option, route, kind, entry) in
            [("", "recommend", "user", "item"), ("--similar", "similarity", "item", "similar")]
        {
            let rows = site.run(&format!(
                "predict --dir d --top 4 --json --preset mail --rules {rules} {option}"
            ));
            let mut lists = BTreeMap::<String, Vec<(String, f64)>>::new();
            for row in rows.lines().map(|line| line.parse::<Value>().unwrap()) {
                let [id, item] = [kind, entry].map(|name| row[name].as_str().unwrap().to_owned());
                lists.entry(id).or_default().push((item, row["score"].as_f64().unwrap()));
            }
            assert!(lists.keys().eq(&BTreeSet::from_iter(server.ids(&format!("/{kind}/allIDs")))));
            for (id, list) in lists {
                assert_eq!(
                    list,
                    scored(server, &format!("/{route}/{id}?howMany=4&pin=yeast&{rules}"))
                );
            }
        }
        site.write("some.csv", "title,sku\nTent,tent\nNone,none\n");
        let output = site.attempt("predict some.csv --dir d --similar --top 1");
        assert!(
            output.out.starts_with("item,rank,similar,score,title\ntent,1,")
                && output.log.contains("line 3")
        );
        let output = site.attempt("predict some.csv --dir d --similar --rules tag=none");
        assert_has(&output.log, &["1 of 2 lists are empty"]);
        site.refuses("predict --dir d --rules boost=x", 2, "boost");
        site.refuses("predict --dir d --preset none", 2, "no preset");
    });
}
