//! Finds the best split of a node in one feature's histogram.

use std::f32::consts::FRAC_2_PI;

use serde::{Deserialize, Serialize};

use super::Params;
use super::gradients::Scale;
use super::sums::Sums;
use crate::forest::bins::{MISSING, Rule};
use crate::simd::Level;

/// A category is placed by its own rows only if it has this many, or as many as a leaf needs.
const MIN_CATEGORY_ROWS: f32 = 10.0;
/// Categories are ordered as if each had this many more rows, which are like the node's.
const CATEGORY_SMOOTHING: f32 = 10.0;
/// The most categories that a split lists, which bounds the size of a model.
const MAX_LISTED: usize = 256;
/// The best subset of this many unrelated categories gains about what the best threshold on
/// unrelated numbers does.
const FAIR_CATEGORIES: usize = 8;

/// A way to split a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Candidate {
    /// What it takes off the loss, less what a choice among many categories would by chance.
    pub gain: f64,
    pub feature: u32,
    pub rule: Rule,
    pub missing_passes: bool,
    /// The rows that pass.
    pub passing: Sums,
}

/// What a search knows of its node, in quantised units.
#[derive(Clone, Copy)]
pub(super) struct NodeTotals {
    total: Sums,
    l2: f32,
    /// The mean hessian of a row, and the least of a leaf.
    per_row: f32,
    min_hessian: i32,
    min_category_hessian: i32,
    /// The real gain in one unit of a score.
    gain_unit: f64,
    chance_score: f32,
}

impl NodeTotals {
    pub fn new(total: Sums, rows: usize, scale: Scale, params: &Params) -> Self {
        let per_row = total.hessian() as f32 / rows.max(1) as f32;
        let hessian_of = |rows: f32| ((per_row * (rows - 0.5)) as i32).max(1);
        let gain_unit = scale.hessian / scale.gradient.powi(2);
        NodeTotals {
            total,
            l2: (params.l2 * scale.hessian) as f32,
            per_row,
            min_hessian: hessian_of(params.min_leaf_rows as f32),
            min_category_hessian: hessian_of(MIN_CATEGORY_ROWS.min(params.min_leaf_rows as f32)),
            gain_unit,
            chance_score: (scale.chance_gain / gain_unit) as f32,
        }
    }

    /// The score of setting `part` apart from the other rows; 0 if either side is too small.
    #[inline(always)]
    fn score(&self, part: Sums) -> f32 {
        let rest = self.total - part;
        let [(a, ah), (b, bh)] =
            [part, rest].map(|side| (side.gradient() as f32, side.hessian() as f32 + self.l2));
        let score = a * a / ah + b * b / bh;
        if part.hessian().min(rest.hessian()) >= self.min_hessian { score } else { 0.0 }
    }

    /// What a score gains over no split, unless that may be a rounding error.
    fn gain(&self, score: f32) -> Option<f64> {
        let whole =
            (self.total.gradient() as f32).powi(2) / (self.total.hessian() as f32 + self.l2);
        (score > whole * (1.0 + 1e-5)).then(|| f64::from(score - whole) * self.gain_unit)
    }
}

/// The scratch space of searches.
#[derive(Default)]
pub(super) struct Search {
    prefixes: Vec<Sums>,
    scores: Vec<u32>,
    keyed: Vec<(f32, u16)>,
}

