//! Rows of numbers and categories, as k-means and forests take them.

mod infer;
mod read;
mod schema;

pub(crate) use self::infer::infer;
pub(crate) use self::read::{Row, answer_each, write_each, write_routes};
pub(crate) use self::schema::{Kind, Schema};

pub(crate) const DEFAULTS: &str = include_str!("../../../conf/defaults-table.conf");

/// Whether an app takes categories and a target.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Task {
    Clustering,
    Prediction,
}

/// Names, kinds and the target, as they are found in a file or a model.
pub(crate) type Columns = (Vec<String>, Vec<Kind>, Option<usize>);
