//! The routes of k-means, and `gemsbok predict`.

use engine::Method::{Get, Post};
use engine::{
    ApiError, App, AppError, BadRecord, Drift, Generation, Lines, Model, Param, PredictOptions,
    Reply, Request, Route, Served, Shape, Summary, WriteRow, csv_rows, java_number,
};
use serde_json::{Value, json};

use super::KMeans;
use super::clusters::Cluster;
use super::model::ServedClusters;
use super::segments::Contrast;
use crate::table::{self, drift};

const CLUSTERS: Shape = Shape::Custom(
    r#"{"type":"array","items":{"type":"object","required":["id","size","center"],"properties":{"id":{"type":"integer"},"size":{"type":"integer"},"center":{"type":"array","items":{"type":"number"}},"categories":{"type":"object","additionalProperties":{"type":"object","additionalProperties":{"type":"number"}}}}}}"#,
);
const SEGMENTS: Shape = Shape::Custom(
    r#"{"type":"array","items":{"type":"object","required":["id","size","share","columns"],"properties":{"id":{"type":"integer"},"size":{"type":"integer"},"share":{"type":"number"},"columns":{"type":"array","items":{"type":"object","required":["name","value","overall","difference"],"properties":{"name":{"type":"string"},"category":{"type":"string"},"value":{"type":"number"},"overall":{"type":"number"},"difference":{"type":"number"}}}}}}}"#,
);
const USUAL_CONTRASTS: i64 = 10;

impl Model<KMeans> for ServedClusters {
    type Notes = ();

    fn load(app: &KMeans, generation: &Generation) -> Result<Self, AppError> {
        Self::open(generation, &app.schema)
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        if key == drift::KEY { self.drift.apply(payload) } else { self.update(payload) }
    }

    fn drift(&self, _app: &KMeans) -> Option<Drift> {
        self.drift.report()
    }

    fn routes() -> Vec<Route<KMeans>> {
        let assign_each = |served: &Served<KMeans>, request: &Request| {
            let model = served.model()?;
            table::answer_each(&served.app.schema, request, |row| model.assign(row).0.to_string())
        };
        let queries = [
            Route::query(
                Get,
                "/assign/{row}",
                "The nearest cluster",
                Shape::Raw,
                |served, request| Ok(Reply::raw(assign(served, request)?.0.to_string())),
            ),
            Route::query(
                Post,
                "/assign",
                "The nearest cluster of each row",
                Shape::Strings,
                assign_each,
            )
            .body("Rows with every column"),
            Route::query(
                Get,
                "/distanceToNearest/{row}",
                "The distance to the nearest centre",
                Shape::Raw,
                |served, request| Ok(Reply::raw(java_number(assign(served, request)?.1))),
            ),
            Route::query(
                Get,
                "/percentile/{row}",
                "The percentage of training rows that lie nearer to their centre",
                Shape::Number,
                percentile,
            ),
            Route::query(
                Post,
                "/percentile",
                "The percentile of each row's distance",
                Shape::Numbers,
                percentiles,
            )
            .body("Rows with every column"),
            Route::query(
                Get,
                "/clusters",
                "Every cluster's id, size and centre",
                CLUSTERS,
                clusters,
            ),
            Route::query(Get, "/segments", "What sets each cluster apart", SEGMENTS, segments)
                .param(
                    "howMany",
                    Param::Integer,
                    "The most columns for each cluster; 10 by default",
                ),
        ];
        queries.into_iter().chain(table::write_routes("/add", "/add/{row}")).collect()
    }

    fn summary(&self, app: &KMeans, _notes: &()) -> Summary {
        super::summary::summary(self, &app.schema)
    }

    fn predict_with(
        &self,
        app: &KMeans,
        _notes: &(),
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but(KMeans::INFO.name, &["keep", "percentile"])?;
        let training = options.percentile.then(|| self.training()).transpose();
        let training = training.map_err(AppError::new)?;
        table::write_each(&app.schema, input, options, write, |row, out| {
            let (id, distance) = self.assign(row);
            out.extend([("cluster", json!(id)), ("distance", json!(distance))]);
            out.extend(training.map(|it| ("percentile", json!(it.percentiles.at(distance)))));
        })
    }
}

fn assign(served: &Served<KMeans>, request: &Request) -> Result<(u64, f64), ApiError> {
    Ok(served.model()?.assign(served.app.schema.parse(&request.segments()[0])?))
}

fn percentile(served: &Served<KMeans>, request: &Request) -> Result<Reply, ApiError> {
    let training = served.model()?.training().map_err(ApiError::unavailable)?;
    Ok(Reply::number(training.percentiles.at(assign(served, request)?.1)))
}

fn percentiles(served: &Served<KMeans>, request: &Request) -> Result<Reply, ApiError> {
    let model = served.model()?;
    let percentiles = &model.training().map_err(ApiError::unavailable)?.percentiles;
    table::collect_each(&served.app.schema, request, |row| percentiles.at(model.assign(row).1))
        .map(Reply::numbers)
}

/// `center` holds the numeric columns. As text, each categorical one's commonest value follows.
fn clusters(served: &Served<KMeans>, _request: &Request) -> Result<Reply, ApiError> {
    let model = &served.model()?.clusters;
    let named = model.encoding.columns().iter().zip(served.app.schema.columns());
    let (categorical, numeric): (Vec<_>, Vec<_>) = named.partition(|it| it.0.categories.is_some());
    let describe = |Cluster { id, size, center }: &Cluster| {
        let means = numeric.iter().map(|(column, _)| json!(center[column.span.start]));
        let mut entry =
            json!({ "id": id, "size": size, "center": Value::from_iter(means.clone()) });
        let mut row = Vec::from_iter([json!(id), json!(size)].into_iter().chain(means));
        for (column, (name, _)) in &categorical {
            entry["categories"][name] = Value::from_iter(column.shares(center));
            row.push(column.commonest(center).into());
        }
        (entry, row)
    };
    let (entries, rows): (Vec<_>, Vec<_>) = model.all.iter().map(describe).unzip();
    Ok(Reply::custom(entries.into(), csv_rows(rows)))
}

fn segments(served: &Served<KMeans>, request: &Request) -> Result<Reply, ApiError> {
    let count = usize::try_from(request.integer("howMany")?.unwrap_or(USUAL_CONTRASTS)).ok();
    let count = count.filter(|count| *count > 0);
    let count = count.ok_or_else(|| ApiError::bad_request("howMany must be positive"))?;
    let (model, schema) = (served.model()?, &served.app.schema);
    let deviations = &model.training().map_err(ApiError::unavailable)?.deviations;
    let all = Vec::from_iter(super::segments::segments(&model.clusters, schema, deviations, count));
    let row = |id: u64, &Contrast { name, category, value, overall, difference }: &Contrast| {
        [json!(id), json!(name), json!(category), json!(value), json!(overall), json!(difference)]
    };
    let text =
        csv_rows(all.iter().flat_map(|it| it.columns.iter().map(|column| row(it.id, column))));
    Ok(Reply::custom(json!(all), text))
}