impl Search {
    /// Tries every threshold, with missing values on either side.
    pub fn threshold(
        &mut self,
        node: &NodeTotals,
        feature: u32,
        cells: &[Sums],
    ) -> Option<Candidate> {
        let (missing, present) = (cells[usize::from(MISSING)], &cells[1..]);
        self.accumulate(present.iter().copied());
        let high = self.best_prefix(node, Sums::ZERO);
        let low = (missing != Sums::ZERO).then(|| self.best_prefix(node, missing));
        let low = low.filter(|low| low.0 > high.0);
        let (score, last) = low.unwrap_or(high);
        let gain = node.gain(score)?;
        let failing = self.prefixes[last] + if low.is_some() { missing } else { Sums::ZERO };
        let passing = node.total - failing;
        // The threshold lies midway through the bins that have no rows in this node.
        let empty = present[last + 1..].iter().position(|&cell| cell != Sums::ZERO);
        let last_to_fail = empty.map_or(present.len(), |empty| last + 1 + empty / 2);
        let missing_passes = match missing {
            Sums::ZERO => passing.hessian() > failing.hessian(),
            _ => low.is_none(),
        };
        let rule = Rule::Above(last_to_fail as u16);
        Some(Candidate { gain, feature, rule, missing_passes, passing })
    }

    /// Orders the categories by their Newton step, and tries listing the first or the last few
    /// (Fisher 1958). Those with few rows, or none, stay with the ones that are not listed.
    pub fn subset(&mut self, node: &NodeTotals, feature: u32, cells: &[Sums]) -> Option<Candidate> {
        let mean = node.total.gradient() as f32 / node.total.hessian().max(1) as f32;
        let mut keyed = std::mem::take(&mut self.keyed);
        keyed.clear();
        for (code, cell) in cells.iter().enumerate() {
            if cell.hessian() >= node.min_category_hessian {
                let (gradient, hessian) = (cell.gradient() as f32, cell.hessian() as f32);
                let key =
                    (gradient - mean * hessian) / (hessian + CATEGORY_SMOOTHING * node.per_row);
                keyed.push((key, code as u16));
            }
        }
        keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        // Each category that is free to choose its side gains 2/π of a chance split.
        let surplus = keyed.len().saturating_sub(FAIR_CATEGORIES) as f32;
        let handicap = FRAC_2_PI * surplus * node.chance_score;
        let mut best: Option<Candidate> = None;
        for _ in 0..2 {
            keyed.reverse();
            let first = &keyed[..keyed.len().min(MAX_LISTED)];
            self.accumulate(first.iter().map(|&(_, code)| cells[usize::from(code)]));
            let (score, last) = self.best_prefix(node, Sums::ZERO);
            let Some(gain) = node.gain(score - handicap) else { continue };
            let passing = self.prefixes[last];
            // Of two ways to list one split, the lighter is listed.
            let rank = |gain: f64, passing: Sums| (gain, -passing.hessian());
            if best.as_ref().is_none_or(|it| rank(gain, passing) > rank(it.gain, it.passing)) {
                let listed = first[..=last].iter().map(|&(_, code)| code);
                let mut codes: Box<[u16]> = listed.filter(|&code| code != MISSING).collect();
                codes.sort_unstable();
                let missing_passes = codes.len() <= last;
                let rule = Rule::In(codes);
                best = Some(Candidate { gain, feature, rule, missing_passes, passing });
            }
        }
        self.keyed = keyed;
        best
    }

    fn accumulate(&mut self, cells: impl Iterator<Item = Sums>) {
        let mut sum = Sums::ZERO;
        self.prefixes.clear();
        self.prefixes.extend(cells.map(move |cell| {
            sum += cell;
            sum
        }));
    }

    /// The best score of a prefix together with `extra`, and the first prefix that has it.
    fn best_prefix(&mut self, node: &NodeTotals, extra: Sums) -> (f32, usize) {
        let (prefixes, node) = (&self.prefixes[..], *node);
        self.scores.resize(self.scores.len().max(prefixes.len()), 0);
        let scores = &mut self.scores[..prefixes.len()];
        // Scores are not negative, so their bits are in the same order, and those vectorise.
        let best = Level::current().vectorise(
            #[inline(always)]
            || {
                let mut best = 0;
                for (score, &prefix) in scores.iter_mut().zip(prefixes) {
                    *score = node.score(prefix + extra).to_bits();
                    best = best.max(*score);
                }
                best
            },
        );
        (f32::from_bits(best), scores.iter().position(|&score| score == best).unwrap_or(0))
    }
}
