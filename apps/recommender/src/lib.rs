//! The model of `gemsbok recommend`: sources name candidates, and boosted trees order them.
//!
//! Users and items are numbers here; the app has their names, the files and the routes. This crate
//! is a part of `apps`, and no API of its own.

mod answers;
mod array;
mod best;
mod candidates;
mod columns;
mod content;
mod counts;
mod dataflow;
mod evaluation;
mod explain;
mod factors;
mod features;
mod history;
mod holdout;
mod kernels;
mod lists;
mod model;
mod pairs;
mod profile;
mod ranker;
mod repeats;
mod sequence;
mod signals;
mod similarity;
mod sources;
#[cfg(test)]
mod tests;
mod timeline;
mod training;
mod trends;
mod vectors;

pub use self::answers::Request;
pub use self::array::{RowsBuilder, Words};
pub use self::best::Scored;
pub use self::content::{Content, Tag};
pub use self::counts::{Count, CountKind, MAX_COUNTED, count_changes};
pub use self::evaluation::{Figures, Interval, Served, compare, score, score_served};
pub use self::explain::Reason;
pub use self::features::Source;
pub use self::history::{Attitude, Event, Histories};
pub use self::holdout::Holdout;
pub use self::model::Model;
pub use self::profile::Profile;
pub use self::ranker::{Question, Rankers};
pub use self::sources::{Data, Description, Sources};
pub use self::timeline::Timeline;
pub use self::training::Trial;

#[doc(hidden)]
pub fn knob(name: &str, default: f64) -> f64 {
    static ALL: std::sync::OnceLock<foldhash::HashMap<String, f64>> = std::sync::OnceLock::new();
    let all = ALL.get_or_init(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?)))
            .collect()
    });
    all.get(name).copied().unwrap_or(default)
}
#[doc(hidden)]
pub fn lap(name: &str) {
    thread_local!(static LAST: std::cell::Cell<std::time::Instant> = std::cell::Cell::new(std::time::Instant::now()));
    let s = LAST.replace(std::time::Instant::now()).elapsed().as_secs_f64();
    if knob("LAP", 0.0) > 0.0 && std::thread::current().name().is_none_or(|n| n.ends_with("0")) {
        eprint!("{name} {s:.1}; ");
    }
}
