//! An inverted index of the catalogue: the items of each tag, and the hidden ones.

use std::sync::Arc;

use foldhash::HashMap;
use operators::topn::{Items, Mask, Slot, SlotSet};

use super::items::{Catalogue, Meta, Tag};
use crate::ids::Ids;

/// Conditions on an item's tags. An empty list asks for nothing.
#[derive(Debug, Default)]
pub(crate) struct TagFilter<'a> {
    pub all: Vec<&'a str>,
    pub any: Vec<&'a str>,
    pub none: Vec<&'a str>,
}

/// The catalogue's entries for the items of one model, as sets of their slots.
#[derive(Clone, Default)]
pub(crate) struct TagIndex {
    tagged: HashMap<Tag, SlotSet>,
    hidden: SlotSet,
    /// Each item's indexed tags, so that a change can remove it from their sets.
    tags_of: HashMap<Slot, Arc<[Tag]>>,
    /// The items before this row are indexed.
    indexed_rows: u32,
}

impl TagIndex {
    /// Indexes the items that are new to the model. Their metadata may have come before them.
    pub fn add_new_items(&mut self, catalogue: &Catalogue, ids: &Ids, search: &Items) {
        let rows = search.rows() as u32;
        for row in std::mem::replace(&mut self.indexed_rows, rows)..rows {
            self.set(search.slot(row), catalogue.get(ids.name(row)));
        }
    }

    /// Indexes the items whose metadata has `changed`, or with `None` the whole catalogue.
    pub fn update(
        &mut self,
        catalogue: &Catalogue,
        changed: Option<&[String]>,
        ids: &Ids,
        search: &Items,
    ) {
        let slot = |id| Some(search.slot(ids.find(id)?));
        let mut entries: Vec<_> = match changed {
            Some(ids) => ids.iter().filter_map(|id| Some((slot(id)?, catalogue.get(id)))).collect(),
            None => {
                catalogue.iter().filter_map(|(id, meta)| Some((slot(id)?, Some(meta)))).collect()
            }
        };
        // The sets grow fastest in order of slots.
        entries.sort_unstable_by_key(|&(slot, _)| slot);
        entries.into_iter().for_each(|(slot, meta)| self.set(slot, meta));
        self.indexed_rows = search.rows() as u32;
    }

    fn set(&mut self, slot: Slot, meta: Option<&Meta>) {
        for tag in self.tags_of.remove(&slot).iter().flat_map(|tags| tags.iter()) {
            if let Some(slots) = self.tagged.get_mut(tag) {
                slots.remove(slot);
                if slots.is_empty() {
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
            self.tags_of.insert(slot, tags.clone());
        }
    }

    pub fn is_hidden(&self, slot: Slot) -> bool {
        self.hidden.contains(slot)
    }

    /// Takes the hidden items, and those that fail `filter`, out of `allowed`.
    pub fn narrow(&self, allowed: &mut Mask, filter: &TagFilter) {
        allowed.remove_all(&self.hidden);
        let tagged = |tag: &&str| self.tagged.get(*tag);
        filter.all.iter().for_each(|tag| allowed.keep_any(tagged(tag)));
        if !filter.any.is_empty() {
            allowed.keep_any(filter.any.iter().filter_map(tagged));
        }
        filter.none.iter().filter_map(tagged).for_each(|slots| allowed.remove_all(slots));
    }
}
