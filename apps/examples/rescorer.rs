//! Gemsbok with one rescorer: `rescorerParams=PREFIX` doubles the scores of the items whose ids
//! start with it, and `rescorerParams=-PREFIX` leaves them out.
//!
//! ```sh
//! cargo run --example rescorer -- als --sample --serve -D oryx.als.rescorer-provider-class=prefix
//! curl 'localhost:8080/recommend/u1?rescorerParams=-s'
//! ```

use apps::{Provided, Rescorer, RescorerProvider, Rescorers};

struct ByPrefix;

struct Prefixes(Vec<String>);

impl Rescorer for Prefixes {
    fn excludes(&self, id: &str) -> bool {
        self.0
            .iter()
            .filter_map(|prefix| prefix.strip_prefix('-'))
            .any(|prefix| id.starts_with(prefix))
    }

    fn rescore(&self, id: &str, score: f64) -> f64 {
        if self.0.iter().any(|prefix| id.starts_with(prefix)) { 2.0 * score } else { score }
    }
}

fn provide(params: &[&str]) -> Provided<'static> {
    let prefixes = Prefixes(params.iter().map(|&prefix| prefix.to_owned()).collect());
    Ok((!params.is_empty()).then(|| Box::new(prefixes) as _))
}

impl RescorerProvider for ByPrefix {
    fn recommend(&self, _users: &[&str], params: &[&str]) -> Provided<'_> {
        provide(params)
    }

    fn popular_items(&self, params: &[&str]) -> Provided<'_> {
        provide(params)
    }
}

fn main() -> std::process::ExitCode {
    apps::cli_with(Rescorers::default().with("prefix", ByPrefix)).run()
}
