//! A forest with the names of its categories.

use std::sync::Arc;

use engine::{AppError, Artifacts, Generation};
use foldhash::HashMap;
use operators::forest::{Forest, Leaf, most_probable};
use serde::{Deserialize, Serialize};

use super::Rdf;
use crate::table::Row;

const FILE: &str = "forest.json";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Predictor {
    /// Copied when a leaf first changes.
    pub(super) forest: Arc<Forest>,
    /// At each place among the active columns; empty for a numeric one. The last are the classes.
    pub(super) categories: Arc<Vec<Vec<String>>>,
    /// Of each predictor, as of the build.
    pub(super) importances: Vec<f64>,
    #[serde(skip)]
    codes: Arc<Vec<HashMap<String, u32>>>,
}

impl Predictor {
    pub(super) fn new(forest: Arc<Forest>, categories: Arc<Vec<Vec<String>>>) -> Self {
        Self {
            importances: forest.importances(categories.len() - 1),
            forest,
            categories,
            codes: Arc::default(),
        }
    }

    pub(super) fn open(generation: &Generation, app: &Rdf) -> Result<Self, AppError> {
        let model: Self = generation.json(FILE)?;
        if model.categories.len() != app.schema.active.len()
            || model.classes().is_empty() == app.classifies
        {
            return Err(AppError::new(
                "the generation has other columns than oryx.input-schema; build a new one",
            ));
        }
        let codes = model.categories.iter().map(|names| names.iter().cloned().zip(0..).collect());
        Ok(Self { codes: Arc::new(codes.collect()), ..model })
    }

    pub(super) fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        let mut leaves = self.forest.trees.iter().flat_map(|tree| &tree.leaves);
        if leaves.any(|leaf| matches!(leaf, Leaf::Mean { mean, .. } if !mean.is_finite())) {
            return Err(AppError::new("the leaves' means are not finite; scale the target down"));
        }
        out.json(FILE, self)
    }

    /// Empty for a regression.
    pub(super) fn classes(&self) -> &[String] {
        self.categories.last().map_or(&[], Vec::as_slice)
    }

    /// NaN for a category that the model has not seen, which then counts as missing.
    pub(super) fn code(&self, place: usize, label: &str) -> f64 {
        self.codes[place].get(label).map_or(f64::NAN, |&code| code.into())
    }

    /// The predictors' values, and last the target's.
    pub(super) fn encode(&self, Row { mut numbers, labels }: Row) -> Vec<f64> {
        labels.iter().for_each(|(place, label)| numbers[*place] = self.code(*place, label));
        numbers
    }

    pub(super) fn probabilities(&self, values: &[f64]) -> Vec<f64> {
        let mut probabilities = vec![0.0; self.classes().len()];
        self.forest.classify(values, &mut probabilities);
        probabilities
    }

    /// A class's place, or a number.
    pub(super) fn estimate(&self, values: &[f64]) -> f64 {
        if self.classes().is_empty() {
            self.forest.regress(values)
        } else {
            most_probable(&self.probabilities(values)) as f64
        }
    }
}
