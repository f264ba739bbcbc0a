//! The last step of k-means||: from a few times k weighted candidates to k seeds.

use super::rows::add_offset;
use super::search::Search;
use super::{DenseRows, Space};
use crate::random::Random;
use crate::simd::Level;

/// Lloyd's rounds over the candidates; they settle in fewer.
const MAX_ROUNDS: usize = 30;

/// Distinct points, each weighing as many as the points that are nearest to it.
pub(super) struct Candidates<'a> {
    pub space: &'a Space,
    pub points: &'a DenseRows,
    pub weights: Vec<f64>,
}

impl Candidates<'_> {
    /// The cheapest of `runs` clusterings of the candidates into `k`, which must be fewer.
    pub(super) fn reduce(&self, k: usize, runs: usize, random: Random) -> DenseRows {
        let run = |number| self.refine(self.greedy_seeds(k, random.at(number as u64)));
        let cheaper = |best: (f64, DenseRows), next: (f64, DenseRows)| {
            if next.0 < best.0 { next } else { best }
        };
        (1..runs).map(run).fold(run(0), cheaper).1
    }

    /// Greedy k-means++: each seed is the best of a few drawn by weighted squared distance.
    fn greedy_seeds(&self, k: usize, mut random: Random) -> DenseRows {
        let trials = 2 + (k as f64).ln() as usize;
        let mut seeds = vec![draw(&self.weights, &mut random)];
        let mut costs = self.costs_with(seeds[0], &vec![f64::INFINITY; self.points.len()]);
        while seeds.len() < k {
            let trial = |_| {
                let seed = draw(&costs, &mut random);
                let costs = self.costs_with(seed, &costs);
                (costs.iter().sum::<f64>(), seed, costs)
            };
            let best = (0..trials).map(trial).min_by(|a, b| a.0.total_cmp(&b.0));
            let (_, seed, lowered) = best.expect("there are at least two trials");
            seeds.push(seed);
            costs = lowered;
        }
        DenseRows::collect(self.points.width(), seeds.into_iter().map(|seed| self.points.row(seed)))
    }

    /// What each candidate costs once `seed` joins the seeds that gave `costs`.
    fn costs_with(&self, seed: usize, costs: &[f64]) -> Vec<f64> {
        let seed = self.points.row(seed);
        let mut lowered = costs.to_vec();
        Level::current().vectorise(
            #[inline(always)]
            || {
                for ((point, weight), cost) in
                    self.points.iter().zip(&self.weights).zip(&mut lowered)
                {
                    *cost = cost.min(weight * self.space.metric().squared(point, seed));
                }
            },
        );
        lowered
    }

    /// Weighted Lloyd's rounds. Returns the cost and the centres.
    fn refine(&self, mut centres: DenseRows) -> (f64, DenseRows) {
        let mut last_cost = f64::INFINITY;
        for _ in 0..MAX_ROUNDS {
            let mut sums = DenseRows::zeros(centres.width(), centres.len());
            let mut masses = vec![0.0; centres.len()];
            let mut cost = 0.0;
            Search::new(self.space, &centres).all(self.points, |row, nearest| {
                let (cluster, point, weight) =
                    (nearest.centre as usize, self.points.row(row), self.weights[row]);
                add_offset(sums.row_mut(cluster), weight, point, centres.row(cluster));
                masses[cluster] += weight;
                cost += weight * self.space.metric().squared(point, centres.row(cluster));
            });
            if cost >= last_cost {
                break;
            }
            last_cost = cost;
            for ((centre, sum), mass) in centres.iter_mut().zip(sums.iter()).zip(masses) {
                centre.iter_mut().zip(sum).for_each(|(value, sum)| *value += sum / mass.max(1.0));
            }
        }
        (last_cost, centres)
    }
}

/// An index, drawn in proportion to its weight.
fn draw(weights: &[f64], random: &mut Random) -> usize {
    let mut left = random.unit() * weights.iter().sum::<f64>();
    let passes = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    let last_possible = || weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    weights.iter().position(passes).unwrap_or_else(last_possible)
}
