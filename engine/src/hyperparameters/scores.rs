//! The figures by which models are compared.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How well a model did on the held-out rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scores {
    pub(crate) score: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chosen_by: Option<f64>,
    #[serde(flatten)]
    pub(crate) metrics: Map<String, Value>,
}

impl Scores {
    /// The figure that [`on_learnt_rows`](Self::on_learnt_rows) sets.
    pub(crate) const HAS_LEARNT: &str = "has_learnt_test_rows";

    /// `score` picks the winner: higher is better, so an error is negated.
    pub fn new(score: f64) -> Self {
        Self { score, chosen_by: None, metrics: Map::new() }
    }

    /// Lets `merit` pick the winner; higher is better. The threshold and the gate still compare
    /// the score.
    #[must_use]
    pub fn choose_by(mut self, merit: f64) -> Self {
        self.chosen_by =
            Some(if merit.is_nan() { f64::MIN } else { merit.clamp(f64::MIN, f64::MAX) });
        self
    }

    /// Adds a figure to report. Numbers become columns of the table of candidates, and an object
    /// of numbers, such as a baseline's, a further row. An object of objects, such as a confusion
    /// table, is printed below it, and so is a text that is named `note`.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.metrics.insert(name.to_owned(), value.into());
        self
    }

    /// Marks a served generation's scores as unfair, since it has learnt the test rows.
    #[must_use]
    pub fn on_learnt_rows(self) -> Self {
        self.with(Self::HAS_LEARNT, true)
    }

    /// What picks the winner.
    pub(crate) fn merit(&self) -> f64 {
        self.chosen_by.unwrap_or(self.score)
    }

    /// The score and the other plain figures.
    pub(crate) fn figures(&self) -> Map<String, Value> {
        let is_plain = |value: &Value| value.is_number() || value.is_null() || value.is_boolean();
        let plain = self.metrics.iter().filter(|(_, value)| is_plain(value));
        let plain = plain.map(|(name, value)| (name.clone(), value.clone()));
        [("score".into(), self.score.into())].into_iter().chain(plain).collect()
    }
}
