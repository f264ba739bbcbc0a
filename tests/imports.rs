//! Imports run one way: down the rows of the engine's modules, and nowhere in a circle.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::sources::{Crate, Import};

/// The engine's modules from the bottom up. A module imports from earlier rows, and from its own.
const ROWS: [(&str, &str); 6] = [
    (
        "vocabulary",
        "app_info block clock error fail faults latency limits memory merges note position process text",
    ),
    ("resources", "config formats storage tls topic"),
    ("contract", "api app hyperparameters"),
    (
        "shared by the layers",
        "announce checkpoints cluster continuity control deployment experiments history input models \
         restarts shared_storage status tuning updates upload",
    ),
    ("layers", "batch http serving speed"),
    ("entry", "cli"),
];

/// The one kind of circle that is allowed. `App` names its `Trainer`, `Speed` and `Model`, and each of
/// these takes the `App` as a parameter, so the files that declare them count as one. For the
/// same reason, an app's files may name the type that implements `App`.
const APP_TRAITS: [&str; 7] = [
    "app",
    "app::batch",
    "app::dataflow",
    "app::events",
    "app::route",
    "app::serving",
    "app::speed",
];

fn top(module: &str) -> &str {
    module.split("::").next().unwrap_or(module)
}

fn against_the_rows(engine: &Crate) -> Vec<String> {
    let row = |module| ROWS.iter().position(|(_, all)| all.split(' ').any(|it| it == top(module)));
    let layer = |module| if top(module) == "http" { "serving" } else { top(module) };
    let unlisted = engine.modules().filter(|it| !it.is_empty() && top(it) == *it);
    let mut faults = Vec::from_iter(
        unlisted.filter(|it| row(it).is_none()).map(|it| format!("add `{it}` to a row of ROWS")),
    );
    for import in &engine.imports {
        let Some((from, to)) = row(&import.from).zip(row(&import.to)) else { continue };
        if to > from {
            let (from, to) = (ROWS[from].0, ROWS[to].0);
            faults.push(format!("{import}, but the row `{from}` lies below `{to}`"));
        } else if ROWS[to].0 == "layers" && from == to && layer(&import.from) != layer(&import.to) {
            faults.push(format!("{import}, but no layer may import another"));
        }
    }
    faults
}

fn between_apps(apps: &Crate) -> Vec<String> {
    let is_app = |module| apps.apps.iter().any(|(app, _)| top(app) == top(module));
    let crossing = apps.imports.iter().filter(|it| top(&it.from) != top(&it.to));
    crossing
        .filter(|it| !it.from.is_empty() && is_app(&it.to))
        .map(|import| format!("{import}, which is an app's; move it to a module of its own"))
        .collect()
}

/// Finds circles among the parts of each module: its own file, and each child with all that is
/// inside it. Every circle of files shows as one of these, in the module that holds them all.
fn circles(sources: &Crate, as_one: &[&str]) -> Vec<(String, String)> {
    let mut modules = BTreeMap::<String, BTreeMap<(String, String), &Import>>::new();
    let is_own_app = |import: &Import| {
        sources.apps.iter().any(|(app, name)| top(app) == top(&import.from) && *name == import.item)
    };
    for import in sources.imports.iter().filter(|import| !is_own_app(import)) {
        let [from, to] = [&import.from, &import.to].map(|module| {
            let module = if as_one.contains(&module.as_str()) { as_one[0] } else { module };
            Vec::from_iter(module.split("::").filter(|it| !it.is_empty()))
        });
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let part = |path: &[&str]| path.get(shared).unwrap_or(&"self").to_string();
        if from != to {
            let edges = modules.entry(from[..shared].join("::")).or_default();
            edges.entry((part(&from), part(&to))).or_insert(import);
        }
    }
    let mut found = Vec::new();
    for (module, edges) in modules {
        let reaches = |start: &String, goal: &String| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
            while let Some(part) = next.pop() {
                let targets = edges.keys().filter(|(from, _)| from == part).map(|(_, to)| to);
                next.extend(targets.filter(|to| seen.insert(*to)));
            }
            seen.contains(goal)
        };
        let circular = edges.iter().filter(|((from, to), _)| reaches(to, from));
        let lines = String::from_iter(circular.map(|(_, import)| format!("\n    {import}")));
        if !lines.is_empty() {
            found.push((module, format!("these imports form a circle:{lines}")));
        }
    }
    found
}

fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn the_engines_modules_import_down_the_rows() {
    let engine = Crate::read("engine");
    assert_none(against_the_rows(&engine));
    for listed in ROWS.iter().flat_map(|(_, modules)| modules.split(' ')).chain(APP_TRAITS) {
        assert!(engine.modules().any(|it| it == listed), "`{listed}` is listed, but is no module");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut faults = Vec::new();
    for (name, as_one) in
        [("operators", &[][..]), ("engine", &APP_TRAITS), ("apps", &[]), ("apps/recommender", &[])]
    {
        for (module, fault) in circles(&Crate::read(name), as_one) {
            faults.push(format!("in {name}::{module}, {fault}"));
        }
    }
    assert_none(faults);
}

#[test]
fn no_app_imports_another() {
    let apps = Crate::read("apps");
    assert!(apps.apps.len() >= 4, "found only {:?}", apps.apps);
    assert_none(between_apps(&apps));
}

fn made_up(files: &[(&str, &str)]) -> Crate {
    Crate::parse(&|path| files.iter().find(|it| it.0 == path).map(|it| it.1.to_owned()))
}

#[test]
fn an_import_against_the_rows_is_found_behind_a_re_export() {
    let engine = made_up(&[
        ("lib.rs", "mod app; mod batch; mod clock; mod novel; mod speed; pub use app::App;"),
        ("app.rs", "pub trait App {} fn f() { crate::clock::now(); }"),
        ("batch.rs", "use super::speed as other; fn f() { println!(\"{}\", other::run()); }"),
        ("clock.rs", "use crate::*; pub fn now(_: impl App) {}"),
        ("novel.rs", ""),
        ("speed.rs", "/// [`crate::batch::f`]\npub fn run() {}"),
    ]);
    assert_eq!(
        against_the_rows(&engine),
        [
            "add `novel` to a row of ROWS",
            "`batch` imports `run` from `speed`, but no layer may import another",
            "`clock` imports `App` from `app`, but the row `vocabulary` lies below `contract`",
        ]
    );
}

#[test]
fn circles_are_found_among_files_and_among_modules() {
    let found = |parent: &str, sibling: &str, other: &str| {
        let sources = made_up(&[
            ("lib.rs", "mod a; mod b;"),
            ("a/mod.rs", &format!("mod x; mod y; pub use self::x::X; pub struct A; {parent}")),
            ("a/x.rs", "use super::{A, y::Y}; pub struct X;"),
            ("a/y.rs", &format!("pub struct Y; {sibling}")),
            ("b.rs", &format!("pub struct B; {other}")),
        ]);
        Vec::from_iter(circles(&sources, &[]).into_iter().map(|(module, _)| module))
    };
    assert!(
        found("", "#[cfg(test)] mod tests { use crate::a::X; }", "use crate::a::X;").is_empty()
    );
    assert_eq!(found("fn f(_: X) {}", "", ""), ["a"], "a parent uses what it re-exports");
    assert_eq!(found("", "use crate::a::X;", ""), ["a"]);
    assert_eq!(found("", "mod inner { use super::super::x::X; }", ""), ["a"]);
    assert_eq!(found("", "use crate::b::B;", "use crate::a::A;"), [""], "no two files do");
}

#[test]
fn an_app_that_imports_another_is_found() {
    let apps = made_up(&[
        ("lib.rs", "mod one; mod shared; mod two; fn cli(_: one::One) {}"),
        ("one.rs", "use crate::shared::Ids; pub struct One; impl App for One {}"),
        ("shared.rs", "pub struct Ids;"),
        ("two.rs", "struct Two(crate::one::One); impl engine::App for Two {}"),
    ]);
    assert_eq!(
        between_apps(&apps),
        ["`two` imports `One` from `one`, which is an app's; move it to a module of its own"]
    );
}
