//! Chooses hyperparameters: which sets to try, and how each one scored.

mod selection;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use selection::{ModelSelection, Selected};

use crate::{Params, Scores};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub params: Params,
    pub scores: Option<Scores>,
    pub chosen: bool,
}

/// A row for each candidate, and below them the chosen one's tables.
pub(crate) fn table(candidates: &[Candidate]) -> String {
    let figures = |candidate: &Candidate| {
        let metrics = candidate.scores.iter().flat_map(|scores| scores.metrics.clone());
        candidate.params.0.clone().into_iter().chain(metrics).collect::<Map<_, _>>()
    };
    let Some(chosen) = candidates.iter().find(|it| it.chosen && it.scores.is_some()) else {
        return String::new();
    };
    let (tables, columns): (Vec<_>, Vec<_>) =
        figures(chosen).into_iter().partition(|it| it.1.is_object());
    let header: Vec<&str> =
        ["candidate"].into_iter().chain(columns.iter().map(|it| &*it.0)).collect();
    let rows = (1..).zip(candidates).map(|(number, candidate)| {
        let name = format!("{number}{}", if candidate.chosen { " (chosen)" } else { "" });
        let figures = figures(candidate);
        [name].into_iter().chain(columns.iter().map(|(name, _)| cell(figures.get(name)))).collect()
    });
    let mut text = crate::table(&header, rows);
    for (name, table) in tables {
        let rows = table.as_object().into_iter().flatten();
        let columns: Vec<&str> = rows.clone().map(|(name, _)| name.as_str()).collect();
        let rows = rows.map(|(name, row)| {
            [name.clone()].into_iter().chain(columns.iter().map(|it| cell(row.get(it)))).collect()
        });
        text += "\n";
        text += &crate::table(&[&[&*name][..], &columns].concat(), rows);
    }
    text
}

/// A figure as a table shows it.
pub(crate) fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(real) if real.is_f64() => match real.as_f64().unwrap_or_default() {
            real if real != 0.0 && !(1e-3..1e7).contains(&real.abs()) => format!("{real:.3e}"),
            real => format!("{real:.4}"),
        },
        Some(other) => other.to_string(),
    }
}
