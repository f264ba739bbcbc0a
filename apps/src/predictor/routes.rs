//! The routes of a predictor.

use engine::Method::{Get, Post};
use engine::{ApiError, Param, Reply, Request, Route, Served, Shape, csv_rows};
use serde_json::Value;

use super::learner::Learner;
use super::model::Predictor;
use super::reasons::{Reason, Reasons};
use crate::table::{self, distinct_names};

/// The most numbers in one answer.
const MAX_CELLS: usize = 1_000_000;

macro_rules! reason_schema {
    () => {
        r#"{"type":"object","required":["prediction","class","scale","value","base","contributions"],"properties":{"prediction":{"type":["string","number"]},"class":{"type":["string","null"]},"scale":{"type":"string"},"value":{"type":"number"},"base":{"type":"number"},"contributions":{"type":"object","additionalProperties":{"type":"number"}}}}"#
    };
}
const REASON: Shape = Shape::Custom(reason_schema!());
const REASONS: Shape = Shape::Custom(concat!(r#"{"type":"array","items":"#, reason_schema!(), "}"));
const PREDICTIONS: Shape = Shape::Custom(
    r#"{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"object","required":["prediction"],"properties":{"prediction":{"type":"string"}},"additionalProperties":{"type":"number"}}]}}"#,
);
const IMPORTANCES: Shape = Shape::Custom(
    r#"{"type":"array","items":{"type":"object","required":["column","gain","use"],"properties":{"column":{"type":"string"},"gain":{"type":"number"},"use":{"type":"number"}}}}"#,
);

pub(super) fn all<A: Learner>() -> Vec<Route<A>> {
    let rows = "Rows with every column; the target may be empty";
    let class = "The class to explain, if not the predicted one";
    let by_use = |served: &Served<A>, _: &Request| {
        Ok(Reply::numbers(served.model()?.importance_by_column(served.app.problem())))
    };
    let queries = [
        Route::query(
            Get,
            "/predict/{row}",
            "The predicted class or number",
            Shape::Raw,
            predict_one,
        ),
        Route::query(Post, "/predict", "The prediction for each row", PREDICTIONS, predict_each)
            .param("probabilities", Param::Flag, "Also give the probability of every class")
            .body(rows),
        Route::query(
            Get,
            "/classificationDistribution/{row}",
            "The probability of every class",
            Shape::Scored,
            distribution,
        ),
        Route::query(
            Get,
            "/explain/{row}",
            "What each column contributes to the prediction",
            REASON,
            explain_one,
        )
        .param("class", Param::Texts, class),
        Route::query(Post, "/explain", "The contributions for each row", REASONS, explain_each)
            .param("class", Param::Texts, class)
            .body(rows),
        Route::query(
            Get,
            "/importances",
            "The predictors by name, with their shares of gain and of use",
            IMPORTANCES,
            importances,
        ),
        Route::query(
            Get,
            "/feature/importance",
            "Every column's share of the tests that rows meet",
            Shape::Numbers,
            by_use,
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

/// The model, and the values of the row in the path.
fn one_row<'a, A: Learner>(
    served: &Served<'a, A>,
    request: &Request,
) -> Result<(&'a Predictor<A::Ensemble>, Vec<f64>), ApiError> {
    let model = served.model()?;
    Ok((model, model.encode(served.app.problem().schema.parse(&request.segments()[0])?)))
}

/// The values of each row in the body, if there are no more than `most`.
fn each_row<A: Learner>(
    served: &Served<A>,
    request: &Request,
    most: usize,
    option: &str,
) -> Result<Vec<Vec<f64>>, ApiError> {
    let (model, mut count) = (served.model()?, 0);
    let rows = table::collect_each(&served.app.problem().schema, request, |row| {
        count += 1;
        if count <= most { model.encode(row) } else { Vec::new() }
    })?;
    if rows.len() > most {
        return Err(ApiError::bad_request(format_args!(
            "{} rows are more than the limit of {most} for this model; send fewer, or use `gemsbok predict --{option}`",
            rows.len()
        )));
    }
    Ok(rows)
}

fn require_classes<A: Learner>(served: &Served<A>, remedy: &str) -> Result<(), ApiError> {
    served.model()?;
    served.app.problem().require_classes(remedy).map_err(ApiError::bad_request)
}

fn predict_one<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let (model, values) = one_row(served, request)?;
    Ok(Reply::raw(model.shown(model.estimate(&values))))
}

fn predict_each<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let model = served.model()?;
    if !request.flag("probabilities") {
        let answer = |row: table::Row| model.shown(model.estimate(&model.encode(row)));
        return table::answer_each(&served.app.problem().schema, request, answer);
    }
    require_classes(served, "leave out probabilities=true")?;
    let rows = each_row(served, request, MAX_CELLS / model.classes().len(), "probabilities")?;
    let names = ["prediction"].into_iter().chain(model.classes().iter().map(String::as_str));
    Ok(tabulate(
        &distinct_names(names),
        rows.iter().map(|it| model.with_probabilities(it)).collect(),
    ))
}

fn distribution<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    require_classes(served, "use /predict")?;
    let (model, values) = one_row(served, request)?;
    Ok(Reply::scored(model.classes().iter().zip(model.probabilities(&values))))
}

fn explain_one<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let (mut objects, text) = explain(served, request, &[one_row(served, request)?.1])?;
    Ok(Reply::custom(objects.remove(0), text))
}

