//! How well centres fit points: SSE, Davies-Bouldin, Dunn and a sampled silhouette.

use serde::{Deserialize, Serialize};

use super::search::Search;
use super::{DenseRows, Metric, Points};
use crate::random::Random;
use crate::team::Team;
use crate::vector::add_each;

/// The silhouette's sample aims at this many points for each cluster, within [`SAMPLE_LIMITS`].
const SAMPLE_PER_CLUSTER: usize = 20;
const SAMPLE_LIMITS: (usize, usize) = (2000, 10_000);
/// Wide rows shrink the sample, so that pairs times columns stay below this.
const SILHOUETTE_BUDGET: usize = 1 << 32;

/// The scores of a clustering. Those that compare clusters need two that have points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// How many points were scored.
    pub points: u64,
    /// The sum of squared distances to the nearest centre. Lower is better.
    pub sse: f64,
    /// The mean, over clusters, of the worst ratio of two clusters' scatter to their separation.
    /// Lower is better.
    pub davies_bouldin: Option<f64>,
    /// The least separation over the greatest scatter, if there is any. Higher is better.
    pub dunn: Option<f64>,
    /// The mean silhouette of a sample, from -1 to 1. Higher is better.
    pub silhouette: Option<f64>,
}

/// What one pass over the points yields.
#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    sse: f64,
    sizes: Vec<u64>,
    /// For each cluster, the sum of its points' distances from the centre.
    distances: Vec<f64>,
    sample: DenseRows,
    sample_clusters: Vec<usize>,
}

/// Scores `centres`, of which there is at least one, on `points`. Every worker must call it.
///
/// It costs one search of all points, and the distances within a sample of at most about 10,000.
pub fn score(team: &mut Team, points: &Points, centres: &DenseRows, seed: u64) -> Scores {
    let tally = team.all_reduce(tally(points, centres, seed), |total, other| {
        total.sse += other.sse;
        add_each(&mut total.sizes, &other.sizes);
        add_each(&mut total.distances, &other.distances);
        total.sample.append(&other.sample);
        total.sample_clusters.extend(other.sample_clusters);
    });
    let metric = points.space.metric();
    let share = (team.index()..tally.sample.len()).step_by(team.peers());
    let silhouettes = team.all_reduce(silhouettes(metric, &tally, share), |sum, other| {
        *sum = sum.zip(other).map(|(sum, other)| sum + other);
    });
    let (davies_bouldin, dunn) = separation(metric, centres, &tally).unzip();
    Scores {
        points: points.total(),
        sse: tally.sse,
        davies_bouldin,
        dunn: dunn.filter(|dunn| dunn.is_finite()),
        silhouette: silhouettes.map(|sum| sum / tally.sample.len() as f64),
    }
}

fn tally(points: &Points, centres: &DenseRows, seed: u64) -> Tally {
    let (k, width) = (centres.len(), centres.width());
    let wanted = (SAMPLE_PER_CLUSTER * k).clamp(SAMPLE_LIMITS.0, SAMPLE_LIMITS.1);
    let rate = wanted.min((SILHOUETTE_BUDGET / width).isqrt()) as f64 / points.total() as f64;
    let random = Random::new(seed).named("silhouette");
    let (mut sse, mut sizes, mut distances) = (0.0, vec![0; k], vec![0.0; k]);
    let (mut sampled, mut sample_clusters) = (Vec::new(), Vec::new());
    Search::new(&points.space, centres).all(&points.rows, |row, nearest| {
        let (point, cluster) = (points.rows.row(row), nearest.centre as usize);
        let squared = points.space.metric().squared(point, centres.row(cluster));
        sse += squared;
        sizes[cluster] += 1;
        distances[cluster] += squared.sqrt();
        if random.at(points.ids[row]).unit() < rate {
            sampled.push(point);
            sample_clusters.push(cluster);
        }
    });
    Tally { sse, sizes, distances, sample: DenseRows::collect(width, sampled), sample_clusters }
}

/// The Davies-Bouldin and Dunn indices over the clusters that have points.
fn separation(metric: &Metric, centres: &DenseRows, tally: &Tally) -> Option<(f64, f64)> {
    let filled = (0..centres.len()).filter(|&cluster| tally.sizes[cluster] > 0);
    let scatter = |cluster: usize| tally.distances[cluster] / tally.sizes[cluster] as f64;
    let clusters: Vec<_> = filled.map(|cluster| (centres.row(cluster), scatter(cluster))).collect();
    let mut worst_ratios = vec![0.0f64; clusters.len()];
    let mut least_gap = f64::INFINITY;
    for (one, &(centre, scatter)) in clusters.iter().enumerate() {
        for (other, &(other_centre, other_scatter)) in clusters[..one].iter().enumerate() {
            let gap = metric.squared(centre, other_centre).sqrt();
            least_gap = least_gap.min(gap);
            for cluster in [one, other] {
                worst_ratios[cluster] = worst_ratios[cluster].max((scatter + other_scatter) / gap);
            }
        }
    }
    let widest = clusters.iter().map(|&(_, scatter)| scatter).fold(0.0, f64::max);
    let davies_bouldin = worst_ratios.iter().sum::<f64>() / clusters.len() as f64;
    (clusters.len() > 1).then_some((davies_bouldin, least_gap / widest))
}

/// The summed silhouettes of the `chosen` points of the sample, if it spans two clusters.
fn silhouettes(metric: &Metric, tally: &Tally, chosen: impl Iterator<Item = usize>) -> Option<f64> {
    let Tally { sample, sample_clusters, .. } = tally;
    let mut sizes = vec![0.0; tally.sizes.len()];
    sample_clusters.iter().for_each(|&cluster| sizes[cluster] += 1.0);
    if sizes.iter().filter(|&&size| size > 0.0).count() < 2 {
        return None;
    }
    let silhouette = |index: usize| {
        let (point, own) = (sample.row(index), sample_clusters[index]);
        let mut distances = vec![0.0; sizes.len()];
        for (other, &cluster) in sample.iter().zip(sample_clusters) {
            distances[cluster] += metric.squared(point, other).sqrt();
        }
        let within = distances[own] / (sizes[own] - 1.0);
        let others = (0..sizes.len()).filter(|&cluster| cluster != own && sizes[cluster] > 0.0);
        let between =
            others.map(|cluster| distances[cluster] / sizes[cluster]).fold(f64::INFINITY, f64::min);
        if sizes[own] == 1.0 || within == between {
            0.0
        } else {
            (between - within) / within.max(between)
        }
    };
    Some(chosen.map(silhouette).sum())
}
