//! The figures by which models are compared.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How well a model did on the held-out rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scores {
    pub(crate) score: f64,
    #[serde(flatten)]
    pub(crate) metrics: Map<String, Value>,
}

impl Scores {
    /// `score` picks the winner: higher is better, so an error is negated.
    pub fn new(score: f64) -> Self {
        Self { score, metrics: Map::new() }
    }

    /// Adds a figure to report. Numbers become columns of the table of candidates; an object of
    /// objects with the same keys, such as a confusion table, is printed below it.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.to_owned(), value.into());
        self
    }
}
