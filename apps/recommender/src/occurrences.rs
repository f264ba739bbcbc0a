//! Where each item occurs among one process's users, and how what is counted there reaches the
//! item's worker.
//!
//! A worker looks at its own items, and at those of the worker in its place in every other process.
//! So histories stay in their process, and a count travels once from each.

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable, cast_slice};
use operators::als::balance;
use operators::team::Team;

use crate::array::{Rows, RowsBuilder};
use crate::counts::{MAX_COUNTED, REACH};
use crate::dataflow::{gather_rows, run};
use crate::history::{Event, Histories};
use crate::kernels::prefetch;

/// A worker receives at most about so many parts of counts in a round.
const ROUND: u64 = if cfg!(test) { 1 << 14 } else { 1 << 21 };

/// Where an event is.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Occurrence {
    pub user: u32,
    pub place: u32,
}

/// The counted events of some items, each item's in the order of the users.
pub(crate) struct Occurrences {
    histories: Histories,
    /// The items of every worker.
    shares: Vec<Range<u32>>,
    /// The workers whose items these are, by process.
    owners: Vec<usize>,
    /// By item: where its occurrences end. Only the owners' items have any.
    ends: Vec<usize>,
    all: Vec<Occurrence>,
    /// By item: its occurrences in all processes, and in the earlier ones.
    totals: Vec<u64>,
    earlier: Vec<u64>,
    /// By user, whether any two of their events share a basket.
    has_baskets: Vec<bool>,
}

/// Makes one item's row after another, from parts that add up over the processes.
pub(crate) trait Counter: 'static {
    type Part: Pod;
    type Value: Pod;

    /// At most about so many parts describe an item with this many occurrences.
    fn size(&self, occurrences: u64) -> u64;
    /// Counts this process's events of an item.
    fn add_own(&mut self, occurrences: &Occurrences, item: u32);
    /// Adds what another process has counted.
    fn add_parts(&mut self, parts: &[Self::Part]);
    /// Ends an item for another process.
    fn take_parts(&mut self, out: &mut RowsBuilder<Self::Part>);
    /// Ends an item of this worker.
    fn take_row(&mut self, out: &mut RowsBuilder<Self::Value>);
}

/// The place of the first event that a build counts.
pub(crate) fn first_counted(events: &[Event]) -> usize {
    events.len().saturating_sub(MAX_COUNTED)
}

/// The events within `reach` of the one at `place`.
#[inline]
pub(crate) fn around(events: &[Event], place: usize, reach: usize) -> &[Event] {
    &events[place.saturating_sub(reach)..events.len().min(place + reach + 1)]
}

impl Occurrences {
    /// Gives each worker about as many events. A collective.
    pub fn new(team: &mut Team, histories: &Histories, items: usize) -> Self {
        let each = |visit: &mut dyn FnMut(usize, Occurrence)| {
            for user in histories.users() {
                let events = histories.stored(user);
                for (place, event) in events.iter().enumerate().skip(first_counted(events)) {
                    visit(event.item as usize, Occurrence { user, place: place as u32 });
                }
            }
        };
        let (workers, mut counts) = (team.process_workers(), vec![0_u64; items]);
        each(&mut |item, _| counts[item] += 1);
        let is_first = team.index_in_process() == 0;
        let totals = team.all_sum(if is_first { counts.clone() } else { vec![0; items] });
        let shares = balance(&totals, team.peers());
        let owners = Vec::from_iter((team.index_in_process()..team.peers()).step_by(workers.len()));
        let mut own = vec![0; items];
        for item in owners.iter().flat_map(|&owner| shares[owner].clone()) {
            own[item as usize] = counts[item as usize];
        }
        let (mut ends, mut end) = (Vec::with_capacity(items), 0);
        for &count in &own {
            ends.push(end);
            end += count as usize;
        }
        let mut all = vec![Occurrence::default(); end];
        each(&mut |item, occurrence| {
            if own[item] > 0 {
                all[ends[item]] = occurrence;
                ends[item] += 1;
            }
        });
        let has_baskets = histories.users().map(|user| {
            let events = histories.stored(user);
            let mut baskets =
                Vec::from_iter(events.iter().map(|it| it.basket).filter(|&it| it != 0));
            baskets.sort_unstable();
            baskets.windows(2).any(|pair| pair[0] == pair[1])
        });
        let (has_baskets, earlier) = (has_baskets.collect(), earlier(team, &own, &shares, &owners));
        Self {
            histories: histories.clone(),
            shares,
            owners,
            ends,
            all,
            totals,
            earlier,
            has_baskets,
        }
    }

