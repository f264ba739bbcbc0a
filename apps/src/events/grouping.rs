//! Brings each user's events together on one worker, with numbers instead of ids.

use std::ops::Range;

use engine::{AppError, Build};
use foldhash::HashSet;
use operators::als::balance;
use operators::team::Team;

use super::event::{Event, Extra};
use crate::ids::{Interner, Key, NameRange, Numbering};

/// Events are held in chunks of this many, so that each step reuses the memory that the last frees.
const CHUNK: usize = 1 << 11;
/// About this many events are sorted at a time, within the cache.
const BUCKET: u64 = 1 << 15;
const MOST_BUCKETS: u64 = 1 << 10;

type Chunks<X> = Vec<Vec<Event<X>>>;

/// Gathers one worker's events, with its own numbers for their users and items.
#[derive(Default)]
pub(crate) struct Collector<X = ()> {
    users: Interner,
    items: Interner,
    chunks: Chunks<X>,
    /// The events of the next chunk, and the ids that they still lack numbers for.
    open: Vec<Event<X>>,
    keys: Vec<(Key, Key)>,
}

/// The events of one worker's range of users.
pub(crate) struct Grouped<X> {
    first_user: u32,
    /// The events of each of them.
    counts: Vec<u64>,
    /// Consecutive ranges of users, each with its events in any order, by the worker that read them.
    buckets: Vec<(Range<u32>, Vec<Chunks<X>>)>,
}

impl<X: Extra> Collector<X> {
    /// Has an item numbered though it may have no event, and returns its provisional number.
    pub fn add_item(&mut self, item: &str) -> u32 {
        self.items.intern(item)
    }

    #[inline]
    pub fn push(&mut self, user: &str, item: &str, event: Event<X>) {
        self.keys.push((self.users.key(user), self.items.key(item)));
        self.open.push(event);
        if self.open.len() == CHUNK {
            self.close_chunk();
        }
    }

    fn close_chunk(&mut self) {
        let (users, items) = (self.keys.iter().map(|it| it.0), self.keys.iter().map(|it| it.1));
        self.open
            .iter_mut()
            .zip(users)
            .for_each(|(event, key)| event.user = self.users.resolve(key));
        self.open
            .iter_mut()
            .zip(items)
            .for_each(|(event, key)| event.item = self.items.resolve(key));
        self.keys.clear();
        self.chunks.push(std::mem::replace(&mut self.open, Vec::with_capacity(CHUNK)));
    }

    /// Numbers users and items, and sends each event to its user's worker. A collective.
    pub fn group(
        mut self,
        team: &mut Team,
    ) -> Result<(NameRange, Numbering, Grouped<X>), AppError> {
        self.close_chunk();
        let mut uses = vec![0; self.users.len()];
        self.chunks.iter().flatten().for_each(|event| uses[event.user as usize] += 1);
        let (numbers, users, counts) = self.users.number_in_ranges(team, &uses);
        let items = self.items.number(team);
        if users.count.max(items.count) >= u32::MAX as usize {
            return Err(AppError::new("there are over 2^32 users or items; check the id columns"));
        }
        let own = cut(users.numbers.start, &counts, team.peers());
        let cuts = team.all_reduce(vec![own.clone()], Vec::extend);
        let mut filled = fill(self.chunks, &cuts.concat(), &numbers, &items.numbers).into_iter();
        let mut outgoing = Vec::from_iter(
            cuts.iter().map(|it| Vec::from_iter(filled.by_ref().take(it.len())).into_iter()),
        );
        // One bucket at a time, so that few events are held twice on their way.
        let rounds = cuts.iter().map(Vec::len).max().unwrap_or(0);
        let next = |_| {
            team.exchange(outgoing.iter_mut().map(|it| it.next().unwrap_or_default()).collect())
        };
        let incoming = Vec::from_iter((0..rounds).map(next));
        let buckets = own.into_iter().zip(incoming).collect();
        let grouped = Grouped { first_user: users.numbers.start, counts, buckets };
        Ok((users, items, grouped))
    }
}

