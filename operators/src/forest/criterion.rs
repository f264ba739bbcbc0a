//! What a histogram sums up about the target, and how good that makes a split.

use std::fmt::Debug;
use std::ops::{AddAssign, Sub};
use std::sync::LazyLock;

use super::model::Leaf;
use crate::wire::Wire;

/// The arithmetic of one kind of target. A *tally* is the `width()` cells that sum up some rows.
pub(super) trait Criterion: Copy + 'static {
    /// A row's target.
    type Label: Wire + Copy + Default;
    /// One number of a tally.
    type Cell: Wire + Copy + Default + Debug + PartialEq + AddAssign + Sub<Output = Self::Cell>;

    fn width(self) -> usize;

    /// Only a criterion for weighted rows looks at `weight`.
    fn label(self, target: f64, weight: f64) -> Self::Label;

    /// Adds a row to the tally that starts at `cells[start]`.
    fn add(self, cells: &mut [Self::Cell], start: usize, label: Self::Label, weight: u16);

    /// The one cell of a tally to which a row adds, and how much. It is `None` for all rows or none.
    #[inline(always)]
    fn only_cell(self, _label: Self::Label, _weight: u16) -> Option<(usize, Self::Cell)> {
        None
    }

    fn weight(self, tally: &[Self::Cell]) -> f64;

    /// How many rows were drawn, whatever they weigh.
    fn rows(self, tally: &[Self::Cell]) -> f64 {
        self.weight(tally)
    }

    /// The purity of `part` plus that of the rest of `whole`, neither of which is empty. Only
    /// differences mean anything: a split gains this less `purity(whole)`.
    fn purity_apart(self, part: &[Self::Cell], whole: &[Self::Cell]) -> f64;

    fn purity(self, tally: &[Self::Cell]) -> f64;

    /// Whether all the rows have the same target.
    fn is_pure(self, tally: &[Self::Cell]) -> bool;

    /// The gain that rounding errors can reach.
    fn rounding(self, whole: &[Self::Cell]) -> f64;

    /// How much better a later cut must be than an earlier one. Where sums are not exact, their
    /// order, and so the number of workers, would otherwise choose among equal cuts.
    fn tie(self, _whole: &[Self::Cell]) -> f64 {
        0.0
    }

    /// The gain expected of one split that has nothing to do with the target.
    fn chance_gain(self, whole: &[Self::Cell]) -> f64;

    /// Lists the cells by whose mean it is worth ordering categories.
    fn orderings(self, whole: &[Self::Cell], cells: &mut Vec<usize>);

    /// One cell of a tally divided by its weight.
    fn mean(self, tally: &[Self::Cell], cell: usize) -> f64;

    /// The leaf of rows with these targets and weights.
    fn leaf(self, rows: impl Iterator<Item = (f64, f64)> + Clone) -> Leaf;
}

/// Classification. A tally counts the rows of each class.
#[derive(Clone, Copy)]
pub(super) struct Classes {
    count: usize,
    /// `n ln n` for small `n` when the impurity is entropy; `None` for Gini.
    entropy: Option<&'static [f64]>,
}

/// With more classes than two no single order of categories is sure to hold the best subset, so
/// they are ordered by each of this many leading classes.
const LEADING_CLASSES: usize = 4;

/// Lists the classes by whose share it is worth ordering categories.
pub(super) fn leading_classes<T: Copy + Into<f64>>(weights: &[T], classes: &mut Vec<usize>) {
    let weight = |class: usize| weights[class].into();
    classes.extend((0..weights.len()).filter(|&class| weight(class) > 0.0));
    classes.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    classes.truncate(if classes.len() == 2 { 1 } else { LEADING_CLASSES });
}

static N_LN_N: LazyLock<Vec<f64>> = LazyLock::new(|| (0..1 << 15).map(n_ln_n).collect());

#[cold]
fn n_ln_n(n: u32) -> f64 {
    f64::from(n) * f64::from(n.max(1)).ln()
}

impl Classes {
    pub fn gini(count: usize) -> Self {
        Classes { count, entropy: None }
    }

    pub fn entropy(count: usize) -> Self {
        Classes { count, entropy: Some(&N_LN_N) }
    }

    #[inline(always)]
    fn purity_of(self, counts: impl Iterator<Item = u32>) -> f64 {
        let add = |(rows, sum), count, term: f64| (rows + count, sum + term);
        match self.entropy {
            Some(table) => {
                let term = |n: u32| table.get(n as usize).copied().unwrap_or_else(|| n_ln_n(n));
                let (rows, sum) = counts.fold((0, 0.0), |sums, n| add(sums, n, term(n)));
                sum - term(rows)
            }
            None => {
                let square = |n: u32| f64::from(n) * f64::from(n);
                let (rows, sum) = counts.fold((0, 0.0), |sums, n| add(sums, n, square(n)));
                sum / f64::from(rows)
            }
        }
    }
}

impl Criterion for Classes {
    type Label = u16;
    type Cell = u32;

