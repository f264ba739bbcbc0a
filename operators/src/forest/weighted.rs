//! The criterion for rows that have weights. Rows without them take the narrower, faster tallies.

use super::criterion::{Criterion, Variance, leading_classes};
use super::model::Leaf;
use super::params::Objective;

/// A tally holds these cells, and then the weight of each class, or the rest of [`Variance`]'s.
const ROWS: usize = 0;
const SQUARED_WEIGHTS: usize = 1;
const WEIGHT: usize = 2;

#[derive(Clone, Copy)]
pub(super) struct Weighted {
    objective: Objective,
    variance: Variance,
    /// Weights are rounded to multiples of this power of two. Their sums are then exact, and so the
    /// same in any order and for any workers.
    unit: f64,
    heaviest: f64,
}

impl Weighted {
    /// For so many `rows` on all workers, of which none weighs more than `heaviest`.
    pub fn new(objective: Objective, centre: f64, rows: usize, heaviest: f64) -> Self {
        // A bootstrap draws a row at most 8 times.
        let bits = (8.0 * rows as f64 * heaviest).log2().ceil() as i32;
        let unit = 2_f64.powi(bits - f64::MANTISSA_DIGITS as i32).max(f64::MIN_POSITIVE);
        Self { objective, variance: Variance { centre }, unit, heaviest }
    }

    fn rounded(self, weight: f64) -> f64 {
        (weight / self.unit).round().max(1.0) * self.unit
    }

    fn classifies(self) -> bool {
        self.objective != Objective::Variance
    }

    #[inline(always)]
    fn purity_of(self, weight: f64, classes: impl Iterator<Item = f64>) -> f64 {
        match self.objective {
            Objective::Gini(_) => classes.map(|class| class * class).sum::<f64>() / weight,
            _ => classes.filter(|&it| it > 0.0).map(|class| class * (class / weight).ln()).sum(),
        }
    }
}

impl Criterion for Weighted {
    /// The class or the centred number, the weight, and its square over the heaviest weight.
    type Label = [f64; 3];
    type Cell = f64;

    #[inline(always)]
    fn width(self) -> usize {
        match self.objective {
            Objective::Gini(classes) | Objective::Entropy(classes) => WEIGHT + 1 + classes,
            Objective::Variance => WEIGHT + self.variance.width(),
        }
    }

    fn label(self, target: f64, weight: f64) -> [f64; 3] {
        let target = if self.classifies() { target } else { self.variance.label(target, 1.0) };
        [target, self.rounded(weight), self.rounded(weight / self.heaviest * weight)]
    }

    #[inline(always)]
    fn add(self, cells: &mut [f64], start: usize, [target, weight, square]: [f64; 3], draws: u16) {
        let (tally, draws) = (&mut cells[start..], f64::from(draws));
        tally[ROWS] += draws;
        tally[SQUARED_WEIGHTS] += draws * square;
        if self.classifies() {
            tally[WEIGHT] += draws * weight;
            tally[WEIGHT + 1 + target as usize] += draws * weight;
        } else {
            Variance::add_weighted(&mut tally[WEIGHT..], target, draws * weight);
        }
    }

    #[inline(always)]
    fn weight(self, tally: &[f64]) -> f64 {
        tally[WEIGHT]
    }

    fn rows(self, tally: &[f64]) -> f64 {
        tally[ROWS]
    }

    #[inline(always)]
    fn purity_apart(self, part: &[f64], whole: &[f64]) -> f64 {
        if !self.classifies() {
            return self.variance.purity_apart(&part[WEIGHT..], &whole[WEIGHT..]);
        }
        let rest = whole.iter().zip(part).skip(WEIGHT + 1).map(|(whole, part)| whole - part);
        self.purity(part) + self.purity_of(whole[WEIGHT] - part[WEIGHT], rest)
    }

    #[inline(always)]
    fn purity(self, tally: &[f64]) -> f64 {
        match self.classifies() {
            true => self.purity_of(tally[WEIGHT], tally[WEIGHT + 1..].iter().copied()),
            false => self.variance.purity(&tally[WEIGHT..]),
        }
    }

    fn is_pure(self, tally: &[f64]) -> bool {
        match self.classifies() {
            true => tally[WEIGHT + 1..].contains(&tally[WEIGHT]),
            false => self.variance.is_pure(&tally[WEIGHT..]),
        }
    }

    fn rounding(self, whole: &[f64]) -> f64 {
        if self.classifies() {
            1e-12 * whole[WEIGHT]
        } else {
            self.variance.rounding(&whole[WEIGHT..])
        }
    }

    fn tie(self, whole: &[f64]) -> f64 {
        if self.classifies() { 0.0 } else { self.rounding(whole) }
    }

    fn chance_gain(self, whole: &[f64]) -> f64 {
        let of_plain_rows = match self.objective {
            Objective::Gini(_) => 1.0 - self.purity(whole) / whole[WEIGHT],
            Objective::Entropy(_) => 0.5,
            Objective::Variance => self.variance.chance_gain(&whole[WEIGHT..]),
        };
        of_plain_rows * whole[SQUARED_WEIGHTS] / whole[WEIGHT] * self.heaviest
    }

    fn orderings(self, whole: &[f64], cells: &mut Vec<usize>) {
        if self.classifies() {
            leading_classes(&whole[WEIGHT + 1..], cells);
        } else {
            self.variance.orderings(&whole[WEIGHT..], cells);
        }
        cells.iter_mut().for_each(|cell| *cell += WEIGHT + usize::from(self.classifies()));
    }

    #[inline(always)]
    fn mean(self, tally: &[f64], cell: usize) -> f64 {
        tally[cell] / tally[WEIGHT]
    }

    fn leaf(self, rows: impl Iterator<Item = (f64, f64)> + Clone) -> Leaf {
        let rows = rows.map(|(target, weight)| (target, self.rounded(weight)));
        match self.objective {
            Objective::Gini(classes) | Objective::Entropy(classes) => {
                Leaf::of_classes(classes, rows)
            }
            Objective::Variance => self.variance.leaf(rows),
        }
    }
}
