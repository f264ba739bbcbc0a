//! How well a model predicts the test rows, beside what needs no model.

use engine::Scores;
use operators::forest::most_probable;
use operators::team::Team;
use serde_json::{Value, json};

use super::ensemble::Ensemble;
use super::examples::Examples;
use super::metrics::{Outcome, Outcomes, log_loss};
use super::model::Predictor;
use super::problem::Problem;
use super::weights::{ClassWeights, whole_weight};

const MIN_TEST_ROWS: usize = 10;
/// With more classes, a confusion table is too wide to read.
const MAX_CONFUSION_CLASSES: usize = 30;
/// With more classes, every row's probability of each is too much to keep.
const MAX_LISTED_CLASSES: usize = 100;
/// A class is rare if the commonest has more than this many times its weight.
const RARITY: f64 = 4.0;

/// Scores `model` on the test rows. A collective.
pub(super) fn evaluate<E: Ensemble>(
    team: &mut Team,
    examples: &Examples,
    problem: &Problem,
    model: &Predictor<E>,
    chooses_by_log_loss: bool,
) -> Option<Scores> {
    let outcomes = &mut Outcomes { team, own: predict(examples, model) };
    match problem.classifies {
        _ if outcomes.count(|_| true) < MIN_TEST_ROWS => None,
        true => Some(of_classes(outcomes, examples, problem, chooses_by_log_loss)),
        false => Some(of_numbers(outcomes, examples.totals.mean)),
    }
}

/// An earlier generation has its own codes for the same categories, and may lack some.
fn predict<E: Ensemble>(examples: &Examples, model: &Predictor<E>) -> Vec<Outcome> {
    let (classes, last) = (examples.classes(), examples.categories.len() - 1);
    let is_own = std::sync::Arc::ptr_eq(&model.categories, &examples.categories);
    let recode =
        |(place, &value): (usize, &f64)| match examples.categories[place].get(value as usize) {
            Some(label) if !is_own && !value.is_nan() => model.code(place, label),
            _ => value,
        };
    let places = Vec::from_iter(model.classes().iter().map(|it| classes.binary_search(it).ok()));
    let outcome = |&row: &u32| {
        let values = Vec::from_iter(examples.row(row).iter().enumerate().map(recode));
        let (weight, actual) = (examples.weight(row), examples.row(row)[last]);
        if classes.is_empty() {
            let estimate = model.estimate(&values);
            return Outcome {
                weight,
                actual,
                estimate,
                likelihood: 0.0,
                probabilities: Vec::new(),
            };
        }
        let (given, mut probabilities) = (model.probabilities(&values), vec![0.0; classes.len()]);
        for (place, &probability) in places.iter().zip(&given) {
            place.iter().for_each(|&place| probabilities[place] = probability);
        }
        Outcome {
            weight,
            actual,
            estimate: places[most_probable(&given)].map_or(-1.0, |place| place as f64),
            likelihood: probabilities[actual as usize],
            probabilities: if classes.len() <= MAX_LISTED_CLASSES {
                probabilities
            } else {
                Vec::new()
            },
        }
    };
    examples.test.iter().map(outcome).collect()
}

fn of_numbers(outcomes: &mut Outcomes, training_mean: f64) -> Scores {
    let [rmse, mae, r2] = outcomes.errors(|_| training_mean);
    let baseline = json!({ "rmse": rmse, "mae": mae, "r2": r2 });
    let [rmse, mae, r2] = outcomes.errors(|it| it.estimate);
    Scores::new(-rmse).with("rmse", rmse).with("mae", mae).with("r2", r2).with("baseline", baseline)
}

