//! What the rows should predict, and the loss of their margins.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::loss::log_sum_exp;
use super::sums::on_grid;
use super::{BoostSet, Loss};
use crate::random::Random;
use crate::simd::Level;
use crate::sum::ReproducibleSum;

/// Sums over all rows, from which a fit starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    weight: ReproducibleSum,
    /// The weight of each class; for a number, its weighted deviations and their sizes.
    sums: Vec<ReproducibleSum>,
}

impl Moments {
    pub fn of(rows: &dyn BoostSet, loss: Loss, median: f64) -> Self {
        let sums = vec![ReproducibleSum::default(); loss.outputs().max(2)];
        let mut moments = Moments { sums, ..Self::default() };
        for row in 0..rows.count() {
            let (weight, target) = (rows.weight(row), rows.target(row));
            moments.weight.add(weight);
            match loss {
                Loss::Squared => {
                    moments.sums[0].add(weight * (target - median));
                    moments.sums[1].add(weight * (target - median).abs());
                }
                Loss::Logistic | Loss::Softmax(_) => moments.sums[target as usize].add(weight),
                Loss::Listwise => {}
            }
        }
        moments
    }

    pub fn merge(&mut self, other: Self) {
        self.weight.merge(&other.weight);
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, more)| sum.merge(more));
    }
}

/// One worker's targets. Numbers are centred and scaled, so that 32 bits are enough for them.
pub(super) struct Targets {
    loss: Loss,
    values: Vec<f32>,
    /// With a mean of 1 over all workers.
    pub weights: Vec<f32>,
    /// The rows of each list, if the loss is listwise.
    lists: Vec<Range<usize>>,
    /// Uniform bits for each row, from its id.
    pub row_bits: Vec<u32>,
    /// Uniform bits for each row, from its list's id.
    pub list_bits: Vec<u8>,
    pub marked: Vec<bool>,
    /// The margins before any tree, in the target's units.
    pub base: Vec<f64>,
    /// The target's units in one of a margin.
    pub unit: f64,
}

impl Targets {
    /// The margins of all rows before any tree, output after output.
    pub fn first_margins(&self) -> Vec<Vec<f32>> {
        let first = |&base: &f64| if self.loss == Loss::Squared { 0.0 } else { base as f32 };
        self.base.iter().map(|base| vec![first(base); self.values.len()]).collect()
    }

    /// Sets each row's gradient and hessian, before weights, for each of `outputs`.
    pub fn derivatives<'a>(
        &self,
        margins: &[Vec<f32>],
        outputs: impl Iterator<Item = (usize, &'a mut [f32], &'a mut [f32])>,
    ) {
        let shares = matches!(self.loss, Loss::Softmax(_)).then(|| softmax_terms(margins));
        let factor = self.loss.hessian_factor() as f32;
        for (output, gradients, hessians) in outputs {
            let count = gradients.len();
            let (margins, values) = (&margins[output][..count], &self.values[..count]);
            let hessians = &mut hessians[..count];
            Level::current().vectorise(
                #[inline(always)]
                || match (self.loss, &shares) {
                    (Loss::Squared, _) => {
                        for row in 0..count {
                            (gradients[row], hessians[row]) = (margins[row] - values[row], 1.0);
                        }
                    }
                    (Loss::Logistic, _) => {
                        for row in 0..count {
                            let p = 1.0 / (1.0 + exp(-margins[row]));
                            (gradients[row], hessians[row]) = (p - values[row], p * (1.0 - p));
                        }
                    }
                    (_, Some((tops, totals))) => {
                        let (tops, totals) = (&tops[..count], &totals[..count]);
                        for row in 0..count {
                            let p = exp(margins[row] - tops[row]) / totals[row];
                            gradients[row] = p - f32::from(values[row] == output as f32);
                            hessians[row] = p * (1.0 - p) * factor;
                        }
                    }
                    _ => {
                        for list in &self.lists {
                            let rows = || list.clone();
                            let top = rows().map(|row| margins[row]).fold(f32::MIN, f32::max);
                            rows().for_each(|row| gradients[row] = exp(margins[row] - top));
                            let total: f32 = gradients[rows()].iter().sum();
                            let wanted: f32 = values[rows()].iter().sum();
                            for row in rows() {
                                let p = gradients[row] / total;
                                gradients[row] = wanted * p - values[row];
                                hessians[row] = wanted * p * (1.0 - p);
                            }
                        }
                    }
                },
            );
        }
    }

    /// The summed loss of `rows`, which are whole lists in ascending order.
    pub fn loss(&self, margins: &[Vec<f32>], rows: &[u32]) -> f64 {
        let (mut lists, mut list, mut normaliser) = (self.lists.iter(), 0..0, 0.0);
        let of_row = |&row: &u32| {
            let row = row as usize;
            let (margin, target) = (f64::from(margins[0][row]), f64::from(self.values[row]));
            let loss = match self.loss {
                Loss::Squared => (margin - target).powi(2),
                Loss::Logistic => margin.max(0.0) + (-margin.abs()).exp().ln_1p() - target * margin,
                Loss::Softmax(_) => {
                    log_sum_exp(margins.iter().map(|margins| margins[row].into()))
                        - f64::from(margins[target as usize][row])
                }
                Loss::Listwise => {
                    if !list.contains(&row) {
                        list = lists.find(|it| it.contains(&row)).expect("rows ascend").clone();
                        normaliser = log_sum_exp(list.clone().map(|row| margins[0][row].into()));
                    }
                    target * (normaliser - margin)
                }
            };
            on_grid(f64::from(self.weights[row]) * loss)
        };
        rows.iter().map(of_row).sum()
    }
}

