//! Similar users, the users for an item, and visitors who sign in.

use crate::support::*;

#[test]
fn similar_users_and_an_items_users_are_those_with_its_hobby() {
    each_recommender(|_, server, _| {
        let events = |user: &str| {
            ["folk-guitar", "capo", "songbook", "guitar-tuner"]
                .map(|it| format!("{user},{it},5\n"))
                .concat()
        };
        server.add("/ingest", events("a") + &events("b"));
        let similar = server.ids("/similarUsers/a");
        assert!(similar[0] == "b" && similar.len() == 10 && !similar.contains(&"a".into()));
        let known = |user: &String| server.ids(&format!("/knownItems/{user}"));
        for user in server.ids("/usersForItem/guitar-strap?howMany=5") {
            let known = known(&user).join(" ");
            assert!(known.contains("guitar") && !known.contains("guitar-strap"), "{known}");
        }
        let all = server.ids("/usersForItem/guitar-strap?considerKnownItems=true");
        assert!(all.iter().any(|user| known(user).contains(&"guitar-strap".into())));
        server.get("/similarUsers/nobody").expect(404);
    });
}

#[test]
fn a_merge_holds_through_builds_and_a_rollback_and_equals_one_history() {
    let rows = |visitor: &str| {
        format!(
            "{SHOP}{visitor},tent,buy,1746000000,\nann,capo,buy,1746000001,\n{visitor},stove,view,1746000002,\n"
        )
    };
    for app in ["recommend", "als"] {
        let site = Site::with("e.csv", rows("\"v,1\""));
        let command = format!("{app} {STILL} {UNSCORED}");
        let server = site.serve(&format!("{command} e.csv"));
        server.add("/user/ann/merge/v,1", "");
        let is_merged = |server: &Server, items: &[&str]| {
            for id in ["ann", "v,1"] {
                assert_eq!(server.ids(&format!("/knownItems/{id}")), items);
                assert!(
                    server
                        .ids(&format!("/recommend/{id}?howMany=99"))
                        .iter()
                        .all(|it| !items.contains(&&**it))
                );
            }
            assert_eq!(server.text("/recommend/ann"), server.text("/recommend/v,1"));
            for list in ["/user/allIDs", "/mostActiveUsers?howMany=999"] {
                let ids = server.ids(list).into_iter().filter(|id| !id.starts_with('c'));
                assert_eq!(Vec::from_iter(ids), ["ann"]);
            }
        };
        is_merged(&server, &["capo", "stove", "tent"]);
        assert!(
            server.ids("/recommend/ann").iter().any(|id| [
                "sleeping-bag",
                "camping-mat",
                "head-torch"
            ]
            .contains(&&**id))
        );
        server.add("/user/ann/merge/v,1", "");
        server.post("/user/c1/merge/v,1", "").expect(409);
        server.build();
        site.write("one.csv", rows("ann"));
        let one = site.start(&format!("{command} one.csv --serve"), "one").ready();
        assert_eq!(server.text("/recommend/ann"), one.text("/recommend/ann"));

        server.add("/admin/models/rollback", "");
        server.apply("DELETE", "/pref/ann/stove", "");
        server.add("/ingest", "\"v,1\",easel,1");
        is_merged(&server, &["capo", "easel", "tent"]);
        drop(server);
        let server = site.serve(&command);
        server.add("/admin/models/release", "");
        is_merged(&server, &["capo", "easel", "tent"]);
        assert!(!site.run("export - --dir d").contains("v,1"));
    }
}

#[test]
fn erasing_either_id_erases_the_person_with_the_merge_and_what_they_were_shown() {
    for (app, erased) in [("recommend", "zq-account"), ("als", "zq-visitor")] {
        let site = Site::with(
            "e.csv",
            format!("{SHOP}zq-visitor,tent,buy,1746000000,\nzq-account,capo,buy,1746000001,\n"),
        );
        let server = site.serve(&format!("{app} e.csv {STILL}"));
        server.apply("PUT", "/admin/experiments/e", r#"{"arms": [{"name": "a"}, {"name": "b"}]}"#);
        server.text("/recommend/zq-visitor");
        server.add("/user/zq-account/merge/zq-visitor", "");
        ["/recommend/zq-account", "/recommend/c1"].iter().for_each(|list| _ = server.text(list));
        let users = || -> u64 {
            let arms = server.json("/admin/experiments/e")["arms"].take();
            (0..2).map(|arm| arms[arm]["users"].as_u64().unwrap()).sum()
        };
        assert_eq!(users(), 2);
        site.checkpoint(&server);
        server.build();
        server.request("DELETE", &format!("/user/{erased}"), &[], "").expect(204);
        let is_gone = || {
            ["zq-account", "zq-visitor"]
                .iter()
                .for_each(|id| _ = server.get(&format!("/recommend/{id}")).expect(404));
            assert_eq!(users(), 1);
        };
        is_gone();
        server.add("/admin/models/rollback", "");
        is_gone();
        server.build();
        is_gone();
        let commands =
            ["tail --topic control --from-beginning --exit", "experiments shown e", "export -"];
        assert!(
            commands.iter().all(|command| !site.run(&format!("{command} --dir d")).contains("zq-"))
        );
        assert_eq!(files(&site.path("d")).into_iter().find(|file| holds(file, "zq-")), None);
        server.add("/pref/zq-visitor/yeast", "");
        assert!(server.ids("/knownItems/zq-account").is_empty());
    }
}
