//! A training row as a record of a stream.

use serde::{Deserialize, Serialize};

use super::params::{Kind, Objective, TrainingSet};

/// One training row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// A number that no other row of any worker has. It decides the row's random draws.
    pub id: u64,
    /// For each feature: a finite number, the index of a category, or NaN for a missing value.
    pub values: Vec<f64>,
    /// A finite number or the index of a class.
    pub target: f64,
}

impl Example {
    /// What keeps a forest from learning this row, if anything does.
    pub(crate) fn fault(&self, features: &[Kind], objective: Objective) -> Option<String> {
        if self.values.len() != features.len() {
            return Some(format!("has {} values, not {}", self.values.len(), features.len()));
        }
        for (feature, (&value, &kind)) in self.values.iter().zip(features).enumerate() {
            if let Some(expected) = mismatch(value, kind).filter(|_| !value.is_nan()) {
                return Some(format!("has {value} for feature {feature}, which takes {expected}"));
            }
        }
        let kind = match objective {
            Objective::Gini(classes) | Objective::Entropy(classes) => Kind::Categorical(classes),
            Objective::Variance => Kind::Numeric,
        };
        let expected = mismatch(self.target, kind)?;
        Some(format!("has {} for the target, which takes {expected}", self.target))
    }
}

/// What `kind` takes, unless `value` is such a value.
fn mismatch(value: f64, kind: Kind) -> Option<String> {
    match kind {
        Kind::Numeric => (!value.is_finite()).then(|| "a finite number".to_owned()),
        Kind::Categorical(count) => {
            let is_index = (0.0..count as f64).contains(&value) && value.fract() == 0.0;
            (!is_index).then(|| format!("an index below {count}"))
        }
    }
}

impl TrainingSet for Vec<Example> {
    fn count(&self) -> usize {
        self.len()
    }

    fn id(&self, row: usize) -> u64 {
        self[row].id
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self[row].values[feature]
    }

    fn target(&self, row: usize) -> f64 {
        self[row].target
    }
}
