//! What a server recommends from: the model, with the names of its users and items.

use engine::{ApiError, Request};
use foldhash::{HashMap, HashSet};
use operators::topn::Slot;
use recommender::{Attitude, Count, CountKind, Event, Model};

use crate::catalogue::{Catalogue, ItemIndex, Meta};
use crate::events::Id;
use crate::ids::{Ids, stable_hash};
use crate::lists::{Inventory, Ranking, rows_of};
use crate::recommend::checkpoint::Checkpoint;
use crate::recommend::messages::{Change, CountKey};
use crate::recommend::record::name_hash;

#[derive(Clone, Copy, Default, PartialEq)]
enum Listing {
    /// The catalogue lacks it, so it is listed only while somebody likes it.
    #[default]
    Absent,
    Shown,
    Hidden,
}

#[derive(Clone)]
pub(crate) struct Recommender {
    pub(super) model: Model,
    pub(super) users: Ids,
    pub(super) items: Ids,
    /// By item.
    listings: Vec<Listing>,
    /// An item's slot is its number.
    index: ItemIndex,
    /// The hashes of the names that events have had.
    event_names: HashSet<u32>,
    /// The items that came after the build, by their keys.
    later_items: HashMap<u64, u32>,
    /// What each count has gained since the build.
    counts: HashMap<CountKey, i64>,
    /// Counts wait for the end of their frame, which names any new items of theirs.
    waiting: Vec<(CountKey, i64)>,
    /// The users who like each item, less those who dislike it.
    pub(super) items_by_users: Ranking,
    pub(super) users_by_items: Ranking,
}

impl Inventory for Recommender {
    fn item_ids(&self) -> &Ids {
        &self.items
    }

    fn index(&self) -> &ItemIndex {
        &self.index
    }

    fn items_by_users(&self) -> &Ranking {
        &self.items_by_users
    }

    fn slot(&self, item: u32) -> Slot {
        item.into()
    }

    fn row(&self, slot: Slot) -> u32 {
        slot.into()
    }

    #[inline]
    fn is_listed(&self, item: u32) -> bool {
        match self.listings[item as usize] {
            Listing::Absent => self.model.is_liked(item),
            listing => listing == Listing::Shown,
        }
    }

    fn items_with_events(
        &self,
        request: &Request,
        users: &[&str],
        names: &[&str],
    ) -> Result<Vec<u32>, ApiError> {
        let hash = |name: &&str| {
            let hash = Some(name_hash(name))
                .filter(|&hash| hash != 0)
                .ok_or_else(|| no_event_name(name))?;
            if !self.event_names.contains(&hash) {
                request.warn(format_args!(
                    "excludeEvents leaves nothing out, as no event is called {name:?}"
                ));
            }
            Ok(hash)
        };
        let hashes = names.iter().map(hash).collect::<Result<Vec<_>, ApiError>>()?;
        let users = users.iter().flat_map(|id| self.person(request, id));
        let events = users.flat_map(|user| self.model.histories.all(user));
        let items = events.filter(|event| hashes.contains(&{ event.name })).map(|event| event.item);
        Ok(HashSet::from_iter(items).into_iter().collect())
    }
}

pub(super) fn no_event_name(text: &str) -> ApiError {
    ApiError::bad_request(format_args!(
        "excludeEvents must be an event's name, such as buy, not {text:?}"
    ))
}

impl Recommender {
    pub(super) fn new(checkpoint: Checkpoint) -> Self {
        let model = checkpoint.model();
        let Checkpoint { users, items, histories, sources, event_names, .. } = checkpoint;
        Self {
            listings: vec![Listing::Absent; model.items()],
            index: ItemIndex::default(),
            event_names: event_names.iter().copied().collect(),
            later_items: HashMap::default(),
            counts: HashMap::default(),
            waiting: Vec::new(),
            items_by_users: Ranking::new(model.items(), move |item| sources.users_of(item).into()),
            users_by_items: Ranking::new(histories.stored_users(), move |user| {
                histories.stored_items(user) as f64
            }),
            model,
            users,
            items,
        }
    }

    /// The numbers of those of a person's ids that have an event.
    pub(super) fn person(&self, request: &Request, id: &str) -> Vec<u32> {
        let mut users = rows_of(request, &self.users, id);
        users.retain(|&user| self.users_by_items.get(user) > Some(0.0));
        users
    }

    /// The number of an item that is liked or in the catalogue, hidden or not.
    pub(super) fn item(&self, id: &str) -> Option<u32> {
        let is_known = |&item: &u32| self.is_hidden(item) || self.is_listed(item);
        self.items.find(id).filter(is_known).filter(|&item| !self.index.is_deleted(item.into()))
    }

    pub(super) fn is_hidden(&self, item: u32) -> bool {
        self.listings[item as usize] == Listing::Hidden
    }

