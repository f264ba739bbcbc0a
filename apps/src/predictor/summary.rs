//! The account of a model for the terminal, the console and `gemsbok bench`.

use engine::{Summary, java_number, path_segment};
use operators::forest::Test;
use operators::random::Random;
use serde_json::{Map, json};

use super::ensemble::Ensemble;
use super::model::Predictor;
use super::problem::Problem;
use crate::table::Schema;

/// The console offers at most this many of a column's categories.
const SHOWN_CATEGORIES: usize = 10_000;

impl<E: Ensemble> Predictor<E> {
    pub(super) fn describe(&self, problem: &Problem) -> Summary {
        let importances = self.importance_by_column(problem);
        let ranked = self.ranked_predictors(problem).into_iter().take(10);
        let table = engine::table(
            &["predictor", "gain", "use"],
            ranked.map(|(name, gain, used)| {
                vec![name.into(), format!("{gain:.3}"), format!("{used:.3}")]
            }),
        );
        let (trees, leaves) = (self.ensemble.trees().len(), self.ensemble.leaves());
        let mut schema = problem.schema.describe();
        for (&column, categories) in problem
            .schema
            .active
            .iter()
            .zip(self.categories.iter())
            .filter(|(_, it)| !it.is_empty())
        {
            schema[column]["categories"] =
                json!(categories[..categories.len().min(SHOWN_CATEGORIES)]);
        }
        let fields = [
            ("trees", json!(trees)),
            ("leaves", json!(leaves)),
            ("importances", json!(importances)),
            ("schema", schema),
        ];
        let events = self.typical_rows(&problem.schema);
        Summary {
            text: format!("{trees} trees with {leaves} leaves:\n{table}"),
            fields: Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))),
            queries: events.iter().map(|row| format!("/predict/{}", path_segment(row))).collect(),
            events,
        }
    }

    /// Rows whose numbers lie at the trees' thresholds, with the predicted target.
    fn typical_rows(&self, schema: &Schema) -> Vec<String> {
        let mut thresholds = vec![vec![]; self.categories.len()];
        for split in
            self.ensemble.trees().iter().flat_map(|tree| tree.splits.iter().rev().take(500))
        {
            if let Test::Above(threshold @ ..1e30) = split.test {
                thresholds[split.feature as usize].push(threshold);
            }
        }
        let mut random = Random::new(1);
        let row = |_| {
            let mut value = |place: usize| match self.categories[place].len() {
                0 => thresholds[place]
                    .get(random.below(thresholds[place].len()))
                    .copied()
                    .unwrap_or(0.0),
                categories => random.below(categories) as f64,
            };
            let mut values: Vec<f64> = (0..self.importances.len()).map(&mut value).collect();
            values.push(self.estimate(&values));
            schema.line(|place| {
                self.categories[place]
                    .get(values[place] as usize)
                    .cloned()
                    .unwrap_or_else(|| java_number(values[place] as f32))
            })
        };
        (0..200).map(row).collect()
    }
}
