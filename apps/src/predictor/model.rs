//! An ensemble with the names of its categories.

use std::sync::Arc;

use engine::{AppError, Artifacts, Generation, Update, java_number};
use foldhash::HashMap;
use operators::forest::{self, Leaf, most_probable};
use serde::{Deserialize, Serialize};

use super::ensemble::Ensemble;
use super::problem::Problem;
use crate::table::Row;

/// The key of the message that sets a leaf. Oryx's `UP` only adds to one, so a repeat would count twice.
pub(super) const LEAF: &str = "LEAF";

/// The message that makes servers replace a leaf.
pub(crate) fn leaf_update(tree: u32, leaf: u32, whole: &Leaf) -> Update {
    Update::new(LEAF, serde_json::to_string(&(tree, leaf, whole)).expect("it is plain data"))
}

/// A row that the speed layer learns from. It has a target, and a weight above 0.
#[derive(Clone)]
pub(crate) struct LiveRow {
    /// The predictors' values, and last the target's.
    pub values: Vec<f64>,
    /// Its own weight times its class's, on the scale of the rows that the generation was fitted to.
    pub weight: f64,
}

impl LiveRow {
    /// A number, or a class's place.
    pub fn target(&self) -> f64 {
        self.values.last().copied().unwrap_or(f64::NAN)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Predictor<E> {
    /// Copied when a leaf first changes.
    #[serde(rename = "forest")]
    pub ensemble: Arc<E>,
    /// At each place among the active columns; empty for a numeric one. The last are the classes.
    pub categories: Arc<Vec<Vec<String>>>,
    /// Each predictor's share of the tests that rows meet, as of the build.
    pub importances: Vec<f64>,
    #[serde(skip)]
    codes: Arc<Vec<HashMap<String, u32>>>,
}

impl<E: Ensemble> Predictor<E> {
    pub fn new(ensemble: Arc<E>, categories: Arc<Vec<Vec<String>>>) -> Self {
        Self {
            importances: forest::importances(ensemble.trees(), categories.len() - 1),
            ensemble,
            categories,
            codes: Arc::default(),
        }
    }

    pub(super) fn open(generation: &Generation, problem: &Problem) -> Result<Self, AppError> {
        let model: Self = generation.json(E::FILE)?;
        if model.categories.len() != problem.schema.active.len()
            || model.classes().is_empty() == problem.classifies
        {
            return Err(AppError::new(
                "the generation has other columns than oryx.input-schema; build a new one",
            ));
        }
        let codes = model.categories.iter().map(|names| names.iter().cloned().zip(0..).collect());
        Ok(Self { codes: Arc::new(codes.collect()), ..model })
    }

    pub fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        let mut leaves = self.ensemble.trees().iter().flat_map(|tree| &tree.leaves);
        if leaves.any(|leaf| matches!(leaf, Leaf::Mean { mean, .. } if !mean.is_finite())) {
            return Err(AppError::new("the leaves' means are not finite; scale the target down"));
        }
        out.json(E::FILE, self)
    }

    /// Empty for a regression.
    pub fn classes(&self) -> &[String] {
        self.categories.last().map_or(&[], Vec::as_slice)
    }

    pub fn leaf(&mut self, tree: usize, leaf: usize) -> Option<&mut Leaf> {
        Arc::make_mut(&mut self.ensemble).trees_mut().get_mut(tree)?.leaves.get_mut(leaf)
    }

    /// NaN for a category that the model has not seen, which then counts as missing.
    pub(super) fn code(&self, place: usize, label: &str) -> f64 {
        self.codes[place].get(label).map_or(f64::NAN, |&code| code.into())
    }

    /// The predictors' values, and last the target's.
    pub(super) fn encode(&self, Row { mut numbers, labels, .. }: Row) -> Vec<f64> {
        labels.iter().for_each(|(place, label)| numbers[*place] = self.code(*place, label));
        numbers
    }

    pub(super) fn probabilities(&self, values: &[f64]) -> Vec<f64> {
        let mut probabilities = vec![0.0; self.classes().len()];
        self.ensemble.classify(values, &mut probabilities);
        probabilities
    }

    /// A class's place, or a number.
    pub(super) fn estimate(&self, values: &[f64]) -> f64 {
        if self.classes().is_empty() {
            self.ensemble.regress(values)
        } else {
            most_probable(&self.probabilities(values)) as f64
        }
    }

    /// An estimate as text.
    pub(super) fn shown(&self, estimate: f64) -> String {
        self.classes().get(estimate as usize).cloned().unwrap_or_else(|| java_number(estimate))
    }

    /// For every column of the schema; 0 for those that are not predictors.
    pub(super) fn importance_by_column(&self, Problem { schema, .. }: &Problem) -> Vec<f64> {
        let importance =
            |column| schema.place(column).and_then(|place| self.importances.get(place)).copied();
        (0..schema.names.len()).map(|column| importance(column).unwrap_or(0.0)).collect()
    }
}
