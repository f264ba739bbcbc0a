//! What a server recommends from: a generation, and the speed layer's changes to it.

use std::num::NonZeroU32;
use std::sync::Arc;

use engine::{ApiError, Request};
use foldhash::HashMap;
use operators::als::FoldIn;
use operators::topn::{Items, Slot, SlotSet};

use crate::als::checkpoint::Checkpoint;
use crate::catalogue::ItemIndex;
use crate::ids::{Ids, stable_hash};
use crate::lists::{Inventory, Ranking, rows_of};

#[derive(Clone)]
pub(crate) struct Recommender {
    pub(super) checkpoint: Checkpoint,
    pub(super) search: Items,
    pub(super) has_known_items: bool,
    /// Uses the generation's item vectors, so that it does not change between builds.
    pub(super) fold_in: Arc<FoldIn>,
    /// The users whose vector was replaced or taken away.
    pub(super) user_vectors: HashMap<u32, Option<Box<[f32]>>>,
    /// By user, the items that became known, each with the number of that change, or unknown.
    pub(super) known_changes: HashMap<u32, HashMap<u32, Option<NonZeroU32>>>,
    pub(super) last_change: NonZeroU32,
    pub(super) items_by_users: Ranking,
    pub(super) users_by_items: Ranking,
    pub(super) popularity: Ranking,
    pub(super) index: ItemIndex,
    /// The items with fewer users than `min_item_users`.
    pub(super) low_support: SlotSet,
    pub(super) min_item_users: usize,
}

/// When a user's last event with an item was. Updates carry no time, so they sort by arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LastEvent {
    Stored { time_ms: i64 },
    Live { change: NonZeroU32 },
}

/// History keeps an event's strength, not its name.
pub(super) fn no_event_names() -> ApiError {
    ApiError::bad_request(
        "excludeEvents needs the names of events, which als does not keep; `gemsbok recommend` does",
    )
}

impl Inventory for Recommender {
    fn item_ids(&self) -> &Ids {
        &self.checkpoint.items.ids
    }

    fn index(&self) -> &ItemIndex {
        &self.index
    }

    fn items_by_users(&self) -> &Ranking {
        &self.items_by_users
    }

    #[inline]
    fn slot(&self, row: u32) -> Slot {
        self.search.slot(row)
    }

    fn row(&self, slot: Slot) -> u32 {
        self.search.row(slot)
    }

    fn is_listed(&self, row: u32) -> bool {
        self.is_shown(row) && (self.search.vector(row).is_some() || self.index.has(self.slot(row)))
    }

    fn items_with_events(&self, _: &Request, _: &[&str], _: &[&str]) -> Result<Vec<u32>, ApiError> {
        Err(no_event_names())
    }
}

impl Recommender {
    pub(super) fn is_shown(&self, item: u32) -> bool {
        !self.index.is_hidden(self.slot(item))
    }

    pub(super) fn user_rows(&self, request: &Request, id: &str) -> Vec<u32> {
        rows_of(request, &self.checkpoint.users.ids, id)
    }

    /// The vector of the person with these rows. Until a build solves merged ids as one, it is their
    /// sum for implicit events, where a vector grows with them, and for ratings their mean.
    pub(super) fn person(&self, rows: &[u32]) -> Option<Vec<f32>> {
        let vectors =
            Vec::from_iter(rows.iter().filter_map(|&row| Some((row, self.user_vector(row)?))));
        let items = |row| self.users_by_items.get(row).unwrap_or(0.0).max(1.0);
        let all: f64 = vectors.iter().map(|&(row, _)| items(row)).sum();
        let is_implicit = self.checkpoint.recipe.objective.is_implicit();
        let weighted = vectors.iter().map(|&(row, vector)| {
            let weight = if is_implicit { 1.0 } else { (items(row) / all) as f32 };
            Vec::from_iter(vector.iter().map(|value| weight * value))
        });
        weighted.reduce(|sum, other| sum.iter().zip(other).map(|(a, b)| a + b).collect())
    }

