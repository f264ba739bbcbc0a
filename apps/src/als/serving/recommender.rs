//! What a server recommends from: a generation, and the speed layer's changes to it.

use std::sync::Arc;

use foldhash::HashMap;
use operators::als::FoldIn;
use operators::topn::{Items, SlotSet};

use crate::als::checkpoint::Checkpoint;
use crate::catalogue::TagIndex;
use crate::ids::stable_hash;
use crate::lists::{ItemLists, Ranking};

#[derive(Clone)]
pub(crate) struct Recommender {
    pub(super) checkpoint: Checkpoint,
    pub(super) search: Items,
    pub(super) has_known_items: bool,
    /// Uses the generation's item vectors, so that it does not change between builds.
    pub(super) fold_in: Arc<FoldIn>,
    /// The users whose vector was replaced or taken away.
    pub(super) user_vectors: HashMap<u32, Option<Box<[f32]>>>,
    /// By user, the items that became known or unknown.
    pub(super) known_changes: HashMap<u32, HashMap<u32, bool>>,
    pub(super) items_by_users: Ranking,
    pub(super) users_by_items: Ranking,
    pub(super) popularity: Ranking,
    pub(super) tags: TagIndex,
    /// The items with fewer users than `min_item_users`.
    pub(super) obscure: SlotSet,
    pub(super) min_item_users: usize,
}

impl Recommender {
    pub(super) fn lists(&self) -> ItemLists<'_> {
        let Self { checkpoint, search, tags, obscure, .. } = self;
        ItemLists { ids: &checkpoint.items.ids, search, tags, obscure }
    }

    pub(super) fn user(&self, id: &str) -> Option<(u32, &[f32])> {
        let row = self.checkpoint.users.ids.find(id)?;
        Some((row, self.user_vector(row)?))
    }

    pub(super) fn user_vector(&self, row: u32) -> Option<&[f32]> {
        self.user_vectors
            .get(&row)
            .map_or_else(|| self.checkpoint.users.vector(row), Option::as_deref)
    }

    pub(super) fn item(&self, id: &str) -> Option<(u32, &[f32])> {
        let row = self.checkpoint.items.ids.find(id)?;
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
            changes.into_iter().flatten().filter(|(_, is_known)| **is_known).map(|(item, _)| item),
        )
        .copied()
    }

    pub(super) fn set_known(&mut self, id: &str, items: &[String], is_known: bool) {
        let user = self.checkpoint.users.ids.find_or_add(id);
        for item_id in if self.has_known_items { items } else { &[] } {
            let item = self.checkpoint.item_row(&mut self.search, item_id);
            let was_known = self.known_changes.entry(user).or_default().insert(item, is_known);
            if was_known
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
            true => self.obscure.insert(self.search.slot(item)),
            false => self.obscure.remove(self.search.slot(item)),
        }
    }
}
