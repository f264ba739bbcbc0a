//! Keys, their scopes, tokens for pages, and other origins.

use serde_json::Value;

use crate::support::*;

const TOKEN: &str = "-D oryx.serving.api.bearer-token=root";

fn call(server: &Client, bearer: &str, method: &str, path: &str) -> u16 {
    server.request(method, path, &[("authorization", &format!("Bearer {bearer}"))], "").status
}

fn text(server: &Client, bearer: &str, method: &str, path: &str) -> String {
    server.request(method, path, &[("authorization", &format!("Bearer {bearer}"))], "").expect(200)
}

fn create(server: &Client, name: &str, scopes: &str) -> String {
    let made = text(server, "root", "POST", &format!("/admin/keys/{name}?scope={scopes}"));
    made.parse::<Value>().unwrap()["key"].as_str().unwrap().into()
}

fn guarded(site: &Site, arguments: &str, dir: &str) -> Server {
    let server = site.start(&format!("{arguments} {TOKEN}"), dir);
    let ready = || server.attempt("GET", "/ready", &[("authorization", "Bearer root")], b"");
    until("it is ready", || ready().filter(|response| response.status == 200));
    server
}

/// The scope of a route, by a rule of this test's own. `None` is for any key.
fn scope_of(method: &str, path: &str) -> Option<&'static str> {
    let first = path.split('/').nth(1).unwrap();
    Some(match (method, first) {
        (_, "health" | "ready" | "token") => return None,
        (_, "admin") | ("DELETE", "user") => "admin",
        (_, "presets" | "items") | ("PUT" | "DELETE", "item") => "catalogue",
        (_, "pref" | "ingest" | "add" | "train") | ("POST", "user") => "write",
        ("GET", _)
        | (
            "POST",
            "rank"
            | "predict"
            | "assign"
            | "explain"
            | "classificationDistribution"
            | "distanceToNearest"
            | "percentile",
        ) => "read",
        _ => panic!("give {method} {path} a scope in this test"),
    })
}

/// The first segments of the routes that a page may call.
const FOR_PAGES: &str = "recommend recommendToAnonymous recommendWithContext similarity similarityToItem search \
    estimate estimateForAnonymous because mostSurprising mostPopularItems popularRepresentativeItems \
    knownItems pref together again trending rank";

#[test]
fn every_route_of_every_app_takes_just_the_keys_with_its_scope() {
    for app in ["recommend", "als", "wordcount", "kmeans", "rdf", "boost"] {
        let site = Site::new();
        let file = match app {
            "recommend" | "als" => SHOP,
            "wordcount" => TEXT,
            "kmeans" => POINTS,
            _ => ANIMALS,
        };
        site.write("in.csv", file);
        let target = if file == ANIMALS { "--target species" } else { "" };
        let server =
            guarded(&site, &format!("{app} in.csv {target} {STILL} {UNSCORED} --serve"), "d");
        let keys = ["read", "write", "catalogue", "admin"].map(|it| (it, create(&server, it, it)));
        let document: Value = text(&server, "root", "GET", "/openapi.json").parse().unwrap();
        let has_pages = document["paths"].get("/token/{user}").is_some();
        assert_eq!(has_pages, file == SHOP);
        let page = has_pages.then(|| text(&server, &keys[3].1, "POST", "/token/x"));
        for (pattern, methods) in document["paths"].as_object().unwrap() {
            let parts = pattern.split('/').map(|it| if it.starts_with('{') { "x" } else { it });
            let path = Vec::from_iter(parts).join("/");
            for method in methods.as_object().unwrap().keys().map(|it| it.to_uppercase()) {
                let (needed, route) =
                    (scope_of(&method, pattern), format!("{app}: {method} {pattern}"));
                assert_eq!(call(&server, "gk_guess", &method, &path), 401, "{route}");
                assert!(![401, 403].contains(&call(&server, "root", &method, &path)), "{route}");
                for (scope, key) in &keys {
                    let status = call(&server, key, &method, &path);
                    let may = needed.is_none_or(|needed| [needed, "admin"].contains(scope));
                    assert!(
                        status != 401 && may == (status != 403),
                        "{route} gave {scope} {status}"
                    );
                }
                let Some(page) = &page else { continue };
                let may = FOR_PAGES.split(' ').any(|it| path.split('/').nth(1) == Some(it));
                assert_eq!(may, call(&server, page, &method, &path) != 403, "{route}");
                let other = match pattern.contains("{user}") {
                    true => path.replacen("/x", "/y", 1),
                    false => format!("{path}?user=x&user=y"),
                };
                assert_eq!(call(&server, page, &method, &other), 403, "{route}");
            }
        }
    }
}

