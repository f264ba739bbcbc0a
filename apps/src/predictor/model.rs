//! An ensemble with the names of its categories.

use std::sync::Arc;

use engine::{AppError, Artifacts, Generation, Update, java_number};
use operators::forest::{self, Leaf, most_probable};
use serde_json::Value;

use super::ensemble::Ensemble;
use super::problem::Problem;
use super::stored::Stored;
use super::weights::whole_weight;
use crate::table::{ByCategory, Row, drift};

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

#[derive(Clone)]
pub(crate) struct Predictor<E> {
    /// Copied when a leaf first changes.
    pub ensemble: Arc<E>,
    /// At each place among the active columns; empty for a numeric one. The last are the classes.
    pub categories: Arc<Vec<Vec<String>>>,
    /// Each predictor's share of the tests that rows meet, as of the build.
    pub importances: Vec<f64>,
    /// Each predictor's share of the gain, once the model has been stored.
    gains: Vec<f64>,
    /// For [`whole_weight`].
    weight_factors: Vec<f64>,
    codes: Arc<Vec<ByCategory<u32>>>,
    /// Only a server fills it.
    pub(super) drift: drift::Live,
}

impl<E: Ensemble> Predictor<E> {
    pub fn new(ensemble: Arc<E>, categories: Arc<Vec<Vec<String>>>) -> Self {
        let importances = forest::importances(ensemble.trees(), categories.len() - 1);
        let (gains, weight_factors, codes, drift) = Default::default();
        Self { ensemble, categories, importances, gains, weight_factors, codes, drift }
    }

    pub(super) fn weighted(self, weight_factors: Vec<f64>) -> Self {
        Self { weight_factors, ..self }
    }

    /// Predictors that the schema has gained since the build count as ones that no tree tests.
    pub(super) fn open(generation: &Generation, problem: &Problem) -> Result<Self, AppError> {
        let (ensemble, stored) = Stored::read(generation)?;
        let Stored { mut categories, mut importances, mut gains, weight_factors, .. } = stored;
        let has_classes = categories.last().is_some_and(|classes| !classes.is_empty());
        let gained = problem.schema.gained_since(categories.len());
        let gained = gained.filter(|_| has_classes == problem.classifies).ok_or_else(|| {
            AppError::new(
                "the generation has other columns than oryx.input-schema; build a new one",
            )
        })?;
        let target = categories.len() - 1;
        Arc::make_mut(&mut categories).splice(target..target, vec![Vec::new(); gained]);
        importances.resize(target + gained, 0.0);
        gains.resize(target + gained, 0.0);
        let codes = categories.iter().map(|names| names.iter().cloned().zip(0..).collect());
        let (codes, drift) = (Arc::new(codes.collect()), drift::Live::default());
        Ok(Self { ensemble, categories, importances, gains, weight_factors, codes, drift })
    }

    pub fn write(&self, out: &mut Artifacts) -> Result<(), AppError> {
        let mut leaves = self.ensemble.trees().iter().flat_map(|tree| &tree.leaves);
        if leaves.any(|leaf| matches!(leaf, Leaf::Mean { mean, .. } if !mean.is_finite())) {
            return Err(AppError::new("the leaves' means are not finite; scale the target down"));
        }
        let Self { categories, importances, weight_factors, .. } = self.clone();
        Stored::write(out, &self.ensemble, categories, importances, weight_factors)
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
        self.codes[place].get(label).map_or(f64::NAN, f64::from)
    }

    /// The predictors' values, and last the target's.
    pub(super) fn encode(&self, Row { mut numbers, labels, .. }: Row) -> Vec<f64> {
        labels.iter().for_each(|(place, label)| numbers[*place] = self.code(*place, label));
        numbers
    }

    /// `None` for a row that counts for nothing. A class that the generation lacks has no place in
    /// a leaf until the next build.
    pub(super) fn live_row(&self, row: Row) -> Option<LiveRow> {
        let (own, values) = (row.weight, self.encode(row));
        let target = values.last().copied().filter(|target| own > 0.0 && !target.is_nan())?;
        Some(LiveRow { values, weight: whole_weight(&self.weight_factors, target, own) })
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

    pub(super) fn as_json(&self, estimate: f64) -> Value {
        self.classes().get(estimate as usize).map_or(estimate.into(), |class| class.as_str().into())
    }

    /// The predicted class, and then the probability of each.
    pub(super) fn with_probabilities(&self, values: &[f64]) -> Vec<Value> {
        let probabilities = self.probabilities(values);
        let prediction = self.as_json(most_probable(&probabilities) as f64);
        [prediction].into_iter().chain(probabilities.into_iter().map(Value::from)).collect()
    }

    /// Each predictor's name and its shares of gain and of use, from the greatest gain down.
    pub(super) fn ranked_predictors<'a>(
        &self,
        Problem { schema, .. }: &'a Problem,
    ) -> Vec<(&'a str, f64, f64)> {
        let shares = schema.columns().zip(&self.gains).zip(&self.importances);
        let mut ranked =
            Vec::from_iter(shares.map(|(((name, _), &gain), &used)| (name, gain, used)));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked
    }

    /// For every column of a row; 0 for those that are not predictors. A date has its parts' too.
    pub(super) fn importance_by_column(&self, Problem { schema, .. }: &Problem) -> Vec<f64> {
        let mut shares = vec![0.0; schema.width];
        self.importances
            .iter()
            .enumerate()
            .for_each(|(place, it)| shares[schema.source(place)] += it);
        shares
    }
}
