//! The model in a run's report.

use engine::{Summary, java_number, path_segment};
use serde_json::{Map, Value, json};

use super::clusters::Cluster;
use super::encoding::Column;
use super::model::ServedClusters;
use super::segments::segments;
use crate::table::Schema;

const SHOWN_CLUSTERS: usize = 20;
const SHOWN_COLUMNS: usize = 8;
const SHOWN_CONTRASTS: usize = 3;
/// The most clusters in the fields, and among the typical rows.
const LISTED_CLUSTERS: usize = 200;

pub(super) fn summary(model: &ServedClusters, schema: &Schema) -> Summary {
    let (all, columns) = (&model.clusters.all, model.clusters.encoding.columns());
    let names = || schema.columns().map(|(name, _)| name).take(columns.len());
    let cell = |column: &Column, centre: &[f64], number: fn(f64) -> String| match column.categories
    {
        None => number(centre[column.span.start]),
        Some(_) => column.commonest(centre).to_owned(),
    };
    let rows = all.iter().take(SHOWN_CLUSTERS).map(|Cluster { id, size, center }| {
        let shown = columns.iter().take(SHOWN_COLUMNS);
        let cells = shown.map(|column| cell(column, center, |mean| format!("{mean:.3}")));
        [id.to_string(), size.to_string()].into_iter().chain(cells).collect()
    });
    let header = Vec::from_iter(["cluster", "size"].into_iter().chain(names().take(SHOWN_COLUMNS)));
    let mut text = format!("{} clusters:\n{}\n", all.len(), engine::table(&header, rows));
    let mut fields = Map::from_iter([
        ("clusters".into(), json!(all.len())),
        ("schema".into(), schema.describe()),
    ]);
    match model.training() {
        Err(cause) => text += &format!("Note: {cause}.\n"),
        Ok(training) => {
            let segments = segments(&model.clusters, schema, &training.deviations, SHOWN_CONTRASTS);
            let segments = Vec::from_iter(segments.take(LISTED_CLUSTERS));
            let rows = segments.iter().take(SHOWN_CLUSTERS).map(|it| {
                vec![it.id.to_string(), format!("{:.1}", 100.0 * it.share), it.description()]
            });
            text += &engine::table(&["cluster", "% of rows", "what sets it apart"], rows);
            let missing = names().zip(training.missing.iter().copied()).filter(|it| it.1 > 0);
            fields.insert("missing".into(), Value::from_iter(missing));
            fields.insert("segments".into(), json!(segments));
        }
    }
    let events =
        Vec::from_iter(all.iter().take(LISTED_CLUSTERS).map(|Cluster { center, .. }| {
            let typical = |column| cell(column, center, |mean| java_number(mean as f32));
            schema.line(|place| columns.get(place).map(typical).unwrap_or_default())
        }));
    let queries = events.iter().map(|row| format!("/assign/{}", path_segment(row))).collect();
    Summary { text, fields, queries, events }
}
