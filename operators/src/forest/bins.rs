//! Turns values into small codes, so that a node's rows can be summed up in histograms.
//!
//! Code 0 stands for a missing value, and the bins of a feature are numbered from 1.

use serde::{Deserialize, Serialize};

use super::model::Test;
use super::{Kind, TrainingSet};
use crate::random::Random;

/// The code of a missing value.
pub(crate) const MISSING: u16 = 0;

/// Bin edges come from a sample of about this many rows.
const SAMPLE_ROWS: usize = 1 << 16;
/// The most values in that sample, so a wide table samples fewer rows.
const SAMPLE_VALUES: usize = 1 << 24;
/// One feature's histogram has at most this many cells; with many classes that means fewer bins.
const MAX_HISTOGRAM_CELLS: usize = 1 << 20;

/// A test on the codes of values that are present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rule {
    Above(u16),
    /// In ascending order.
    In(Box<[u16]>),
}

/// How one feature's values map to codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Bins {
    /// Bin `b` holds the numbers above `edges[b - 2]`, up to `edges[b - 1]`.
    Ranges { edges: Vec<f64> },
    /// Bin `b` holds category `b - 1`.
    Categories { count: usize },
    /// Bin `b` holds category `kept[b - 1]`. The others, which are rarer, count as missing.
    Commonest { kept: Vec<u32> },
}

impl Bins {
    /// Chooses at most `most` quantile ranges of `sample`. A value that is frequent enough to fill
    /// a range gets its own, and the other values share the remaining ranges evenly.
    fn ranges(mut sample: Vec<f64>, most: usize) -> Bins {
        sample.sort_unstable_by(f64::total_cmp);
        let runs: Vec<&[f64]> = sample.chunk_by(|a, b| a == b).collect();
        let is_frequent = |run: &[f64]| run.len() * most >= sample.len();
        let mut other_rows: usize = runs.iter().filter(|r| !is_frequent(r)).map(|r| r.len()).sum();
        let mut frequent_runs = runs.iter().filter(|run| is_frequent(run)).count();
        let (mut edges, mut held) = (Vec::new(), 0);
        for (index, pair) in runs.windows(2).enumerate() {
            let bins_left = most - edges.len();
            if is_frequent(pair[0]) {
                frequent_runs -= 1;
            } else {
                held += pair[0].len();
            }
            let is_full = held * bins_left.saturating_sub(frequent_runs) >= other_rows;
            let all_fit = runs.len() - index <= bins_left;
            if bins_left > 1 && (all_fit || is_full || is_frequent(pair[0]) || is_frequent(pair[1]))
            {
                edges.push(between(pair[0][0], pair[1][0]));
                other_rows -= std::mem::take(&mut held);
            }
        }
        Bins::Ranges { edges }
    }

    fn commonest(sample: &[f64], categories: usize, most: usize) -> Bins {
        let mut counts = vec![0u32; categories];
        sample.iter().for_each(|&category| counts[category as usize] += 1);
        let mut kept: Vec<u32> = (0..categories as u32).collect();
        kept.sort_by_key(|&category| std::cmp::Reverse(counts[category as usize]));
        kept.truncate(most);
        kept.sort_unstable();
        Bins::Commonest { kept }
    }

    /// The number of codes, including the one for missing values.
    pub fn codes(&self) -> usize {
        1 + match self {
            Bins::Ranges { edges } => edges.len() + 1,
            Bins::Categories { count } => *count,
            Bins::Commonest { kept } => kept.len(),
        }
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self, Bins::Ranges { .. })
    }

    #[inline]
    pub fn code(&self, value: f64) -> u16 {
        let bin = match self {
            _ if value.is_nan() => None,
            Bins::Ranges { edges } => Some(edges.partition_point(|&edge| edge < value)),
            Bins::Categories { .. } => Some(value as usize),
            Bins::Commonest { kept } => kept.binary_search(&(value as u32)).ok(),
        };
        bin.map_or(MISSING, |bin| bin as u16 + 1)
    }

    /// The test on values that splits rows as `rule` splits their codes.
    pub fn test(&self, rule: &Rule, missing_passes: bool) -> Test {
        let bin = |code: &u16| usize::from(*code) - 1;
        match (self, rule) {
            (Bins::Ranges { edges }, Rule::Above(code)) => {
                Test::Above(edges.get(bin(code)).copied().unwrap_or(f64::MAX))
            }
            (Bins::Categories { .. }, Rule::In(codes)) => {
                Test::In(codes.iter().map(|code| bin(code) as u32).collect())
            }
            // Categories without a bin were trained as missing, and must go the same way.
            (Bins::Commonest { kept }, Rule::In(codes)) if missing_passes => {
                let failing = (1..=kept.len() as u16).filter(|c| codes.binary_search(c).is_err());
                Test::NotIn(failing.map(|code| kept[bin(&code)]).collect())
            }
            (Bins::Commonest { kept }, Rule::In(codes)) => {
                Test::In(codes.iter().map(|code| kept[bin(code)]).collect())
            }
            _ => unreachable!("numbers are split by thresholds and categories by sets"),
        }
    }
}

/// A threshold that `low` does not exceed and `high` does.
fn between(low: f64, high: f64) -> f64 {
    Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low)
}

