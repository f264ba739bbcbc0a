//! The sources that count pairs of items: transitions, baskets and shared users.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use operators::team::Team;

use crate::array::{Array, Rows, RowsBuilder};
use crate::best::{Scored, Tiebreaks};
use crate::counts::{BASKET_REACH, MAX_COUNTED, REACH, UNIT, follows, together};
use crate::dataflow::gather_rows;
use crate::history::{Event, Histories};
use crate::kernels::warm;

/// The most partners that an item keeps in a table.
const PARTNERS: usize = 100;
/// Shared users are counted among so many of an item's, within so many events to either side.
const SAMPLED_USERS: usize = 300;
const SHARED_REACH: usize = 100;

/// Where an event is.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Occurrence {
    pub user: u32,
    pub place: u32,
}

/// The counted events of one worker's items, each item's in the order of the users.
pub(crate) struct Occurrences {
    pub items: Range<u32>,
    histories: Histories,
    rows: Rows<Occurrence>,
    /// By user, whether any two of their events share a basket.
    has_baskets: Vec<bool>,
}

/// The place of the first event that a build counts.
pub(crate) fn first_counted(events: &[Event]) -> usize {
    events.len().saturating_sub(MAX_COUNTED)
}

impl Occurrences {
    /// Gives each worker about as many events.
    pub fn of_worker(team: &Team, histories: &Histories, items: usize) -> Self {
        let each = |visit: &mut dyn FnMut(u32, Occurrence)| {
            for user in 0..histories.stored_users() as u32 {
                let events = histories.stored(user);
                for (place, event) in events.iter().enumerate().skip(first_counted(events)) {
                    visit(event.item, Occurrence { user, place: place as u32 });
                }
            }
        };
        let mut counts = vec![0_u64; items];
        each(&mut |item, _| counts[item as usize] += 1);
        let own = operators::als::balance(&counts, team.peers()).swap_remove(team.index());
        let lengths = Vec::from_iter(own.clone().map(|item| counts[item as usize] as u32));
        let (mut next, mut total) = (Vec::new(), 0);
        for &length in &lengths {
            next.push(total);
            total += length as usize;
        }
        let mut all = vec![Occurrence::default(); total];
        each(&mut |item, occurrence| {
            if let Some(next) = next.get_mut(item.wrapping_sub(own.start) as usize) {
                all[*next] = occurrence;
                *next += 1;
            }
        });
        let has_baskets = (0..histories.stored_users() as u32).map(|user| {
            let events = histories.stored(user);
            let mut baskets =
                Vec::from_iter(events.iter().map(|it| it.basket).filter(|&it| it != 0));
            baskets.sort_unstable();
            baskets.windows(2).any(|pair| pair[0] == pair[1])
        });
        let (rows, has_baskets) = (Rows::new(&lengths, all.into()), has_baskets.collect());
        Self { items: own, histories: histories.clone(), rows, has_baskets }
    }

    fn is_in_basket(&self, occurrence: Occurrence) -> bool {
        self.has_baskets[occurrence.user as usize]
    }

    pub fn of(&self, item: u32) -> &[Occurrence] {
        self.rows.row(item - self.items.start)
    }

    /// Visits each occurrence with the counted events of its user, and its place among them.
    #[inline]
    pub fn for_each(
        &self,
        mut all: impl Iterator<Item = Occurrence>,
        mut visit: impl FnMut(Occurrence, &[Event], usize),
    ) {
        let mut batch = Vec::with_capacity(32);
        loop {
            batch.extend(all.by_ref().take(32).map(|occurrence| {
                let events = self.histories.stored(occurrence.user);
                let first = first_counted(events);
                (occurrence, &events[first..], occurrence.place as usize - first)
            }));
            if batch.is_empty() {
                return;
            }
            warm(batch.iter().map(|&(_, events, place)| around(events, place, REACH)));
            batch
                .drain(..)
                .for_each(|(occurrence, events, place)| visit(occurrence, events, place));
        }
    }
}

/// The events within `reach` of the one at `place`.
#[inline]
pub(crate) fn around(events: &[Event], place: usize, reach: usize) -> &[Event] {
    &events[place.saturating_sub(reach)..events.len().min(place + reach + 1)]
}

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

impl PairTable {
    pub fn new(stored: Rows<Scored>) -> Self {
        Self { stored, live: HashMap::default() }
    }

    /// A collective.
    pub fn count(
        team: &mut Team,
        relation: Relation,
        occurrences: &Rc<Occurrences>,
        selection: &Selection,
    ) -> Rows<Scored> {
        let (occurrences, selection) = (occurrences.clone(), selection.clone());
        gather_rows(team, &format!("Count{relation:?}"), move || {
            let mut counts = vec![0.0_f64; selection.dampings.len()];
            let (mut rows, mut touched) = (RowsBuilder::default(), vec![0; counts.len() + 1]);
            for item in occurrences.items.clone() {
                let (all, mut met) = (occurrences.of(item), 0);
                let is_sampled = relation == Relation::SharedUsers;
                let step = if is_sampled { all.len() / SAMPLED_USERS + 1 } else { 1 };
                let all = all.iter().step_by(step).copied();
                let all =
                    all.filter(|it| relation != Relation::Basket || occurrences.is_in_basket(*it));
                occurrences.for_each(all, |_, events, place| {
                    relation.partners(events, place, |other, units| {
                        let count = &mut counts[other as usize];
                        // No branch, since it could not be predicted.
                        touched[met] = other;
                        met += usize::from((*count == 0.0) & (units > 0.0));
                        *count += f64::from(units);
                    });
                });
                let count = |other: u32| (counts[other as usize] * step as f64) as f32;
                rows.push(selection.best(touched[..met].iter().copied(), count));
                touched[..met].iter().for_each(|&other| counts[other as usize] = 0.0);
            }
            rows
        })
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

    pub fn add(&mut self, item: u32, other: u32, units: i64) {
        let row = self.live.entry(item).or_default();
        *row.changes.entry(other).or_default() += units;
        row.merged.take();
    }
}
