//! From events to pairs: each worker ends up with all the pairs of a range of users.

use engine::{AppError, Build, Events};
use operators::als::{Rows, balance};
use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::Als;
use super::settings::Weighing;
use crate::ids::{Interner, Key, Numbering};

/// Events are held in chunks of this many, so that each step reuses the memory that the last frees.
const CHUNK: usize = 1 << 14;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Event {
    user: u32,
    item: u32,
    /// NaN deletes the pair.
    strength: f32,
    sequence: u32,
    /// The time, doubled, plus 1 for a test event.
    stamp: i64,
}

/// Gathers one worker's events, with its own numbers for their users and items.
#[derive(Default)]
struct Collector {
    users: Interner,
    items: Interner,
    chunks: Vec<Vec<Event>>,
    /// The events of the next chunk, and the ids that they still lack numbers for.
    open: Vec<Event>,
    keys: Vec<(Key, Key)>,
}

impl Collector {
    #[inline]
    fn push(&mut self, user: &str, item: &str, event: Event) {
        self.keys.push((self.users.key(user), self.items.key(item)));
        self.open.push(event);
        if self.open.len() == CHUNK {
            self.close_chunk();
        }
    }

    fn close_chunk(&mut self) {
        for (event, (user, item)) in self.open.iter_mut().zip(self.keys.drain(..)) {
            (event.user, event.item) = (self.users.resolve(user), self.items.resolve(item));
        }
        self.chunks.push(std::mem::replace(&mut self.open, Vec::with_capacity(CHUNK)));
    }
}

/// One worker's users.
pub(super) struct Pairs {
    pub users: Numbering,
    pub items: Numbering,
    pub all: Rows,
    /// The time of each pair's last event.
    pub times: Vec<i64>,
    /// Without the test events, if there are any to be had.
    pub training: Option<Rows>,
    /// For every item, the binary logarithm of its summed [`Weighing::recency`].
    pub popularity: Vec<f64>,
}

impl Pairs {
    /// A collective.
    pub fn load(
        team: &mut Team,
        build: &Build,
        events: Events<Als>,
        weighing: Weighing,
    ) -> Result<Self, AppError> {
        let mut own = Collector::default();
        let (mut last_sequence, mut newest_ms) = (0, i64::MIN);
        events.for_each(team, |event| {
            let record = &event.record;
            (last_sequence, newest_ms) = (event.sequence, newest_ms.max(record.time_ms));
            let is_test = build.holds_out(&event) && record.strength.is_some();
            let unnumbered = Event {
                strength: record.strength.unwrap_or(f32::NAN),
                sequence: event.sequence as u32,
                stamp: record.time_ms * 2 + i64::from(is_test),
                ..Event::default()
            };
            own.push(&record.user, &record.item, unnumbered);
        })?;
        own.close_chunk();
        let (last_sequence, newest_ms) = team.all_reduce((last_sequence, newest_ms), |all, own| {
            *all = (all.0.max(own.0), all.1.max(own.1))
        });
        if last_sequence > u32::MAX.into() {
            return Err(AppError::new(
                "history has more than 2^32 events; set oryx.batch.storage.max-age-data-hours",
            ));
        }
        let (users, items) = (own.users.number(team), own.items.number(team));
        let mut counts = vec![0; users.count];
        for chunk in &mut own.chunks {
            for event in chunk.iter_mut() {
                (event.user, event.item) =
                    (users.numbers[event.user as usize], items.numbers[event.item as usize]);
            }
            chunk.iter().for_each(|event| counts[event.user as usize] += 1);
        }
        let counts = team.all_reduce(counts, |all: &mut Vec<u64>, own| {
            all.iter_mut().zip(own).for_each(|(all, own)| *all += own)
        });
        let shares = balance(&counts, team.peers());
        let share = shares[team.index()].clone();
        let pieces = team.exchange(by_owner(own.chunks, &shares));
        let mut events =
            by_user(pieces, share.start, &counts[share.start as usize..share.end as usize]);

        // Popularity is summed relative to the newest event, which keeps it within a float's range.
        let newest_ms = newest_ms.min(build.clock_ms);
        let mut popularity = vec![0.0; items.count];
        let (mut all, mut times) =
            (Rows::starting_at(share.start, events.len()), Vec::with_capacity(events.len()));
        let mut training =
            (build.test_fraction > 0.0).then(|| Rows::starting_at(share.start, events.len()));
        for of_user in events.chunk_by_mut(|a, b| a.user == b.user) {
            of_user.sort_unstable_by_key(|event| (event.item, event.stamp >> 1, event.sequence));
            for of_pair in of_user.chunk_by(|a, b| a.item == b.item) {
                let Event { user, item, stamp, .. } = of_pair[of_pair.len() - 1];
                let alive =
                    of_pair.rsplit(|event| event.strength.is_nan()).next().unwrap_or_default();
                let add =
                    |sum, event: &Event| weighing.add(sum, Some(event.strength), event.stamp >> 1);
                let Some(strength) = alive.iter().fold(None, add) else { continue };
                all.push(user, item, strength);
                times.push(stamp >> 1);
                for event in alive.iter().filter(|event| event.strength > 0.0) {
                    popularity[item as usize] +=
                        weighing.recency(((event.stamp >> 1) - newest_ms).min(0)).exp2();
                }
                if let Some(training) = &mut training
                    && let Some(strength) =
                        alive.iter().filter(|event| event.stamp & 1 == 0).fold(None, add)
                {
                    training.push(user, item, strength);
                }
            }
        }
        std::iter::once(&mut all).chain(&mut training).for_each(|rows| rows.extend_to(share.end));
        let mut popularity = team.all_reduce(popularity, |all: &mut Vec<f64>, own| {
            all.iter_mut().zip(own).for_each(|(all, own)| *all += own)
        });
        popularity.iter_mut().for_each(|sum| *sum = sum.log2() + weighing.recency(newest_ms));
        Ok(Self { users, items, all, times, training, popularity })
    }
}

/// For each worker, chunks of the events of its users.
fn by_owner(chunks: Vec<Vec<Event>>, shares: &[std::ops::Range<u32>]) -> Vec<Vec<Vec<Event>>> {
    let mut pieces: Vec<Vec<Vec<Event>>> = vec![Vec::new(); shares.len()];
    let mut open = vec![Vec::new(); shares.len()];
    for chunk in chunks {
        for event in chunk {
            let owner = shares.partition_point(|share| share.end <= event.user);
            open[owner].push(event);
            if open[owner].len() == CHUNK {
                pieces[owner].push(std::mem::replace(&mut open[owner], Vec::with_capacity(CHUNK)));
            }
        }
    }
    pieces.iter_mut().zip(open).for_each(|(piece, last)| piece.push(last));
    pieces
}

/// A counting sort. `counts` has the events of each user from `first` on.
fn by_user(pieces: Vec<Vec<Vec<Event>>>, first: u32, counts: &[u64]) -> Vec<Event> {
    let mut end = 0;
    let mut places: Vec<usize> = counts
        .iter()
        .map(|&count| {
            end += count as usize;
            end - count as usize
        })
        .collect();
    let mut sorted = vec![Event::default(); end];
    let mut found = Vec::with_capacity(CHUNK);
    for chunk in pieces.into_iter().flatten() {
        // With all places known first, the scattered writes do not wait for each other.
        found.extend(chunk.iter().map(|event| {
            let place = &mut places[(event.user - first) as usize];
            std::mem::replace(place, *place + 1)
        }));
        found.drain(..).zip(chunk).for_each(|(place, event)| sorted[place] = event);
    }
    sorted
}