/// Refuses a first build that has no user. A later one goes on: if all users were erased, an empty
/// model must still replace the previous one. A collective.
pub(crate) fn require_events(
    team: &mut Team,
    build: &Build,
    users: &NameRange,
) -> Result<(), AppError> {
    if users.count == 0 && *team.broadcast(team.is_leader().then_some(build.previous.is_none())) {
        return Err(AppError::new("there are no events to learn from"));
    }
    Ok(())
}

/// Cuts a worker's users into buckets. All workers' are few enough for each to have an open chunk.
fn cut(first: u32, counts: &[u64], workers: usize) -> Vec<Range<u32>> {
    let most = (MOST_BUCKETS / workers as u64).clamp(16, 128);
    let parts = counts.iter().sum::<u64>().div_ceil(BUCKET).clamp(1, most);
    let shift = |range: Range<u32>| first + range.start..first + range.end;
    balance(counts, parts as usize).into_iter().map(shift).collect()
}

/// Gives events their final numbers, and distributes them among `buckets`, which cover all users
/// in order.
fn fill<X: Extra>(
    chunks: Chunks<X>,
    buckets: &[Range<u32>],
    users: &[u32],
    items: &[u32],
) -> Vec<Chunks<X>> {
    let bucket = |user: u32| buckets.partition_point(|it| it.end <= user) as u32;
    let users = Vec::from_iter(users.iter().map(|&user| (user, bucket(user))));
    let (mut full, mut open) =
        (vec![Chunks::new(); buckets.len()], vec![Vec::new(); buckets.len()]);
    let mut places = Vec::with_capacity(CHUNK);
    for chunk in chunks {
        // Looking all up first lets the scattered reads and writes overlap their cache misses.
        places.extend(chunk.iter().map(|it| (users[it.user as usize], items[it.item as usize])));
        for (((user, at), item), mut event) in places.drain(..).zip(chunk) {
            (event.user, event.item) = (user, item);
            let open = &mut open[at as usize];
            open.push(event);
            if open.len() == CHUNK {
                full[at as usize].push(std::mem::replace(open, Vec::with_capacity(CHUNK)));
            }
        }
    }
    full.iter_mut().zip(open).for_each(|(chunks, last)| chunks.push(last));
    full
}

impl<X: Extra> Grouped<X> {
    pub fn event_count(&self) -> usize {
        self.counts.iter().sum::<u64>() as usize
    }

    /// For each of so many `workers`, the sequence numbers of the events that it read of the pairs
    /// that have a delete.
    pub(super) fn events_of_deleted_pairs(&self, workers: usize) -> Vec<Vec<u64>> {
        let mut sequences = vec![Vec::new(); workers];
        for (_, by_reader) in &self.buckets {
            let deletes = by_reader.iter().flatten().flatten().filter(|it| it.strength.is_nan());
            let pairs = HashSet::from_iter(deletes.map(|it| (it.user, it.item)));
            for (sequences, chunks) in
                sequences.iter_mut().zip(by_reader).filter(|_| !pairs.is_empty())
            {
                let events =
                    chunks.iter().flatten().filter(|it| pairs.contains(&(it.user, it.item)));
                sequences.extend(events.map(Event::sequence));
            }
        }
        sequences
    }

    /// Visits each user's events, in the order of the users.
    pub fn for_each_user(self, mut visit: impl FnMut(&mut [Event<X>])) {
        let mut sorted = Vec::new();
        for (users, by_reader) in self.buckets {
            let mut end = 0;
            let start = |user: u32| {
                let count = self.counts[(user - self.first_user) as usize] as usize;
                end += count;
                end - count
            };
            let mut places = Vec::from_iter(users.clone().map(start));
            sorted.resize(end, Event::default());
            for event in by_reader.into_iter().flatten().flatten() {
                let place = &mut places[(event.user - users.start) as usize];
                sorted[*place] = event;
                *place += 1;
            }
            sorted.chunk_by_mut(|a, b| a.user == b.user).for_each(&mut visit);
        }
    }
}
