//! What all workers know about the columns: means, spreads and the distance that follows.

use serde::{Deserialize, Serialize};

use super::{DenseRows, Metric};

/// The greatest magnitude of a coordinate. Squares and their sums stay finite below it.
pub const MAX_MAGNITUDE: f64 = 1e90;

/// Count, mean and spread of the values that one column has; NaN is a missing value.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared differences from the mean.
    spread: f64,
}

impl Moments {
    /// The moments of each column of `rows`, in one pass.
    pub(super) fn of(rows: &DenseRows) -> Vec<Moments> {
        let width = rows.width();
        // Offsets from a value of the column keep a large common part out of the squares.
        let first_present =
            |column| rows.iter().map(|row| row[column]).find(|value: &f64| !value.is_nan());
        let origins: Vec<f64> =
            (0..width).map(|column| first_present(column).unwrap_or(0.0)).collect();
        let [mut counts, mut sums, mut squares] = [(); 3].map(|()| vec![0.0; width]);
        for row in rows.iter() {
            let totals = counts.iter_mut().zip(&mut sums).zip(&mut squares);
            for (((count, sum), square), (value, origin)) in totals.zip(row.iter().zip(&origins)) {
                let (weight, offset) =
                    if value.is_nan() { (0.0, 0.0) } else { (1.0, value - origin) };
                *count += weight;
                *sum += offset;
                *square += offset * offset;
            }
        }
        let moments = |column: usize| {
            let offset = sums[column] / f64::max(counts[column], 1.0);
            Moments {
                count: counts[column],
                mean: origins[column] + offset,
                spread: (squares[column] - offset * sums[column]).max(0.0),
            }
        };
        (0..width).map(moments).collect()
    }

    /// Takes in the values that `other` describes (Chan, Golub and LeVeque's update).
    pub(super) fn merge(&mut self, other: Moments) {
        if other.count == 0.0 {
            return;
        }
        let (step, share) = (other.mean - self.mean, other.count / (self.count + other.count));
        self.spread += other.spread + step * step * self.count * share;
        self.mean += step * share;
        self.count += other.count;
    }

    pub(super) fn present(&self) -> u64 {
        self.count as u64
    }
}

/// The space in which points are clustered.
#[derive(Clone, Debug)]
pub struct Space {
    means: Vec<f64>,
    /// For each column, the sum of squared differences from its mean.
    spreads: Vec<f64>,
    metric: Metric,
}

impl Space {
    pub(super) fn new(columns: &[Moments], standardize: bool) -> Self {
        let weight = |column: &Moments| match column.count / column.spread {
            inverse if standardize && inverse <= MAX_MAGNITUDE => inverse,
            // A constant column says nothing about which centre is nearest, at any weight.
            _ => 1.0,
        };
        Space {
            means: columns.iter().map(|column| column.mean).collect(),
            spreads: columns.iter().map(|column| column.spread).collect(),
            metric: Metric::weighted(columns.iter().map(weight).collect()),
        }
    }

    pub(super) fn measured_by(self, metric: Metric) -> Self {
        Space { metric, ..self }
    }

    /// The mean of each column, which also stands in for its missing values.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// For each column, the sum of its values' squared differences from their mean.
    pub fn spreads(&self) -> &[f64] {
        &self.spreads
    }

    /// The distance.
    pub fn metric(&self) -> &Metric {
        &self.metric
    }

    /// The root of the summed squared distances from the mean: no point lies farther from it.
    pub(super) fn reach(&self) -> f64 {
        let spreads = self.spreads.iter().zip(self.metric.weights());
        spreads.map(|(spread, weight)| spread * weight).sum::<f64>().sqrt()
    }
}

/// Replaces each NaN of `point` by its column's value in `replacements`.
#[inline]
pub fn fill_missing(point: &mut [f64], replacements: &[f64]) {
    for (value, &replacement) in point.iter_mut().zip(replacements) {
        *value = if value.is_nan() { replacement } else { *value };
    }
}
