//! `gemsbok export` writes history that reads back to the same model.

use crate::support::*;

/// Exports the folder `d` both ways, and builds from each file as the log says to.
fn read_back(site: &Site, more: &str, settings: &str, answer: impl Fn(&str) -> String) {
    let expected = answer("d");
    assert!(expected.lines().count() > 1, "{expected}");
    for ending in ["csv", "parquet"] {
        let log = site.log(&format!("export out.{ending} --dir d {more}"));
        let command = log.split("`gemsbok ").last().unwrap().split('`').next().unwrap();
        site.run(&format!("{command} {settings} --dir {ending}"));
        assert_eq!(answer(ending), expected, "{command}");
    }
}

#[test]
fn events_read_back_whatever_their_ids_and_no_cell_is_a_formula() {
    let ids = ["=1+1", "'=x", "@a", " b ", "NULL", "7.0", "a\"b,c", "-", "a\nb", "x;=y"];
    let rows = ids.map(|id| format!("\"{}\",tent,0.1,5\n", id.replace('"', "\"\"")));
    let site =
        Site::with("odd.csv", rows.concat() + "gone,tent,1,5\nlate,tent,1,9000\nlate,map,1,9\n");
    site.write("r.csv", RATINGS);
    let settings = format!("{UNSCORED} -D oryx.als.hyperparams.features=4");
    let server = site.serve(&format!("als r.csv odd.csv {settings} {STILL}"));
    server.apply("DELETE", "/user/gone", "");
    // This delete is dated before the event that it covers.
    server.add("/ingest", "late,tent,,100");
    server.build();
    drop(server);
    read_back(&site, "", &settings, |dir| site.exported(dir));
    let csv = site.read("out.csv");
    assert!(csv.starts_with("\"user\",\"item\",\"strength\",\"time\",gemsbok_arrived\n"), "{csv}");
    assert_has(
        &csv,
        &["\n\"'=1+1\",\"tent\",0.1,1970-01-01T00:00:00.005Z,20", "\n\"''=x\",", "\n\"'@a\","],
    );
    assert!(!csv.contains("gone"));
    site.refuses("export out.txt --dir d", 2, ".parquet or .csv");
}

#[test]
fn named_events_baskets_and_the_catalogue_read_back() {
    let site = Site::with("e.csv", String::from_iter(SHOP.split_inclusive('\n').take(150)));
    site.write("timed.csv", "a,capo,2,1700000000\na,tent,buy,1700000000\n");
    site.write("bare.csv", "b,capo\nb,tent\n");
    site.write("p.csv", PRODUCTS);
    site.run(&format!("recommend e.csv timed.csv bare.csv --items p.csv {UNSCORED} --dir d"));
    read_back(&site, "--items items.jsonl", UNSCORED, |dir| {
        site.run(&format!("predict --top 3 --dir {dir}"))
    });
}

#[test]
fn a_table_and_plain_lines_read_back() {
    let row = |at: usize| {
        format!(
            "k{at},{}/3/2024,{},\"${},000\",{},=c{}\n",
            at % 28 + 1,
            at % 4,
            at % 9 + 1,
            ["", "1.5"][at % 2],
            at % 3
        )
    };
    let site = Site::with(
        "t.csv",
        "id,day,zone,price,+size,class\n".to_owned() + &String::from_iter((0..60).map(row)),
    );
    let settings = format!("{UNSCORED} -D oryx.rdf.num-trees=3");
    site.run(&format!("rdf t.csv --target class --categorical zone {settings} --dir d"));
    read_back(&site, "", &settings, |dir| {
        site.run(&format!("predict t.csv --probabilities --dir {dir}"))
    });

    let site = Site::with("text", format!("=a \"b\", c\n{TEXT}"));
    site.run("wordcount text --dir d");
    read_back(&site, "", "", |dir| site.messages(dir).join("\n"));
}
