//! Feeds libFuzzer's inputs to one reader, which must give messages or a refusal. `tests/fuzz` runs it.

#![no_main]

use std::sync::LazyLock;

static CLI: LazyLock<engine::Cli> = LazyLock::new(apps::cli);
static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("TARGET").unwrap_or_default());
static TRIAL: LazyLock<engine::Trial> = LazyLock::new(|| match TARGET.as_str() {
    "tables" => CLI.trial("rdf", &[("input-schema.target-feature", "1")]),
    "containers" => {
        // A library's panic on a damaged file is caught, and so only an abort counts here.
        std::panic::set_hook(Box::new(|_| {}));
        CLI.trial("wordcount", &[])
    }
    _ => CLI.trial("recommend", &[]),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // What precedes the byte 1 is `--columns`.
    let (columns, file) = match input.iter().position(|&byte| byte == 1) {
        Some(at) if *TARGET != "containers" => {
            (str::from_utf8(&input[..at]).ok(), &input[at + 1..])
        }
        _ => (None, input),
    };
    _ = TRIAL.read(file, *TARGET == "catalogues", columns);
});
