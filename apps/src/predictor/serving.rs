//! The routes of a predictor.

use engine::Method::{Get, Post};
use engine::{
    ApiError, AppError, BadRecord, Generation, Lines, Model, PredictOptions, Reply, Request, Route,
    Served, Shape, Summary, WriteRow,
};
use serde_json::json;

use super::ensemble::Ensemble;
use super::learner::Learner;
use super::model::{LEAF, Predictor};
use crate::table::{self, Row};

impl<E: Ensemble> Predictor<E> {
    fn answer(&self, row: Row) -> String {
        self.shown(self.estimate(&self.encode(row)))
    }
}

impl<A: Learner> Model<A> for Predictor<A::Ensemble> {
    type Notes = ();

    fn load(app: &A, generation: &Generation) -> Result<Self, AppError> {
        Self::open(generation, app.problem())
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        if key == LEAF {
            let (tree, leaf, totals) = serde_json::from_str(payload).map_err(BadRecord::new)?;
            *self.leaf(tree, leaf).ok_or_else(|| BadRecord::new("the model has no such leaf"))? =
                totals;
        }
        Ok(())
    }

    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord> {
        A::apply_oryx(self, payload)
    }

    fn routes() -> Vec<Route<A>> {
        let one = |served: &Served<A>, request: &Request| {
            Ok(Reply::raw(
                served.model()?.answer(served.app.problem().schema.parse(&request.segments()[0])?),
            ))
        };
        let many = |served: &Served<A>, request: &Request| {
            let model = served.model()?;
            table::answer_each(&served.app.problem().schema, request, |row| model.answer(row))
        };
        let importances = |served: &Served<A>, _: &Request| {
            Ok(Reply::numbers(served.model()?.importance_by_column(served.app.problem())))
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

    fn summary(&self, app: &A, _notes: &()) -> Summary {
        self.describe(app.problem())
    }

    fn predict_with(
        &self,
        app: &A,
        _notes: &(),
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but(A::INFO.name, &["keep"])?;
        table::write_each(&app.problem().schema, input, options, write, |row, out| {
            let estimate = self.estimate(&self.encode(row));
            out.push((
                "prediction",
                if app.problem().classifies {
                    json!(self.shown(estimate))
                } else {
                    json!(estimate)
                },
            ));
        })
    }
}

fn distribution<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let model = served.model()?;
    if !served.app.problem().classifies {
        return Err(ApiError::bad_request(
            "the target is a number, so it has no classes; use /predict",
        ));
    }
    let values = model.encode(served.app.problem().schema.parse(&request.segments()[0])?);
    Ok(Reply::scored(model.classes().iter().zip(model.probabilities(&values))))
}

fn importance<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let (all, given) =
        (served.model()?.importance_by_column(served.app.problem()), &request.segments()[0]);
    let column: i64 = given.parse().map_err(|_| ApiError::not_found(given))?;
    let importance = usize::try_from(column).ok().and_then(|column| all.get(column));
    importance.map(|&it| Reply::number(it)).ok_or_else(|| {
        ApiError::bad_request(format_args!("the columns are 0 to {}", all.len() - 1))
    })
}
