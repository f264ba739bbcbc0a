//! Storage on an S3 server that misbehaves.

use operators::random::Random;

use crate::support::BucketFault::*;
use crate::support::*;

const S3: &str = "--conf s3.conf --dir d";

fn served(site: &Site) -> u64 {
    let all = site.json(&format!("models list {S3}"));
    all.as_array().unwrap().iter().find(|it| it["served"] == true).unwrap()["id"].as_u64().unwrap()
}

#[test]
fn a_change_whose_answer_was_lost_is_made_once() {
    let bucket = Bucket::start();
    let site = bucket.site("wordcount");
    site.write("text", "a b");
    (0..4).for_each(|_| _ = site.run(&format!("wordcount text {S3}")));
    let conflict = Refusal(409, "ConditionalRequestConflict");
    for (fault, expected) in [(ErrorAfter, 3), (NoAnswer, 2), (conflict, 1)] {
        let mut once = Some(fault);
        bucket.misbehave(move |method, key, _| {
            once.take_if(|_| method == "PUT" && key.contains("register"))
        });
        site.run(&format!("models rollback {S3}"));
        assert_eq!(served(&site), expected);
    }

    site.write("oryx/part-0", sequence_file(&["a c", "a d"]));
    let mut once = Some(ErrorAfter);
    bucket.misbehave(move |method, key, _| {
        once.take_if(|_| method == "PUT" && key.contains("index"))
    });
    assert!(site.run(&format!("import oryx {S3}")).contains("Imported 2 records"));
    assert_eq!(site.json(&format!("wordcount {S3} text"))["records"], 1);
    site.run(&format!("models release {S3}"));
    assert_eq!(site.json(&format!("wordcount {S3} text"))["records"], 3);
    assert_eq!(bucket.injected(), 4);
}

#[test]
fn a_download_outlasts_half_a_minute_and_resumes_where_it_broke_off() {
    let bucket = Bucket::start();
    let site = bucket.site("wordcount");
    site.write("text", TEXT);
    site.run(&format!("wordcount text {S3}"));
    site.run(&format!("models export quick {S3}"));
    // Only a request for a range gets to the end.
    bucket.misbehave(|_, key, is_range| {
        (key.ends_with("model.json") && !is_range).then_some(HalfBody(32))
    });
    site.run(&format!("models export slow {S3}"));
    assert_eq!(
        (site.read("slow/model.json"), bucket.injected()),
        (site.read("quick/model.json"), 1)
    );
}

#[test]
fn nothing_is_lost_or_doubled_on_a_store_that_fails_at_random() {
    let (bucket, mut random) = (Bucket::start(), Random::new(1));
    let site = bucket.site("wordcount");
    bucket.misbehave(move |method, _, _| {
        let faults = [
            ErrorAfter,
            NoAnswer,
            Refusal(503, "SlowDown"),
            Refusal(429, "Throttled"),
            HalfBody(0),
        ];
        // The client reads a listing's body only once, and a put's answer has none.
        faults
            .get(random.below(if method == "GET" { 60 } else { 20 }))
            .copied()
            .filter(|&it| it != HalfBody(0) || method == "GET")
    });
    let server = site.serve("wordcount --conf s3.conf");
    for round in 0..4 {
        server.insist("/add", &format!("a word{round}"));
        until("a build succeeds", || {
            (server.post("/admin/batch?wait=true", "").status == 204).then_some(())
        });
        server.kill(["batch", "speed"][round % 2]);
    }
    server.insist("/add", "a last");
    assert_eq!(
        (server.text("/distinct/a"), server.status()["records"].as_u64()),
        ("5\n".into(), Some(5))
    );
    assert!(bucket.injected() > 20, "{}", bucket.injected());
}

#[test]
fn a_stores_refusal_is_named_and_so_is_one_that_ignores_conditions() {
    let bucket = Bucket::start();
    let site = bucket.site("wordcount");
    bucket.misbehave(|_, _, _| Some(Refusal(404, "NoSuchBucket")));
    site.refuses(&format!("models list {S3}"), 1, "NoSuchBucket");
    bucket.misbehave(|method, _, _| (method == "PUT").then_some(Overwrite));
    let server = site.serve("wordcount --conf s3.conf");
    server.await_problem("ignores conditional writes");
    bucket.misbehave(|_, _, _| Some(Refusal(403, "InvalidAccessKeyId")));
    server.await_problem("InvalidAccessKeyId");
}
