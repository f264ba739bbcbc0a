//! One worker's rows of a build, with categories as codes, and split into training and test rows.

use std::sync::Arc;

use engine::{AppError, Build, Events};
use operators::forest::{self, MAX_CLASSES};
use operators::team::Team;

use super::problem::Problem;
use crate::ids::Interner;
use crate::table::{Kind, Row};

pub(super) struct Examples {
    /// The rows that have a target: the active columns, with categories as codes.
    values: Vec<f64>,
    ids: Vec<u64>,
    /// Empty without a time column.
    times: Vec<f64>,
    pub training: Vec<u32>,
    pub test: Vec<u32>,
    pub categories: Arc<Vec<Vec<String>>>,
    pub without_target: u64,
    seed: u64,
}

impl Examples {
    /// A collective.
    pub fn load<A: for<'a> engine::App<Record<'a> = Row<'a>>>(
        Problem { schema, .. }: &Problem,
        team: &mut Team,
        build: &Build,
        events: Events<A>,
    ) -> Result<Self, AppError> {
        let width = schema.active.len();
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
            .filter(|(place, _)| schema.kinds[schema.active[*place]] == Kind::Categorical)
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
        let (times, seed) = (Vec::new(), build.seed);
        Ok(Self { values, ids, times, training, test, categories, without_target, seed })
    }

    /// Makes the test rows training rows too.
    pub fn train_on_all(&mut self) {
        self.training = (0..self.ids.len() as u32).collect();
    }

    /// The predictors' values, and last the target's.
    pub fn row(&self, row: u32) -> &[f64] {
        &self.values[row as usize * self.categories.len()..][..self.categories.len()]
    }

    pub fn classes(&self) -> &[String] {
        &self.categories[self.categories.len() - 1]
    }

    pub fn training_rows(&self, Problem { schema, .. }: &Problem) -> TrainingRows<'_> {
        let kind = |(place, &column): (usize, &usize)| match schema.kinds[column] {
            Kind::Categorical => forest::Kind::Categorical(self.categories[place].len()),
            _ => forest::Kind::Numeric,
        };
        TrainingRows {
            kinds: schema.predictors().iter().enumerate().map(kind).collect(),
            classes: self.classes().len(),
            seed: self.seed,
            examples: self,
            width: self.categories.len(),
        }
    }

    /// Which of `rows` are among the latest `count` of all workers'. A collective.
    fn latest(&self, team: &mut Team, rows: &[u32], count: usize) -> Vec<bool> {
        let key = |&row: &u32| (self.times[row as usize], self.ids[row as usize]);
        let order = |a: &(f64, u64), b: &(f64, u64)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let first = team.gather(Vec::from_iter(rows.iter().map(key))).map(|keys| {
            let mut keys = keys.concat();
            let place = keys.len().saturating_sub(count);
            (place < keys.len()).then(|| *keys.select_nth_unstable_by(place, order).1)
        });
        let first = *team.broadcast(first);
        rows.iter().map(|row| first.is_some_and(|it| order(&key(row), &it).is_ge())).collect()
    }
}

/// The rows of one worker that a model is fitted to.
pub(crate) struct TrainingRows<'a> {
    /// Of each predictor.
    pub kinds: Vec<forest::Kind>,
    /// 0 for a numeric target.
    pub classes: usize,
    /// The build's.
    pub seed: u64,
    examples: &'a Examples,
    width: usize,
}

impl TrainingRows<'_> {
    /// Whether each row is among the latest `share` of all workers' rows; `None` without a time
    /// column. A collective.
    pub fn latest(&self, team: &mut Team, share: f64) -> Option<Vec<bool>> {
        let Examples { times, training, .. } = self.examples;
        let counts = team.all_sum(vec![times.len(), training.len()]);
        let count = (counts[1] as f64 * share).round() as usize;
        (counts[0] > 0).then(|| self.examples.latest(team, training, count))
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
}