/// What all workers agree on before they encode their rows.
pub(crate) struct Binning {
    pub bins: Vec<Bins>,
    /// The number of rows on all workers.
    pub rows: usize,
    /// The median of the sampled targets.
    pub median_target: f64,
}

/// One worker's steps towards a [`Binning`]: all sample their rows, and each bins some features.
#[derive(Clone)]
pub(crate) struct Binner {
    pub features: Vec<Kind>,
    pub max_ranges: usize,
    pub tally_width: usize,
    pub random: Random,
    pub worker: usize,
    pub peers: usize,
}

/// The sampled values of each feature that one worker bins.
pub(crate) type Columns = Vec<Vec<f64>>;

/// The bins and the sampled targets of some consecutive workers.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartialBinning {
    by_owner: Vec<Vec<Bins>>,
    targets: Vec<f64>,
}

impl PartialBinning {
    pub fn merge(&mut self, other: Self) {
        self.by_owner.extend(other.by_owner);
        self.targets.extend(other.targets);
    }
}

impl Binner {
    /// This worker's sample: its targets, and the columns to send to each worker.
    pub fn sample(&self, rows: &dyn TrainingSet, all_rows: usize) -> (Vec<f64>, Vec<Columns>) {
        let wanted = SAMPLE_ROWS.min(SAMPLE_VALUES / self.features.len().max(1));
        let share = wanted as f64 / all_rows as f64;
        let sampled: Vec<usize> =
            (0..rows.count()).filter(|&row| self.random.at(rows.id(row)).unit() < share).collect();
        let column = |feature: usize| -> Vec<f64> {
            match self.features[feature] {
                Kind::Categorical(count) if count <= self.most_bins() => Vec::new(),
                _ => {
                    let values = sampled.iter().map(|&row| rows.value(row, feature));
                    values.filter(|value| !value.is_nan()).collect()
                }
            }
        };
        let outgoing = (0..self.peers).map(|owner| self.owned_by(owner).map(column).collect());
        (sampled.iter().map(|&row| rows.target(row)).collect(), outgoing.collect())
    }

    /// Bins this worker's features from the columns that every worker sent.
    pub fn bin(&self, targets: Vec<f64>, incoming: Vec<Columns>) -> PartialBinning {
        let most = self.most_bins();
        let mine = self.owned_by(self.worker).enumerate().map(|(place, feature)| {
            let sample: Vec<f64> = incoming.iter().flat_map(|from| &from[place]).copied().collect();
            match self.features[feature] {
                Kind::Numeric => Bins::ranges(sample, self.max_ranges.clamp(1, most)),
                Kind::Categorical(count) if count <= most => Bins::Categories { count },
                Kind::Categorical(count) => Bins::commonest(&sample, count, most),
            }
        });
        PartialBinning { by_owner: vec![mine.collect()], targets }
    }

    /// The binning of `rows` rows, from the merged parts of all workers.
    pub fn finish(&self, merged: PartialBinning, rows: usize) -> Binning {
        let PartialBinning { by_owner, mut targets } = merged;
        let bins_of = |feature: usize| by_owner[feature % self.peers][feature / self.peers].clone();
        let middle = targets.len() / 2;
        Binning {
            bins: (0..self.features.len()).map(bins_of).collect(),
            rows,
            median_target: match targets.is_empty() {
                true => 0.0,
                false => *targets.select_nth_unstable_by(middle, f64::total_cmp).1,
            },
        }
    }

    fn most_bins(&self) -> usize {
        (MAX_HISTOGRAM_CELLS / self.tally_width).min(usize::from(u16::MAX))
    }

    fn owned_by(&self, worker: usize) -> impl Iterator<Item = usize> {
        (worker..self.features.len()).step_by(self.peers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(sample: &[f64], most: usize) -> Vec<usize> {
        let bins = Bins::ranges(sample.to_vec(), most);
        let mut sizes = vec![0; bins.codes()];
        sample.iter().for_each(|&value| sizes[usize::from(bins.code(value))] += 1);
        sizes.split_off(1)
    }

    #[test]
    fn ranges_hold_equal_shares() {
        let sample: Vec<f64> = (0..100).map(f64::from).collect();
        assert_eq!(sizes(&sample, 4), [25; 4]);
    }

    #[test]
    fn a_common_value_takes_one_range_and_leaves_the_rest_to_the_others() {
        let sample: Vec<f64> = (0..1000).map(|row| f64::from((row - 959).max(0))).collect();
        assert_eq!(sizes(&sample, 5), [960, 10, 10, 10, 10]);
    }

    #[test]
    fn few_values_get_a_range_each_even_when_they_are_neighbouring_floats() {
        let sample =
            [-f64::MAX, -0.0, 0.0, 1.0, 1f64.next_up(), 1f64.next_up().next_up(), f64::MAX];
        assert_eq!(sizes(&sample, 6), [1, 2, 1, 1, 1, 1]);
    }

    #[test]
    fn categories_without_a_bin_go_the_way_of_missing_values() {
        let bins = Bins::commonest(&[4.0, 4.0, 1.0, 1.0, 2.0], 6, 2);
        assert_eq!([1.0, 4.0, 2.0].map(|category| bins.code(category)), [1, 2, MISSING]);
        assert_eq!(bins.test(&Rule::In([2].into()), false), Test::In([4].into()));
        assert_eq!(bins.test(&Rule::In([2].into()), true), Test::NotIn([1].into()));
    }
}
