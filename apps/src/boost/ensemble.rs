//! A booster as the model of a predictor.

use operators::boost::{Booster, Loss};
use operators::forest::Tree;

use crate::predictor::Ensemble;

impl Ensemble for Booster {
    const FILE: &str = "booster.json";

    fn trees(&self) -> &[Tree] {
        &self.trees
    }

    fn trees_mut(&mut self) -> &mut [Tree] {
        &mut self.trees
    }

    fn regress(&self, row: &[f64]) -> f64 {
        self.margins(row)[0]
    }

    fn classify(&self, row: &[f64], probabilities: &mut [f64]) {
        probabilities.copy_from_slice(&self.predict(row));
    }

    fn terms(&self, class: usize) -> (f64, Vec<f64>) {
        // Of two classes, the first has the opposite of the second's log-odds.
        let (output, sign) = match self.loss {
            Loss::Logistic => (0, if class == 0 { -1.0 } else { 1.0 }),
            _ => (class, 1.0),
        };
        let factor = |tree: usize| if tree % self.base.len() == output { sign } else { 0.0 };
        (sign * self.base[output], (0..self.trees.len()).map(factor).collect())
    }

    fn class_scale(&self) -> &'static str {
        "log-odds"
    }

    fn gains(&self, _predictors: usize) -> Vec<f64> {
        self.gains.clone()
    }
}
