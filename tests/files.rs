//! Files as people save them give the clean file's model, or a message that names the cause.

use crate::support::*;

/// Forms of a file that has a header, commas between its fields and points in its numbers.
fn variants(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let (header, rows) = clean.split_once('\n').unwrap();
    let quoted = String::from_iter(
        clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))),
    );
    let texts = [
        ("mark and CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("CR", clean.replace('\n', "\r")),
        ("empty rows", format!("\n{}", clean.replace('\n', "\n\n,,\n"))),
        ("spaces", clean.replace(',', " , ")),
        ("title", format!("Export of 3 March\n\n{clean}")),
        (
            "groups",
            format!(
                "Details,,{}\n{clean}",
                ["", "Values,", "", "Values,,,"][header.matches(',').count() - 2]
            ),
        ),
        ("year", format!("2024{}\n{clean}", ",".repeat(header.matches(',').count()))),
        ("upper case", format!("{}\n{rows}", header.to_uppercase())),
        ("semicolons", clean.replace(',', ";").replace('.', ",")),
        ("tabs", clean.replace(',', "\t")),
        ("colons", clean.replace(',', "::")),
        ("quoted", quoted),
        ("separators at the end", clean.replace('\n', ",,\n")),
        ("a semicolon at the end", clean.replace(',', ";").replace('\n', ";\n")),
        ("no header", rows.to_owned()),
    ];
    let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts
        .map(|(name, text)| (name, text.into_bytes()))
        .into_iter()
        .chain([("gzip", gzip(clean)), ("UTF-16", wide)])
        .collect()
}

fn check_variants(app: &str, route: &str, clean: &str) {
    let clean = String::from_iter(clean.lines().take(30).map(|line| format!("{line}\n")));
    let site = Site::with("clean", &clean);
    let server = site.serve(&format!("{app} clean {UNSCORED} {STILL}"));
    let messages =
        |dir: &str| site.run(&format!("tail --topic input --from-beginning --exit --dir {dir}"));
    let (once, all) = (messages("d"), variants(&clean));
    for (times, (name, bytes)) in (2..).zip(&all) {
        server.post(route, bytes).expect(204);
        assert_eq!(messages("d"), once.repeat(times), "{name}, over HTTP");
        site.write("variant", bytes);
        site.run(&format!("{app} variant {UNSCORED} --dir v{times} -w 1"));
        assert_eq!(messages(&format!("v{times}")), once, "{name}, from a path");
    }
}

#[test]
fn events_in_any_form_are_the_same_messages() {
    check_variants("als", "/ingest", &RATINGS.replace(",4,", ",4.5,"));
}

#[test]
fn tables_in_any_form_are_the_same_messages() {
    check_variants("kmeans", "/add", POINTS);
    check_variants("rdf --target 5", "/train", ANIMALS);
}

#[test]
fn a_header_may_put_the_columns_in_any_order() {
    let site =
        Site::with("r.csv", "Timestamp,movieId,userId,comment\n2020-01-31,m,u,\"so,\ngood\"\n");
    site.run("als r.csv --dir d");
    assert_eq!(site.messages("d"), ["u,m,1,1580428800000"]);
}

#[test]
fn fields_with_line_breaks_hide_neither_the_header_nor_the_separator() {
    let rows = "\"the\nsize\";note;kind\n1;\"a,\nb,c\";x\n2;\"d,\n\ne,f\";y\n";
    let site = Site::with("t.csv", rows);
    let log = site.attempt("rdf t.csv --target kind --dir d").log;
    assert!(
        log.contains("numeric columns: the\\nsize\n") && log.contains("stored 2 records"),
        "{log}"
    );
}

#[test]
fn a_unit_that_makes_text_of_a_column_is_named() {
    let site = Site::with("t.csv", "far,price,user,x\n1.5 km,$3,u1,1e3\n20 km,$4.50,u2,2e3\n");
    let log = site.attempt("kmeans t.csv").log;
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("counts as text")));
    assert!(
        matches!(warnings[..], [far] if far.contains("\"km\""))
            && log.contains("numeric columns: price, x\n"),
        "{log}"
    );
}

