//! The targets of live rows, summed so that their order does not matter.

use std::collections::BTreeMap;

use operators::forest::Leaf;
use operators::sum::ReproducibleSum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Targets {
    Classes(BTreeMap<u32, Weight>),
    Numbers { weight: Weight, sum: ReproducibleSum },
}

/// What some rows weigh together. Those that weigh 1 need only a count.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Weight {
    ones: u64,
    others: Option<Box<ReproducibleSum>>,
}

impl Weight {
    fn add(&mut self, weight: f64) {
        if weight == 1.0 { self.ones += 1 } else { self.others.get_or_insert_default().add(weight) }
    }

    fn merge(&mut self, more: &Self) {
        self.ones += more.ones;
        more.others.iter().for_each(|others| self.others.get_or_insert_default().merge(others));
    }

    fn value(&self) -> f64 {
        self.ones as f64 + self.others.as_ref().map_or(0.0, |it| it.value().max(f64::MIN_POSITIVE))
    }

    /// Oryx counts whole rows.
    fn rounded(&self) -> i32 {
        (self.value().round() as i32).max(1)
    }
}

impl Targets {
    pub fn none(classifies: bool) -> Self {
        match classifies {
            true => Self::Classes(BTreeMap::new()),
            false => Self::Numbers { weight: Weight::default(), sum: ReproducibleSum::default() },
        }
    }

    pub fn add(&mut self, target: f64, own: f64) {
        match self {
            Self::Classes(weights) => weights.entry(target as u32).or_default().add(own),
            Self::Numbers { weight, sum } => {
                weight.add(own);
                sum.add(own * target);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Classes(weights), Self::Classes(more)) => {
                more.iter()
                    .for_each(|(class, more)| weights.entry(*class).or_default().merge(more));
            }
            (Self::Numbers { weight, sum }, Self::Numbers { weight: more, sum: other }) => {
                weight.merge(more);
                sum.merge(other);
            }
            _ => unreachable!("the leaves of one forest are of one kind"),
        }
    }

    pub fn to_leaf(&self) -> Leaf {
        match self {
            Self::Classes(weights) => {
                Leaf::Classes(weights.iter().map(|(&class, it)| (class, it.value())).collect())
            }
            Self::Numbers { weight, sum } => {
                Leaf::Mean { mean: sum.value() / weight.value(), count: weight.value() }
            }
        }
    }

    /// Oryx's message, which adds these rows to the leaf at `path`.
    pub fn to_increment(&self, tree: u32, path: &str) -> Value {
        match self {
            Self::Classes(weights) => {
                let counts = weights.iter().map(|(class, weight)| (class, weight.rounded()));
                json!([tree, path, BTreeMap::from_iter(counts)])
            }
            Self::Numbers { weight, sum } => {
                json!([tree, path, sum.value() / weight.value(), weight.rounded()])
            }
        }
    }
}
