//! The catalogue as one model numbers its items: those of each tag, range and word, the hidden ones
//! and the new ones.

use std::sync::Arc;

use foldhash::HashMap;
use operators::topn::{Mask, Slot, SlotSet};

use super::attributes::{Attributes, Range};
use super::items::{Catalogue, Meta, Tag};

/// Looking a range's items up is quicker than a scan if it has less than one item in so many.
const NARROW: usize = 12;

/// Conditions on an item's tags. An empty list asks for nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct TagFilter<'a> {
    pub all: Vec<&'a str>,
    pub any: Vec<&'a str>,
    pub none: Vec<&'a str>,
}

/// What is indexed of one item, so that a change can take it out again.
#[derive(Clone)]
struct Entry {
    tags: Arc<[Tag]>,
    number: u32,
    is_deleted: bool,
}

#[derive(Clone, Default)]
pub(crate) struct ItemIndex {
    tagged: HashMap<Tag, SlotSet>,
    attributes: Attributes,
    hidden: SlotSet,
    /// The items of the catalogue that the model has nothing else of.
    new: Mask,
    /// By slot.
    entries: Vec<Option<Entry>>,
    /// By an item's number in the catalogue.
    slots: Vec<Slot>,
}

fn place(slot: Slot) -> usize {
    u32::from(slot) as usize
}

impl ItemIndex {
    /// Indexes the items whose metadata has changed, each with whether the model has learnt of it.
    pub fn update(&mut self, catalogue: &Catalogue, mut items: Vec<(Slot, Option<&Meta>, bool)>) {
        // So that the first search need not wait for it.
        catalogue.words();
        // The sets grow fastest in order of slots.
        items.sort_unstable_by_key(|&(slot, ..)| slot);
        for (slot, meta, is_learnt) in items {
            self.remove(slot);
            meta.into_iter().for_each(|meta| self.insert(slot, meta));
            self.set_learnt(slot, is_learnt);
        }
    }

    fn remove(&mut self, slot: Slot) {
        let Some(entry) = self.entries.get_mut(place(slot)).and_then(Option::take) else { return };
        for tag in entry.tags.iter() {
            if let Some(slots) = self.tagged.get_mut(tag) {
                slots.remove(slot);
                if slots.is_empty() {
                    self.tagged.remove(tag);
                }
            }
        }
        self.attributes.clear(slot);
        self.hidden.remove(slot);
    }

    fn insert(&mut self, slot: Slot, meta: &Meta) {
        meta.tags.iter().for_each(|tag| self.tagged.entry(tag.clone()).or_default().insert(slot));
        meta.attributes.iter().for_each(|(name, value)| self.attributes.set(slot, name, *value));
        if meta.hidden {
            self.hidden.insert(slot);
        }
        self.entries.resize(self.entries.len().max(place(slot) + 1), None);
        self.entries[place(slot)] =
            Some(Entry { tags: meta.tags.clone(), number: meta.number, is_deleted: meta.deleted });
        self.slots.resize(self.slots.len().max(meta.number as usize + 1), slot);
        self.slots[meta.number as usize] = slot;
    }

    pub fn set_learnt(&mut self, slot: Slot, is_learnt: bool) {
        match !is_learnt && self.has(slot) && !self.is_hidden(slot) {
            true => self.new.insert(slot),
            false => self.new.remove(slot),
        }
    }

    fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(place(slot))?.as_ref()
    }

    /// Whether the catalogue has the item, be it hidden.
    pub fn has(&self, slot: Slot) -> bool {
        self.entry(slot).is_some()
    }

    pub fn is_hidden(&self, slot: Slot) -> bool {
        self.hidden.contains(slot)
    }

    pub fn is_deleted(&self, slot: Slot) -> bool {
        self.is_hidden(slot) && self.entry(slot).is_some_and(|entry| entry.is_deleted)
    }

    /// The shown items of the catalogue that have no events.
    pub fn new_items(&self) -> &Mask {
        &self.new
    }

    pub fn tagged(&self, tag: &str) -> Option<&SlotSet> {
        self.tagged.get(tag)
    }

    pub fn has_tag_with(&self, prefix: &str) -> bool {
        self.tagged.keys().any(|tag| tag.starts_with(prefix))
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.has(name)
    }

    /// Takes the hidden items, and those that fail `filter`, out of `allowed`.
    pub fn narrow(&self, allowed: &mut Mask, filter: &TagFilter) {
        allowed.remove_all(&self.hidden);
        let tagged = |tag: &&str| self.tagged(tag);
        filter.all.iter().for_each(|tag| allowed.keep_any(tagged(tag)));
        if !filter.any.is_empty() {
            allowed.keep_any(filter.any.iter().filter_map(tagged));
        }
        filter.none.iter().filter_map(tagged).for_each(|slots| allowed.remove_all(slots));
    }

    /// Takes out of `allowed` the items that fail any of the `ranges`.
    pub fn narrow_to(&self, allowed: &mut Mask, ranges: &[Range]) {
        // A wide range then looks only at the blocks that are left.
        let (narrow, wide): (Vec<Range>, _) =
            ranges.iter().partition(|&&it| self.attributes.is_narrow(it, NARROW));
        narrow.into_iter().for_each(|range| allowed.keep_all(&self.attributes.find(range)));
        wide.into_iter().for_each(|range| self.attributes.scan(allowed, range));
    }

    /// Whether less than about one item in so many is within some range.
    pub fn is_narrow(&self, ranges: &[Range], one_in: usize) -> bool {
        ranges.iter().any(|&range| self.attributes.is_narrow(range, one_in))
    }

    /// The test of [`Self::narrow_to`], for one item at a time.
    pub fn within(&self, ranges: &[Range]) -> impl Fn(Slot) -> bool + use<'_> {
        let tests = Vec::from_iter(ranges.iter().map(|&range| self.attributes.test(range)));
        move |slot| tests.iter().all(|test| test(slot))
    }

    /// The items whose titles have a word with each of these beginnings.
    pub fn titled(&self, catalogue: &Catalogue, beginnings: &[String]) -> Mask {
        let mut matches = Mask::default();
        let numbers = catalogue.words().matching(beginnings);
        numbers.slots().filter_map(|it| self.slot_of(it)).for_each(|slot| matches.insert(slot));
        matches
    }

    pub(super) fn slot_of(&self, number: Slot) -> Option<Slot> {
        self.slots.get(place(number)).copied()
    }

    pub(super) fn number_of(&self, slot: Slot) -> Option<Slot> {
        self.entry(slot).map(|entry| entry.number.into())
    }
}