    #[inline(always)]
    fn width(self) -> usize {
        self.count
    }

    fn label(self, target: f64, _weight: f64) -> u16 {
        target as u16
    }

    #[inline(always)]
    fn add(self, cells: &mut [u32], start: usize, label: u16, weight: u16) {
        cells[start + usize::from(label)] += u32::from(weight);
    }

    #[inline(always)]
    fn only_cell(self, label: u16, weight: u16) -> Option<(usize, u32)> {
        Some((label.into(), weight.into()))
    }

    #[inline(always)]
    fn weight(self, tally: &[u32]) -> f64 {
        f64::from(tally.iter().sum::<u32>())
    }

    #[inline(always)]
    fn purity_apart(self, part: &[u32], whole: &[u32]) -> f64 {
        let rest = whole.iter().zip(part).map(|(whole, part)| whole - part);
        self.purity_of(part.iter().copied()) + self.purity_of(rest)
    }

    fn purity(self, tally: &[u32]) -> f64 {
        self.purity_of(tally.iter().copied())
    }

    fn is_pure(self, tally: &[u32]) -> bool {
        tally.iter().filter(|&&count| count > 0).count() <= 1
    }

    fn rounding(self, whole: &[u32]) -> f64 {
        1e-12 * self.weight(whole)
    }

    fn chance_gain(self, whole: &[u32]) -> f64 {
        // Both gains are multiples of a chi-squared variable, whose mean is 1.
        if self.entropy.is_some() { 0.5 } else { 1.0 - self.purity(whole) / self.weight(whole) }
    }

    fn orderings(self, whole: &[u32], cells: &mut Vec<usize>) {
        leading_classes(&whole[..self.count], cells);
    }

    #[inline(always)]
    fn mean(self, tally: &[u32], cell: usize) -> f64 {
        f64::from(tally[cell]) / self.weight(tally)
    }

    fn leaf(self, rows: impl Iterator<Item = (f64, f64)> + Clone) -> Leaf {
        Leaf::of_classes(self.count, rows)
    }
}

/// Regression. A tally holds the weight, and the weighted sums of the targets and their squares.
#[derive(Clone, Copy)]
pub(super) struct Variance {
    /// Subtracted from every target, so that a large offset does not swallow the differences.
    pub centre: f64,
}

const WEIGHT: usize = 0;
const SUM: usize = 1;
const SQUARES: usize = 2;

impl Variance {
    #[inline(always)]
    pub fn add_weighted(tally: &mut [f64], label: f64, weight: f64) {
        let tally = &mut tally[..3];
        tally[WEIGHT] += weight;
        tally[SUM] += weight * label;
        tally[SQUARES] += weight * label * label;
    }
}

impl Criterion for Variance {
    type Label = f64;
    type Cell = f64;

    #[inline(always)]
    fn width(self) -> usize {
        3
    }

    fn label(self, target: f64, _weight: f64) -> f64 {
        target - self.centre
    }

    #[inline(always)]
    fn add(self, cells: &mut [f64], start: usize, label: f64, weight: u16) {
        Self::add_weighted(&mut cells[start..], label, weight.into());
    }

    #[inline(always)]
    fn weight(self, tally: &[f64]) -> f64 {
        tally[WEIGHT]
    }

    #[inline(always)]
    fn purity_apart(self, part: &[f64], whole: &[f64]) -> f64 {
        self.purity(part) + self.purity(&[whole[WEIGHT] - part[WEIGHT], whole[SUM] - part[SUM]])
    }

    #[inline(always)]
    fn purity(self, tally: &[f64]) -> f64 {
        tally[SUM] * tally[SUM] / tally[WEIGHT]
    }

    fn is_pure(self, tally: &[f64]) -> bool {
        tally[SQUARES] - self.purity(tally) <= self.rounding(tally)
    }

    fn rounding(self, whole: &[f64]) -> f64 {
        1e-13 * whole[SQUARES]
    }

    fn tie(self, whole: &[f64]) -> f64 {
        self.rounding(whole)
    }

    fn chance_gain(self, whole: &[f64]) -> f64 {
        (whole[SQUARES] - self.purity(whole)) / whole[WEIGHT]
    }

    fn orderings(self, _whole: &[f64], cells: &mut Vec<usize>) {
        cells.push(SUM);
    }

    #[inline(always)]
    fn mean(self, tally: &[f64], cell: usize) -> f64 {
        tally[cell] / tally[WEIGHT]
    }

    fn leaf(self, rows: impl Iterator<Item = (f64, f64)> + Clone) -> Leaf {
        // Summing differences from the first target keeps the mean of equal targets exact.
        let first = rows.clone().next().map_or(0.0, |(target, _)| target);
        let (count, excess) = rows.fold((0.0, 0.0), |(count, excess), (target, weight)| {
            (count + weight, excess + weight * (target - first))
        });
        Leaf::Mean { mean: if count > 0.0 { first + excess / count } else { first }, count }
    }
}
