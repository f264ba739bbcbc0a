//! The candidates of a build, as text.

use serde_json::{Map, Value};

use super::Candidate;
use crate::Scores;

/// With more hyperparameters than this, those that do not vary get a line instead of columns.
const MAX_FIXED_COLUMNS: usize = 4;
const BAR_WIDTH: f64 = 20.0;

type Figures = Map<String, Value>;

/// A row for each candidate and for what they are compared with, then the chosen one's tables.
pub(crate) fn table(candidates: &[Candidate]) -> String {
    let chosen = candidates.iter().find(|it| it.chosen);
    let Some((params, scores)) = chosen.and_then(|it| Some((&it.params.0, it.scores.as_ref()?)))
    else {
        return String::new();
    };
    let varies = |name: &str| candidates.iter().any(|it| it.params.0.get(name) != params.get(name));
    let (shown, fixed): (Vec<_>, Vec<_>) =
        params.iter().partition(|(name, _)| params.len() <= MAX_FIXED_COLUMNS || varies(name));
    let note = scores.metrics.get("note").and_then(Value::as_str);
    let plain =
        scores.metrics.iter().filter(|it| !it.1.is_object() && (it.0 != "note" || note.is_none()));
    let columns = Vec::from_iter(shown.into_iter().chain(plain).map(|(name, _)| name.as_str()));
    let objects = scores.metrics.iter().filter_map(|(name, it)| Some((name, it.as_object()?)));
    let (tables, others): (Vec<_>, Vec<_>) =
        objects.partition(|(_, object)| object.values().all(Value::is_object));

    let mut header = [&["candidate"][..], &columns].concat();
    let mut rows = Vec::from_iter((1..).zip(candidates).map(|(number, candidate)| {
        let mut figures = candidate.params.0.clone();
        figures.extend(candidate.scores.iter().flat_map(|scores| scores.metrics.clone()));
        let name = format!("{number}{}", if candidate.chosen { " (chosen)" } else { "" });
        row(name, Some(&figures), &columns)
    }));
    if candidates.len() > 2 && params.keys().filter(|name| varies(name)).count() == 1 {
        header.push("curve");
        rows.iter_mut().zip(bars(candidates)).for_each(|(row, bar)| row.push(bar));
    }
    let mut below = String::new();
    for (name, figures) in others {
        let has_learnt = figures.get(Scores::HAS_LEARNT) == Some(&Value::Bool(true));
        let mark = if has_learnt { "*" } else { "" };
        rows.push(row(format!("{name}{mark}"), Some(figures), &columns));
        if has_learnt {
            below += "* It has learnt the test rows, so this is no fair comparison.\n";
        }
    }
    if !fixed.is_empty() {
        let pairs = fixed.iter().map(|(name, value)| format!("{name}={}", cell(Some(value))));
        below += &format!("With {}.\n", Vec::from_iter(pairs).join(", "));
    }
    if let Some(note) = note {
        below += &(crate::text::printable(note) + "\n");
    }
    let tables = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
    let tables = tables.map(|(name, rows)| format!("\n{}", nested(name, rows)));
    crate::table(&header, rows) + &below + &String::from_iter(tables)
}

fn row(name: String, figures: Option<&Figures>, columns: &[&str]) -> Vec<String> {
    let cells = columns.iter().map(|column| cell(figures.and_then(|it| it.get(*column))));
    [name].into_iter().chain(cells).collect()
}

/// A bar for each candidate, from the shortest for the worst to the longest for the best.
fn bars(candidates: &[Candidate]) -> impl Iterator<Item = String> {
    let merits = candidates.iter().map(|it| it.scores.as_ref().map(Scores::merit));
    let low = merits.clone().flatten().fold(f64::MAX, f64::min);
    let high = merits.clone().flatten().fold(f64::MIN, f64::max);
    let length = move |merit: f64| 1 + ((merit - low) / (high - low) * (BAR_WIDTH - 1.0)) as usize;
    merits.map(move |merit| "#".repeat(merit.map_or(0, length)))
}

/// An object of objects, whose inner keys are the columns.
fn nested(name: &str, rows: &Figures) -> String {
    let mut columns = Vec::new();
    for key in rows.values().filter_map(Value::as_object).flat_map(Map::keys) {
        if !columns.contains(&key.as_str()) {
            columns.push(key.as_str());
        }
    }
    let rows = rows.iter().map(|(name, figures)| row(name.clone(), figures.as_object(), &columns));
    crate::table(&[&[name][..], &columns].concat(), rows)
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
