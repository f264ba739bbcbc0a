//! The sources that count pairs of items: transitions, baskets and shared users.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::array::{Array, Rows, RowsBuilder};
use crate::best::{Scored, Tiebreaks};
use crate::counts::{BASKET_REACH, REACH, UNIT, follows, together};
use crate::history::Event;
use crate::occurrences::{Counter, Occurrences, around};

/// The most partners that an item keeps in a table.
const PARTNERS: usize = 100;
/// Shared users are counted among so many of an item's, within so many events to either side.
const SAMPLED_USERS: u64 = 300;
const SHARED_REACH: usize = 100;

/// How two items are related.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Relation {
    After,
    Before,
    Basket,
    SharedUsers,
}

impl Relation {
    /// Calls `add` with each partner of the event at `place`, and what it counts.
    #[inline]
    fn partners(self, events: &[Event], place: usize, mut add: impl FnMut(u32, f32)) {
        let own = &events[place];
        let mut count = |other: &Event, units: i32| add(other.item, units as f32);
        match self {
            Self::After => (1..=REACH)
                .zip(&events[place + 1..])
                .for_each(|(gap, later)| count(later, follows(own, later, gap))),
            Self::Before => (1..=REACH)
                .zip(events[..place].iter().rev())
                .for_each(|(gap, earlier)| count(earlier, follows(earlier, own, gap))),
            Self::Basket => around(events, place, BASKET_REACH)
                .iter()
                .for_each(|it| count(it, together(own, it))),
            Self::SharedUsers if !own.is_liked() => {}
            Self::SharedUsers => {
                // A user who takes everything says little of any two items.
                let others = around(events, place, SHARED_REACH);
                let weight = UNIT / (1.0 + others.len() as f32).sqrt();
                let others = others.iter().filter(|it| it.is_liked() && it.item != own.item);
                others.for_each(|other| add(other.item, weight));
            }
        }
    }
}

/// Weighs a pair's count down for a popular item, which meets every other by chance.
#[inline]
pub(crate) fn damping(likes: f32) -> f32 {
    1.0 / (likes.max(0.0) + 5.0).sqrt()
}

/// Each item's best partners with their counts, in units, and the changes since the build.
#[derive(Clone, Default)]
pub(crate) struct PairTable {
    stored: Rows<Scored>,
    live: HashMap<u32, LiveRow>,
}

#[derive(Clone, Default)]
struct LiveRow {
    changes: HashMap<u32, i64>,
    /// Made when it is first read, since a busy item changes more often than that.
    merged: OnceLock<Arc<[Scored]>>,
}

/// What decides which partners an item keeps.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// Each stored item's [`damping`].
    pub dampings: Array<f32>,
    pub tiebreaks: Tiebreaks,
}

impl Selection {
    pub fn new(likes: impl ExactSizeIterator<Item = f32>) -> Self {
        let tiebreaks = Tiebreaks { stored: likes.len() as u32, later: Vec::new() };
        Self { dampings: Vec::from_iter(likes.map(damping)).into(), tiebreaks }
    }

    #[inline]
    pub fn damping(&self) -> impl Fn(u32) -> f32 + Copy {
        let dampings = &*self.dampings;
        move |item| dampings.get(item as usize).copied().unwrap_or_else(|| damping(0.0))
    }

    fn best(&self, items: impl Iterator<Item = u32>, count: impl Fn(u32) -> f32) -> Vec<Scored> {
        let damping = self.damping();
        let damped = items.map(|item| Scored { item, score: count(item) * damping(item) });
        let mut best = self.tiebreaks.best_above(0.0, PARTNERS, damped, |_| true);
        best.iter_mut().for_each(|it| it.score = count(it.item));
        best
    }
}

/// Counts one item's partners after another.
pub(crate) struct PairCounter {
    relation: Relation,
    selection: Selection,
    processes: u64,
    /// By partner. The sums are exact, so they do not depend on the processes.
    counts: Vec<f64>,
    /// The first `met` are the partners with a count.
    touched: Vec<u32>,
    met: usize,
    /// How many occurrences each counted one stands for.
    step: u64,
}

