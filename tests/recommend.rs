//! What `recommend` answers, and what it makes of its input. The sample is a made-up shop whose
//! customers get a hobby's gear in a usual order; `benches/shop.py` has its rules.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

pub const RECOMMEND: &str = "recommend e.csv --items p.csv -D oryx.batch.build-on-growth=false";

pub fn shop() -> Site {
    let site = Site::with("e.csv", SHOP);
    site.write("p.csv", PRODUCTS);
    site
}

#[test]
fn each_list_finds_the_structure_of_the_sample() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    let first = |path: &str| server.ids(path).remove(0);
    let orders = [
        ("tent/sleeping-bag", "camping-mat"),
        ("running-shoes/running-socks", "running-shorts"),
        ("coffee-press/coffee-grinder", "kitchen-scale"),
        ("folk-guitar/guitar-tuner", "capo"),
        ("mixing-bowl/loaf-tin", "dough-scraper"),
        ("trowel/garden-gloves", "watering-can"),
        ("bike-helmet/bike-lights", "bike-lock"),
        ("sketchbook/pencil-set", "ink-pens"),
    ];
    // A quarter of the customers skip a step, and each hobby has only about 20.
    let firsts = orders.map(|(gear, _)| first(&format!("/recommendToAnonymous/{gear}?tag=gear")));
    let right = firsts.iter().zip(orders).filter(|(first, (_, usual))| first == usual).count();
    assert!(right >= 6, "{firsts:?}");
    assert_eq!(first("/together/coffee-beans"), "coffee-filters");
    assert_eq!(first("/together/bread-flour"), "yeast");
    assert_eq!(first("/trending"), "solar-charger");
    assert!(first("/similarity/bike-lock").starts_with("bike-"));

    // The last item of the context counts most.
    let is_camping =
        |path: &str| server.json(&format!("{path}?details=true"))[0]["tags"][0] == "camping";
    assert!(is_camping("/recommendToAnonymous/folk-guitar/tent"));
    assert!(!is_camping("/recommendToAnonymous/tent/folk-guitar"));

    let days = (1..=6).map(|day| format!("regular,coffee-beans,buy,2025-04-{day}0T09:00:00Z\n"));
    let days = String::from_iter(days.take(3));
    server.add(
        "/ingest",
        format!("regular,tent,buy,2025-04-01\n{days}regular,capo,dislike,2025-04-02"),
    );
    assert_eq!(server.ids("/again/regular"), ["coffee-beans", "tent"]);
    assert!(!server.ids("/recommend/regular?howMany=99").contains(&"tent".into()));
    let with_known = server.ids("/recommend/regular?howMany=99&considerKnownItems=true");
    assert!(
        with_known[..10].contains(&"coffee-beans".into()) && !with_known.contains(&"capo".into())
    );

    let explained = server.json("/recommendToAnonymous/tent/folk-guitar/guitar-tuner?explain=true");
    assert!(explained[0]["because"].as_str().unwrap().contains("guitar"), "{explained}");
    assert_ne!(explained[0]["source"], "trends");
    let stranger = server.json("/recommend/stranger?fallback=true&explain=true");
    assert_eq!((&stranger[0]["source"], &stranger[0]["because"]), (&json!("trends"), &Value::Null));
    assert_eq!(server.json("/again/regular?explain=true")[0]["source"], "repeats");
}

