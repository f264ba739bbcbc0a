//! The routes of a forest.

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::Method::{Get, Post};
use engine::{
    ApiError, AppError, BadRecord, Generation, Lines, Model, Reply, Request, Route, Served, Shape,
    Summary, WriteRow, java_number, path_segment,
};
use operators::forest::{Leaf, Test};
use operators::random::Random;
use serde_json::{Map, json};

use super::Rdf;
use super::model::Predictor;
use super::speed::LEAF;
use crate::table::{self, Row, Schema};

/// The console offers at most this many of a column's categories.
const SHOWN_CATEGORIES: usize = 200;

impl Predictor {
    fn answer(&self, row: Row) -> String {
        self.shown(self.estimate(&self.encode(row)))
    }

    fn shown(&self, estimate: f64) -> String {
        self.classes().get(estimate as usize).cloned().unwrap_or_else(|| java_number(estimate))
    }

    /// For every column of the schema; 0 for those that are not predictors.
    fn importance_by_column(&self, schema: &Schema) -> Vec<f64> {
        let importance =
            |column| schema.place(column).and_then(|place| self.importances.get(place)).copied();
        (0..schema.names.len()).map(|column| importance(column).unwrap_or(0.0)).collect()
    }

    fn leaf(&mut self, tree: usize, leaf: usize) -> Option<&mut Leaf> {
        Arc::make_mut(&mut self.forest).trees.get_mut(tree)?.leaves.get_mut(leaf)
    }

    /// Rows whose numbers lie at the forest's thresholds, with the predicted target.
    fn typical_rows(&self, schema: &Schema) -> Vec<String> {
        let mut thresholds = vec![vec![]; self.categories.len()];
        for split in self.forest.trees.iter().flat_map(|tree| tree.splits.iter().rev().take(500)) {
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

impl Model<Rdf> for Predictor {
    type Notes = ();

    fn load(app: &Rdf, generation: &Generation) -> Result<Self, AppError> {
        Self::open(generation, app)
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        if key == LEAF {
            let (tree, leaf, totals) = serde_json::from_str(payload).map_err(BadRecord::new)?;
            *self
                .leaf(tree, leaf)
                .ok_or_else(|| BadRecord::new("the forest has no such leaf"))? = totals;
        }
        Ok(())
    }

    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord> {
        let classes = self.classes().len() as u32;
        let (tree, path, added) = if classes == 0 {
            let (tree, path, mean, count): (usize, String, f64, u32) =
                serde_json::from_str(payload).map_err(BadRecord::new)?;
            (
                tree,
                path,
                Some(Leaf::Mean { mean, count: count.into() }).filter(|_| mean.abs() < 1e100),
            )
        } else {
            let (tree, path, counts): (usize, String, BTreeMap<u32, u32>) =
                serde_json::from_str(payload).map_err(BadRecord::new)?;
            let are_known = counts.keys().all(|&class| class < classes);
            (
                tree,
                path,
                are_known.then(|| {
                    Leaf::Classes(
                        counts.into_iter().map(|(class, count)| (class, count.into())).collect(),
                    )
                }),
            )
        };
        let (mut steps, mut walked) = (path.chars().skip(1), String::from("r"));
        let leaf = self.forest.trees.get(tree).map(|tree| {
            tree.descend(|_| {
                let passes = steps.next() == Some('+');
                walked.push(if passes { '+' } else { '-' });
                passes
            })
        });
        let found =
            leaf.filter(|_| walked == path).and_then(|leaf| self.leaf(tree, leaf)).zip(added);
        found
            .map(|(leaf, added)| leaf.merge(&added))
            .ok_or_else(|| BadRecord::new("an update must name a leaf and classes of the model"))
    }

    fn routes() -> Vec<Route<Rdf>> {
        let one = |served: &Served<Rdf>, request: &Request| {
            Ok(Reply::raw(served.model()?.answer(served.app.schema.parse(&request.segments()[0])?)))
        };
        let many = |served: &Served<Rdf>, request: &Request| {
            let model = served.model()?;
            table::answer_each(&served.app.schema, request, |row| model.answer(row))
        };
        let importances = |served: &Served<Rdf>, _: &Request| {
            Ok(Reply::numbers(served.model()?.importance_by_column(&served.app.schema)))
        };
        let queries = [
            Route::query(Get, "/predict/{row}", "The predicted class or number", Shape::Raw, one),
            Route::query(Post, "/predict", "The prediction for each row", Shape::Strings, many)
                .body("Rows with every column; the target may be empty"),
            Route::query(
                Get,
                "/classificationDistribution/{row}",
                "The probability of every class",
                Shape::Scored,
                distribution,
            ),
            Route::query(
                Get,
                "/feature/importance",
                "Every column's share of the tests that rows meet",
                Shape::Numbers,
                importances,
            ),
            Route::query(
                Get,
                "/feature/importance/{column}",
                "One column's importance, by its number from 0",
                Shape::Number,
                importance,
            ),
        ];
        queries.into_iter().chain(table::write_routes("/train", "/train/{row}")).collect()
    }

    fn summary(&self, app: &Rdf, _notes: &()) -> Summary {
        let importances = self.importance_by_column(&app.schema);
        let mut ranked: Vec<_> = app
            .schema
            .predictors()
            .iter()
            .map(|&column| (&app.schema.names[column], importances[column]))
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let table = engine::table(
            &["predictor", "importance"],
            ranked
                .iter()
                .take(10)
                .map(|(name, share)| vec![name.to_string(), format!("{share:.3}")]),
        );
        let (trees, leaves) = (
            self.forest.trees.len(),
            self.forest.trees.iter().map(|tree| tree.leaves.len()).sum::<usize>(),
        );
        let mut schema = app.schema.describe();
        for (&column, categories) in
            app.schema.active.iter().zip(self.categories.iter()).filter(|(_, it)| !it.is_empty())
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
        let events = self.typical_rows(&app.schema);
        Summary {
            text: format!("{trees} trees with {leaves} leaves:\n{table}"),
            fields: Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))),
            queries: events.iter().map(|row| format!("/predict/{}", path_segment(row))).collect(),
            events,
        }
    }

    fn predict(
        &self,
        app: &Rdf,
        _notes: &(),
        input: Option<&mut Lines>,
        _top: usize,
        write: WriteRow,
    ) -> Result<(), AppError> {
        table::write_each(&app.schema, input, write, |row| {
            let estimate = self.estimate(&self.encode(row));
            [(
                "prediction",
                if app.classifies { json!(self.shown(estimate)) } else { json!(estimate) },
            )]
        })
    }
}

fn distribution(served: &Served<Rdf>, request: &Request) -> Result<Reply, ApiError> {
    let model = served.model()?;
    if !served.app.classifies {
        return Err(ApiError::bad_request(
            "the target is a number, so it has no classes; use /predict",
        ));
    }
    let values = model.encode(served.app.schema.parse(&request.segments()[0])?);
    Ok(Reply::scored(model.classes().iter().zip(model.probabilities(&values))))
}

fn importance(served: &Served<Rdf>, request: &Request) -> Result<Reply, ApiError> {
    let (all, given) =
        (served.model()?.importance_by_column(&served.app.schema), &request.segments()[0]);
    let column: i64 = given.parse().map_err(|_| ApiError::not_found(given))?;
    let importance = usize::try_from(column).ok().and_then(|column| all.get(column));
    importance.map(|&it| Reply::number(it)).ok_or_else(|| {
        ApiError::bad_request(format_args!("the columns are 0 to {}", all.len() - 1))
    })
}
