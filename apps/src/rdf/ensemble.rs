//! A forest as the model of a predictor.

use operators::forest::{Forest, Tree};

use crate::predictor::Ensemble;

impl Ensemble for Forest {
    const FILE: &str = "forest.json";

    fn trees(&self) -> &[Tree] {
        &self.trees
    }

    fn trees_mut(&mut self) -> &mut [Tree] {
        &mut self.trees
    }

    fn regress(&self, row: &[f64]) -> f64 {
        Forest::regress(self, row)
    }

    fn classify(&self, row: &[f64], probabilities: &mut [f64]) {
        Forest::classify(self, row, probabilities);
    }

    fn terms(&self, _class: usize) -> (f64, Vec<f64>) {
        let all: f64 = self.trees.iter().map(|tree| tree.weight).sum();
        (0.0, self.trees.iter().map(|tree| tree.weight / all).collect())
    }

    fn class_scale(&self) -> &'static str {
        "probability"
    }

    fn gains(&self, predictors: usize) -> Vec<f64> {
        Forest::gains(self, predictors)
    }
}
