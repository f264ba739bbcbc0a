//! What all routes share: bodies, codings, credentials, origins and limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

const API: &str = "-D oryx.serving.api";

fn multipart(parts: &[&[u8]]) -> Vec<u8> {
    let part = |bytes: &&[u8]| {
        [
            b"--cut\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f.txt\"\r\n\r\n",
            *bytes,
            b"\r\n",
        ]
        .concat()
    };
    parts.iter().flat_map(part).chain(*b"--cut--\r\n").collect()
}

#[test]
fn bodies_may_be_multipart_or_compressed_and_a_refused_one_leaves_nothing() {
    let site = Site::new();
    let server = site.serve("wordcount");
    let form = [("content-type", "multipart/form-data; boundary=cut")];
    let long = "a c\n".repeat(400_000);
    server
        .request("POST", "/add", &form, multipart(&[b"a b", &gzip("a c"), long.as_bytes()]))
        .expect(204);
    server.request("POST", "/add", &[("content-encoding", "gzip")], gzip("a d")).expect(204);
    server
        .request("POST", "/add", &[("content-type", "text/plain; charset=latin1")], b"a caf\xe9")
        .expect(204);
    assert!(
        server
            .request("POST", "/add", &form, multipart(&[b"a x", b"a\n\xff"]))
            .expect(400)
            .starts_with("f.txt: line 2")
    );
    server.request("POST", "/add", &form, "a x").expect(400);
    server.request("POST", "/add", &[("content-encoding", "deflate")], "a x").expect(400);
    server.request("POST", "/add", &[("content-type", "image/png")], "a x").expect(415);
    server.add("/add", TEXT);
    assert_eq!(server.text("/distinct/caf%C3%A9"), "1\n");
    server.get("/distinct/x").expect(400);

    let packed = server.request("GET", "/distinct", &[("accept-encoding", "gzip")], "").bytes;
    assert_eq!(
        std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap(),
        server.text("/distinct")
    );
    for (accepted, path, coding) in [
        ("deflate, gzip", "/distinct", Some("gzip")),
        ("gzip;q=0.5, deflate", "/distinct", Some("deflate")),
        ("gzip;q=0, br", "/distinct", None),
        ("gzip", "/distinct/caf%C3%A9", None),
    ] {
        let reply = server.request("GET", path, &[("accept-encoding", accepted)], "");
        let header = |name| reply.headers.get(name).map(|value| value.to_str().unwrap());
        assert_eq!(header("content-encoding"), coding, "{accepted}");
        assert_eq!(header("content-length"), Some(&*reply.bytes.len().to_string()));
        assert_eq!(header("vary"), Some("Accept, Accept-Encoding"));
        assert_eq!(header("x-content-type-options"), Some("nosniff"));
    }
    server.request("GET", "/distinct", &[("accept", "image/png")], "").expect(406);
    assert_eq!(server.request("DELETE", "/distinct", &[], "").headers["allow"], "GET");
    server.get("/distinct/%FF").expect(400);
}

#[test]
fn a_write_with_the_same_key_counts_once_even_after_a_restart() {
    let site = Site::new();
    for _ in 0..2 {
        let server = site.serve("wordcount");
        for (key, line) in [("1", "a b"), ("1", "a b"), ("2", "a b")] {
            server.request("POST", "/add?wait=true", &[("idempotency-key", key)], line).expect(204);
        }
        server.build();
        assert_eq!(server.status()["records"], 2);
        let paths = &server.json("/openapi.json")["paths"];
        let offers_key = |path: &str| paths[path].to_string().contains("Idempotency-Key");
        assert_eq!(["/add", "/admin/models/rollback"].map(offers_key), [true, false]);
    }
}