#[test]
fn it_has_every_route_and_parameter_of_als() {
    let routes = |server: Server| {
        let document = server.json("/openapi.json");
        let mut routes = BTreeSet::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, route) in methods.as_object().unwrap() {
                let names =
                    route["parameters"].as_array().into_iter().flatten().map(|it| &it["name"]);
                routes
                    .extend(names.chain([&Value::Null]).map(|it| format!("{method} {path} {it}")));
            }
        }
        routes
    };
    let (site, other) = (shop(), Site::with("r.csv", RATINGS));
    let server = site.serve(RECOMMEND);
    let count = |path: &str| server.json(path).as_array().unwrap().len();
    let own = server.ids("/knownItems/c1");
    for (path, expected) in [
        ("/recommendToMany/c1/c2", 10),
        ("/recommendWithContext/c1/tent=buy?howMany=3&offset=2", 3),
        ("/because/c1/tent?howMany=99", own.len()),
        ("/mostSurprising/c1?howMany=99", own.len()),
        ("/mostActiveUsers", 10),
        ("/user/allIDs", 120),
        ("/item/allIDs", PRODUCTS.lines().count() - 1),
        ("/popularRepresentativeItems", 64),
    ] {
        assert_eq!(count(path), expected, "{path}");
    }
    let alike = numbers(&server.json("/similarityToItem/tent/tent/stove/capo/nothing"));
    assert!(alike[0] == 1.0 && alike[1] > alike[2] && alike[3] == 0.0, "{alike:?}");
    let best = server.ids("/recommend/c1?howMany=30");
    let chances = numbers(&server.json(&format!("/estimate/c1/{}/{}/nothing", best[0], best[29])));
    assert!(chances[0] > chances[1] && chances[1] > 0.0 && chances[2] == 0.0, "{chances:?}");
    let chance =
        |item| server.json(&format!("/estimateForAnonymous/{item}/tent")).as_f64().unwrap();
    assert!(chance("sleeping-bag") > chance("capo"));
    for (path, status) in [
        ("/recommend/nobody", 404),
        ("/again/nobody", 404),
        ("/rank/nobody/tent", 404),
        ("/similarity/nothing", 404),
        ("/together/nothing", 400),
        ("/recommendToAnonymous/tent=1e99", 400),
        ("/trending?howMany=0", 400),
    ] {
        server.get(path).expect(status);
    }
    let missing = &routes(other.serve("als r.csv")) - &routes(server);
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn filters_keep_the_order_and_lists_stay_full() {
    let site = shop();
    let rare = |n: usize| if n % 1000 == 7 { "|rare" } else { "" };
    let filler = (0..3000).map(|n| format!("f{n},Filler {n},filler{}\n", rare(n)));
    site.write("p.csv", PRODUCTS.to_owned() + &String::from_iter(filler));
    let server = site.serve(RECOMMEND);
    let known = server.ids("/knownItems/c1").len();
    let all = server.ids("/recommend/c1?howMany=5000");
    assert_eq!(BTreeSet::from_iter(&all).len(), 3000 + PRODUCTS.lines().count() - 1 - known);
    assert_eq!(all.len(), BTreeSet::from_iter(&all).len());
    assert_eq!(server.ids("/recommend/c1?offset=1000&howMany=20"), all[1000..1020]);
    assert_eq!(server.ids(&format!("/recommend/c1?exclude={}", all[0])), all[1..11]);
    for list in ["/recommend/c1", "/together/tent", "/similarity/tent", "/trending"] {
        let found = BTreeSet::from_iter(server.ids(&format!("{list}?tag=filler&tag=rare")));
        assert_eq!(found, ["f7", "f1007", "f2007"].map(String::from).into(), "{list}");
        assert!(server.ids(&format!("{list}?tag=absent")).is_empty());
        let best = server.ids(list).remove(0);
        server.apply("PUT", &format!("/item/{best}/meta"), r#"{"hidden": true}"#);
        let rest = server.ids(list);
        assert!(rest.len() == 10 && !rest.contains(&best), "{list}");
    }

    // An item with no events is found by its words and tags alone.
    server.add("/items", "id,title,tags\nu-lock,Heavy bike lock,cycling|gear");
    assert_eq!(server.ids("/similarity/u-lock")[0], "bike-lock");
    assert!(server.ids("/similarity/bike-lock").contains(&"u-lock".into()));
}

#[test]
fn given_items_come_back_in_the_users_order() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    server.add("/ingest", "new,trowel,dislike\nnew,folk-guitar\nnew,guitar-tuner");
    let expected = ["capo", "yeast", "nothing", "trowel"];
    assert_eq!(server.ids("/rank/new/nothing/yeast/trowel/capo/yeast"), expected);
    for body in ["nothing\r\nyeast\n\ntrowel\ncapo\n", r#"["nothing", "yeast", "trowel", "capo"]"#]
    {
        let lines = server.post("/rank/new", body).expect(200);
        assert_eq!(Vec::from_iter(lines.lines().filter_map(|it| it.split(',').next())), expected);
    }
    assert_eq!(server.ids("/rank/new/nothing/yeast/capo?tag=baking"), ["yeast"]);
    assert_eq!(server.ids("/rank/stranger/easel/solar-charger?fallback=true")[0], "solar-charger");
    server.post("/rank/new", r#"{"ids": []}"#).expect(400);
    server.post("/rank/new", String::from_iter((0..10_001).map(|n| format!("{n}\n")))).expect(413);
}

#[test]
fn a_new_weight_covers_the_past_and_doubtful_rows_draw_warnings() {
    let rows = (0..9).map(|n| format!("u{n},a,view\nu{n},b,Zoom\n"));
    let site = Site::with("e.csv", String::from_iter(rows) + "u9,b,zoom\nu0,gone,1\nu0,gone,\n");
    let first = site.attempt("recommend e.csv --dir d").log;
    assert!(first.contains("[\"Zoom\", \"zoom\"]") && first.contains("1 of the rows"), "{first}");
    assert_eq!(site.serve("recommend").ids("/mostPopularItems"), ["b", "a"]);
    let server = site.serve("recommend -D oryx.recommend.event-weights.zoom=-1");
    until("the model is rebuilt", || (server.ids("/mostPopularItems") == ["a"]).then_some(()));

    site.write("t.csv", "u1,a,1700000000\nu2,a,1700000001\n");
    assert!(site.attempt("recommend t.csv").log.contains("look like times"));
    site.write("t.csv", "user,item,rating\nu1,a,4 stars\n");
    site.refuses("recommend t.csv", 3, "4 stars");
    site.write("t.csv", "user,item,rating\nu1,a,4\nuser,item,rating\n");
    site.refuses("recommend t.csv", 3, "repeats the header");
    site.refuses("recommend t.csv -D oryx.recommend.sources=[magic]", 2, "transitions");
}

#[test]
fn no_row_or_column_is_lost_in_silence() {
    let site = Site::with("e.csv", "ann,tent,order\nbob,stove,view\nbob,mat,dislike\n");
    let server = site.serve("recommend e.csv");
    assert_eq!([server.ids("/again/ann"), server.ids("/again/bob")], [["tent"], ["stove"]]);
    let rows = "cy,tent,1,dislike,2024-01-01\ncy,stove,1,buy,2024-01-02";
    let file = format!("user_id,product_id,quantity,event_type,order_date\n{rows}");
    let warning = &server.post("/ingest?wait=true", file).headers["x-gemsbok-warning"];
    let warning = format!("{warning:?}");
    assert!(warning.contains("quantity") && !warning.contains("order_date"), "{warning}");
    assert_eq!(server.ids("/again/cy"), ["stove"]);
}

#[test]
fn a_basket_is_an_id_or_else_a_time() {
    // Each user gets a fork with the knife, and a spoon in between on another order.
    let file = |header: &str, row: &dyn Fn(usize, &str, usize, usize) -> String| {
        let events = [("knife", 1, 1), ("spoon", 2, 2), ("fork", 1, 3)];
        let rows = (0..9).flat_map(|n| events.map(|(item, order, step)| row(n, item, order, step)));
        format!("{header}\n{}", Vec::from_iter(rows).join("\n"))
    };
    let first = |text: String| {
        Site::with("e.csv", text).serve("recommend e.csv").ids("/together/knife").remove(0)
    };
    let by_id = |n, item: &str, order, step| format!("o{n}-{order},{item},u{n},{step}");
    assert_eq!(first(file("Order ID,SKU,Customer,Time", &by_id)), "fork");
    let by_time = |n, item: &str, order, _| format!("u{n},{item},{order}");
    assert_eq!(first(file("user,item,time", &by_time)), "fork");
}

#[test]
fn a_handful_of_events_is_enough() {
    let fifty = Vec::from_iter(SHOP.lines().take(51)).join("\n");
    for (text, users) in [("u,only", 1), ("u,a,dislike\nu,b,0", 1), (&fifty, 25)] {
        let result = Site::with("e.csv", text).json("recommend e.csv");
        assert!(result["users"].as_u64().unwrap().abs_diff(users) < users, "{result}");
    }
    let site = Site::with("e.csv", "ann,tent\nann,stove\nbob,tent\nbob,stove\ncy,tent\ndi,capo");
    assert_eq!(site.serve("recommend e.csv").ids("/recommend/cy"), ["stove", "capo"]);
}

#[test]
fn the_folder_of_als_is_brought_over_once_with_its_catalogue_and_without_the_erased() {
    let site =
        Site::with("r.csv", "ann,tent\nann,stove\nbob,tent\nbob,stove\ncy,tent\nerased,capo");
    site.write("p.csv", "id,title,tags\nstove,Gas stove,camping");
    let old = site.start("als r.csv --items p.csv --serve", "old").ready();
    old.add("/pref/cy/boots", "2");
    old.apply("DELETE", "/pref/bob/stove", "");
    old.apply("DELETE", "/user/erased", "");
    for _ in 0..2 {
        let server = site.serve("recommend old");
        assert_eq!(server.ids("/user/allIDs"), ["ann", "bob", "cy"]);
        assert_eq!(server.ids("/knownItems/bob"), ["tent"]);
        assert_eq!(server.ids("/knownItems/cy"), ["boots", "tent"]);
        assert_eq!(server.json("/recommend/cy?details=true")[0]["title"], "Gas stove");
        assert_eq!(server.status()["records"], 7);
    }
    site.refuses("kmeans old", 2, "cannot take over");
}
