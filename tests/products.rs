//! Attributes, products with no events, deleted ones, and search.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

#[test]
fn one_tag_or_attribute_changes_alone_and_outlives_a_checkpoint_and_an_export() {
    each_recommender(|site, server, app| {
        let file = "sku;Variant Price;Stock;colour\ntent;\"1.299,50 €\";2;red\ntent;999,00 €;3;blue\nstove;45,5 €;0;red\n";
        assert_has(&server.post("/items?wait=true", file).warnings(), &["stock is their sum"]);
        let listed = |filter: &str| server.ids(&format!("/mostPopularItems?{filter}"));
        assert_eq!(
            [listed("minValue=stock:1"), listed("maxValue=variant_price:45.5")],
            [["tent"], ["stove"]]
        );
        server.apply(
            "PUT",
            "/item/tent/meta",
            r#"{"attributes": {"stock": 0}, "addTags": ["sale"]}"#,
        );
        server.add("/items", r#"{"id": "tent", "removeTags": ["gear"], "addTags": ["old"]}"#);
        server.add("/items", format!("id,Remove Tags,{} quantity\ntent,old,1", "long ".repeat(20)));
        assert_has(
            &server.post("/items?columns=id=SKU", "SKU,Stock\nstove,sold out").warnings(),
            &["sold out"],
        );
        server.apply(
            "PUT",
            "/item/stove/meta",
            r#"{"attributes": {"variant_price": null, "stock": 9}}"#,
        );
        server
            .request("PUT", "/item/tent/meta", &[], r#"{"attributes": {"stock": "many"}}"#)
            .expect(400);
        assert_has(
            &server.post("/items?columns=id=0,attribute=size", "id,size\ntent,L").expect(400),
            &["size", "number"],
        );
        server.apply("DELETE", "/item/capo", "");
        let check = |server: &Client| {
            let tent = json!({ "title": "Tent", "tags": ["camping", "sale"], "attributes": { "stock": 0.0, "variant_price": 999.0 }, "hidden": false });
            assert_eq!(server.json("/item/tent/meta"), tent);
            assert_eq!(server.ids("/mostPopularItems?minValue=stock:1"), ["stove"]);
            assert_eq!(server.ids("/mostPopularItems?minValue=variant_price:0&tag=sale"), ["tent"]);
            server.get("/item/capo/meta").expect(404);
        };
        check(server);
        site.checkpoint(server);
        site.run("backup copy --dir d");
        check(&site.start(&format!("{app} --serve"), "copy").ready());
        site.run("export e.parquet --items items.jsonl --dir d");
        check(
            &site.start(&format!("{app} e.parquet --items items.jsonl --serve"), "again").ready(),
        );
    });
}

#[test]
fn a_catalogues_row_of_totals_is_no_product() {
    each_recommender(|_, server, _| {
        let rows = "sku,title,tags,stock\nsum,,,1\nmap,Map,,2\n";
        let answer = server.post("/items?wait=true", format!("{rows}Total,,,3\n"));
        assert_has(&answer.warnings(), &["\"Total\", as one of totals"]);
        server.get("/item/Total/meta").expect(404);
        assert_eq!(server.json("/item/sum/meta")["attributes"]["stock"], 1.0);
        server.add("/items", format!("{rows}Total,Total yoghurt,,3\n"));
        assert_eq!(server.json("/item/Total/meta")["title"], "Total yoghurt");
    });
}

#[test]
fn a_product_with_no_events_is_filtered_pinned_similar_and_explored() {
    each_recommender(|_, server, _| {
        server.add("/items", "id,title,tags\ntuner2,Clip-on guitar tuner,guitar|gear|fresh\nkettle2,Steel kettle,coffee|gear|fresh\n");
        for is_built in [false, true] {
            assert_eq!(
                BTreeSet::from_iter(server.ids("/recommend/c1?tag=fresh")),
                ["kettle2".into(), "tuner2".into()].into()
            );
            assert_eq!(server.ids("/recommend/c1?pin=tuner2")[0], "tuner2");
            assert_eq!(server.ids("/similarity/tuner2")[0], "guitar-tuner", "{is_built}");
            assert!(server.ids("/similarity/guitar-tuner").contains(&"tuner2".into()));
            assert_eq!(server.ids("/similarity/kettle2").len(), 10);
            assert_eq!(server.ids("/usersForItem/tuner2").len(), 10);
            assert!(server.ids("/recommendToAnonymous/tuner2").contains(&"guitar-strings".into()));
            ["/because/c1/tuner2", "/similarityToItem/tuner2/capo"]
                .iter()
                .for_each(|it| _ = server.text(it));
            server.build();
        }
        let new = (0..20).map(|n| format!("new{n},Thing {n},thing{}\n", n % 2));
        server.add("/items", String::from_iter(new));
        let explored = |query: &str| {
            let lists = (1..=100).map(|user| {
                server.ids(&format!("/recommend/c{user}?explore=0.2&rankBy=popular&{query}"))
            });
            let lists = lists.inspect(|list| assert_eq!(BTreeSet::from_iter(list).len(), 10));
            Vec::from_iter(lists.flatten().filter(|id| id.starts_with("new")))
        };
        let all = explored("notTag=fresh");
        assert!(all.len() == 200 && BTreeSet::from_iter(&all).len() == 20, "{all:?}");
        server.add("/ingest", "c1,new0,1\nc2,new0,1");
        let rest = explored("notTag=thing1&notTag=fresh&exclude=new2");
        let count = |id| rest.iter().filter(|it| *it == id).count();
        assert!(
            count("new1") + count("new2") == 0
                && rest.len() - count("new0") == 200
                && count("new4") > 0
        );
    });
}

#[test]
fn a_deleted_item_stays_so_through_events_builds_uploads_and_a_rollback() {
    each_recommender(|site, server, _| {
        server.apply("DELETE", "/item/tent", "");
        let is_gone = || {
            let lists = [
                "/item/allIDs",
                "/recommend/c1?howMany=99&pin=tent&considerKnownItems=true",
                "/mostPopularItems?howMany=99",
                "/search?q=tent",
                "/knownItems/x",
            ];
            assert!(lists.iter().all(|list| !server.ids(list).contains(&"tent".into())));
            ["/similarity/tent", "/item/tent/meta", "/usersForItem/tent"]
                .iter()
                .for_each(|it| _ = server.get(it).expect(404));
        };
        is_gone();
        server.add("/pref/x/tent", "5");
        server.apply("DELETE", "/item/tent/meta", "");
        server.add("/items", PRODUCTS);
        is_gone();
        server.build();
        is_gone();
        server.get("/recommend/x").expect(404);
        site.checkpoint(server);
        server.add("/admin/models/rollback", "");
        is_gone();
    });
}

#[test]
fn search_finds_beginnings_of_words_by_popularity_or_in_a_users_order() {
    each_recommender(|_, server, _| {
        let guitars = server.ids("/search?q=GUIT");
        let popular = server.ids("/mostPopularItems?howMany=99").into_iter();
        assert_eq!(guitars, Vec::from_iter(popular.filter(|id| id.contains("guitar"))));
        assert_eq!(server.ids("/search?q=str+guitar&tag=supplies"), ["guitar-strings"]);
        for user in ["c1", "c2", "c3"] {
            let own = server.ids(&format!("/recommend/{user}?howMany=99&considerKnownItems=true"));
            let found = server.ids(&format!("/search?q=c&howMany=99&user={user}"));
            let expected = Vec::from_iter(
                own.into_iter().filter(|id| id.split('-').any(|it| it.starts_with('c'))),
            );
            assert!(
                found.starts_with(&expected)
                    && found.len() == server.ids("/search?q=c&howMany=99").len()
            );
        }
        assert_eq!(server.get("/search?q=c&user=nobody").headers["x-gemsbok-fallback"], "popular");
        server.apply("PUT", "/item/tea/meta", r#"{"title": "Зелёный чай 緑茶"}"#);
        server.apply("PUT", "/item/capo/meta", r#"{"title": "Kapodaster"}"#);
        let found = ["%D0%A7%D0%90", "%E8%8C%B6&user=c1", "kapo", "capo"]
            .map(|q| server.ids(&format!("/search?q={q}")).join(" "));
        assert_eq!(found, ["tea", "tea", "capo", ""]);
        assert_has(&server.get("/search?q=%20-").expect(400), &["q must"]);
    });
}