impl PairCounter {
    pub fn new(relation: Relation, selection: &Selection, processes: usize) -> Self {
        let (items, selection) = (selection.dampings.len(), selection.clone());
        let (counts, touched) = (vec![0.0; items], vec![0; items + 1]);
        Self { relation, selection, processes: processes as u64, counts, touched, met: 0, step: 1 }
    }

    fn clear(&mut self) {
        let met = std::mem::take(&mut self.met);
        self.touched[..met].iter().for_each(|&other| self.counts[other as usize] = 0.0);
    }
}

#[inline(always)]
fn add_units((counts, touched, met): (&mut [f64], &mut [u32], &mut usize), other: u32, units: f32) {
    let count = &mut counts[other as usize];
    // No branch, since it could not be predicted.
    touched[*met] = other;
    *met += usize::from((*count == 0.0) & (units > 0.0));
    *count += f64::from(units);
}

impl Counter for PairCounter {
    type Part = Scored;
    type Value = Scored;

    fn size(&self, occurrences: u64) -> u64 {
        let partners = match self.relation {
            Relation::After | Relation::Before => occurrences * REACH as u64,
            Relation::Basket => occurrences * 2 * BASKET_REACH as u64,
            Relation::SharedUsers => occurrences.min(SAMPLED_USERS) * 2 * SHARED_REACH as u64,
        };
        partners.min(self.processes * self.counts.len() as u64)
    }

    fn add_own(&mut self, occurrences: &Occurrences, item: u32) {
        let (relation, mut met) = (self.relation, self.met);
        let most = if relation == Relation::SharedUsers { SAMPLED_USERS } else { u64::MAX };
        let ((all, step), counts, touched) =
            (occurrences.sample(item, most), &mut self.counts[..], &mut self.touched[..]);
        let all = all.filter(|it| relation != Relation::Basket || occurrences.is_in_basket(*it));
        occurrences.for_each(all, |_, events, place| {
            relation.partners(events, place, |other, units| {
                add_units((counts, touched, &mut met), other, units);
            });
        });
        (self.met, self.step) = (met, step);
    }

    fn add_parts(&mut self, parts: &[Scored]) {
        for &Scored { item, score } in parts {
            add_units((&mut self.counts, &mut self.touched, &mut self.met), item, score);
        }
    }

    fn take_parts(&mut self, out: &mut RowsBuilder<Scored>) {
        // A count that one `f32` cannot hold goes as several that add up to it.
        let parts = |&item: &u32| {
            let rest = |&count: &f64| Some(count - f64::from(count as f32)).filter(|&it| it != 0.0);
            let counts = std::iter::successors(Some(self.counts[item as usize]), rest);
            counts.map(move |count| Scored { item, score: count as f32 })
        };
        out.push(self.touched[..self.met].iter().flat_map(parts));
        self.clear();
    }

    fn take_row(&mut self, out: &mut RowsBuilder<Scored>) {
        let count = |other: u32| (self.counts[other as usize] * self.step as f64) as f32;
        out.push(self.selection.best(self.touched[..self.met].iter().copied(), count));
        self.clear();
    }
}

impl PairTable {
    pub fn new(stored: Rows<Scored>) -> Self {
        Self { stored, live: HashMap::default() }
    }

    /// An item's partners, best first.
    #[inline]
    pub fn row(&self, item: u32, selection: &Selection) -> &[Scored] {
        let Some(live) = self.live.get(&item) else { return self.stored.row(item) };
        live.merged.get_or_init(|| {
            let stored = self.stored.row(item).iter().map(|it| (it.item, it.score));
            let stored = HashMap::from_iter(stored);
            let count = |other: u32| {
                let change = live.changes.get(&other).map_or(0.0, |&units| units as f32);
                stored.get(&other).unwrap_or(&0.0) + change
            };
            let new = live.changes.keys().filter(|other| !stored.contains_key(other));
            selection.best(stored.keys().chain(new).copied(), count).into()
        })
    }

    /// The count of a pair, in units; 0 unless `other` is among the item's partners.
    pub fn count(&self, item: u32, other: u32, selection: &Selection) -> f32 {
        self.row(item, selection).iter().find(|it| it.item == other).map_or(0.0, |it| it.score)
    }

    pub fn add(&mut self, item: u32, other: u32, units: i64) {
        let row = self.live.entry(item).or_default();
        *row.changes.entry(other).or_default() += units;
        row.merged.take();
    }
}
