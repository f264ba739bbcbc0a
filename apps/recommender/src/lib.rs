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
mod item_stats;
mod kernels;
mod latest_users;
mod lists;
mod model;
mod occurrences;
mod pairs;
mod profile;
mod ranker;
mod repeats;
mod sequence;
mod signals;
mod similar_users;
mod similarity;
mod sources;
#[cfg(test)]
mod tests;
mod timeline;
mod training;
mod trends;
mod user_rows;
mod users;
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
pub use self::user_rows::UserRows;
