//! Other containers give the result of the same rows as CSV, within stated limits.

use std::io::Read;

use crate::support::*;

/// A workbook with a sheet for each name and rows of `c` elements.
fn workbook(sheets: &[(&str, &[String])]) -> Vec<u8> {
    let (mut listed, mut links, mut parts) = (String::new(), String::new(), Vec::new());
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    for (at, (name, rows)) in sheets.iter().enumerate() {
        listed += &format!(r#"<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>"#);
        links += &format!(
            r#"<Relationship Id="r{at}" Type="{kind}/worksheet" Target="worksheets/{at}.xml"/>"#
        );
        let rows = String::from_iter(rows.iter().map(|cells| format!("<row>{cells}</row>")));
        parts.push((
            format!("xl/worksheets/{at}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
    }
    let root =
        format!(r#"<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>"#);
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
    ]);
    zip(&Vec::from_iter(parts.iter().map(|(name, xml)| (name.as_str(), xml.as_bytes()))))
}

fn sheet(csv: &str) -> Vec<String> {
    let cell = |text: &str| match text.parse::<f64>() {
        Ok(_) => format!("<c><v>{text}</v></c>"),
        Err(_) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    csv.lines().map(|line| line.split(',').map(cell).collect()).collect()
}

fn ratings(site: &Site) -> String {
    let row = |line: &str| {
        let event: serde_json::Value = serde_json::from_str(line).unwrap();
        format!("{},{},{}\n", event["user_id"], event["item_id"], event["rating"]).replace('"', "")
    };
    "user_id,item_id,rating\n".to_owned()
        + &String::from_iter(site.read("ratings.jsonl").lines().map(row))
}

fn untimed(messages: &[String]) -> Vec<&str> {
    messages.iter().map(|it| it.rsplit_once(',').unwrap().0).collect()
}

#[test]
fn every_format_gives_the_messages_of_its_csv() {
    let site = Site::of_cases();
    let (csv, parquet) = (ratings(&site), std::fs::read(site.path("ratings.parquet")).unwrap());
    let book = workbook(&[("Empty", &[]), ("Data", &sheet(&format!("Ratings\n\n{csv}")))]);
    site.write("clean.csv", &csv);
    site.write("r.zst", zstd::encode_all(csv.as_bytes(), 3).unwrap());
    site.write("book.zip", zip(&[("in/r.xlsx", &book), ("__MACOSX/._r.xlsx", b"\0")]));
    site.write("parts.zip", zip(&[("part-0.parquet", &parquet), ("_SUCCESS", b"")]));
    site.write("r.xlsx", book);
    let server = site.serve(&format!("als clean.csv {STILL}"));
    let clean = site.messages("d");
    let names = [
        "ratings.jsonl",
        "ratings.parquet",
        "ratings.zip",
        "r.zst",
        "r.xlsx",
        "book.zip",
        "parts.zip",
    ];
    for (times, name) in (1..).zip(names) {
        site.run(&format!("als {name} {UNSCORED} --dir v{times} -w 1"));
        assert_eq!(untimed(&site.messages(&format!("v{times}"))), untimed(&clean), "{name}");
        server.post("/ingest", std::fs::read(site.path(name)).unwrap()).expect(204);
        assert_eq!(untimed(&site.messages("d")[times * clean.len()..]), untimed(&clean), "{name}");
    }

    site.run("rdf ratings.parquet --target rating --dir t -D oryx.rdf.num-trees=3");
    let answers = site.run("predict clean.csv --keep item_id --dir t");
    assert_eq!(answers.lines().count(), 41);
    names.iter().for_each(|it| {
        assert_eq!(site.run(&format!("predict {it} --keep item_id --dir t")), answers)
    });
    site.run("wordcount ratings.parquet --dir w");
    assert_eq!(site.messages("w")[0], "u0 film9 1");
}

#[test]
fn a_folder_of_parts_is_one_table_and_each_part_is_read_once() {
    let site = Site::of_cases();
    let parquet = std::fs::read(site.path("ratings.parquet")).unwrap();
    site.write("t/_SUCCESS", "");
    site.write("t/date=2024-01-02/part-0.parquet", &parquet);
    assert_eq!(site.json("als t --dir d")["records"], 40);
    site.write("t/date=2024-01-03/part-0.parquet", &parquet);
    assert_has(
        &site.log("als t --dir d"),
        &["1 of 2 parts were already ingested", "stored 40 records"],
    );
    let messages = site.messages("d");
    assert_eq!(
        [&messages[0], &messages[40]],
        ["u0,film9,1.0,1704153600000", "u0,film9,1.0,1704240000000"]
    );
    assert_eq!(site.json("als t --dir d")["records"], 80);
    site.write("t/other.parquet", &parquet);
    site.refuses("als t", 3, "t: other.parquet: it has the columns");
}

#[test]
fn one_of_several_files_or_sheets_can_be_chosen() {
    let site = Site::of_cases();
    let csv = ratings(&site);
    site.write(
        "all.zip",
        zip(&[("set/README", b"Some ratings.\n"), ("set/ratings.csv", csv.as_bytes())]),
    );
    site.write("two.xlsx", workbook(&[("Notes", &sheet("Some ratings")), ("Data", &sheet(&csv))]));
    site.write("years.xlsx", workbook(&[("2023", &sheet(&csv)), ("2024", &sheet(&csv))]));
    site.refuses("als all.zip", 3, "FILE.zip/NAME reads only one");
    site.refuses("als all.zip/other.csv", 3, "set/ratings.csv");
    site.refuses("als two.xlsx", 3, r#"choose one of ["Notes", "Data"]"#);
    site.refuses("als ratings.jsonl/x", 3, "only a zip file or a workbook");
    for (path, records) in [("all.zip/ratings.csv", 40), ("two.xlsx/data", 40), ("years.xlsx", 80)]
    {
        assert_eq!(site.json(&format!("als {path}"))["records"], records);
    }
}

#[test]
fn what_cannot_be_read_or_is_past_a_limit_is_refused_by_its_cause() {
    let site = Site::of_cases();
    let parquet = std::fs::read(site.path("ratings.parquet")).unwrap();
    let claiming = |mut zip: Vec<u8>, size: u32| {
        let entry = zip.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
        zip[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
        zip
    };
    let blanks = b" ".repeat(400_000).into_iter().chain([b'\n']).collect::<Vec<_>>();
    let mut bomb = Vec::new();
    zstd::stream::read::Encoder::new(&blanks[..], 1).unwrap().read_to_end(&mut bomb).unwrap();
    let names = Vec::from_iter((0..10_001).map(|at| at.to_string()));
    let book = workbook(&[("Data", &sheet("user,item\na,b"))]);
    for (bytes, cause) in [
        (bomb.repeat(400), "oryx.input.max-expansion"),
        (claiming(zip(&[("a.csv", b"a,b")]), 1 << 30), "oryx.input.max-expansion"),
        (claiming(book, 10), "the workbook cannot be read"),
        (
            zip(&Vec::from_iter(names.iter().map(|it| (it.as_str(), &b""[..])))),
            "limit of 10000 files",
        ),
        ([&parquet[..parquet.len() - 8], b"\0\0\0\x7fPAR1"].concat(), "limit of 64 MiB"),
        ([&parquet[..7], b"\xfe\xff\xff\xff\x0f", &parquet[12..]].concat(), "limit of 512 MiB"),
        (parquet[..parquet.len() / 2].to_vec(), "cut off"),
        (workbook(&[("Data", &["<c><f>1+1</f></c>".into()])]), "a formula has no saved result"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1".to_vec(), "save it as .xlsx"),
        (b"a,b\nc\0,d\n".to_vec(), "line 2: it holds a NUL byte"),
    ] {
        site.write("file", bytes);
        site.refuses("als file", 3, cause);
    }
}
