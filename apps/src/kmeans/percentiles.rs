//! Where a distance stands among those of the training rows.

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::float_key::{float_key, key_float};

/// No more than one in this many rows lie between two steps, and no more than one in
/// [`TAIL_STEPS`] of those beyond. So the far tail is exact.
const STEPS: usize = 2000;
const TAIL_STEPS: usize = 100;

/// Some of the distances, in order, with the least and the greatest.
#[derive(Serialize, Deserialize)]
pub(super) struct Percentiles(Vec<Step>);

/// A distance, how many rows are nearer, and how many are nearer or as near.
#[derive(Serialize, Deserialize)]
struct Step(f64, usize, usize);

impl Percentiles {
    /// Of the distances of all workers. A collective.
    pub fn of(team: &mut Team, distances: Vec<f64>) -> Self {
        let mut keys = Vec::from_iter(distances.into_iter().map(float_key));
        keys.sort_unstable();
        let total = team.all_sum(vec![keys.len()])[0];
        let next = |&at: &usize| {
            Some(at + 1 + (total / STEPS).min(total.checked_sub(at + 1)? / TAIL_STEPS))
        };
        let ranks = std::iter::successors(Some(0), next).filter(|&at| at < total);
        let ranks = Vec::from_iter(ranks.map(|at| at as u64));
        let up_to = |key: u128| keys.partition_point(|&it| u128::from(it) <= key);
        let mut steps = team.select(&ranks, u64::MAX.into(), |key| up_to(key) as u64);
        steps.dedup();
        let counts = steps.iter().flat_map(|&key| [up_to(key.saturating_sub(1)), up_to(key)]);
        let counts = team.all_sum(counts.collect());
        let step = |(&key, it): (&u128, &[usize])| Step(key_float(key as u64), it[0], it[1]);
        Self(steps.iter().zip(counts.chunks(2)).map(step).collect())
    }

    /// The share of the training rows that are nearer than `distance`, from 0 to 100. Rows that
    /// are just as near do not count, so a threshold never flags more of them than it says.
    pub fn at(&self, distance: f64) -> f64 {
        let (before, after) = self.0.split_at(self.0.partition_point(|step| step.0 < distance));
        match (before.last(), after.first(), after.last()) {
            (None, ..) => 0.0,
            (Some(&Step(low, _, from)), Some(&Step(high, to, _)), Some(&Step(.., total))) => {
                let between = (to - from) as f64 * ((distance - low) / (high - low));
                100.0 * (from as f64 + between) / total as f64
            }
            _ => 100.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use operators::team::{TeamConfig, execute};

    use super::*;

    #[test]
    fn a_percentile_is_a_count_to_within_a_hundredth_of_the_tail() {
        let total = 100_000;
        // A heavy tail, and many rows that are the same.
        let distances = Vec::from_iter((0..total).map(|at| match at {
            20_000..50_000 => 1.25,
            _ => f64::from(total) / f64::from(total - at),
        }));
        let own = |team: &Team| distances.iter().copied().skip(team.index()).step_by(3).collect();
        let all = execute(TeamConfig::threads(3), |team| Percentiles::of(team, own(team)));
        let percentiles = all.unwrap().remove(0);
        assert!(percentiles.0.len() < 3000);
        for distance in distances.iter().flat_map(|&it| [it, it * 1.000_001]).chain([0.0, 1e9]) {
            let exact = distances.partition_point(|&it| it < distance) as f64 / 1000.0;
            let error = (percentiles.at(distance) - exact).abs();
            assert!(error <= f64::min(0.05, (100.0 - exact) / 99.0) + 1e-9, "{distance}: {error}");
        }
    }
}
