//! One worker's rows of a build, with categories as codes, and split into training and test rows.

use std::sync::Arc;

use engine::{AppError, Build, Events};
use operators::forest::{self, MAX_CLASSES};
use operators::sum::ReproducibleSum;
use operators::team::Team;

use super::problem::Problem;
use super::weights::{ClassWeights, whole_weight};
use crate::float_key::float_key;
use crate::table::{CodedRows, Kind, Row};

#[derive(Default)]
pub(super) struct Examples {
    /// The rows that have a target and a weight: the active columns, with categories as codes.
    values: Vec<f64>,
    pub ids: Vec<u64>,
    /// Empty without a weight column.
    weights: Vec<f64>,
    /// Empty without a time column. A row that has no time is the oldest.
    times: Vec<f64>,
    pub training: Vec<u32>,
    pub test: Vec<u32>,
    pub categories: Arc<Vec<Vec<String>>>,
    /// Of the training rows of all workers.
    pub totals: Totals,
    /// How many rows of all workers lack each of these.
    pub without_target: u64,
    pub without_weight: u64,
    pub without_time: u64,
    seed: u64,
}

#[derive(Default)]
pub(super) struct Totals {
    pub rows: usize,
    /// What the rows of each class weigh by the weight column. A numeric target has one class.
    pub by_class: Vec<f64>,
    /// Of a numeric target.
    pub mean: f64,
    /// For [`whole_weight`]: each class's weight, scaled so that the rows weigh about 1 on average.
    pub factors: Vec<f64>,
}

impl Examples {
    /// A collective.
    pub fn load<A: for<'a> engine::App<Record<'a> = Row<'a>>>(
        problem: &Problem,
        team: &mut Team,
        build: &Build,
        events: Events<A>,
    ) -> Result<Self, AppError> {
        let (schema, width) = (&problem.schema, problem.schema.active.len());
        let mut coded = CodedRows::new(schema);
        let (mut all, mut are_fresh) = (Self { seed: build.seed, ..Self::default() }, Vec::new());
        events.for_each(team, |event| {
            let row = &event.record;
            if row.numbers[width - 1].is_nan() && row.labels.iter().all(|it| it.0 != width - 1) {
                all.without_target += 1;
                return;
            }
            if row.weight == 0.0 {
                all.without_weight += 1;
                return;
            }
            coded.push(row);
            all.weights.extend(schema.has_weight().then_some(row.weight));
            if schema.has_time() {
                all.times.push(row.time.unwrap_or(f64::MIN));
                all.without_time += u64::from(row.time.is_none());
                are_fresh.push(event.fresh);
            }
            let part = if build.holds_out(&event) { &mut all.test } else { &mut all.training };
            part.push(all.ids.len() as u32);
            all.ids.push(event.sequence);
        })?;
        (all.values, all.categories) = coded.finish(team, schema);
        let classes = all.classes().len();
        if classes > MAX_CLASSES {
            return Err(AppError::new(format_args!(
                "the target has {classes} classes, more than the limit of {MAX_CLASSES}; is it a number or an id?"
            )));
        }
        let counts = team.all_sum(vec![all.without_target, all.without_weight, all.without_time]);
        (all.without_target, all.without_weight, all.without_time) =
            (counts[0], counts[1], counts[2]);
        if schema.has_time() {
            all.test_on_latest(team, build.test_fraction, &are_fresh);
        }
        all.totals = all.total(team, problem);
        Ok(all)
    }

    /// Holds out the latest of the rows from which the usual split has drawn. A collective.
    fn test_on_latest(&mut self, team: &mut Team, share: f64, are_fresh: &[bool]) {
        let drew_old = self.test.iter().any(|&row| !are_fresh[row as usize]);
        let drew_old = team.all_reduce(drew_old, |any, more| *any |= more);
        let all = 0..self.ids.len() as u32;
        let open = Vec::from_iter(all.clone().filter(|&row| drew_old || are_fresh[row as usize]));
        let marked = open.iter().zip(self.latest(team, &open, share));
        self.test = marked.filter_map(|(&row, is_late)| is_late.then_some(row)).collect();
        self.training = all.filter(|row| self.test.binary_search(row).is_err()).collect();
    }

    /// Which of `rows` are among the latest `share` of all workers'. A collective.
    fn latest(&self, team: &mut Team, rows: &[u32], share: f64) -> Vec<bool> {
        let key = |&row: &u32| {
            u128::from(float_key(self.times[row as usize])) << 64
                | u128::from(self.ids[row as usize])
        };
        let mut keys = Vec::from_iter(rows.iter().map(key));
        keys.sort_unstable();
        let total = team.all_sum(vec![keys.len() as u64])[0];
        let rank = total.saturating_sub((total as f64 * share).round() as u64);
        let first =
            team.select(&[rank], u128::MAX, |key| keys.partition_point(|&it| it <= key) as u64);
        rows.iter().map(|row| key(row) >= first[0]).collect()
    }

    /// Makes the test rows training rows too. A collective.
    pub fn train_on_all(&mut self, team: &mut Team, problem: &Problem) {
        if team.all_reduce(self.training.len() < self.ids.len(), |any, more| *any |= more) {
            self.training = (0..self.ids.len() as u32).collect();
            self.totals = self.total(team, problem);
        }
    }

    /// A collective.
    fn total(&self, team: &mut Team, problem: &Problem) -> Totals {
        let (classes, last) = (self.classes().len().max(1), self.categories.len() - 1);
        // Each class's weight, and then the weighted targets.
        let mut sums = vec![ReproducibleSum::default(); classes + 1];
        for &row in &self.training {
            let (target, weight) = (self.row(row)[last], self.weight(row));
            sums[if problem.classifies { target as usize } else { 0 }].add(weight);
            sums[classes].add(weight * target);
        }
        let (rows, sums) = team.all_reduce((self.training.len(), sums), |all, (rows, sums)| {
            all.0 += rows;
            all.1.iter_mut().zip(&sums).for_each(|(sum, more)| sum.merge(more));
        });
        let by_class = Vec::from_iter(sums[..classes].iter().map(ReproducibleSum::value));
        let mut factors = problem.class_weights.of(self.classes(), &by_class);
        let whole: f64 = factors.iter().zip(&by_class).map(|(factor, total)| factor * total).sum();
        // A power of two changes no digit of a weight.
        let scale = 2_f64.powi((rows as f64 / whole).log2().round().clamp(-200.0, 200.0) as i32);
        factors.iter_mut().for_each(|factor| *factor *= scale);
        if !problem.schema.has_weight() && matches!(problem.class_weights, ClassWeights::Equal) {
            factors.clear();
        }
        Totals { rows, mean: sums[classes].value() / by_class[0], by_class, factors }
    }

    /// The predictors' values, and last the target's.
    pub fn row(&self, row: u32) -> &[f64] {
        &self.values[row as usize * self.categories.len()..][..self.categories.len()]
    }

    /// Every row, with its id.
    pub fn rows(&self) -> impl Iterator<Item = (u64, &[f64])> + Clone {
        self.ids.iter().copied().zip(self.values.chunks_exact(self.categories.len()))
    }

    /// By the weight column alone.
    pub fn weight(&self, row: u32) -> f64 {
        self.weights.get(row as usize).copied().unwrap_or(1.0)
    }

    pub fn classes(&self) -> &[String] {
        &self.categories[self.categories.len() - 1]
    }

    pub fn training_rows(
        &self,
        Problem { schema, .. }: &Problem,
        purpose: Purpose,
    ) -> TrainingRows<'_> {
        let kind = |(place, &column): (usize, &usize)| match schema.kinds[column] {
            Kind::Categorical => forest::Kind::Categorical(self.categories[place].len()),
            _ => forest::Kind::Numeric,
        };
        TrainingRows {
            kinds: schema.predictors().iter().enumerate().map(kind).collect(),
            wholes: (0..schema.predictors().len()).map(|place| schema.date_of(place)).collect(),
            classes: self.classes().len(),
            total: self.totals.rows,
            seed: self.seed,
            purpose,
            examples: self,
            width: self.categories.len(),
        }
    }
}