    pub(super) fn all_users(&self) -> impl Iterator<Item = &str> {
        let users = self.users.all().filter(|&user| self.users_by_items.get(user) > Some(0.0));
        users.map(|user| self.users.name(user))
    }

    pub(super) fn all_items(&self) -> impl Iterator<Item = &str> {
        self.items.all().filter(|&item| self.is_listed(item)).map(|item| self.items.name(item))
    }

    fn item_row(&mut self, id: &str) -> u32 {
        let item = self.items.find_or_add(id);
        if item as usize == self.listings.len() {
            self.listings.push(Listing::Absent);
            self.later_items.insert(Id::of_row(&self.items, item).key(), item);
            self.model.add_item(stable_hash(id));
            self.items_by_users.set(item, 0.0, stable_hash(id) as u32);
        }
        item
    }

    /// Whether anybody likes or dislikes the item.
    fn has_events(&self, item: u32) -> bool {
        self.model.is_liked(item) || self.items_by_users.get(item).is_some_and(|users| users != 0.0)
    }

    pub(super) fn apply_catalogue(&mut self, catalogue: &Catalogue, changed: Option<&[String]>) {
        let entry = |(id, meta)| {
            let item = self.describe(id, meta);
            (item.into(), meta, self.has_events(item))
        };
        let items = catalogue.changed_items(changed).map(entry).collect();
        self.index.update(catalogue, items);
    }

    fn describe(&mut self, id: &str, meta: Option<&Meta>) -> u32 {
        let (item, none) = (self.item_row(id), Meta::default());
        self.listings[item as usize] = match meta {
            None => Listing::Absent,
            Some(meta) if meta.hidden => Listing::Hidden,
            Some(_) => Listing::Shown,
        };
        let Meta { tags, title, .. } = meta.unwrap_or(&none);
        let tags = Vec::from_iter(tags.iter().map(|tag| &**tag));
        self.model.describe(item, &tags, title.as_deref().unwrap_or_default());
        item
    }

    pub(super) fn change_history(&mut self, id: &str, changes: Vec<Change<String>>) {
        let user = self.users.find_or_add(id);
        for change in changes {
            let items = match &change {
                Change::Add { item, .. } | Change::Delete { item } => vec![self.item_row(item)],
                Change::Erase => self.model.histories.known(user).map(|it| it.0).collect(),
            };
            let histories = &mut self.model.histories;
            let before = Vec::from_iter(items.iter().copied().map(histories.attitudes(user)));
            match change {
                Change::Add { time_ms, weight, basket, name, .. } => {
                    self.event_names.insert(name);
                    histories.add(user, Event { time_ms, item: items[0], weight, basket, name });
                    self.model.advance(time_ms);
                }
                Change::Delete { .. } => histories.delete(user, items[0]),
                Change::Erase => histories.erase(user),
            }
            items
                .into_iter()
                .zip(before)
                .for_each(|(item, before)| self.recount(user, item, before));
        }
    }

    /// Brings the counts of users and of items up to date with a pair's attitude.
    fn recount(&mut self, user: u32, item: u32, before: Option<Attitude>) {
        let now = self.model.histories.attitudes(user)(item);
        let votes = now.map_or(0, Attitude::vote) - before.map_or(0, Attitude::vote);
        let met = i32::from(now.is_some()) - i32::from(before.is_some());
        for (ranking, ids, row, gain) in [
            (&mut self.items_by_users, &self.items, item, votes),
            (&mut self.users_by_items, &self.users, user, met),
        ] {
            if gain != 0 {
                let count = ranking.get(row).unwrap_or(0.0) + f64::from(gain);
                ranking.set(row, count, stable_hash(ids.name(row)) as u32);
            }
        }
        self.index.set_learnt(item.into(), self.has_events(item));
    }

    pub(super) fn set_counts(&mut self, counts: Vec<(CountKey, i64)>) {
        self.waiting.extend(counts);
    }

    pub(super) fn apply_counts(&mut self) {
        for (key @ (kind, item, other), count) in std::mem::take(&mut self.waiting) {
            let row = |key: u64| match u32::try_from(key) {
                Ok(row) => (row < self.items.stored()).then_some(row),
                Err(_) => self.later_items.get(&key).copied(),
            };
            let other = match kind {
                CountKind::Follows | CountKind::Together => {
                    row(other.cast_unsigned()).map(i64::from)
                }
                CountKind::Liked | CountKind::Disliked => Some(other),
            };
            let Some((item, other)) = row(item).zip(other) else {
                tracing::warn!("skipped an update: it counts an item that no event has named");
                continue;
            };
            let gain = count - self.counts.insert(key, count).unwrap_or(0);
            self.model.add_count(Count { kind, item, other }, gain);
            self.index.set_learnt(item.into(), self.has_events(item));
        }
    }
}