#[test]
fn a_key_is_stored_hashed_outlives_sigkill_and_takes_its_tokens_with_it() {
    let site = Site::with("e.csv", SHOP);
    let server = guarded(&site, "recommend e.csv --serve", "d");
    let key = site.run("keys create site --scope read --dir d").trim().to_owned();
    site.refuses("keys create site --scope admin --dir d", 1, "there is a key called site");
    until("the key is known", || {
        (call(&server, &key, "GET", "/recommend/c1") == 200).then_some(())
    });
    let [token, brief] =
        [60, 1].map(|it| text(&server, &key, "POST", &format!("/token/c1?seconds={it}")));
    let stored = site.tail("control") + &site.run("keys list --dir d");
    assert!(stored.contains("site") && !stored.contains(&key[3..]));

    drop(server);
    let server = guarded(&site, "recommend --serve", "d");
    assert_eq!(
        [
            call(&server, &token, "GET", "/knownItems/c1"),
            call(&server, &token, "POST", "/pref/c1/tent")
        ],
        [200, 403]
    );
    // The user in base64 is YzE, and c2 is YzI.
    assert_eq!(call(&server, &token.replace(".YzE.", ".YzI."), "GET", "/knownItems/c2"), 401);
    until("a token expires", || (call(&server, &brief, "GET", "/trending") == 401).then_some(()));
    assert_eq!(call(&server, "root", "DELETE", "/admin/keys/site"), 204);
    create(&server, "site", "read");
    assert_eq!([&key, &token].map(|it| call(&server, it, "GET", "/trending")), [401, 401]);

    drop(server);
    let open = site.serve("recommend");
    assert!(
        open.has_problem("bearer-token") && open.post("/admin/keys/k?scope=read", "").status == 409
    );
}

#[test]
fn an_allowed_origin_may_call_from_a_page_but_never_an_admins_route() {
    const SHOP_ORIGIN: &str = "https://shop.example";
    let site = Site::with("e.csv", SHOP);
    site.write("o.conf", r#"oryx.serving.api.allowed-origins = ["HTTPS://Shop.example:443/"]"#);
    let server = guarded(&site, "als e.csv --serve --conf o.conf", "d");
    for (origin, method, path, status) in [
        (SHOP_ORIGIN, "GET", "/recommend/c1", 200),
        (SHOP_ORIGIN, "GET", "/recommend/nobody", 404),
        (SHOP_ORIGIN, "POST", "/pref/c1/tent", 204),
        (SHOP_ORIGIN, "GET", "/admin/status", 403),
        (SHOP_ORIGIN, "DELETE", "/user/c1", 403),
        ("https://shop.example.org", "POST", "/pref/c1/tent", 403),
    ] {
        let asking = [("origin", origin), ("access-control-request-method", method)];
        let calling = [
            ("origin", origin),
            ("sec-fetch-site", "cross-site"),
            ("authorization", "Bearer root"),
        ];
        let (preflight, answer) = (
            server.request("OPTIONS", path, &asking, ""),
            server.request(method, path, &calling, ""),
        );
        assert_eq!(
            [preflight.status, answer.status],
            [if status == 403 { 403 } else { 204 }, status],
            "{path}"
        );
        for response in [preflight, answer] {
            let allowed = response.headers.get("access-control-allow-origin");
            assert_eq!(allowed.map(|it| it.to_str().unwrap()), (status != 403).then_some(origin));
        }
    }
    site.refuses(
        "als e.csv --serve -D oryx.serving.api.allowed-origins=[shop.example]",
        2,
        "allowed-origins",
    );
}

#[test]
fn keys_presets_merges_and_experiments_reach_every_replica_on_kafka() {
    let broker = Broker::start(3);
    let site = broker.site("app = recommend");
    site.write("e.csv", SHOP);
    let first = guarded(&site, "recommend e.csv --serve --conf k.conf", "d");
    let second =
        guarded(&site, "serving --conf k.conf -D oryx.serving.api.read-only=true", "second");
    let (key, root) = (create(&first, "site", "read"), [("authorization", "Bearer root")]);
    first.request("PUT", "/presets/one", &root, "pin=yeast&howMany=1").expect(204);
    first.request("POST", "/user/c1/merge/v", &root, "").expect(204);
    let design = r#"{"arms": [{"name": "a"}, {"name": "b", "preset": "one", "generation": 1}]}"#;
    first.request("PUT", "/admin/experiments/e", &root, design).expect(204);
    let bearer = format!("Bearer {key}");
    let ask = |server: &Server, user: &str| {
        let response =
            server.request("GET", &format!("/recommend/{user}"), &[("authorization", &bearer)], "");
        Some((response.headers.get("x-gemsbok-arm")?.clone(), response.text()))
    };
    assert_eq!(
        until("the other replica follows", || ask(&second, "v")),
        ask(&first, "c1").unwrap()
    );
    for user in (2..=20).map(|number| format!("c{number}")) {
        let (arm, list) = ask(&second, &user).unwrap();
        assert_eq!(arm == "b", list.starts_with("yeast,") && list.lines().count() == 1);
        assert!(user == "c20" || ask(&first, &user) == Some((arm, list)));
    }
    first.request("POST", "/pref/c20/capo?wait=true", &root, "buy").expect(204);
    until("both replicas' lists are counted", || {
        let arms = site.json("experiments report e --conf k.conf")["arms"].take();
        let sum = |name| (0..2).map(|arm| arms[arm][name].as_u64().unwrap()).sum::<u64>();
        ([sum("users"), sum("converted")] == [20, 1]).then_some(())
    });
    site.run("keys revoke site --conf k.conf");
    for server in [first, second] {
        until("it is revoked", || (call(&server, &key, "GET", "/trending") == 401).then_some(()));
    }
}
