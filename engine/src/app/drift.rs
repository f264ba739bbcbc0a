//! How live input differs from what a generation was built on.

use serde::Serialize;

/// What [`Model::drift`](crate::Model::drift) reports.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// How many live rows were compared.
    pub rows: u64,
    /// In the order of the input's columns.
    pub columns: Vec<ColumnDrift>,
}

/// One column of a [`Drift`]. Shares are from 0 to 1.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ColumnDrift {
    /// The column's name.
    pub name: String,
    /// The population stability index of the values that are present, less what chance would give.
    pub shift: f64,
    /// The share of live rows that lack a value.
    pub missing: f64,
    /// The same share among the generation's rows.
    pub missing_in_generation: f64,
    /// The share of live rows with a category that the generation lacks; `None` for numbers.
    pub unseen: Option<f64>,
    /// What has changed, in words, if that is both large and beyond chance.
    pub warning: Option<String>,
}
