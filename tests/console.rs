//! What the console needs of a server. The page itself is tested in browsers, under `.ci/checks`.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{ANIMALS, Server, Site, assert_has, each_recommender, files, gzip, until};

fn records(server: &Server, path: &str, body: impl AsRef<[u8]>) -> String {
    let response = server.post(path, body);
    assert!(response.status < 300, "{}", response.text());
    response.headers["x-gemsbok-records"].to_str().unwrap().to_owned()
}

#[test]
fn a_table_app_starts_with_no_file_and_learns_its_columns_from_an_upload() {
    for (app, query) in [("kmeans", ""), ("rdf", "&target=species"), ("boost", "&target=species")] {
        let site = Site::with("t.csv", ANIMALS);
        let server = site.start(&format!("{app} --serve"), "d");
        assert_eq!(server.status()["awaits_file"], true);
        let url = server.url();
        assert_has(&server.get("/ready").expect(503), &["send a first file to"]);
        let api = server.json("/openapi.json");
        let path = format!("{}?once=true", api["info"]["x-upload"].as_str().unwrap());

        assert_has(&server.post(&format!("{path}{query}"), "").expect(400), &["the upload"]);
        assert_has(&server.post(&format!("{path}&taget=a"), ANIMALS).expect(400), &["target?"]);
        if !query.is_empty() {
            assert_has(&server.post(&path, ANIMALS).expect(400), &["column to predict", "species"]);
        }
        // It is refused after its columns were inferred, and must leave none behind.
        let target = if query.is_empty() { "" } else { "&target=b" };
        server.post(&format!("{path}{target}"), "a,b\n1,2\n3,4\n5,6\n7,8,9,10\n").expect(400);

        assert_eq!(records(&server, &format!("{path}{query}"), gzip(ANIMALS)), "600");
        let server = server.ready();
        assert_eq!(server.url(), url);
        assert_eq!(records(&server, &path, ANIMALS), "0");
        drop(server);
        assert_eq!(site.serve(&format!("{app} t.csv")).status()["records"], 600, "{app}");
    }
}

#[test]
fn a_server_that_awaits_a_file_checks_its_settings_and_stops_when_told() {
    let site = Site::new();
    site.refuses("kmeans --serve --port 0 -D oryx.kmeans.iterations=0", 2, "must be above 0");
    site.refuses("kmeans --serve --port 0 -D oryx.serving.api.read-only=true", 2, "give a FILE");
    let mut server = site.start("rdf --serve -D oryx.serving.api.bearer-token=t", "d");
    server.post("/train?target=species", ANIMALS).expect(401);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn with_once_a_file_counts_once_however_it_came() {
    let site = Site::with("a.txt", "a b\nb c\n");
    let server = site.serve("wordcount a.txt");
    let add = |query: &str, body: &[u8]| records(&server, &format!("/add?wait=true{query}"), body);
    assert_has(&server.post("/add?once=true", "a b\nb c\n").warnings(), &["already ingested"]);
    assert_eq!(add("&once=true", b"c d\n"), "1");
    server.build();
    assert_eq!(add("&once=true", &gzip("c d\n")), "0");
    assert_eq!(add("&once=true", b""), "0");
    assert_eq!(server.status()["records"], 3);
    assert_eq!(add("", b"c d\n"), "1");
    assert_eq!(server.status()["records"], 4);
    let mut together = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| add("&once=true", b"e f\n"))).map(|it| it.join().unwrap())
    });
    together.sort();
    assert_eq!(together, ["0", "0", "0", "1"]);
}

#[test]
fn a_context_path_with_no_final_slash_leads_to_the_form_for_a_token() {
    let api = "-D oryx.serving.api";
    let site = Site::new();
    let server =
        site.start(&format!("wordcount --serve {api}.context-path=/ml {api}.bearer-token=t"), "d");
    let response = server.get("");
    assert_eq!((response.status, response.headers["location"].to_str().unwrap()), (308, "/ml/"));
    for page in ["/", "/index.html", "/console/sign-in.js", "/console/panel.js"] {
        server.get(page).expect(200);
    }
    for guarded in ["/admin/status", "/openapi.json", "/console/other.js"] {
        server.get(guarded).expect(401);
    }
}

#[test]
fn the_status_tells_of_each_restart_and_its_cause() {
    let site = Site::new();
    let layer = |server: &Server, name: &str| server.status()["layers"][name].clone();
    let restarts = |server: &Server, name: &str, cause: &str| {
        let has_cause = |it: &Value| it["last_restart"]["cause"].to_string().contains(cause);
        until(cause, || Some(layer(server, name)).filter(has_cause))["restarts"].as_u64().unwrap()
    };
    let server = site.serve("wordcount -D oryx.supervisor.silence-timeout-sec=3");
    server.await_speed();
    assert!(server.signal_layer("speed", Signal::STOP));
    restarts(&server, "speed", "silent for 3 s");
    drop(server);

    let server = site.serve("wordcount");
    let first = layer(&server, "speed");
    assert_eq!((&first["restarts"], &first["last_restart"]), (&0.into(), &Value::Null));
    until("a speed layer of this run is killed", || server.kill("speed").then_some(()));
    assert_eq!(restarts(&server, "speed", "SIGKILL"), 1);
    assert_eq!(layer(&server, "batch")["restarts"], 0);
    assert_has(&server.get("/metrics").expect(200), &["layer_restarts_total{layer=\"speed\"} 1"]);

    let next = files(&site.path("d/model/register")).len();
    site.write(&format!("d/model/register/{next:012}.json"), "junk");
    restarts(&server, "batch", "is damaged");
}

#[test]
fn a_users_latest_items_come_first_with_the_count_of_all() {
    each_recommender(|_, server, app| {
        // Neither the ids nor their numbers are in the order of time.
        let item = |at: u64| format!("i{}", at * 7 % 1201);
        let events = (0..1200).map(|at| format!("keen,{},1,{}\n", item(at), 1_700_000_000 + at));
        server.add("/ingest", String::from_iter(events));
        let check = |expected: [&str; 3], total: &str| {
            assert_eq!(server.ids("/knownItems/keen?latest=3"), expected, "{app}");
            assert_eq!(server.get("/knownItems/keen?latest=3").headers["x-gemsbok-total"], total);
        };
        check([&item(1199), &item(1198), &item(1197)], "1200");
        server.build();
        check([&item(1199), &item(1198), &item(1197)], "1200");
        server.add("/pref/keen/new", "");
        server.add(&format!("/pref/keen/{}", item(5)), "");
        server.apply("DELETE", &format!("/pref/keen/{}", item(1199)), "");
        check([&item(5), "new", &item(1198)], "1200");
        assert!(server.ids("/knownItems/nobody?latest=3").is_empty());
        assert_has(&server.get("/knownItems/keen?latest=0").expect(400), &["above 0"]);
    });
}
