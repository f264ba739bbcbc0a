//! Each user's events: those of a generation, and the changes since.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
use operators::team::Team;

use crate::array::{Array, Rows, RowsBuilder, Visit};
use crate::dataflow::{gather_rows, share};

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
    pub fn attitude(&self) -> Attitude {
        match self.weight {
            weight if weight > 0.0 => Attitude::Likes,
            weight if weight < 0.0 => Attitude::Dislikes,
            _ => Attitude::Neutral,
        }
    }

    pub(crate) fn is_liked(&self) -> bool {
        self.weight > 0.0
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

/// All users' events, by time and then by place in the input. Clones share the stored ones.
#[derive(Clone, Default)]
pub struct Histories {
    events: Rows<Event>,
    /// Each user's distinct items, in order.
    pairs: Rows<Pair>,
    /// If later events are held out, how many of each user's count.
    kept: Option<Array<u32>>,
    changes: HashMap<u32, Changes>,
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

    /// Joins the workers' consecutive users. A collective.
    pub fn gather(team: &mut Team, own: RowsBuilder<Event>) -> Self {
        let events = gather_rows(team, "Histories", || own);
        Self { events, ..Self::default() }.with_pairs(team)
    }

    /// Only the first `kept` stored events of each user. A collective.
    pub(crate) fn truncated(&self, team: &mut Team, kept: Array<u32>) -> Self {
        Self { kept: Some(kept), ..self.clone() }.with_pairs(team)
    }

    fn with_pairs(self, team: &mut Team) -> Self {
        let (histories, users) = (self.clone(), share(team, self.stored_users()));
        let pairs = gather_rows(team, "Pairs", move || {
            let (mut rows, mut pairs) = (RowsBuilder::default(), Vec::new());
            for user in users {
                let pair = |event: &Event| Pair(event.item << 2 | event.attitude() as u32);
                pairs.clear();
                pairs.extend(histories.stored(user).iter().map(pair));
                pairs.sort_unstable();
                rows.push(pairs.chunk_by(|a, b| a.item() == b.item()).map(|it| it[it.len() - 1]));
            }
            rows
        });
        Self { pairs, ..self }
    }

    /// Shows each stored array by name, to store it or to put a stored one in its place.
    pub fn visit(&mut self, visit: Visit) {
        self.events.visit("named_events", visit);
        self.pairs.visit("pairs", visit);
    }

    /// The number of users in the generation.
    pub fn stored_users(&self) -> usize {
        self.events.len()
    }

    /// A user's events in the generation, whatever has changed since.
    #[inline]
    pub fn stored(&self, user: u32) -> &[Event] {
        let events = self.events.row(user);
        let kept = self.kept.as_ref().and_then(|kept| kept.get(user as usize));
        kept.map_or(events, |&kept| &events[..kept as usize])
    }

    /// The number of a user's items in the generation.
    pub fn stored_items(&self, user: u32) -> usize {
        self.pairs.row(user).len()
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
        if is_erased { &[] } else { self.pairs.row(user) }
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