#[test]
fn a_bad_line_is_refused_with_file_line_and_cause_and_nothing_is_kept() {
    let site = Site::with("good.csv", "a,b,1\n");
    for (bytes, cause) in [
        (&b"a,b,1\nc,d,lots\n"[..], "bad.csv: line 2: the strength \"lots\""),
        (b"u1,i1,abc\nu2,i2,1\n", "line 1: the strength \"abc\""),
        (b"a,b,NaN\n", "not a finite number"),
        (b"a,b\nalone\n", "line 2: it needs at least a user and an item"),
        (b"a,b,1,03/04/2020\n", "oryx.input.date-order"),
        (b"a,b\ncaf\xe9,b\n", "--encoding"),
        (b"a,b\n\"c,d\n", "line 2: a quote is never closed"),
        (b"user,item,rating\na,b,3,5\n", "more than the header"),
    ] {
        site.write("bad.csv", bytes);
        site.refuses("als good.csv bad.csv --dir d", 3, cause);
    }
    assert_eq!(site.messages("d"), [""; 0]);
    site.write("t.csv", "x,y\n1,2\n3,4\n5,six\n");
    site.refuses("kmeans t.csv", 3, "t.csv: line 4: column 1 (\"y\"): \"six\" is not a number");
    site.write("t.csv", "x,y\n1,\"2\n3,4\n");
    site.refuses("kmeans t.csv", 3, "t.csv: line 2: a quote is never closed");
}

#[test]
fn bad_rows_can_be_skipped_and_listed_and_an_encoding_named() {
    let site = Site::with("r.csv", b"caf\xe9,b,1\nc,d,lots\ne,f,2\n");
    let result = site.json("als r.csv --skip-bad-rows --encoding windows-1252");
    assert_eq!([&result["records"], &result["rejected"]], [2, 1]);
    assert!(site.read("skipped-rows.tsv").starts_with("2\tthe strength \"lots\""));
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let site = Site::new();
    let words =
        |count: usize, joint: &str| Vec::from_iter((0..count).map(|n| n.to_string())).join(joint);
    for (app, text, cause) in [
        ("wordcount", "a".repeat(600_000), "limit of 524288 bytes"),
        ("wordcount", words(2_001, " "), "limit of 2000 distinct words"),
        ("als", format!("{},b", "a".repeat(1_025)), "limit of 1024 bytes"),
        ("kmeans", words(20_001, ","), "limit of 20000"),
    ] {
        site.write("big", text);
        site.refuses(&format!("{app} big"), 3, cause);
    }
    site.write("deep.conf", format!("a = {}", "[".repeat(100_000)));
    site.refuses("config --conf deep.conf", 2, "deep.conf");
}

#[test]
fn a_file_is_ingested_once_even_if_a_crash_cut_it_off() {
    // The file takes three commits. When the third is read, the first is done and the second may be.
    let mut site = Site::with("text", format!("{} b\n", "a".repeat(100_000)).repeat(240));
    site.environment = vec![("GEMSBOK_FAIL", "before-append:3".into())];
    assert_eq!(site.attempt("wordcount text --dir d").code, None);
    site.environment.clear();
    let kept = site.messages("d").len();
    assert!((1..240).contains(&kept), "{kept}");
    assert_eq!(site.json("wordcount text --dir d")["records"], 240);
    let again = site.attempt("wordcount text --dir d");
    assert!(
        again.log.contains("already ingested") && again.out.contains("240 records"),
        "{}",
        again.log
    );
}

#[test]
fn a_bad_first_row_is_refused_and_not_taken_for_a_header() {
    let rows = String::from_iter((0..40).map(|n| format!("5.{n},3.{n},1.{n},0.{n},kind\n")));
    let site = Site::with("nameless.csv", &rows);
    let server = site.serve("kmeans nameless.csv");
    for bad in ["5.1cm,3.5cm,1.4cm,0.2cm,kind", "#51,#35,#14,#02,kind", "bad,bad,bad,bad,kind"] {
        for body in [bad.to_owned(), format!("{bad}\n{rows}")] {
            assert!(server.post("/add", body).expect(400).contains("line 1"), "{bad}");
        }
    }
    server.post("/add", "one,two,three,four,kind").expect(400);
    let stored = server.post("/add", format!("length,width,petal,breadth,species\n{rows}"));
    assert_eq!(stored.headers["x-gemsbok-records"], "40");
    drop(server);
    site.write("bad.csv", format!("5.1cm,3.5cm,1.4cm,0.2cm,kind\n{rows}"));
    site.refuses("kmeans bad.csv", 3, "line 1");
    for header in ["400nm,410nm,450nm,430nm,sample", "1st,2nd,3rd,4th,sample"] {
        site.write("named.csv", format!("{header}\n{rows}"));
        assert_eq!(site.json("kmeans named.csv")["records"], 40);
    }

    for bad in ["u1,i1,high,today", "ann,tent,5 stars,today", "ann,tent,count"] {
        let below = if bad.ends_with("count") { "bo,tent,2\n" } else { "u2,i2,3,1700000000\n" };
        site.write("events.csv", format!("{bad}\n{}", below.repeat(5)));
        site.refuses("als events.csv", 3, "line 1");
    }
}
