//! What sets each cluster apart: its columns against those of all rows.

use std::fmt::{self, Display};

use serde::Serialize;

use super::clusters::{Cluster, Clusters};
use super::encoding::Column;
use crate::table::Schema;

/// A difference of fewer standard deviations than this goes unmentioned in a description.
const NOTABLE: f64 = 0.2;

#[derive(Serialize)]
pub(super) struct Segment<'a> {
    pub id: u64,
    pub size: u64,
    /// Of all rows.
    pub share: f64,
    /// The greatest difference first.
    pub columns: Vec<Contrast<'a>>,
}

#[derive(Serialize)]
pub(super) struct Contrast<'a> {
    pub name: &'a str,
    /// Of a categorical column, the category whose share has gained the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<&'a str>,
    /// The cluster's mean, or the category's share of it.
    pub value: f64,
    /// The same of all rows.
    pub overall: f64,
    /// In standard deviations of all rows.
    pub difference: f64,
}

/// Each cluster as it is now, with up to `count` columns. `deviations` are the coordinates'.
pub(super) fn segments<'a>(
    model: &'a Clusters,
    schema: &'a Schema,
    deviations: &'a [f64],
    count: usize,
) -> impl Iterator<Item = Segment<'a>> {
    let total = model.all.iter().map(|cluster| cluster.size as f64).sum::<f64>().max(1.0);
    let whole = Vec::from_iter(model.replacements.iter().enumerate().map(|(at, origin)| {
        let offsets = model.all.iter().map(|it| (it.center[at] - origin) * it.size as f64);
        origin + offsets.sum::<f64>() / total
    }));
    model.all.iter().map(move |Cluster { id, size, center }| {
        let gain = |at: usize| center[at] - whole[at];
        let contrast = |(column, (name, _)): (&'a Column, (&'a str, _))| {
            let (at, category) = match &column.categories {
                None => (column.span.start, None),
                Some(names) => (column.span.clone().zip(names))
                    .map(|(at, name)| (at, Some(name.as_str())))
                    .reduce(|best, it| if gain(it.0) > gain(best.0) { it } else { best })?,
            };
            let difference = if deviations[at] > 0.0 { gain(at) / deviations[at] } else { 0.0 };
            Some(Contrast { name, category, value: center[at], overall: whole[at], difference })
        };
        let named = model.encoding.columns().iter().zip(schema.columns());
        let mut columns = Vec::from_iter(named.filter_map(contrast));
        columns.sort_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
        columns.truncate(count);
        Segment { id: *id, size: *size, share: *size as f64 / total, columns }
    })
}

impl Segment<'_> {
    /// Its notable columns, in words.
    pub fn description(&self) -> String {
        let notable = self.columns.iter().filter(|it| it.difference.abs() >= NOTABLE);
        match Vec::from_iter(notable.map(Contrast::to_string)) {
            parts if parts.is_empty() => "nothing: it is near the mean of all rows".into(),
            parts => parts.join(", "),
        }
    }
}

impl Display for Contrast<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value, overall, difference, .. } = self;
        let percent = |share: f64| (100.0 * share).abs();
        match self.category {
            None => write!(f, "{name} {difference:+.1} sd"),
            Some(it) => {
                write!(f, "{name}={it} {:.0}% (all {:.0}%)", percent(*value), percent(*overall))
            }
        }
    }
}
