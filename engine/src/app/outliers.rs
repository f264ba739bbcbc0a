//! Sets aside the few records whose values are absurdly far from all the rest.
//!
//! A build looks at the largest magnitudes of each checked value. It walks up from the bulk, and
//! where the next one is many times the last, it and all above are outliers. A heavy tail has no
//! such gap. The generation keeps the limit, and the speed layer goes by that.

use std::collections::BTreeMap;

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::BadRecord;

/// More values than this beyond a gap are part of the data.
const MOST_OUTLIERS: usize = 100;
/// The magnitude that stands for the bulk where that is all zeros.
const ZEROS_MAGNITUDE: f64 = 1000.0;

/// A value of each record that one absurd number could make ruin the model.
#[derive(Clone, Debug)]
pub struct OutlierCheck {
    name: String,
    factor: f64,
    usual: f64,
}

impl OutlierCheck {
    /// `name` reads as in "the strength". An outlier is more than `factor` times as large as any
    /// of the rest.
    pub fn new(name: impl Into<String>, factor: f64) -> Self {
        Self { name: name.into(), factor, usual: 0.0 }
    }

    /// Counts values of up to this magnitude among the rest, however rare they are.
    pub fn expecting(self, magnitude: f64) -> Self {
        Self { usual: magnitude, ..self }
    }
}

/// The largest magnitude that each check lets pass, by its name.
pub(crate) type Limits = BTreeMap<String, f64>;

/// One worker's checks.
pub(crate) struct Screen(Vec<Column>);

struct Column {
    check: OutlierCheck,
    limit: f64,
    tail: Tail,
}

/// The largest magnitudes so far.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Tail {
    count: u64,
    largest: Vec<f64>,
    /// No magnitude up to this can be among them.
    floor: f64,
}

impl Tail {
    #[inline]
    fn add(&mut self, magnitude: f64) {
        self.count += u64::from(!magnitude.is_nan());
        if magnitude > self.floor {
            self.largest.push(magnitude);
            if self.largest.len() > 4 * MOST_OUTLIERS {
                self.sort();
            }
        }
    }

    fn sort(&mut self) {
        self.largest.sort_unstable_by(|a, b| b.total_cmp(a));
        self.largest.truncate(MOST_OUTLIERS + 1);
        self.floor = self.largest.get(MOST_OUTLIERS).copied().unwrap_or(0.0);
    }

    fn count_above(&self, limit: f64) -> usize {
        self.largest.partition_point(|&magnitude| magnitude > limit)
    }

    /// `None` where there are too few values to call any an outlier.
    fn limit(&self, &OutlierCheck { factor, usual, .. }: &OutlierCheck) -> Option<f64> {
        let few =
            (self.count / 100).max((self.count / 10).min(5)).min(MOST_OUTLIERS as u64) as usize;
        let mut reached = self.largest.get(few).copied().unwrap_or(ZEROS_MAGNITUDE).max(usual);
        for &next in self.largest.iter().take(few).rev() {
            if next <= reached * factor {
                reached = reached.max(next);
            }
        }
        Some(reached * factor).filter(|limit| few > 0 && limit.is_finite())
    }
}

impl Screen {
    pub fn new(checks: Vec<OutlierCheck>, limits: &Limits) -> Self {
        let column = |check: OutlierCheck| {
            let limit = limits.get(&check.name).copied().unwrap_or(f64::INFINITY);
            Column { check, limit, tail: Tail::default() }
        };
        Self(checks.into_iter().map(column).collect())
    }

    /// Looks at one record, of which `value` gives the number for each check.
    #[inline]
    pub fn admit(&mut self, value: impl Fn(usize) -> f64) -> Result<(), BadRecord> {
        let mut outlier = None;
        for (at, column) in self.0.iter_mut().enumerate() {
            let magnitude = value(at).abs();
            column.tail.add(magnitude);
            if magnitude > column.limit {
                outlier = Some(at);
            }
        }
        outlier.map_or(Ok(()), |at| Err(self.0[at].refusal(value(at))))
    }

    /// What all workers' records say. A collective.
    pub fn conclude(self, team: &mut Team) -> Finding {
        let tails = Vec::from_iter(self.0.iter().map(|column| column.tail.clone()));
        let mut tails = team.all_reduce(tails, |all, own| {
            for (all, own) in all.iter_mut().zip(own) {
                all.count += own.count;
                all.largest.extend(own.largest);
                all.sort();
            }
        });
        let mut finding = Finding { was_applied: true, ..Finding::default() };
        for (Column { check, limit: applied, .. }, tail) in self.0.into_iter().zip(&mut tails) {
            tail.sort();
            let limit = tail.limit(&check);
            let outliers = limit.map_or(0, |limit| tail.count_above(limit));
            finding.was_applied &= outliers == tail.count_above(applied);
            finding.warnings.extend((outliers > 0).then(|| {
                format!(
                    "set aside {outliers} outlier(s), where {} is as large as {:e} and the rest \
                     reach {:e}; `gemsbok rejected` lists them, and a stated range overrides this",
                    check.name,
                    tail.largest[0],
                    tail.largest.get(outliers).copied().unwrap_or(0.0)
                )
            }));
            finding.admissions.extend((tail.count_above(applied) > outliers).then(|| {
                format!(
                    "{} is above {applied:e} too often to count as an outlier, so the model has \
                     learnt such values; state a range if they are wrong",
                    check.name
                )
            }));
            finding.limits.extend(limit.map(|limit| (check.name, limit)));
        }
        finding
    }
}

impl Column {
    #[cold]
    fn refusal(&self, value: f64) -> BadRecord {
        let OutlierCheck { name, factor, .. } = &self.check;
        BadRecord::new(format_args!(
            "it is an outlier: {name} is {value:e}, over {factor} times as large as any of the rest"
        ))
    }
}

#[derive(Default)]
pub(crate) struct Finding {
    pub limits: Limits,
    /// Whether the limits that were used set the same records aside as these would.
    pub was_applied: bool,
    pub warnings: Vec<String>,
    /// Warnings of values that the limits which were used set aside, and these do not.
    pub admissions: Vec<String>,
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    fn outliers(values: impl IntoIterator<Item = f64>) -> usize {
        let mut tail = Tail::default();
        values.into_iter().for_each(|value| tail.add(value.abs()));
        tail.sort();
        tail.limit(&OutlierCheck::new("it", 1000.0)).map_or(0, |limit| tail.count_above(limit))
    }

    #[test]
    fn only_a_few_values_beyond_a_wide_gap_are_outliers() {
        let bulk = |count| (0..count).map(|n| f64::from(n % 7));
        assert_eq!(outliers(bulk(150).chain([1e30, -1e9, 2e4])), 3);
        assert_eq!(outliers(bulk(150).chain([5e3, 1e6])), 0, "each step is within the factor");
        assert_eq!(outliers(bulk(150).chain([1e9; 30])), 0, "they are a cluster");
        assert_eq!(outliers(bulk(5).chain([1e30])), 0, "there is no bulk");
        assert_eq!(outliers([0.0; 200].into_iter().chain([0.001, 99_999.0, 1e30])), 1);
    }

    #[test]
    fn a_heavy_tail_has_none() {
        for seed in 0..20 {
            let mut random = Random::new(seed);
            assert_eq!(outliers((0..5_000).map(|_| 1.0 / (1.0 - random.unit()))), 0, "seed {seed}");
        }
    }
}
