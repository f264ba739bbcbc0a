//! Trees that answer together.

use operators::forest::Tree;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// With more leaves, JSON is slow to read, and PMML too long for a message.
const LARGE_LEAVES: usize = 50_000;

/// A fitted model. A row has each predictor's number or category code, or NaN.
pub(crate) trait Ensemble:
    Clone + Send + Sync + Serialize + DeserializeOwned + 'static
{
    /// Its file in a generation.
    const FILE: &str;

    fn trees(&self) -> &[Tree];

    /// For live changes to the leaves.
    fn trees_mut(&mut self) -> &mut [Tree];

    /// The prediction of a numeric target.
    fn regress(&self, row: &[f64]) -> f64;

    /// Fills in the probability of every class.
    fn classify(&self, row: &[f64], probabilities: &mut [f64]);

    /// The output that is explained for `class`, which is 0 for a number: a constant, and a factor
    /// for each tree. The output is the constant plus each factor times the value of the row's leaf,
    /// which is its mean, or its share of `class`.
    fn terms(&self, class: usize) -> (f64, Vec<f64>);

    /// What that output is for a class, as in `probability`.
    fn class_scale(&self) -> &'static str;

    /// How much the splits on each predictor reduced the loss, in any unit.
    fn gains(&self, predictors: usize) -> Vec<f64>;

    fn leaves(&self) -> usize {
        self.trees().iter().map(|tree| tree.leaves.len()).sum()
    }

    fn is_large(&self) -> bool {
        self.leaves() > LARGE_LEAVES
    }
}
