//! Each user's events: those of a generation, and the changes since.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
use operators::team::Team;

use crate::array::{Rows, RowsBuilder};
use crate::dataflow::run;
use crate::user_rows::UserRows;

/// Stands for the item of an event that is not liked.
pub(crate) const NOT_LIKED: u32 = u32::MAX;

/// What a user did with an item.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Event {
    /// Milliseconds since 1970.
    pub time_ms: i64,
    /// Which item.
    pub item: u32,
    /// About 1 for a view. Below 0 it is a dislike.
    pub weight: f32,
    /// The same for a user's events in one basket; 0 if it is in none.
    pub basket: u32,
    /// A hash of what the event is called, such as `buy`; 0 if it has only a strength.
    pub name: u32,
}

impl Event {
    /// The weight of a strength. The logarithm keeps a quantity of 1,000 from drowning the rest.
    pub fn weight_of(strength: f32) -> f32 {
        (1.0 + strength.abs()).log2().min(4.0).copysign(strength)
    }

    /// What this event alone says of its item.
    pub(crate) fn attitude(&self) -> Attitude {
        match self.weight {
            weight if weight > 0.0 => Attitude::Likes,
            weight if weight < 0.0 => Attitude::Dislikes,
            _ => Attitude::Neutral,
        }
    }

    pub(crate) fn is_liked(&self) -> bool {
        self.weight > 0.0
    }

    pub(crate) fn liked_item(&self) -> u32 {
        if self.is_liked() { self.item } else { NOT_LIKED }
    }
}

/// What a user thinks of an item: the greatest of the pair's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attitude {
    /// All events have a strength of 0.
    Neutral,
    /// Some are positive, and none is negative.
    Likes,
    /// Some are negative.
    Dislikes,
}

impl Attitude {
    /// What it adds to the item's count of users.
    pub fn vote(self) -> i32 {
        [0, 1, -1][self as usize]
    }
}

/// An item and, in the lowest two bits, an attitude.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
struct Pair(u32);

impl Pair {
    fn item(self) -> u32 {
        self.0 >> 2
    }

    fn attitude(self) -> Attitude {
        [Attitude::Neutral, Attitude::Likes, Attitude::Dislikes][(self.0 & 3).min(2) as usize]
    }
}

/// The events of one process's users, by time and then by place in the input. Clones share the
/// stored ones.
#[derive(Clone, Default)]
pub struct Histories {
    /// By worker.
    events: Arc<[UserRows]>,
    /// Each user's distinct items, in order.
    pairs: Arc<[UserRows]>,
    /// Which of those parts is this worker's.
    own: usize,
    /// The first user of each process, and then the number of users.
    starts: Arc<[u32]>,
    process: usize,
    /// If later events are held out, how many of each user's count.
    kept: Option<Arc<[u32]>>,
    changes: HashMap<u32, Changes>,
}

/// The items around some events of other processes' users.
#[derive(Clone, Default)]
pub(crate) struct Borrowed {
    /// Users and places, in order.
    pub keys: Arc<[(u32, u32)]>,
    pub items: Rows<u32>,
}

#[derive(Clone, Default)]
struct Changes {
    /// By time, and then by the order in which they came.
    added: BTreeMap<(i64, u32), Event>,
    additions: u32,
    /// The pairs that changed; `None` for one that has no event left.
    pairs: HashMap<u32, Option<Attitude>>,
    /// The items whose stored events are deleted.
    deleted: HashSet<u32>,
    is_erased: bool,
}

impl Histories {
    /// The most items that can be numbered.
    pub const MAX_ITEMS: usize = 1 << 30;

    /// What a generation calls its two kinds of rows.
    pub const STORED: [&str; 2] = ["named_events", "pairs"];

    /// Numbers the workers' consecutive users, and shares them within each process. A collective.
    pub fn new(team: &mut Team, own: RowsBuilder<Event>) -> Self {
        let (users, workers) = (team.ranges(own.lengths.len()), team.process_workers());
        let starts = users.iter().step_by(workers.len()).map(|it| it.start);
        let starts = starts.chain([users[team.peers() - 1].end]).map(|it| it as u32).collect();
        let events = UserRows::of(users[team.index()].start as u32, own);
        let (events, own) = (team.all_gather_in_process(events).into(), team.index_in_process());
        Self { events, own, starts, process: team.process(), ..Self::default() }.with_pairs(team)
    }

    /// The [stored](Self::STORED) rows of one process. `starts` has the first user of each
    /// process, and then the number of users.
    pub fn open([events, pairs]: [UserRows; 2], starts: &[usize]) -> Self {
        let starts: Arc<[u32]> = starts.iter().map(|&it| it as u32).collect();
        let process =
            starts.windows(2).position(|it| events.users() == (it[0]..it[1])).unwrap_or(0);
        Self { events: [events].into(), pairs: [pairs].into(), starts, process, ..Self::default() }
    }

    /// This worker's rows, to be [stored](Self::STORED).
    pub fn own_rows(&self) -> [UserRows; 2] {
        [&self.events, &self.pairs].map(|parts| parts[self.own].clone())
    }

    /// Only the first `kept` stored events of each user. A collective.
    pub(crate) fn truncated(&self, team: &mut Team, kept: Arc<[u32]>) -> Self {
        Self { kept: Some(kept), ..self.clone() }.with_pairs(team)
    }