    pub(super) fn all_users(&self) -> impl Iterator<Item = &str> {
        let ids = &self.checkpoint.users.ids;
        ids.all().filter(|&user| self.user_vector(user).is_some()).map(|user| ids.name(user))
    }

    pub(super) fn listed_items(&self) -> impl Iterator<Item = &str> {
        self.item_ids().all().filter(|&item| self.is_listed(item)).map(|item| self.item_id(item))
    }

    /// The row of an item, which is added if it is new.
    pub(super) fn item_row(&mut self, id: &str) -> u32 {
        let rows = self.search.rows();
        let row = self.checkpoint.item_row(&mut self.search, id);
        if row as usize == rows {
            self.items_by_users.set(row, 0.0, stable_hash(id) as u32);
        }
        row
    }

    pub(super) fn user_vector(&self, row: u32) -> Option<&[f32]> {
        self.user_vectors
            .get(&row)
            .map_or_else(|| self.checkpoint.users.vector(row), Option::as_deref)
    }

    pub(super) fn item(&self, id: &str) -> Option<(u32, &[f32])> {
        let row = self.item_ids().find(id).filter(|&row| !self.index.is_deleted(self.slot(row)))?;
        Some((row, self.search.vector(row)?))
    }

    pub(super) fn item_id(&self, row: u32) -> &str {
        self.checkpoint.items.ids.name(row)
    }

    pub(super) fn known(&self, user: u32) -> impl Iterator<Item = u32> {
        let changes = self.known_changes.get(&user);
        let stored =
            self.checkpoint.users.pairs.row(user).columns.iter().filter(|_| self.has_known_items);
        let kept =
            stored.filter(move |item| changes.is_none_or(|changes| !changes.contains_key(item)));
        kept.chain(
            changes
                .into_iter()
                .flatten()
                .filter(|(_, change)| change.is_some())
                .map(|(item, _)| item),
        )
        .copied()
    }

    pub(super) fn known_since(&self, user: u32) -> impl Iterator<Item = (u32, LastEvent)> {
        let (changes, times) = (self.known_changes.get(&user), self.checkpoint.times(user));
        let stored = self.checkpoint.users.pairs.row(user).columns;
        self.known(user).map(move |item| {
            let live = changes.and_then(|changes| *changes.get(&item)?);
            let time_ms = stored.binary_search(&item).map_or(0, |at| times[at]);
            (item, live.map_or(LastEvent::Stored { time_ms }, |change| LastEvent::Live { change }))
        })
    }

    pub(super) fn set_known(&mut self, id: &str, items: &[String], is_known: bool) {
        let user = self.checkpoint.users.ids.find_or_add(id);
        for item_id in if self.has_known_items { items } else { &[] } {
            let item = self.item_row(item_id);
            self.last_change = self.last_change.saturating_add(1);
            let change = is_known.then_some(self.last_change);
            let before = self.known_changes.entry(user).or_default().insert(item, change);
            if before
                .map(|change| change.is_some())
                .unwrap_or_else(|| self.checkpoint.users.pairs.row(user).strength(item).is_some())
                != is_known
            {
                for (ranking, row, id) in [
                    (&mut self.items_by_users, item, item_id.as_str()),
                    (&mut self.users_by_items, user, id),
                ] {
                    ranking.set(
                        row,
                        ranking.get(row).unwrap_or(0.0) + if is_known { 1.0 } else { -1.0 },
                        stable_hash(id) as u32,
                    );
                }
                self.check_support(item);
            }
        }
    }

    fn check_support(&mut self, item: u32) {
        let users = self.items_by_users.get(item).unwrap_or(0.0) as usize;
        match self.min_item_users > 1 && users < self.min_item_users {
            true => self.low_support.insert(self.search.slot(item)),
            false => self.low_support.remove(self.search.slot(item)),
        }
    }
}
