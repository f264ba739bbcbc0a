//! How well a model predicts the test rows.

use std::collections::BTreeMap;

use engine::Scores;
use operators::team::Team;
use serde_json::Value;

use super::examples::Examples;

const MIN_TEST_ROWS: usize = 10;
/// With more classes, a confusion table is too wide to read.
const MAX_CONFUSION_CLASSES: usize = 30;

/// Compares `estimate` with the test rows' targets. A collective.
pub(super) fn evaluate(
    team: &mut Team,
    examples: &Examples,
    estimate: impl Fn(&[f64]) -> f64,
) -> Option<Scores> {
    let (width, classes) = (examples.categories.len(), examples.classes());
    let rows = examples.test.iter().map(|&row| examples.row(row));
    let outcomes =
        team.gather(Vec::from_iter(rows.map(|row| (row[width - 1], estimate(row)))))?.concat();
    let mean = |of: &dyn Fn(f64, f64) -> f64| {
        outcomes.iter().map(|&(actual, estimate)| of(actual, estimate)).sum::<f64>()
            / outcomes.len() as f64
    };
    if outcomes.len() < MIN_TEST_ROWS {
        return None;
    }
    if classes.is_empty() {
        let (squared, centre) =
            (mean(&|actual, estimate| (actual - estimate).powi(2)), mean(&|actual, _| actual));
        let r2 = 1.0 - squared / mean(&|actual, _| (actual - centre).powi(2));
        return Some(Scores::new(-squared.sqrt()).with("rmse", squared.sqrt()).with("r2", r2));
    }
    let accuracy = mean(&|actual, estimate| f64::from(actual == estimate));
    let scores = Scores::new(accuracy).with("accuracy", accuracy);
    if classes.len() > MAX_CONFUSION_CLASSES {
        return Some(scores);
    }
    let mut counts = BTreeMap::<(i64, i64), u64>::new();
    outcomes.iter().for_each(|&(actual, estimate)| {
        *counts.entry((actual as i64, estimate as i64)).or_default() += 1
    });
    let row =
        |actual| {
            Value::from_iter(classes.iter().zip(0..).map(|(name, estimate)| {
                (name, counts.get(&(actual, estimate)).copied().unwrap_or(0))
            }))
        };
    Some(scores.with(
        "confusion",
        Value::from_iter(classes.iter().zip(0..).map(|(name, actual)| (name, row(actual)))),
    ))
}
