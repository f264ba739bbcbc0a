//! Why a row got its prediction.

use operators::forest::{Explainer, Explanation};
use serde_json::{Map, Value, json};

use super::ensemble::Ensemble;
use super::model::Predictor;
use crate::table::Schema;

/// A request may visit this many leaves, which takes a second or two. One row visits them all.
const MAX_LEAVES_A_REQUEST: usize = 20_000_000;

pub(super) struct Reasons<'a, E> {
    model: &'a Predictor<E>,
    explainer: Explainer<'a>,
    predictors: Vec<&'a str>,
    /// What a class's contributions add up to, as the name of a column.
    output: String,
}

/// One row's prediction, and the class that is explained, if the target has classes.
pub(super) struct Reason {
    prediction: Value,
    class: Option<String>,
    explanation: Explanation,
}

impl<'a, E: Ensemble> Reasons<'a, E> {
    pub fn new(model: &'a Predictor<E>, schema: &'a Schema) -> Self {
        let predictors = Vec::from_iter(schema.predictors().iter().map(|&it| &*schema.names[it]));
        let explainer = Explainer::new(model.ensemble.trees(), predictors.len());
        Self {
            model,
            explainer,
            predictors,
            output: model.ensemble.class_scale().replace('-', "_"),
        }
    }

    pub fn max_rows(model: &Predictor<E>) -> usize {
        (MAX_LEAVES_A_REQUEST / model.ensemble.leaves().max(1)).max(1)
    }

    /// Explains `class`, or else the predicted one.
    pub fn of(&self, values: &[f64], class: Option<usize>) -> Reason {
        let (estimate, classes) = (self.model.estimate(values), self.model.classes());
        let class = class.unwrap_or(if classes.is_empty() { 0 } else { estimate as usize });
        let (constant, factors) = self.model.ensemble.terms(class);
        let mut explanation = self.explainer.explain(values, class, &factors);
        explanation.base += constant;
        explanation.output += constant;
        Reason {
            prediction: self.model.as_json(estimate),
            class: classes.get(class).cloned(),
            explanation,
        }
    }

    /// The names of the [`cells`](Reason::cells).
    pub fn header(&self) -> impl Iterator<Item = &str> {
        let of_class = (!self.model.classes().is_empty()).then_some(["class", &*self.output]);
        of_class.into_iter().flatten().chain(["base"]).chain(self.predictors.iter().copied())
    }

    pub fn to_json(&self, Reason { prediction, class, explanation }: &Reason) -> Value {
        let scale = if class.is_some() { self.model.ensemble.class_scale() } else { "target" };
        let names = self.predictors.iter().map(|name| name.to_string());
        json!({
            "prediction": prediction,
            "class": class,
            "scale": scale,
            "value": explanation.output,
            "base": explanation.base,
            "contributions": Map::from_iter(names.zip(explanation.contributions.iter().map(|&it| it.into()))),
        })
    }
}

impl Reason {
    pub fn prediction(&self) -> Value {
        self.prediction.clone()
    }

    /// The row of a table, after the prediction.
    pub fn cells(&self) -> impl Iterator<Item = Value> {
        let Explanation { base, output, contributions, .. } = &self.explanation;
        let of_class =
            self.class.iter().flat_map(|class| [class.as_str().into(), (*output).into()]);
        of_class.chain([base].into_iter().chain(contributions).map(|&it| it.into()))
    }
}
