//! Where a distance stands among those of the training rows.

use serde::{Deserialize, Serialize};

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
    pub fn of(mut distances: Vec<f64>) -> Self {
        distances.sort_unstable_by(f64::total_cmp);
        let (mut steps, mut at, total) = (Vec::new(), 0, distances.len());
        while let Some(&distance) = distances.get(at) {
            let nearer = distances.partition_point(|&it| it < distance);
            let reached = distances.partition_point(|&it| it <= distance).max(at + 1);
            steps.push(Step(distance, nearer, reached));
            at = reached + (total / STEPS).min((total - reached) / TAIL_STEPS);
        }
        Self(steps)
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
    use super::*;

    #[test]
    fn a_percentile_is_a_count_to_within_a_hundredth_of_the_tail() {
        let total = 100_000;
        // A heavy tail, and many rows that are the same.
        let distances = Vec::from_iter((0..total).map(|at| match at {
            20_000..50_000 => 1.25,
            _ => f64::from(total) / f64::from(total - at),
        }));
        let percentiles = Percentiles::of(distances.clone());
        assert!(percentiles.0.len() < 3000);
        for distance in distances.iter().flat_map(|&it| [it, it * 1.000_001]).chain([0.0, 1e9]) {
            let exact = distances.partition_point(|&it| it < distance) as f64 / 1000.0;
            let error = (percentiles.at(distance) - exact).abs();
            assert!(error <= f64::min(0.05, (100.0 - exact) / 99.0) + 1e-9, "{distance}: {error}");
        }
    }
}