fn of_classes(
    outcomes: &mut Outcomes,
    examples: &Examples,
    problem: &Problem,
    chooses_by_log_loss: bool,
) -> Scores {
    let (classes, totals) = (examples.classes(), &examples.totals);
    let accuracy = outcomes.mean(|it| f64::from(it.actual == it.estimate));
    let loss = outcomes.mean(|it| log_loss(it.likelihood));
    let aucs = Vec::from_iter((0..classes.len()).map(|class| outcomes.auc(class)));
    let known = aucs.iter().flatten().count();
    let mean_auc = (known > 0).then(|| aucs.iter().flatten().sum::<f64>() / known as f64);
    let mut scores = Scores::new(accuracy)
        .with("accuracy", accuracy)
        .with("log_loss", loss)
        .with("auc", mean_auc);

    let (all, commonest) = (totals.by_class.iter().sum::<f64>(), most_probable(&totals.by_class));
    let blind_loss = |it: &Outcome| log_loss(totals.by_class[it.actual as usize] / all);
    let mut baseline = json!({
        "accuracy": outcomes.mean(|it| f64::from(it.actual == commonest as f64)),
        "log_loss": outcomes.mean(blind_loss),
        "auc": mean_auc.map(|_| 0.5),
    });
    let warning = rare_class(examples);
    if !matches!(problem.class_weights, ClassWeights::Equal) {
        // The plain log loss would prefer the candidate that heeds the class weights least.
        let factor = |it: &Outcome| whole_weight(&totals.factors, it.actual, 1.0);
        let mut weighted = |loss: &dyn Fn(&Outcome) -> f64| {
            outcomes.mean(|it| factor(it) * loss(it)) / outcomes.mean(factor)
        };
        let weights =
            Vec::from_iter(totals.by_class.iter().zip(&totals.factors).map(|(a, b)| a * b));
        let all: f64 = weights.iter().sum();
        baseline["weighted_log_loss"] =
            weighted(&|it| log_loss(weights[it.actual as usize] / all)).into();
        let loss = weighted(&|it| log_loss(it.likelihood));
        scores = scores.with("weighted_log_loss", loss).choose_by(-loss);
    } else if chooses_by_log_loss || warning.is_some() && !problem.for_oryx {
        scores = scores.choose_by(-loss);
    }
    scores = scores.with("baseline", baseline);
    if let Some(warning) = warning {
        let choice = if problem.for_oryx { "" } else { " Candidates are chosen by log loss." };
        scores = scores.with("note", format!("The {warning}.{choice}"));
    }
    if classes.len() <= MAX_LISTED_CLASSES {
        let figures = |(class, name): (usize, &String)| {
            let [precision, recall] = outcomes.precision_and_recall(class);
            let rows = outcomes.count(|it| it.actual == class as f64);
            (
                name.clone(),
                json!({ "rows": rows, "precision": precision, "recall": recall, "auc": aucs[class] }),
            )
        };
        scores = scores.with("classes", Value::from_iter(classes.iter().enumerate().map(figures)));
    }
    if classes.len() <= MAX_CONFUSION_CLASSES {
        scores = scores.with("confusion", confusion(outcomes, classes));
    }
    scores
}

/// The number of rows by their actual class, and then by the predicted one.
fn confusion(outcomes: &mut Outcomes, classes: &[String]) -> Value {
    let mut counts = vec![0_u64; classes.len().pow(2)];
    for outcome in outcomes.own.iter().filter(|it| it.estimate >= 0.0) {
        counts[outcome.actual as usize * classes.len() + outcome.estimate as usize] += 1;
    }
    let counts = outcomes.team.all_sum(counts);
    let row = |counts: &[u64]| Value::from_iter(classes.iter().zip(counts.iter().copied()));
    Value::from_iter(classes.iter().zip(counts.chunks(classes.len()).map(row)))
}

/// Says that accuracy misleads, if a class of the training rows is rare.
pub(super) fn rare_class(examples: &Examples) -> Option<String> {
    let totals = &examples.totals.by_class;
    let (name, rarest) = examples.classes().iter().zip(totals).min_by(|a, b| a.1.total_cmp(b.1))?;
    let percent = 100.0 * rarest / totals.iter().sum::<f64>();
    let digits = (-percent.log10()).ceil().clamp(1.0, 6.0) as usize;
    (rarest * RARITY < totals[most_probable(totals)]).then(|| {
        format!(
            "class {name:?} is rare ({percent:.digits$}% of the training rows), so accuracy \
             misleads; go by log loss, AUC and recall"
        )
    })
}