    pub fn is_in_basket(&self, occurrence: Occurrence) -> bool {
        self.has_baskets[(occurrence.user - self.histories.users().start) as usize]
    }

    pub fn of(&self, item: u32) -> &[Occurrence] {
        let start = item.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.all[start..self.ends[item as usize]]
    }

    /// This process's part of an even sample of at most `most` of an item's occurrences in all
    /// processes, and how many each stands for.
    pub fn sample(&self, item: u32, most: u64) -> (impl Iterator<Item = Occurrence>, u64) {
        let (step, earlier) = (self.totals[item as usize] / most + 1, self.earlier[item as usize]);
        let skipped = earlier.next_multiple_of(step) - earlier;
        (self.of(item).iter().skip(skipped as usize).step_by(step as usize).copied(), step)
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
            prefetch(batch.iter().map(|&(_, events, place)| around(events, place, REACH)));
            batch
                .drain(..)
                .for_each(|(occurrence, events, place)| visit(occurrence, events, place));
        }
    }

    /// Every item's row, on every worker. The items go in rounds, which bounds the parts that are
    /// on their way. A collective.
    pub fn count<C: Counter>(
        self: &Rc<Self>,
        team: &mut Team,
        name: &str,
        counter: C,
    ) -> Rows<C::Value> {
        let sizes = |worker: usize| {
            let items = self.shares[worker].clone();
            Vec::from_iter(items.map(|item| counter.size(self.totals[item as usize])))
        };
        let most =
            (0..team.peers()).map(|worker| sizes(worker).iter().sum()).max().unwrap_or(0_u64);
        let rounds = if team.processes() == 1 { 1 } else { most.div_ceil(ROUND).max(1) as usize };
        let cuts = Vec::from_iter(self.owners.iter().map(|&owner| balance(&sizes(owner), rounds)));
        let (peers, mut state) = (team.peers(), (counter, RowsBuilder::default()));
        for round in 0..rounds {
            let items = |(&owner, cuts): (&usize, &Vec<Range<u32>>)| {
                let first = self.shares[owner].start;
                (owner, first + cuts[round].start..first + cuts[round].end)
            };
            let mut others = Vec::from_iter(self.owners.iter().zip(&cuts).map(items));
            let (items, this) = (others.remove(team.process()).1, self.clone());
            let (sent, outgoing) = run(team, name, move || {
                let mut outgoing = vec![None; peers];
                for (owner, items) in others {
                    let mut parts = RowsBuilder::default();
                    for item in items {
                        state.0.add_own(&this, item);
                        state.0.take_parts(&mut parts);
                    }
                    outgoing[owner] =
                        Some((parts.lengths, bytemuck::cast_vec::<_, u32>(parts.values)));
                }
                (state, outgoing)
            });
            let (incoming, this) = (team.exchange(outgoing), self.clone());
            state = run(team, name, move || {
                let (mut counter, mut rows) = sent;
                let incoming = incoming.iter().flatten();
                let mut incoming = Vec::from_iter(incoming.map(|it| (&it.0, cast_slice(&it.1))));
                for (at, item) in items.enumerate() {
                    counter.add_own(&this, item);
                    for (lengths, rest) in &mut incoming {
                        let parts;
                        (parts, *rest) = rest.split_at(lengths[at] as usize);
                        counter.add_parts(parts);
                    }
                    counter.take_row(&mut rows);
                }
                (counter, rows)
            });
        }
        gather_rows(team, name, state.1)
    }
}

/// By item of the `owners`, the sum of the earlier processes' `counts`. A collective.
fn earlier(team: &mut Team, counts: &[u64], shares: &[Range<u32>], owners: &[usize]) -> Vec<u64> {
    let places = |worker: usize| shares[worker].start as usize..shares[worker].end as usize;
    let mut outgoing = vec![Vec::new(); team.peers()];
    owners.iter().for_each(|&owner| outgoing[owner] = counts[places(owner)].to_vec());
    let (mut lists, mut sums) = (team.exchange(outgoing), vec![0; places(team.index()).len()]);
    for list in &mut lists {
        list.iter_mut()
            .zip(&mut sums)
            .for_each(|(count, sum)| (*count, *sum) = (*sum, *sum + *count));
    }
    let (lists, mut earlier) = (team.exchange(lists), vec![0; counts.len()]);
    owners.iter().for_each(|&owner| earlier[places(owner)].copy_from_slice(&lists[owner]));
    earlier
}
