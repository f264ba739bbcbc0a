//! Grows a forest from all of history.

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::forest::{self, MAX_CLASSES, Objective};
use operators::team::{Pending, Team};
use serde_json::Value;

use super::Rdf;
use super::model::Predictor;
use crate::ids::Interner;
use crate::table::Kind;

const MIN_TEST_ROWS: usize = 10;
/// With more classes, a confusion table is too wide to read.
const MAX_CONFUSION_CLASSES: usize = 30;

pub(crate) struct Grower {
    app: Rdf,
    seed: u64,
    /// This worker's rows that have a target: the active columns, with categories as codes.
    values: Vec<f64>,
    ids: Vec<u64>,
    training: Vec<u32>,
    test: Vec<u32>,
    categories: Arc<Vec<Vec<String>>>,
    without_target: u64,
}

/// Some of a worker's rows.
struct Subset<'a> {
    grower: &'a Grower,
    width: usize,
    rows: &'a [u32],
}

impl forest::TrainingSet for Subset<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn id(&self, row: usize) -> u64 {
        self.grower.ids[self.rows[row] as usize]
    }

    #[inline]
    fn value(&self, row: usize, feature: usize) -> f64 {
        self.grower.values[self.rows[row] as usize * self.width + feature]
    }

    fn target(&self, row: usize) -> f64 {
        self.value(row, self.width - 1)
    }
}

impl Trainer<Rdf> for Grower {
    type Fitted = (Params, Predictor);

    fn load(
        app: &Rdf,
        team: &mut Team,
        build: &Build,
        events: Events<Rdf>,
    ) -> Result<Self, AppError> {
        let width = app.schema.active.len();
        let mut interners: Vec<Interner> = (0..width).map(|_| Interner::default()).collect();
        let (mut values, mut ids, mut training, mut test, mut without_target) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), 0);
        events.for_each(team, |event| {
            let row = &event.record;
            if row.numbers[width - 1].is_nan()
                && row.labels.iter().all(|(place, _)| *place != width - 1)
            {
                without_target += 1;
                return;
            }
            let start = values.len();
            values.extend_from_slice(&row.numbers);
            row.labels.iter().for_each(|(place, label)| {
                values[start + place] = interners[*place].intern(label).into()
            });
            if build.holds_out(&event) { &mut test } else { &mut training }.push(ids.len() as u32);
            ids.push(event.sequence);
        })?;
        let mut categories = vec![Vec::new(); width];
        let mut numbers = Vec::new();
        for (place, interner) in interners
            .into_iter()
            .enumerate()
            .filter(|(place, _)| app.schema.kinds[app.schema.active[*place]] == Kind::Categorical)
        {
            let numbering = interner.number(team);
            categories[place] = numbering.names.iter().map(String::from).collect();
            numbers.push((place, numbering.numbers));
        }
        for row in values.chunks_exact_mut(width) {
            for (place, numbers) in &numbers {
                row[*place] = if row[*place].is_nan() {
                    f64::NAN
                } else {
                    numbers[row[*place] as usize].into()
                };
            }
        }
        let categories = team.broadcast(team.is_leader().then_some(categories));
        if categories[width - 1].len() > MAX_CLASSES {
            let classes = categories[width - 1].len();
            return Err(AppError::new(format_args!(
                "the target has {classes} classes, more than the limit of {MAX_CLASSES}; is it a number or an id?"
            )));
        }
        let without_target = team.all_reduce(without_target, |sum, more| *sum += more);
        Ok(Self {
            app: app.clone(),
            seed: build.seed,
            values,
            ids,
            training,
            test,
            categories,
            without_target,
        })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError> {
        if rows == Rows::All {
            self.training = (0..self.ids.len() as u32).collect();
        }
        if team.all_reduce(self.training.len(), |sum, more| *sum += more) == 0 {
            return Err(AppError::new("there are no rows with a target to learn from"));
        }
        let (schema, width) = (&self.app.schema, self.categories.len());
        let kind = |(place, &column): (usize, &usize)| match schema.kinds[column] {
            Kind::Categorical => forest::Kind::Categorical(self.categories[place].len()),
            _ => forest::Kind::Numeric,
        };
        let objective = match params.choice("impurity") {
            "gini" => Objective::Gini(self.categories[width - 1].len()),
            "entropy" => Objective::Entropy(self.categories[width - 1].len()),
            _ => Objective::Variance,
        };
        let (trees, max_depth, max_bins) =
            (self.app.trees, params.count("max-depth"), params.count("max-split-candidates"));
        let settings = forest::Params {
            trees,
            max_depth,
            max_bins,
            seed: self.seed,
            ..forest::Params::new(objective)
        };
        let (kinds, progress) =
            (Vec::from_iter(schema.predictors().iter().enumerate().map(kind)), progress.clone());
        let rows = Subset { grower: self, width, rows: &self.training };
        let fit =
            forest::fit(team, &rows, &kinds, &settings, move |done| progress.set(done, trees));
        let (params, categories) = (params.clone(), self.categories.clone());
        Ok(fit.map(|forest| (params, Predictor::new(forest, categories))))
    }

    fn score(&mut self, team: &mut Team, (_, model): &Self::Fitted) -> Option<Scores> {
        self.evaluate(team, |row| model.estimate(row))
    }

    /// The served model has its own codes for the same categories.
    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let (model, classes) =
            (Predictor::open(served, &self.app)?, &self.categories[self.categories.len() - 1]);
        let recode =
            |(place, &value): (usize, &f64)| match self.categories[place].get(value as usize) {
                Some(label) if !value.is_nan() => model.code(place, label),
                _ => value,
            };
        Ok(self.evaluate(team, |row| {
            let estimate = model.estimate(&Vec::from_iter(row.iter().enumerate().map(recode)));
            model.classes().get(estimate as usize).map_or(estimate, |class| {
                classes.binary_search(class).map_or(-1.0, |own| own as f64)
            })
        }))
    }

    fn publish(
        self,
        _team: &mut Team,
        (params, model): Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let Some(out) = out else { return Ok(()) };
        if self.without_target > 0 {
            out.warn(format_args!(
                "{} rows have no target, and were left out of training",
                self.without_target
            ));
        }
        model.write(out)?;
        out.file("model.pmml", super::pmml_out::write(&model, &self.app, &params).as_bytes())
    }
}

impl Grower {
    /// Compares `estimate` with the test rows' targets. A collective.
    fn evaluate(&self, team: &mut Team, estimate: impl Fn(&[f64]) -> f64) -> Option<Scores> {
        let (width, classes) = (self.categories.len(), &self.categories[self.categories.len() - 1]);
        let rows = self.test.iter().map(|&row| &self.values[row as usize * width..][..width]);
        let outcomes =
            team.gather(Vec::from_iter(rows.map(|row| (row[width - 1], estimate(row)))))?.concat();
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            outcomes.iter().map(|&(actual, estimate)| of(actual, estimate)).sum::<f64>()
                / outcomes.len() as f64
        };
        if outcomes.len() < MIN_TEST_ROWS {
            return None;
        }
        if !self.app.classifies {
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
        let row = |actual| {
            Value::from_iter(classes.iter().zip(0..).map(|(name, estimate)| {
                (name, counts.get(&(actual, estimate)).copied().unwrap_or(0))
            }))
        };
        Some(scores.with(
            "confusion",
            Value::from_iter(classes.iter().zip(0..).map(|(name, actual)| (name, row(actual)))),
        ))
    }
}