/// What a model is fitted for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To be scored on the test rows.
    Candidate,
    /// To be served. It knows the size of the candidate with its settings, if there was one.
    Publication { candidate_trees: Option<usize> },
}

/// The rows of one worker that a model is fitted to. All rows weigh about 1 on average.
pub(crate) struct TrainingRows<'a> {
    /// Of each predictor.
    pub kinds: Vec<forest::Kind>,
    wholes: Vec<Option<usize>>,
    /// 0 for a numeric target.
    pub classes: usize,
    /// The number of rows on all workers.
    pub total: usize,
    /// The build's.
    pub seed: u64,
    pub purpose: Purpose,
    examples: &'a Examples,
    width: usize,
}

impl TrainingRows<'_> {
    /// Whether each row is among the latest `share` of all workers' rows; `None` without a time
    /// column. A collective.
    pub fn latest(&self, team: &mut Team, share: f64) -> Option<Vec<bool>> {
        let Examples { times, training, .. } = self.examples;
        let has_times = team.all_reduce(!times.is_empty(), |any, more| *any |= more);
        has_times.then(|| self.examples.latest(team, training, share))
    }
}

impl forest::TrainingSet for TrainingRows<'_> {
    fn count(&self) -> usize {
        self.examples.training.len()
    }

    fn id(&self, row: usize) -> u64 {
        self.examples.ids[self.examples.training[row] as usize]
    }

    #[inline]
    fn value(&self, row: usize, feature: usize) -> f64 {
        self.examples.values[self.examples.training[row] as usize * self.width + feature]
    }

    fn target(&self, row: usize) -> f64 {
        self.value(row, self.width - 1)
    }

    fn whole_of(&self, feature: usize) -> Option<usize> {
        self.wholes[feature]
    }

    fn weight(&self, row: usize) -> f64 {
        let Examples { totals: Totals { factors, .. }, training, .. } = self.examples;
        match factors.is_empty() {
            true => 1.0,
            false => whole_weight(factors, self.target(row), self.examples.weight(training[row])),
        }
    }
}
