//! Measures of predictions against the truth. Every row counts by its weight.

use serde::{Deserialize, Serialize};

/// A forest can give the true class no chance at all, which would make the log loss infinite.
const LEAST_PROBABILITY: f64 = 1e-6;

/// What a model made of one test row.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub id: u64,
    pub weight: f64,
    /// A number, or a class's place.
    pub actual: f64,
    /// Likewise; -1 for a class that no row has.
    pub estimate: f64,
    /// The probability that the actual class got.
    pub likelihood: f64,
    /// Of every class, or empty.
    pub probabilities: Vec<f64>,
}

pub(super) fn mean(outcomes: &[Outcome], of: impl Fn(&Outcome) -> f64) -> f64 {
    let sum: f64 = outcomes.iter().map(|it| it.weight * of(it)).sum();
    sum / outcomes.iter().map(|it| it.weight).sum::<f64>()
}

pub(super) fn log_loss(likelihood: f64) -> f64 {
    // Not a negation, which would turn 0 into -0.
    0.0 - likelihood.clamp(LEAST_PROBABILITY, 1.0).ln()
}

/// The RMSE, the MAE and R².
pub(super) fn errors(outcomes: &[Outcome], estimate: impl Fn(&Outcome) -> f64) -> [f64; 3] {
    let squared = mean(outcomes, |it| (it.actual - estimate(it)).powi(2));
    let centre = mean(outcomes, |it| it.actual);
    let variance = mean(outcomes, |it| (it.actual - centre).powi(2));
    [
        squared.sqrt(),
        mean(outcomes, |it| (it.actual - estimate(it)).abs()),
        1.0 - squared / variance,
    ]
}

/// The chance that a row of `class` gets a higher probability of it than another row does, where a
/// tie counts half. `None` unless there are rows of both kinds.
pub(super) fn auc(outcomes: &[Outcome], class: usize) -> Option<f64> {
    let entry =
        |it: &Outcome| Some((*it.probabilities.get(class)?, it.actual == class as f64, it.weight));
    let mut ranked: Vec<_> = outcomes.iter().map(entry).collect::<Option<_>>()?;
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut own, mut others, mut pairs) = (0.0, 0.0, 0.0);
    for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
        let weight = |is_own| tied.iter().filter(|it| it.1 == is_own).map(|it| it.2).sum::<f64>();
        pairs += weight(true) * (others + weight(false) / 2.0);
        (own, others) = (own + weight(true), others + weight(false));
    }
    (own > 0.0 && others > 0.0).then(|| pairs / own / others)
}

/// The precision and the recall. `None` where no row was given the class, or has it.
pub(super) fn precision_and_recall(outcomes: &[Outcome], class: usize) -> [Option<f64>; 2] {
    let class = class as f64;
    let right = mean(outcomes, |it| f64::from(it.actual == class && it.estimate == class));
    let given = mean(outcomes, |it| f64::from(it.estimate == class));
    let actual = mean(outcomes, |it| f64::from(it.actual == class));
    [given, actual].map(|all| (all > 0.0).then(|| right / all))
}
