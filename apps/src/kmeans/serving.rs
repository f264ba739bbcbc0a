//! The routes of k-means.

use engine::Method::{Get, Post};
use engine::{
    ApiError, AppError, BadRecord, Generation, Lines, Model, PredictOptions, Reply, Request, Route,
    Served, Shape, Summary, WriteRow, java_number, path_segment,
};
use operators::kmeans::MAX_MAGNITUDE;
use serde_json::{Map, json};

use super::KMeans;
use super::clusters::{Cluster, Clusters};
use crate::table;

const LIST: Shape = Shape::Custom(
    r#"{"type":"array","items":{"type":"object","required":["id","size","center"],"properties":{"id":{"type":"integer"},"size":{"type":"integer"},"center":{"type":"array","items":{"type":"number"}}}}}"#,
);

impl Clusters {
    /// The nearest cluster's id and distance.
    fn assign(&self, mut row: table::Row) -> (u64, f64) {
        let (place, distance) = self.nearest(&mut row.numbers);
        (self.all[place].id, distance)
    }
}

impl Model<KMeans> for Clusters {
    type Notes = ();

    fn load(app: &KMeans, generation: &Generation) -> Result<Self, AppError> {
        Self::open(generation, &app.schema)
    }

    fn apply(&mut self, _key: &str, payload: &str) -> Result<(), BadRecord> {
        let (id, center, size): (u64, Vec<f64>, u64) =
            serde_json::from_str(payload).map_err(BadRecord::new)?;
        let is_sound = center.len() == self.replacements.len()
            && center.iter().all(|value| value.abs() <= MAX_MAGNITUDE);
        let place =
            self.all.binary_search_by_key(&id, |cluster| cluster.id).ok().filter(|_| is_sound);
        let place = place.ok_or_else(|| {
            BadRecord::new("an update must name a cluster of the model, with a centre of its width")
        })?;
        self.all[place] = Cluster { id, size, center };
        Ok(())
    }

    fn routes() -> Vec<Route<KMeans>> {
        let one = |served: &Served<KMeans>, request: &Request| {
            Ok::<_, ApiError>(
                served.model()?.assign(served.app.schema.parse(&request.segments()[0])?),
            )
        };
        let many = |served: &Served<KMeans>, request: &Request| {
            let model = served.model()?;
            table::answer_each(&served.app.schema, request, |row| model.assign(row).0.to_string())
        };
        let queries = [
            Route::query(
                Get,
                "/assign/{row}",
                "The nearest cluster",
                Shape::Raw,
                move |served, request| Ok(Reply::raw(one(served, request)?.0.to_string())),
            ),
            Route::query(Post, "/assign", "The nearest cluster of each row", Shape::Strings, many)
                .body("Rows with every column"),
            Route::query(
                Get,
                "/distanceToNearest/{row}",
                "The distance to the nearest centre",
                Shape::Raw,
                move |served, request| Ok(Reply::raw(java_number(one(served, request)?.1))),
            ),
            Route::query(Get, "/clusters", "Every cluster's id, size and centre", LIST, list),
        ];
        queries.into_iter().chain(table::write_routes("/add", "/add/{row}")).collect()
    }

    fn summary(&self, app: &KMeans, _notes: &()) -> Summary {
        let names =
            app.schema.active.iter().take(8).map(|&column| app.schema.names[column].as_str());
        let rows = self.all.iter().take(20).map(|it| {
            [it.id.to_string(), it.size.to_string()]
                .into_iter()
                .chain(it.center.iter().take(8).map(|value| format!("{value:.3}")))
                .collect()
        });
        let table =
            engine::table(&Vec::from_iter(["cluster", "size"].into_iter().chain(names)), rows);
        let events: Vec<_> = self
            .all
            .iter()
            .take(200)
            .map(|it| app.schema.line(|place| java_number(it.center[place] as f32)))
            .collect();
        Summary {
            text: format!("{} clusters:\n{table}", self.all.len()),
            fields: Map::from_iter([
                ("clusters".into(), json!(self.all.len())),
                ("schema".into(), app.schema.describe()),
            ]),
            queries: events.iter().map(|row| format!("/assign/{}", path_segment(row))).collect(),
            events,
        }
    }

    fn predict_with(
        &self,
        app: &KMeans,
        _notes: &(),
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but("kmeans", &["keep"])?;
        table::write_each(&app.schema, input, options, write, |row, out| {
            let (id, distance) = self.assign(row);
            out.extend([("cluster", json!(id)), ("distance", json!(distance))]);
        })
    }
}

fn list(served: &Served<KMeans>, _request: &Request) -> Result<Reply, ApiError> {
    let all = &served.model()?.all;
    let row = |it: &Cluster| {
        format!(
            "{},{},{}\n",
            it.id,
            it.size,
            Vec::from_iter(it.center.iter().copied().map(java_number)).join(",")
        )
    };
    Ok(Reply::custom(json!(all), all.iter().map(row).collect()))
}
