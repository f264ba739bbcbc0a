//! The steps by which a node grows, and the growing of a small subtree on one worker.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bins::{Bins, Code};
use super::criterion::Criterion;
use super::histogram::{self, Sample, Sieve};
use super::search::{Choice, Cut, Histogram, Search};
use crate::random::Random;

/// A node of a growing tree, which is a list of these with the root first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Sprout {
    Leaf,
    /// The child that fails the cut stands at `children`, and the one that passes right after.
    Split {
        cut: Cut,
        children: u32,
    },
}

/// A leaf that may yet be split.
#[derive(Clone, Debug)]
pub(super) struct Bud {
    /// Its place in the list of sprouts.
    pub node: usize,
    /// The weight of its rows on all workers.
    pub weight: f64,
    /// Where this worker's share of them stands among the tree's samples.
    pub samples: Range<usize>,
    pub depth: usize,
    /// Depends on the seed, the tree and the path alone, never on who grows the node or when.
    pub random: Random,
    /// The features not known to be constant in the node.
    pub varying: Arc<[u32]>,
}

/// What the histograms of a bud showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Verdict {
    choice: Option<Choice>,
    /// The drawn features that have one value in the node, in ascending order.
    constant: Vec<u32>,
}

/// The settings by which every tree of a forest grows.
pub(super) struct Habit<C> {
    pub criterion: C,
    pub bins: Vec<Bins>,
    pub features_per_split: usize,
    pub max_depth: usize,
}

impl<C: Criterion> Habit<C> {
    /// Makes `drawn` the features that `bud` tries.
    pub fn draw(&self, bud: &Bud, drawn: &mut Vec<u32>) {
        let mut random = bud.random;
        drawn.clear();
        drawn.extend_from_slice(&bud.varying);
        let count = self.features_per_split.min(drawn.len());
        for place in 0..count {
            let other = place + random.below(drawn.len() - place);
            drawn.swap(place, other);
        }
        drawn.truncate(count);
    }

    /// Acts on a verdict: splits `bud` in `sprouts`, having `part` sort its samples and count
    /// those that fail, and gives `open` whatever is left to grow.
    pub fn apply(
        &self,
        mut bud: Bud,
        verdict: Verdict,
        sprouts: &mut Vec<Sprout>,
        part: impl FnOnce(Range<usize>, &Cut) -> usize,
        mut open: impl FnMut(Bud),
    ) {
        if !verdict.constant.is_empty() {
            let varies = |feature: &u32| verdict.constant.binary_search(feature).is_err();
            bud.varying = bud.varying.iter().copied().filter(varies).collect();
        }
        let Some(Choice { cut, sides }) = verdict.choice else {
            // A draw wasted on constants says nothing about the node: draw again.
            if !verdict.constant.is_empty() && !bud.varying.is_empty() {
                open(Bud { random: bud.random.at(2), ..bud });
            }
            return;
        };
        let (children, depth) = (sprouts.len(), bud.depth + 1);
        if depth < self.max_depth && sides.iter().any(|side| !side.is_pure) {
            let middle = bud.samples.start + part(bud.samples.clone(), &cut);
            let ranges = [bud.samples.start..middle, middle..bud.samples.end];
            for (index, samples) in ranges.into_iter().enumerate().filter(|c| !sides[c.0].is_pure) {
                let (node, weight) = (children + index, sides[index].weight);
                let (random, varying) = (bud.random.at(index as u64), bud.varying.clone());
                open(Bud { node, weight, samples, depth, random, varying });
            }
        }
        sprouts[bud.node] = Sprout::Split { cut, children: children as u32 };
        sprouts.extend([Sprout::Leaf, Sprout::Leaf]);
    }
}

/// Judges histograms and grows subtrees, keeping its scratch space from one to the next.
pub(super) struct Grower<C: Criterion> {
    habit: Rc<Habit<C>>,
    search: Search<C>,
    sieve: Sieve<Sample<C::Label>>,
    present: Vec<u16>,
}

impl<C: Criterion> Grower<C> {
    pub fn new(habit: Rc<Habit<C>>) -> Self {
        Grower { search: Search::new(habit.criterion), habit, sieve: Sieve::new(), present: vec![] }
    }

    /// Judges the complete `histograms` of the features `drawn` for a node, and empties them.
    ///
    /// `list_codes` may list a feature's codes, in any order and with repeats, and return true.
    /// That spares a node of few rows a search through many empty bins.
    pub fn judge(
        &mut self,
        drawn: &[u32],
        mut histograms: &mut [C::Cell],
        list_codes: impl Fn(u32, &mut Vec<u16>) -> bool,
    ) -> Verdict {
        let (criterion, present) = (self.habit.criterion, &mut self.present);
        let (width, mut constant) = (criterion.width(), Vec::new());
        for &feature in drawn {
            let bins = &self.habit.bins[feature as usize];
            let cells;
            (cells, histograms) = histograms.split_at_mut(bins.codes() * width);
            present.clear();
            let is_sparse = list_codes(feature, present);
            if is_sparse {
                present.sort_unstable();
                present.dedup();
            } else {
                present.resize(bins.codes(), 0);
                let mut found = 0;
                for (code, tally) in cells.chunks_exact(width).enumerate() {
                    present[found] = code as u16;
                    found += usize::from(criterion.weight(tally) > 0.0);
                }
                present.truncate(found);
            }
            if present.len() < 2 {
                constant.push(feature);
            } else {
                let is_ordered = bins.is_ordered();
                self.search.consider(Histogram { feature, is_ordered, cells, present });
            }
            if is_sparse {
                for &code in present.iter() {
                    cells[usize::from(code) * width..][..width].fill(C::Cell::default());
                }
            } else {
                cells.fill(C::Cell::default());
            }
        }
        constant.sort_unstable();
        Verdict { choice: self.search.finish(), constant }
    }

    /// Grows the whole subtree of `bud` from all its rows. `histograms` is all zeros, before and
    /// after.
    pub fn grow<B: Code>(
        &mut self,
        bud: &Bud,
        by_row: &[B],
        samples: &mut [Sample<C::Label>],
        histograms: &mut Vec<C::Cell>,
    ) -> Vec<Sprout> {
        /// Sorting a node's codes beats scanning the bins when the bins are this many times more.
        const SPARSE: usize = 8;
        let habit = self.habit.clone();
        let (criterion, bins) = (habit.criterion, &habit.bins[..]);
        let code = |sample: &Sample<C::Label>, feature: u32| -> u16 {
            by_row[sample.row as usize * bins.len() + feature as usize].into()
        };
        let (mut sprouts, mut drawn) = (vec![Sprout::Leaf], Vec::new());
        let mut open = vec![Bud { node: 0, samples: 0..samples.len(), ..bud.clone() }];
        while let Some(bud) = open.pop() {
            habit.draw(&bud, &mut drawn);
            let cells = histogram::cells(bins, &drawn, criterion).max(histograms.len());
            histograms.resize(cells, C::Cell::default());
            let rows = &samples[bud.samples.clone()];
            histogram::fill(histograms, criterion, bins, &drawn, by_row, rows);
            let verdict = self.judge(&drawn, histograms, |feature, codes| {
                let is_sparse = rows.len() * SPARSE < bins[feature as usize].codes();
                if is_sparse {
                    codes.extend(rows.iter().map(|sample| code(sample, feature)));
                }
                is_sparse
            });
            let part = |range: Range<usize>, cut: &Cut| {
                self.sieve.part(&mut samples[range], cut, |sample| code(sample, cut.feature))
            };
            habit.apply(bud, verdict, &mut sprouts, part, |child| open.push(child));
        }
        sprouts
    }
}
