//! Finds a node's best split in the histograms of the features drawn for it.

use std::f64::consts::FRAC_2_PI;

use serde::{Deserialize, Serialize};

use super::bins::{MISSING, Rule};
use super::criterion::Criterion;
use crate::vector::add_each;

/// A split, in terms of codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cut {
    pub feature: u32,
    pub rule: Rule,
    pub missing_passes: bool,
}

/// The rows on one side of a cut.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Side {
    pub rows: f64,
    pub weight: f64,
    pub is_pure: bool,
}

/// The best cut found, with the rows that fail it and those that pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Choice {
    pub cut: Cut,
    /// Less the penalty for a column of many categories.
    pub gain: f64,
    pub sides: [Side; 2],
}

/// One feature's tallies in one node.
#[derive(Clone, Copy)]
pub(super) struct Histogram<'a, T> {
    pub feature: u32,
    pub is_ordered: bool,
    pub cells: &'a [T],
    /// The codes that have rows, in ascending order: at least two.
    pub present: &'a [u16],
}

/// The best subset of this many unrelated categories gains about what the best threshold on
/// unrelated numbers does.
const FAIR_CATEGORIES: usize = 8;

/// The search in one node after another, with its scratch space.
pub(super) struct Search<C: Criterion> {
    criterion: C,
    whole: Vec<C::Cell>,
    part: Vec<C::Cell>,
    orderings: Vec<usize>,
    keyed: Vec<(f64, u16)>,
    order: Vec<u16>,
    best: Option<Choice>,
}

impl<C: Criterion> Search<C> {
    pub fn new(criterion: C) -> Self {
        let (orderings, keyed, order) = Default::default();
        Search { criterion, whole: vec![], part: vec![], orderings, keyed, order, best: None }
    }

    /// Keeps the best cut of `histogram`, if it beats those of the node's other features.
    pub fn consider(&mut self, histogram: Histogram<'_, C::Cell>) {
        if self.whole.is_empty() {
            self.sum(histogram, histogram.present);
            self.whole.extend_from_slice(&self.part);
        }
        if histogram.is_ordered { self.thresholds(histogram) } else { self.subsets(histogram) }
    }

    /// Ends the search in a node. `None` if no cut gains anything.
    pub fn finish(&mut self) -> Option<Choice> {
        self.whole.clear();
        self.best.take()
    }

    fn thresholds(&mut self, histogram: Histogram<'_, C::Cell>) {
        let present = histogram.present;
        let has_missing = present[0] == MISSING;
        // The missing code comes first. Scanning with it tries missing values on the low side,
        // and scanning without it on the high side, up to separating them from all the others.
        let scans = [(&present[..present.len() - 1], false), (&present[1..], true)];
        for &(order, missing_is_high) in &scans[..1 + usize::from(has_missing)] {
            let least = 1 + usize::from(has_missing && !missing_is_high);
            let Some((gain, taken)) = self.scan(histogram, order, least, 0.0) else { continue };
            let (missing, known) = present.split_at(usize::from(missing_is_high));
            let (low, high) = known.split_at(taken);
            let sides =
                [self.side(histogram, low), self.side(histogram, missing.iter().chain(high))];
            let last_to_fail = match high.first() {
                Some(&next) => low[taken - 1].midpoint(next - 1),
                None => (histogram.cells.len() / self.criterion.width() - 1) as u16,
            };
            let missing_passes =
                if has_missing { missing_is_high } else { sides[1].weight > sides[0].weight };
            let cut =
                Cut { feature: histogram.feature, rule: Rule::Above(last_to_fail), missing_passes };
            self.best = Some(Choice { cut, gain, sides });
        }
    }

    /// Orders the categories by their mean target and tries each prefix, which finds the best
    /// subset for a number or for two classes (Breiman et al. 1984).
    fn subsets(&mut self, histogram: Histogram<'_, C::Cell>) {
        let criterion = self.criterion;
        // Each category that is free to choose its side gains 2/π of a chance split, and twice
        // that where the bootstrap repeats rows. Left in, this would let a column of ids win.
        let surplus = histogram.present.len().saturating_sub(FAIR_CATEGORIES) as f64;
        let penalty = 2.0 * FRAC_2_PI * surplus * criterion.chance_gain(&self.whole);
        let mut order = std::mem::take(&mut self.order);
        self.orderings.clear();
        criterion.orderings(&self.whole, &mut self.orderings);
        while let Some(cell) = self.orderings.pop() {
            let key = |&code: &u16| (criterion.mean(tally(criterion, histogram, code), cell), code);
            self.keyed.clear();
            self.keyed.extend(histogram.present.iter().map(key));
            self.keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            order.clear();
            order.extend(self.keyed.iter().map(|&(_, code)| code));
            if let Some((gain, taken)) = self.scan(histogram, &order[..order.len() - 1], 1, penalty)
            {
                self.best = Some(self.subset(histogram, order.split_at(taken), gain));
            }
        }
        self.order = order;
    }

