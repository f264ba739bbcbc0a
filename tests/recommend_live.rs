//! What events do to `recommend` between builds, and what deleting them undoes.

use crate::recommend::{RECOMMEND, shop};
use crate::support::*;

/// Events of so many users, each of whom goes through `events`.
fn crowd(users: usize, events: &[&str]) -> String {
    let own = |user| events.iter().map(move |event| format!("visitor{user},{event}\n"));
    (0..users).flat_map(own).collect()
}

#[test]
fn a_first_click_changes_the_next_list() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    let response = server.get("/recommend/visitor?fallback=true");
    assert_eq!(response.headers["x-gemsbok-fallback"], "popular");
    assert!(!response.text().contains("guitar-tuner"));
    server.add("/pref/visitor/folk-guitar", "view");
    assert_eq!(server.ids("/recommend/visitor?tag=gear")[0], "guitar-tuner");
    server.apply("DELETE", "/pref/visitor/folk-guitar", "");
    server.get("/recommend/visitor").expect(404);
}

#[test]
fn a_new_item_trends_and_follows_until_its_events_are_deleted_or_erased() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    let lists = ["/trending", "/recommendToAnonymous/easel", "/together/easel"];
    let leads = || lists.map(|list| server.ids(list)[0] == "canvas");
    server.add("/ingest", crowd(40, &["easel,buy,,order", "canvas,buy,,order"]));
    assert!(server.ids("/trending")[..2].contains(&"canvas".into()));
    assert_eq!(leads()[1..], [true; 2]);
    server.add("/ingest", crowd(38, &["canvas,"]));
    (38..40).for_each(|user| server.apply("DELETE", &format!("/user/visitor{user}"), ""));
    let is_gone = || {
        let has =
            |list: &str| server.ids(&format!("{list}?howMany=999")).contains(&"canvas".into());
        !lists.iter().chain(&["/mostPopularItems"]).any(|list| has(list))
            && !server.ids("/item/allIDs").contains(&"canvas".into())
    };
    assert!(is_gone());
    server.build();
    assert!(is_gone());
}

#[test]
fn deleting_stored_events_takes_them_out_of_the_counts() {
    let site = shop();
    site.write("e.csv", SHOP.to_owned() + &crowd(60, &["easel,buy,,order", "yeast,buy,,order"]));
    let server = site.serve(RECOMMEND);
    let first = |list: &str| server.ids(list).remove(0);
    assert_eq!([first("/together/easel"), first("/trending?exclude=easel")], ["yeast"; 2]);
    server.add("/ingest", crowd(60, &["yeast,"]));
    assert!(first("/together/easel") != "yeast" && first("/trending?exclude=easel") != "yeast");

    // An event that comes late does not undo a delete, before or after a build.
    for _ in 0..2 {
        server.add("/ingest", "visitor0,yeast,buy,2025-01-01");
        assert_eq!(server.ids("/knownItems/visitor0"), ["easel"]);
        server.build();
    }
}

#[test]
fn a_dated_delete_covers_what_it_does_in_als() {
    for app in ["als", "recommend"] {
        let site = Site::with("e.csv", "u,stored,1,2024-03-01\nu,kept,1,2024-03-01\n");
        let server = site.serve(&format!("{app} e.csv -D oryx.batch.build-on-growth=false"));
        server.add("/ingest", "u,live,1,2024-03-01");
        let own = "u,later,1,2024-03-01\nu,earlier,1,2023-03-01\n".to_owned();
        let deletes =
            ["stored", "live", "later", "earlier"].map(|it| format!("u,{it},,2024-01-01\n"));
        server.add("/ingest", own + &deletes.concat());
        for _ in 0..2 {
            assert_eq!(server.ids("/knownItems/u"), ["kept", "later"], "{app}");
            server.build();
        }
    }
}

