//! The open nodes of the growing trees, as one worker sees them.
//!
//! Every worker holds the same buds in the same order, and only their own samples of each. So all
//! plan the same round without a message, and name a bud by its place in that plan.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::bins::{Code, Encoded};
use super::criterion::Criterion;
use super::grow::{Bud, Grower, Habit, Sprout, Verdict};
use super::histogram::{self, Sample, Sieve};
use super::search::Cut;
use crate::random::Random;

// Together these bound a worker's memory, whatever the number and depth of the trees.
/// Trees grow side by side while a worker has at most this many rows in all of them,
const ROWS_IN_PROGRESS: usize = 1 << 19;
/// a round takes on large nodes until their histograms have this many cells,
const ROUND_CELLS: usize = 1 << 21;
/// and small nodes until each worker is handed this many bytes.
const ROUND_BYTES: usize = 1 << 24;

/// One worker's rows of a small node, on their way to the worker that will finish it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parcel<B, L> {
    by_row: Vec<B>,
    samples: Vec<Sample<L>>,
}

/// What a worker tells the others about one bud of the round.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Finding {
    Verdict { large: usize, verdict: Verdict },
    Subtree { small: usize, sprouts: Vec<Sprout> },
}

/// Which worker this is, and what the team has to grow.
pub(super) struct Task {
    pub worker: usize,
    pub peers: usize,
    /// On all workers.
    pub rows: usize,
    pub trees: usize,
    pub subtree_rows: usize,
    pub random: Random,
}

struct Sapling<L> {
    sprouts: Vec<Sprout>,
    /// Dropped when no bud is left.
    samples: Vec<Sample<L>>,
    buds: usize,
}

/// A bud whose rows stay where they are and are summed into histograms.
struct Large {
    tree: usize,
    bud: Bud,
    drawn: Vec<u32>,
    cells: usize,
}

/// A bud whose rows go to one worker.
struct Small {
    tree: usize,
    bud: Bud,
    owner: usize,
}

pub(super) struct Frontier<B, C: Criterion> {
    task: Task,
    habit: Rc<Habit<C>>,
    encoded: Rc<Encoded<B>>,
    saplings: Vec<Sapling<C::Label>>,
    waiting: VecDeque<(usize, Bud)>,
    large: Vec<Large>,
    small: Vec<Small>,
    findings: Vec<Finding>,
    grower: Grower<C>,
    sieve: Sieve<Sample<C::Label>>,
}

impl<B: Code, C: Criterion> Frontier<B, C> {
    pub fn new(task: Task, habit: Rc<Habit<C>>, encoded: Rc<Encoded<B>>) -> Self {
        let (saplings, waiting, large, small, findings) = Default::default();
        let (grower, sieve) = (Grower::new(habit.clone()), Sieve::new());
        Frontier { task, habit, encoded, saplings, waiting, large, small, findings, grower, sieve }
    }

    /// Starts as many trees as there is room for, and picks the buds of this round.
    pub fn plan(&mut self) {
        let Task { peers, rows, trees, subtree_rows, .. } = self.task;
        let room = (ROWS_IN_PROGRESS * peers / rows.max(1)).max(1);
        while self.saplings.len() < trees.min(self.finished_trees() + room) {
            self.plant();
        }
        let row_bytes = self.habit.bins.len() * size_of::<B>() + size_of::<Sample<C::Label>>();
        let (mut all_cells, mut bytes) = (0, vec![0; peers]);
        while all_cells < ROUND_CELLS
            && let Some(owner) = (0..peers).min_by_key(|&worker| bytes[worker])
            && bytes[owner] < ROUND_BYTES
            && let Some((tree, bud)) = self.waiting.pop_front()
        {
            if bud.weight <= subtree_rows as f64 {
                bytes[owner] += bud.weight as usize * row_bytes;
                self.small.push(Small { tree, bud, owner });
            } else {
                let mut drawn = Vec::new();
                self.habit.draw(&bud, &mut drawn);
                let cells = histogram::cells(&self.habit.bins, &drawn, self.habit.criterion);
                all_cells += cells;
                self.large.push(Large { tree, bud, drawn, cells });
            }
        }
    }

    fn plant(&mut self) {
        let (tree, Encoded { ids, targets, .. }) = (self.saplings.len(), &*self.encoded);
        let random = self.task.random.at(tree as u64);
        let bootstrap = (self.task.trees > 1).then(|| random.named("bootstrap"));
        let (mut samples, mut drawn) = (vec![Sample::default(); ids.len()], 0);
        for (row, (&id, &target)) in (0..).zip(ids.iter().zip(targets)) {
            let weight = bootstrap.map_or(1, |draws| poisson(draws.at(id).bits()));
            samples[drawn] = Sample { row, weight, label: self.habit.criterion.label(target) };
            drawn += usize::from(weight > 0);
        }
        self.saplings.push(Sapling { sprouts: vec![Sprout::Leaf], samples, buds: 1 });
        let (weight, varying) =
            (self.task.rows as f64, (0..self.habit.bins.len() as u32).collect());
        self.waiting.push_back((
            tree,
            Bud { node: 0, weight, samples: 0..drawn, depth: 0, random, varying },
        ));
    }

    /// For each worker, this worker's rows of the small buds that it owns.
    pub fn pack(&self) -> Vec<Vec<Parcel<B, C::Label>>> {
        let width = self.habit.bins.len();
        let mut parcels = vec![Vec::new(); self.task.peers];
        for Small { tree, bud, owner } in &self.small {
            let samples = self.saplings[*tree].samples[bud.samples.clone()].to_vec();
            let mut by_row = Vec::with_capacity(samples.len() * width);
            for (at, sample) in samples.iter().enumerate() {
                if let Some(later) = samples.get(at + 16) {
                    crate::simd::prefetch(
                        &self.encoded.by_row[later.row as usize * width..][..width],
                    );
                }
                by_row.extend_from_slice(
                    &self.encoded.by_row[sample.row as usize * width..][..width],
                );
            }
            parcels[*owner].push(Parcel { by_row, samples });
        }
        parcels
    }