    fn with_pairs(self, team: &mut Team) -> Self {
        let histories = self.clone();
        let pairs = run(team, "Pairs", move || {
            let (mut rows, mut pairs) = (RowsBuilder::default(), Vec::new());
            for user in histories.own_users() {
                let pair = |event: &Event| Pair(event.item << 2 | event.attitude() as u32);
                pairs.clear();
                pairs.extend(histories.stored(user).iter().map(pair));
                pairs.sort_unstable();
                rows.push(pairs.chunk_by(|a, b| a.item() == b.item()).map(|it| it[it.len() - 1]));
            }
            UserRows::of(histories.own_users().start, rows)
        });
        Self { pairs: team.all_gather_in_process(pairs).into(), ..self }
    }

    /// The number of users in the generation, over all processes.
    pub fn stored_users(&self) -> usize {
        self.starts.last().map_or(0, |&users| users as usize)
    }

    /// The users of this process.
    #[inline]
    pub(crate) fn users(&self) -> Range<u32> {
        self.starts[self.process]..self.starts[self.process + 1]
    }

    /// The users of this worker.
    pub fn own_users(&self) -> Range<u32> {
        self.events[self.own].users()
    }

    /// Whether other processes have some of the users.
    pub(crate) fn is_divided(&self) -> bool {
        self.starts.len() > 2
    }

    pub(crate) fn process_of(&self, user: u32) -> usize {
        self.starts.partition_point(|&start| start <= user) - 1
    }

    /// A user's events in the generation, whatever has changed since.
    #[inline]
    pub fn stored(&self, user: u32) -> &[Event] {
        let events = UserRows::find(&self.events, user);
        let at = || user.wrapping_sub(self.users().start) as usize;
        let kept = self.kept.as_ref().and_then(|kept| kept.get(at()));
        kept.map_or(events, |&kept| &events[..kept as usize])
    }

    /// The number of a user's items in the generation.
    pub fn stored_items(&self, user: u32) -> usize {
        UserRows::find::<Pair>(&self.pairs, user).len()
    }

    /// Whether a stored event of a user still counts.
    pub(crate) fn survives(&self, user: u32) -> impl Fn(&Event) -> bool + Copy {
        let changes = self.changes.get(&user).filter(|it| it.is_erased || !it.deleted.is_empty());
        move |&Event { item, .. }| {
            changes.is_none_or(|it| !it.is_erased && !it.deleted.contains(&item))
        }
    }

    /// A user's `most` latest events, oldest first. Only the last `most_stored` of the generation's
    /// are looked at.
    pub fn latest(&self, user: u32, most: usize, most_stored: usize) -> Vec<Event> {
        let (stored, survives) = (self.stored(user), self.survives(user));
        let stored = stored.iter().rev().take(most_stored).filter(|event| survives(event));
        let added = self.changes.get(&user).into_iter().flat_map(|it| it.added.values().rev());
        let (mut stored, mut added) = (stored.peekable(), added.peekable());
        let next = || {
            let is_later = |it: &&Event| stored.peek().is_none_or(|old| it.time_ms >= old.time_ms);
            added.next_if(is_later).or_else(|| stored.next()).copied()
        };
        let mut events = Vec::from_iter(std::iter::from_fn(next).take(most));
        events.reverse();
        events
    }

    /// All of a user's events, in no fixed order.
    pub fn all(&self, user: u32) -> impl Iterator<Item = &Event> {
        let (added, survives) = (self.changes.get(&user).map(|it| &it.added), self.survives(user));
        let stored = self.stored(user).iter().filter(move |event| survives(event));
        stored.chain(added.into_iter().flat_map(BTreeMap::values))
    }

    /// What a user thinks of an item; `None` if they have not met.
    pub fn attitudes(&self, user: u32) -> impl Fn(u32) -> Option<Attitude> {
        let (changes, stored) = (self.changes.get(&user), self.stored_pairs(user));
        move |item| match changes.and_then(|it| it.pairs.get(&item)) {
            Some(&changed) => changed,
            None => {
                let place = stored.binary_search_by_key(&item, |pair| pair.item()).ok()?;
                Some(stored[place].attitude())
            }
        }
    }

    /// All items that a user has met, in no fixed order.
    pub fn known(&self, user: u32) -> impl Iterator<Item = (u32, Attitude)> {
        let changed = self.changes.get(&user).map(|it| &it.pairs);
        let stored = self.stored_pairs(user).iter().map(|pair| (pair.item(), pair.attitude()));
        stored
            .filter(move |(item, _)| changed.is_none_or(|changed| !changed.contains_key(item)))
            .chain(changed.into_iter().flatten().filter_map(|(&item, &now)| Some((item, now?))))
    }

    fn stored_pairs(&self, user: u32) -> &[Pair] {
        let is_erased = self.changes.get(&user).is_some_and(|it| it.is_erased);
        if is_erased { &[] } else { UserRows::find(&self.pairs, user) }
    }

    /// How many events were added to a user, deleted ones included.
    pub fn additions(&self, user: u32) -> usize {
        self.changes.get(&user).map_or(0, |it| it.additions as usize)
    }

    /// Adds an event, after those of the same time.
    pub fn add(&mut self, user: u32, event: Event) {
        let attitude = self.attitudes(user)(event.item).max(Some(event.attitude()));
        let changes = self.changes.entry(user).or_default();
        changes.added.insert((event.time_ms, changes.additions), event);
        changes.additions = changes.additions.saturating_add(1);
        changes.pairs.insert(event.item, attitude);
    }

    /// Deletes a pair's events.
    pub fn delete(&mut self, user: u32, item: u32) {
        if self.attitudes(user)(item).is_some() {
            let changes = self.changes.entry(user).or_default();
            changes.added.retain(|_, event| event.item != item);
            changes.deleted.insert(item);
            changes.pairs.insert(item, None);
        }
    }

    /// Deletes all of a user's events.
    pub fn erase(&mut self, user: u32) {
        self.changes.insert(user, Changes { is_erased: true, ..Changes::default() });
    }
}