fn explain_each<A: Learner>(served: &Served<A>, request: &Request) -> Result<Reply, ApiError> {
    let most = Reasons::max_rows(served.model()?)
        .min(MAX_CELLS / served.app.problem().schema.active.len());
    let (objects, text) = explain(served, request, &each_row(served, request, most, "explain")?)?;
    Ok(Reply::custom(objects.into(), text))
}

/// An object for each row, and all of them as CSV.
fn explain<A: Learner>(
    served: &Served<A>,
    request: &Request,
    rows: &[Vec<f64>],
) -> Result<(Vec<Value>, String), ApiError> {
    let (model, class) = (served.model()?, named_class(served, request)?);
    let reasons = Reasons::new(model, &served.app.problem().schema);
    let found = Vec::from_iter(rows.iter().map(|values| reasons.of(values, class)));
    let cells = |it: &Reason| Vec::from_iter([it.prediction()].into_iter().chain(it.cells()));
    let header = distinct_names(["prediction"].into_iter().chain(reasons.header()));
    let text = csv(&header, found.iter().map(cells));
    Ok((found.iter().map(|it| reasons.to_json(it)).collect(), text))
}

fn named_class<A: Learner>(
    served: &Served<A>,
    request: &Request,
) -> Result<Option<usize>, ApiError> {
    let name = match Vec::from_iter(request.values("class"))[..] {
        [] | [""] => return Ok(None),
        [name] => name,
        _ => return Err(ApiError::bad_request("name one class at a time")),
    };
    require_classes(served, "leave out class")?;
    let classes = served.model()?.classes();
    classes.iter().position(|class| class == name).map(Some).ok_or_else(|| {
        ApiError::bad_request(format_args!(
            "{name:?} is none of the model's {} classes, such as {:?}",
            classes.len(),
            &classes[..classes.len().min(10)]
        ))
    })
}

fn importances<A: Learner>(served: &Served<A>, _: &Request) -> Result<Reply, ApiError> {
    let ranked = served.model()?.ranked_predictors(served.app.problem());
    let rows =
        ranked.into_iter().map(|(name, gain, used)| vec![name.into(), gain.into(), used.into()]);
    Ok(tabulate(&["column", "gain", "use"].map(String::from), rows.collect()))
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

/// A list of objects, or CSV with a header.
fn tabulate(header: &[String], rows: Vec<Vec<Value>>) -> Reply {
    let text = csv(header, rows.iter().cloned());
    Reply::custom(
        rows.into_iter().map(|row| Value::from_iter(header.iter().zip(row))).collect(),
        text,
    )
}

fn csv(header: &[String], rows: impl IntoIterator<Item = Vec<Value>>) -> String {
    csv_rows([header.iter().map(|name| name.as_str().into()).collect()].into_iter().chain(rows))
}