    /// Grows the subtrees that this worker owns, from the parcels of every sender.
    pub fn grow_subtrees(&mut self, parcels: Vec<Vec<Parcel<B, C::Label>>>) {
        let mine =
            self.small.iter().enumerate().filter(|(_, small)| small.owner == self.task.worker);
        let (mut by_row, mut samples, mut histograms) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (small, Small { bud, .. })) in mine.enumerate() {
            by_row.clear();
            samples.clear();
            for parcel in parcels.iter().map(|from| &from[place]) {
                by_row.extend_from_slice(&parcel.by_row);
                let renumbered = (samples.len() as u32..).zip(&parcel.samples);
                samples.extend(renumbered.map(|(row, &sample)| Sample { row, ..sample }));
            }
            let sprouts = self.grower.grow(bud, &by_row, &mut samples, &mut histograms);
            self.findings.push(Finding::Subtree { small, sprouts });
        }
    }

    /// The histograms of this worker's rows in the large buds, one after another.
    pub fn histograms(&self) -> Vec<C::Cell> {
        let (Habit { criterion, bins, .. }, by_row) = (&*self.habit, &self.encoded.by_row);
        let mut all = vec![C::Cell::default(); self.large.iter().map(|large| large.cells).sum()];
        let mut start = 0;
        for Large { tree, bud, drawn, cells } in &self.large {
            let samples = &self.saplings[*tree].samples[bud.samples.clone()];
            histogram::fill(&mut all[start..][..*cells], *criterion, bins, drawn, by_row, samples);
            start += cells;
        }
        all
    }

    /// Judges this worker's share of the large buds by the histograms of `all` rows, and returns
    /// everything that it found in this round.
    pub fn choose(&mut self, mut all: Vec<C::Cell>) -> Vec<Finding> {
        let mut start = 0;
        for (large, Large { drawn, cells, .. }) in self.large.iter().enumerate() {
            if large % self.task.peers == self.task.worker {
                let verdict = self.grower.judge(drawn, &mut all[start..][..*cells], |_, _| false);
                self.findings.push(Finding::Verdict { large, verdict });
            }
            start += cells;
        }
        std::mem::take(&mut self.findings)
    }

    /// Ends the round with the findings of all workers.
    pub fn apply(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            let tree = match finding {
                Finding::Verdict { large, verdict } => self.split(large, verdict),
                Finding::Subtree { small, sprouts } => self.graft(small, sprouts),
            };
            let sapling = &mut self.saplings[tree];
            sapling.buds -= 1;
            if sapling.buds == 0 {
                sapling.samples = Vec::new();
            }
        }
        self.large.clear();
        self.small.clear();
    }

    fn split(&mut self, large: usize, verdict: Verdict) -> usize {
        let Large { tree, ref bud, .. } = self.large[large];
        let Sapling { sprouts, samples, buds } = &mut self.saplings[tree];
        let part = |range, cut: &Cut| {
            let column = self.encoded.column(cut.feature);
            self.sieve.part(&mut samples[range], cut, |sample| column[sample.row as usize].into())
        };
        self.habit.apply(bud.clone(), verdict, sprouts, part, |child| {
            *buds += 1;
            self.waiting.push_back((tree, child));
        });
        tree
    }

    fn graft(&mut self, small: usize, mut subtree: Vec<Sprout>) -> usize {
        let Small { tree, ref bud, .. } = self.small[small];
        let sprouts = &mut self.saplings[tree].sprouts;
        // The subtree's root takes the bud's place, and the rest goes to the end.
        for sprout in &mut subtree {
            if let Sprout::Split { children, .. } = sprout {
                *children += sprouts.len() as u32 - 1;
            }
        }
        sprouts.extend(subtree.drain(1..));
        sprouts[bud.node] = subtree.remove(0);
        tree
    }

    pub fn finished_trees(&self) -> usize {
        self.saplings.iter().filter(|sapling| sapling.buds == 0).count()
    }

    pub fn take_trees(&mut self) -> Vec<Vec<Sprout>> {
        self.saplings.drain(..).map(|sapling| sapling.sprouts).collect()
    }
}

/// A draw from the Poisson distribution with mean 1, given uniform bits. The one draw in 100,000
/// that would exceed 8 is 8.
#[inline]
fn poisson(bits: u64) -> u16 {
    const CUMULATIVE: [u32; 8] = {
        let (mut table, mut count) = ([0; 8], 0);
        let (mut term, mut sum) = (1.0 / std::f64::consts::E, 0.0);
        while count < 8 {
            sum += term;
            table[count] = (sum * u32::MAX as f64) as u32;
            count += 1;
            term /= count as f64;
        }
        table
    };
    CUMULATIVE.iter().map(|&below| u16::from(bits as u32 > below)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bootstrap_weights_have_mean_and_variance_one() {
        let mut random = Random::new(1);
        let draws: Vec<f64> = (0..40_000).map(|_| f64::from(poisson(random.bits()))).collect();
        let moment = |power| draws.iter().map(|draw| draw.powi(power)).sum::<f64>() / 40_000.0;
        assert!((moment(1) - 1.0).abs() < 0.02 && (moment(2) - 2.0).abs() < 0.05);
    }
}