#[test]
fn a_token_a_context_path_and_read_only_mode_apply_to_every_route() {
    let site = Site::with("text", TEXT);
    let server = site.start(&format!("wordcount text --serve {API}.bearer-token=s3cret {API}.context-path=/oryx/ {API}.read-only=true"), "d");
    let token = [("authorization", "Bearer s3cret")];
    until("it is ready", || {
        (server.request("GET", "/ready", &token, "").status == 200).then_some(())
    });
    assert!(server.url().unwrap().ends_with("/oryx"));
    for path in ["/ready", "/distinct", "/admin/status", "/metrics", "/openapi.json"] {
        server.request("GET", path, &[("authorization", "Bearer guess")], "").expect(401);
        assert!(!server.request("GET", path, &token, "").expect(200).contains("s3cret"));
    }
    for path in ["/add", "/admin/batch", "/admin/models/rollback"] {
        server.request("POST", path, &token, "").expect(403);
    }
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn another_origin_can_neither_write_nor_reach_admin() {
    let site = Site::new();
    let server = site.serve("wordcount");
    for foreign in [
        ("origin", "http://elsewhere.example"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.example"),
    ] {
        server.request("POST", "/add", &[foreign], "a b").expect(403);
        server.request("GET", "/admin/status", &[foreign], "").expect(403);
    }
    server.request("POST", "/add", &[("origin", &server.url().unwrap())], "a b").expect(204);
    assert!(
        server.get("/").headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
}

#[test]
fn limits_refuse_by_name_and_silent_clients_are_dropped() {
    let site = Site::new();
    let server = site.serve(&format!(
        "wordcount {API}.max-body-bytes=5000 {API}.max-unpacked-bytes=9000 {API}.idle-timeout-sec=1"
    ));
    assert!(server.post("/add", "a".repeat(5001)).expect(413).contains("max-body-bytes"));
    assert!(
        server
            .post("/add", gzip(&"a b\n".repeat(100_000)))
            .expect(413)
            .contains("max-unpacked-bytes")
    );
    for (sent, answer) in [
        ("", ""),
        ("GET /rea", ""),
        ("POST /add HTTP/1.1\r\nContent-Length: 9\r\n\r\na", "HTTP/1.1 408"),
    ] {
        let mut stream = TcpStream::connect(&server.url().unwrap()["http://".len()..]).unwrap();
        stream
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| stream.write_all(sent.as_bytes()))
            .unwrap();
        let mut received = String::new();
        assert!(
            stream.read_to_string(&mut received).is_ok() && received.starts_with(answer),
            "{received}"
        );
    }
}

#[test]
fn writers_are_held_back_while_speed_is_behind() {
    let site = Site::with("text", "a b");
    site.serve("wordcount text").await_speed();
    let server = site.start("serving -D oryx.serving.max-lag-records=2", "d").ready();
    server.post("/add", "a c\na d\na e").expect(204);
    let refusal = until("a write is refused", || {
        Some(server.post("/add", "a c")).filter(|it| it.status == 429)
    });
    assert_eq!(refusal.headers["retry-after"], "1");
    let _speed = site.start("speed", "d");
    until("writes resume", || (server.post("/add", "a c").status == 204).then_some(()));
}

#[test]
fn a_write_tells_how_many_records_it_stored() {
    let site = Site::with("r.csv", RATINGS);
    let server = site.serve("als r.csv");
    let many = "a,b\n".repeat(1000);
    for (path, body, count) in [
        ("/ingest", "user,item\na,b\n\na,c", "2"),
        ("/ingest?wait=true", &many, "1000"),
        ("/ingest", "", "0"),
        ("/pref/a/b", "", "1"),
        ("/items", "id,title\nb,Bee", "1"),
        ("/items", "squid,Long Name", "1"),
        ("/items", "squid,Long Name\nb,Bee", "2"),
        ("/items", "Book ID,Book Name\nb,Bee", "1"),
        ("/items", "bookid,bookname\n7,Bee", "1"),
    ] {
        assert_eq!(server.post(path, body).headers["x-gemsbok-records"], count, "{path}");
    }
}

#[test]
fn a_digest_nonce_is_good_on_every_replica_with_either_hash_and_probes_can_be_open() {
    let site = Site::with("text", "a b");
    site.run("wordcount text --dir d");
    let replica = |dir, open| {
        let settings = format!("{API}.user-name=ana {API}.password=pw {API}.open-probes={open}");
        site.start(
            &format!(
                "serving -D oryx.app=wordcount -D oryx.batch.storage.model-dir=d/model {settings}"
            ),
            dir,
        )
    };
    let (closed, open) = (replica("one", false), replica("two", true).ready());
    assert_eq!(
        ["/health", "/metrics", "/distinct"].map(|path| open.get(path).status),
        [200, 401, 401]
    );
    let refusal = closed.get("/health");
    let challenges = Vec::from_iter(
        refusal.headers.get_all("www-authenticate").iter().map(|it| it.to_str().unwrap()),
    );
    assert!(challenges[0].contains("algorithm=MD5") && challenges[1].contains("algorithm=SHA-256"));
    let nonce = challenges[0].split('"').nth(5).unwrap();
    for algorithm in ["SHA-256", "MD5"] {
        let hash = |text: &str| {
            let bytes = match algorithm {
                "MD5" => <md5::Md5 as md5::Digest>::digest(text).to_vec(),
                _ => ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref().to_vec(),
            };
            String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))
        };
        for (password, status) in [("guess", 401), ("pw", 200)] {
            let secret = hash(&format!("ana:Oryx:{password}"));
            let response = hash(&format!("{secret}:{nonce}:01:c:auth:{}", hash("GET:/distinct")));
            let header = format!(
                r#"Digest username="ana", uri="/distinct", algorithm={algorithm}, nonce="{nonce}", nc=01, cnonce="c", response="{response}""#
            );
            open.request("GET", "/distinct", &[("authorization", &header)], "").expect(status);
        }
    }
}

#[test]
fn latencies_come_as_histograms_that_count_every_request() {
    let site = Site::with("text", "a b");
    let server = site.serve("wordcount text");
    (0..7).for_each(|_| _ = server.text("/distinct"));
    let metrics = server.text("/metrics");
    let buckets = metrics
        .lines()
        .filter_map(|it| it.strip_prefix(r#"gemsbok_duration_seconds_bucket{of="request""#));
    let counts = Vec::from_iter(
        buckets.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()),
    );
    assert!(counts.len() > 10 && counts.is_sorted() && counts.ends_with(&[7, 7]), "{counts:?}");
}
