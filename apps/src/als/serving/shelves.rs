//! The catalogue turned round for searching: the items of each tag, and the hidden ones.

use std::sync::Arc;

use foldhash::HashMap;
use operators::topn::{Mask, Slot, SlotSet};

use super::catalogue::{Meta, Tag};

/// Conditions on an item's tags. An empty list asks for nothing.
#[derive(Debug, Default)]
pub(super) struct TagFilter<'a> {
    pub all: Vec<&'a str>,
    pub any: Vec<&'a str>,
    pub none: Vec<&'a str>,
}

/// Sets of one model's items. Their memory grows with the tags given to items.
#[derive(Clone, Default)]
pub(super) struct Shelves {
    tagged: HashMap<Tag, SlotSet>,
    hidden: SlotSet,
    /// Where each item stands now, so that it can be taken off again.
    placed: HashMap<Slot, Arc<[Tag]>>,
}

impl Shelves {
    /// Makes the shelves show `meta` for an item. Placing in order of slots is fastest.
    pub fn place(&mut self, slot: Slot, meta: Option<&Meta>) {
        for tag in self.placed.remove(&slot).iter().flat_map(|tags| tags.iter()) {
            if let Some(shelf) = self.tagged.get_mut(tag) {
                shelf.remove(slot);
                if shelf.is_empty() {
                    self.tagged.remove(tag);
                }
            }
        }
        match meta.is_some_and(|meta| meta.hidden) {
            true => self.hidden.insert(slot),
            false => self.hidden.remove(slot),
        }
        if let Some(Meta { tags, .. }) = meta.filter(|meta| !meta.tags.is_empty()) {
            tags.iter().for_each(|tag| self.tagged.entry(tag.clone()).or_default().insert(slot));
            self.placed.insert(slot, tags.clone());
        }
    }

    pub fn is_hidden(&self, slot: Slot) -> bool {
        self.hidden.contains(slot)
    }

    /// Takes the hidden items, and those that fail `filter`, out of `allowed`.
    pub fn narrow(&self, allowed: &mut Mask, filter: &TagFilter) {
        allowed.remove_all(&self.hidden);
        let shelf = |tag: &&str| self.tagged.get(*tag);
        filter.all.iter().for_each(|tag| allowed.keep_any(shelf(tag)));
        if !filter.any.is_empty() {
            allowed.keep_any(filter.any.iter().filter_map(shelf));
        }
        filter.none.iter().filter_map(shelf).for_each(|shelf| allowed.remove_all(shelf));
    }
}