    /// Lists the lighter side, so that categories which the node has not met join the heavier.
    fn subset(
        &mut self,
        histogram: Histogram<'_, C::Cell>,
        (low, high): (&[u16], &[u16]),
        gain: f64,
    ) -> Choice {
        let [below, above] = [low, high].map(|codes| self.side(histogram, codes));
        let lists_low = high == [MISSING] || (low != [MISSING] && below.weight <= above.weight);
        let (listed, sides) =
            if lists_low { (low, [above, below]) } else { (high, [below, above]) };
        let mut codes: Box<[u16]> = listed.iter().copied().filter(|&c| c != MISSING).collect();
        codes.sort_unstable();
        let missing_passes = codes.len() < listed.len();
        Choice {
            cut: Cut { feature: histogram.feature, rule: Rule::In(codes), missing_passes },
            gain,
            sides,
        }
    }

    /// The prefix of `order`, of `least` codes or more, that is best set apart from the node's
    /// other rows: its gain and its length. `None` unless it gains and is the best so far.
    fn scan(
        &mut self,
        histogram: Histogram<'_, C::Cell>,
        order: &[u16],
        least: usize,
        penalty: f64,
    ) -> Option<(f64, usize)> {
        let criterion = self.criterion;
        self.sum(histogram, &order[..least - 1]);
        let (part, whole) = (&mut self.part[..criterion.width()], &self.whole[..criterion.width()]);
        let (cells, tie, rest) = (histogram.cells, criterion.tie(whole), &order[least - 1..]);
        // With a width that is known, the tallies stay in registers.
        let (best, more) = match (&*part, whole) {
            (&[a, b], &[c, d]) => best_prefix(criterion, &mut [a, b], &[c, d], cells, rest),
            _ => best_prefix(criterion, part, whole, cells, rest),
        };
        let taken = least - 1 + more;
        let gain = best - criterion.purity(whole);
        let is_best = self.best.as_ref().is_none_or(|best| gain - penalty - tie > best.gain);
        (gain > criterion.rounding(whole) && is_best).then_some((gain - penalty, taken))
    }

    fn side<'a>(
        &mut self,
        histogram: Histogram<'_, C::Cell>,
        codes: impl IntoIterator<Item = &'a u16>,
    ) -> Side {
        self.sum(histogram, codes);
        Side {
            rows: self.criterion.rows(&self.part),
            weight: self.criterion.weight(&self.part),
            is_pure: self.criterion.is_pure(&self.part),
        }
    }

    /// Makes `part` the tally of the rows with `codes`.
    fn sum<'a>(
        &mut self,
        histogram: Histogram<'_, C::Cell>,
        codes: impl IntoIterator<Item = &'a u16>,
    ) {
        self.part.clear();
        self.part.resize(self.criterion.width(), C::Cell::default());
        for &code in codes {
            add_each(&mut self.part, tally(self.criterion, histogram, code));
        }
    }
}

/// Adds the tallies of `codes` to `part` in turn. Returns the best purity apart, and after how many.
#[inline(always)]
fn best_prefix<C: Criterion>(
    criterion: C,
    part: &mut [C::Cell],
    whole: &[C::Cell],
    cells: &[C::Cell],
    codes: &[u16],
) -> (f64, usize) {
    let (mut best, tie, width) = ((f64::NEG_INFINITY, 0), criterion.tie(whole), whole.len());
    for (length, &code) in (1..).zip(codes) {
        add_each(part, &cells[usize::from(code) * width..][..width]);
        let purity = criterion.purity_apart(part, whole);
        best = std::hint::select_unpredictable(purity - tie > best.0, (purity, length), best);
    }
    best
}

#[inline(always)]
fn tally<C: Criterion>(criterion: C, histogram: Histogram<'_, C::Cell>, code: u16) -> &[C::Cell] {
    &histogram.cells[usize::from(code) * criterion.width()..][..criterion.width()]
}