/// [`Targets`] that wait for the [`Moments`] of all workers.
pub(super) struct Unscaled {
    targets: Targets,
    /// Each row's target and weight.
    raw: Vec<(f64, f64)>,
    median: f64,
}

impl Unscaled {
    pub fn new(rows: &dyn BoostSet, loss: Loss, median: f64, random: Random) -> Self {
        let (all, draws) = (0..rows.count(), random.named("lists"));
        let mut lists: Vec<Range<usize>> = Vec::new();
        for row in all.clone().filter(|_| loss == Loss::Listwise) {
            match lists.last_mut() {
                Some(list) if rows.list(list.start) == rows.list(row) => list.end += 1,
                _ => lists.push(row..row + 1),
            }
        }
        let targets = Targets {
            loss,
            values: Vec::new(),
            weights: Vec::new(),
            lists,
            row_bits: all.clone().map(|row| random.at(rows.id(row)).bits() as u32).collect(),
            list_bits: all.clone().map(|row| draws.at(rows.list(row)).bits() as u8).collect(),
            marked: all.clone().map(|row| rows.is_marked(row)).collect(),
            base: Vec::new(),
            unit: 1.0,
        };
        let raw = all.map(|row| (rows.target(row), rows.weight(row))).collect();
        Unscaled { targets, raw, median }
    }

    pub fn scale(self, moments: &Moments, all_rows: usize) -> Targets {
        let Unscaled { mut targets, raw, median } = self;
        let weight = moments.weight.value().max(f64::MIN_POSITIVE);
        let mean = |at: usize| moments.sums[at].value() / weight;
        // Half a row keeps a class that has none finite.
        let log_share = |class: usize| (mean(class) + 0.5 / all_rows.max(1) as f64).ln();
        let mut centre = 0.0;
        targets.base = match targets.loss {
            Loss::Squared => {
                centre = median + mean(0);
                targets.unit = if mean(1) > 0.0 { mean(1) } else { 1.0 };
                vec![centre]
            }
            Loss::Logistic => vec![log_share(1) - log_share(0)],
            Loss::Softmax(classes) => (0..classes).map(log_share).collect(),
            Loss::Listwise => vec![0.0],
        };
        targets.values = raw.iter().map(|row| ((row.0 - centre) / targets.unit) as f32).collect();
        targets.weights = raw.iter().map(|row| (row.1 / weight * all_rows as f64) as f32).collect();
        targets
    }
}

/// Each row's greatest margin, and the sum of the exponentials of its margins less that.
fn softmax_terms(margins: &[Vec<f32>]) -> (Vec<f32>, Vec<f32>) {
    let (mut tops, mut totals) = (margins[0].clone(), vec![0.0; margins[0].len()]);
    Level::current().vectorise(
        #[inline(always)]
        || {
            for margins in margins {
                tops.iter_mut().zip(margins).for_each(|(top, margin)| *top = top.max(*margin));
            }
            for margins in margins {
                for ((total, margin), top) in totals.iter_mut().zip(margins).zip(&tops) {
                    *total += exp(margin - top);
                }
            }
        },
    );
    (tops, totals)
}

/// The exponential to 5 digits, for powers within ±30. Unlike the library's, it vectorises, and
/// has the same bits on every processor.
#[inline(always)]
fn exp(power: f32) -> f32 {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let power = power.clamp(-30.0, 30.0);
    let shifted = power * std::f32::consts::LOG2_E + ROUNDER;
    let x = power - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let series = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_has_five_digits() {
        for power in (-3000..=3000).map(|step| step as f32 / 100.0) {
            assert!((super::exp(power) / power.exp() - 1.0).abs() < 1e-5, "{power}");
        }
    }
}
