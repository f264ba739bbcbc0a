//! Brings each user's events together on one worker, with numbers instead of ids.

use std::ops::Range;

use engine::AppError;
use operators::als::balance;
use operators::team::Team;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ids::{Interner, Key, Numbering};

/// Events are held in chunks of this many, so that each step reuses the memory that the last frees.
const CHUNK: usize = 1 << 11;
/// About this many events are sorted at a time, within the cache.
const BUCKET: u64 = 1 << 15;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Event<X = ()> {
    pub user: u32,
    pub item: u32,
    /// NaN deletes the pair.
    pub strength: f32,
    pub sequence: u32,
    /// The time, doubled, plus 1 for an event that the app marks.
    pub stamp: i64,
    /// Whatever else the app keeps.
    pub extra: X,
}

/// What an event's `extra` must be.
pub(crate) trait Extra:
    Copy + Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<X: Copy + Default + Serialize + DeserializeOwned + Send + Sync + 'static> Extra for X {}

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
    pub users: Range<u32>,
    /// The events of every user, whoever holds them.
    counts: Vec<u64>,
    /// Consecutive ranges of users, each with its events in any order.
    buckets: Vec<(Range<u32>, Chunks<X>)>,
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
        last_sequence: u64,
    ) -> Result<(Numbering, Numbering, Grouped<X>), AppError> {
        if team.all_reduce(last_sequence, |all, own| *all = own.max(*all)) > u32::MAX.into() {
            return Err(AppError::new(
                "history has more than 2^32 events; set oryx.batch.storage.max-age-data-hours",
            ));
        }
        self.close_chunk();
        let (users, items) = (self.users.number(team), self.items.number(team));
        let mut counts = vec![0; users.count];
        for event in self.chunks.iter_mut().flatten() {
            (event.user, event.item) =
                (users.numbers[event.user as usize], items.numbers[event.item as usize]);
        }
        self.chunks.iter().flatten().for_each(|event| counts[event.user as usize] += 1);
        let counts = team.all_sum(counts);

        let shares = balance(&counts, team.peers());
        let cuts = Vec::from_iter(shares.iter().map(|share| cut(share.clone(), &counts)));
        let mut filled = fill(self.chunks, &cuts.concat()).into_iter();
        let pieces = cuts.iter().map(|ranges| Vec::from_iter(filled.by_ref().take(ranges.len())));
        let mut buckets =
            Vec::from_iter(cuts[team.index()].iter().map(|users| (users.clone(), Chunks::new())));
        for piece in team.exchange(pieces.collect()) {
            buckets.iter_mut().zip(piece).for_each(|((_, chunks), more)| chunks.extend(more));
        }
        Ok((users, items, Grouped { users: shares[team.index()].clone(), counts, buckets }))
    }
}

/// Cuts a range of users into buckets. There are few enough for each to have an open chunk.
fn cut(users: Range<u32>, counts: &[u64]) -> Vec<Range<u32>> {
    let counts = &counts[users.start as usize..users.end as usize];
    let parts = counts.iter().sum::<u64>().div_ceil(BUCKET).clamp(1, 128);
    let shift = |range: Range<u32>| users.start + range.start..users.start + range.end;
    balance(counts, parts as usize).into_iter().map(shift).collect()
}

/// Distributes events among `buckets`, which cover all users in order.
fn fill<X: Extra>(chunks: Chunks<X>, buckets: &[Range<u32>]) -> Vec<Chunks<X>> {
    let bucket_of = Vec::from_iter(
        (0_u32..).zip(buckets).flat_map(|(at, users)| users.clone().map(move |_| at)),
    );
    let (mut full, mut open) =
        (vec![Chunks::new(); buckets.len()], vec![Vec::new(); buckets.len()]);
    let mut places = Vec::with_capacity(CHUNK);
    for chunk in chunks {
        // Computing all offsets first lets the scattered writes overlap their cache misses.
        places.extend(chunk.iter().map(|event| bucket_of[event.user as usize] as usize));
        for (at, event) in places.drain(..).zip(chunk) {
            open[at].push(event);
            if open[at].len() == CHUNK {
                full[at].push(std::mem::replace(&mut open[at], Vec::with_capacity(CHUNK)));
            }
        }
    }
    full.iter_mut().zip(open).for_each(|(chunks, last)| chunks.push(last));
    full
}

impl<X: Extra> Grouped<X> {
    pub fn event_count(&self) -> usize {
        self.users.clone().map(|user| self.counts[user as usize] as usize).sum()
    }

    /// Visits each user's events, in the order of the users.
    pub fn for_each_user(self, mut visit: impl FnMut(&mut [Event<X>])) {
        let mut sorted = Vec::new();
        for (users, chunks) in self.buckets {
            let mut end = 0;
            let start = |user: u32| {
                end += self.counts[user as usize] as usize;
                end - self.counts[user as usize] as usize
            };
            let mut places = Vec::from_iter(users.clone().map(start));
            sorted.resize(end, Event::default());
            for event in chunks.into_iter().flatten() {
                let place = &mut places[(event.user - users.start) as usize];
                sorted[*place] = event;
                *place += 1;
            }
            sorted.chunk_by_mut(|a, b| a.user == b.user).for_each(&mut visit);
        }
    }
}