#[test]
fn an_item_that_only_the_catalogue_has_leads_to_its_like() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    server.apply(
        "PUT",
        "/item/tent2/meta",
        r#"{"title": "Tent two", "tags": ["camping", "gear"]}"#,
    );
    for list in ["/together/tent2", "/recommendToAnonymous/tent2", "/similarity/tent2"] {
        assert_eq!(server.json(&format!("{list}?details=true"))[0]["tags"][0], "camping", "{list}");
    }
}

#[test]
fn reasons_name_no_hidden_item_and_do_not_depend_on_a_groups_order() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    server.add("/ingest", "a,tent,buy\na,capo,impression\nb,folk-guitar,buy");
    assert_eq!(server.ids("/again/a"), ["tent"]);
    let explained = |group: &str| server.json(&format!("/recommendToMany/{group}?explain=true"));
    let names =
        |item: &str| explained("a/b").as_array().unwrap().iter().any(|it| it["because"] == item);
    assert!(explained("a/b") == explained("b/a") && names("tent") && names("folk-guitar"));
    server.apply("PUT", "/item/tent/meta", r#"{"hidden": true}"#);
    assert!(!names("tent"));
}

#[test]
fn a_disliked_item_leads_no_list_and_counts_against_its_like() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    server.add("/ingest", crowd(80, &["flop,view", "flop,dislike"]));
    server.add("/ingest", crowd(40, &["lemon,buy", "lemon,refund"]));
    server.add("/ingest", "fan,flop,buy\nfan,tent,view");
    for _ in 0..2 {
        for list in
            ["/trending", "/mostPopularItems", "/recommend/stranger?fallback=true", "/recommend/c1"]
        {
            let ids = server.ids(list);
            assert!(!ids.contains(&"flop".into()) && !ids.contains(&"lemon".into()), "{list}");
        }
        server.build();
    }
    let place = |path: &str| server.ids(path).iter().position(|it| it == "bike-lock").unwrap();
    let [plain, after_dislike] = ["bike-pump=0", "bike-pump=dislike"]
        .map(|it| place(&format!("/recommendToAnonymous/{it}/bike-lights/tent?howMany=99")));
    assert!(after_dislike > plain, "{after_dislike} against {plain}");
}

#[test]
fn a_robot_makes_no_trend_and_still_gets_no_item_twice() {
    let site = shop();
    let server = site.serve(RECOMMEND);
    let rows = (0..12_000).map(|n| format!("robot,{}\n", ["tent", "spam"][usize::from(n > 0)]));
    server.add("/ingest", String::from_iter(rows));
    server.add(
        "/ingest",
        ("sly,fad,view\n".to_owned() + &"sly,tent,impression\n".repeat(9)).repeat(30),
    );
    for _ in 0..2 {
        assert_eq!(server.ids("/trending")[0], "solar-charger");
        let list = server.ids("/recommend/robot?howMany=99");
        assert!(list.len() > 50 && !list.contains(&"tent".into()));
        server.build();
    }
}

#[test]
fn an_erased_user_is_in_no_generation_and_a_rollback_keeps_later_events() {
    let site = shop();
    site.write("e.csv", SHOP.to_owned() + "zzsecret,tent,buy\nzzsecret,oddity,buy\n");
    let server = site.serve(RECOMMEND);
    assert!(server.ids("/recommendToAnonymous/tent?howMany=99").contains(&"oddity".into()));
    server.add("/pref/later/capo", "");
    server.apply("DELETE", "/user/zzsecret", "");
    server.build();
    site.run("models rollback 1 --dir d");
    until("the first generation is served", || (server.status()["generation"] == 1).then_some(()));
    server.await_speed();
    assert_eq!(server.ids("/knownItems/later"), ["capo"]);
    assert!(!server.ids("/recommendToAnonymous/tent?howMany=99").contains(&"oddity".into()));
    until("no generation names the user", || {
        files(&site.path("d/model")).iter().all(|file| !holds(file, "zzsecret")).then_some(())
    });
    let predicted = site.run("predict --top 1 --dir d");
    assert!(predicted.contains(&format!("\nlater,1,{},", server.ids("/recommend/later")[0])));
}
