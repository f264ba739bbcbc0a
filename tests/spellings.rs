//! However a file is spelt, the readers give the clean file's messages; and no bytes make them panic.

use operators::random::Random;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone)]
enum Field {
    Text(String),
    /// In hundredths.
    Amount(usize),
    /// A day of March 2024, and an hour.
    Date(usize, usize),
}

fn rows(random: &mut Random) -> Vec<Vec<Field>> {
    let words = ["tent", "a, b", "say \"so\"", "x;y", "é", "two\nlines", "[x]", "back\\slash"];
    let row = |at| {
        let mut word = || Field::Text(words[random.below(words.len())].into());
        let (user, item) = (word(), word());
        // One day past the 12th settles the order.
        let day = if at == 7 { 25 } else { 1 + random.below(28) };
        vec![
            user,
            item,
            Field::Amount(100 + random.below(500_000)),
            Field::Date(day, random.below(24)),
        ]
    };
    (0..12).map(row).collect()
}

/// `random` chooses how; without it the file is clean.
fn spelt(header: &[&str], rows: &[Vec<Field>], mut random: Option<&mut Random>) -> String {
    let mut choose = |count: usize| random.as_mut().map_or(0, |it| it.below(count));
    let (amounts, dates, case) = (choose(5), choose(6), choose(3));
    let text = |field: &Field| match *field {
        Field::Text(ref text) => text.clone(),
        Field::Amount(cents) => {
            let styles =
                [("", "", '.'), ("", "", ','), ("$", ",", '.'), ("€ ", ".", ','), ("", " ", ',')];
            let ((sign, gap, mark), whole) = (styles[amounts], cents / 100);
            let whole = if whole < 1000 {
                whole.to_string()
            } else {
                format!("{}{gap}{:03}", whole / 1000, whole % 1000)
            };
            format!("{sign}{whole}{mark}{:02}", cents % 100)
        }
        Field::Date(day, hour) => match dates {
            0 => format!("2024-03-{day:02}T{hour:02}:00:00Z"),
            1 => format!("2024-03-{day:02} {hour:02}:00"),
            2 => format!("3/{day}/2024 {hour}:00"),
            3 => format!("{day:02}/03/2024 {hour:02}:00:00"),
            4 => format!("{day}.3.2024 {hour}:00"),
            _ => format!("Mar {day}, 2024 {hour:02}:00"),
        },
    };
    let names = header
        .iter()
        .map(|name| [name.to_string(), name.to_uppercase(), name.replace('_', " ")][case].clone());
    let (names, rows) =
        (Vec::from_iter(names), rows.iter().map(|row| Vec::from_iter(row.iter().map(text))));
    let objects = rows.clone().map(|row| Value::from_iter(names.iter().cloned().zip(row)));
    match choose(6) {
        1 => String::from_iter(objects.map(|it| format!("{it}\n"))),
        2 => format!("{:#}", json!(Vec::from_iter(objects))),
        _ => {
            let (separator, end) =
                ([",", ";", "\t", "|"][choose(4)], ["\n", "\r\n", "\n\n"][choose(3)]);
            let (quotes_all, blank) = (choose(2) == 1, ["", " "][choose(2)]);
            let cell = |text: &String| match quotes_all || text.contains([',', ';', '"', '\n']) {
                true => format!("\"{}\"", text.replace('"', "\"\"")),
                false => format!("{blank}{text}{blank}"),
            };
            let line =
                |row: Vec<String>| Vec::from_iter(row.iter().map(cell)).join(separator) + end;
            let above = [
                "".into(),
                "\u{feff}".into(),
                "Sales in March\n\n".into(),
                format!("sep={separator}\n"),
            ];
            above[choose(4)].clone()
                + &String::from_iter([names.clone()].into_iter().chain(rows).map(line))
        }
    }
}

fn packed(text: &str, random: &mut Random) -> Vec<u8> {
    match random.below(5) {
        1 => gzip(text),
        2 => zip(&[("a.csv", text.as_bytes())]),
        3 => zstd::encode_all(text.as_bytes(), 1).unwrap(),
        _ => text.into(),
    }
}

#[test]
fn every_spelling_of_events_a_table_or_a_catalogue_gives_the_clean_messages() {
    let (cli, mut random) = (apps::cli(), Random::new(1));
    for (app, header, is_notes) in [
        ("als", ["customer_id", "sku", "quantity", "order_date"], false),
        ("recommend", ["user_id", "item_id", "rating", "event_time"], false),
        ("rdf", ["kind", "shop_name", "price", "sold_on"], false),
        ("als", ["product_id", "product_name", "price", "added"], true),
    ] {
        let trial = cli
            .trial(app, if app == "rdf" { &[("input-schema.target-feature", "0")] } else { &[] });
        for _ in 0..120 {
            let mut rows = rows(&mut random);
            for (at, row) in rows.iter_mut().enumerate().filter(|_| is_notes) {
                row[0] = Field::Text(format!("p{at}"));
            }
            let clean = trial.read(spelt(&header, &rows, None).as_bytes(), is_notes, None).unwrap();
            let other = spelt(&header, &rows, Some(&mut random));
            assert_eq!(clean.len(), rows.len());
            assert_eq!(
                trial.read(&packed(&other, &mut random), is_notes, None),
                Ok(clean),
                "{app}\n{other}"
            );
        }
    }
}

#[test]
fn a_damaged_file_gives_sound_messages_or_a_refusal() {
    let (cli, site, mut random) = (apps::cli(), Site::of_cases(), Random::new(1));
    let trials =
        [cli.trial("recommend", &[]), cli.trial("rdf", &[("input-schema.target-feature", "1")])];
    let mut outcomes = [0, 0];
    for file in files(&site.path("")) {
        let whole = std::fs::read(&file).unwrap();
        let is_text = str::from_utf8(&whole).is_ok();
        for round in 0..45 {
            let mut bytes =
                whole[..if is_text { whole.len().min(400) } else { whole.len() }].to_vec();
            for _ in 0..=random.below(4) {
                let (at, odd) = (random.below(bytes.len()), b",;\"\n\\[]{}.-%$0 \0");
                bytes[at] =
                    if is_text { odd[random.below(odd.len())] } else { random.bits() as u8 };
            }
            let outcome = trials[round % 3 % 2].read(&bytes, round % 3 == 2, None);
            outcomes[usize::from(outcome.is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 30), "{outcomes:?}");
}
