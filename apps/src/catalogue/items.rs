//! What a shop says about its items: titles, tags, attributes, and which are hidden or deleted.

use std::sync::{Arc, OnceLock};

use engine::{Note, Notes};
use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::patch::{self, DELETED, changed_attributes, changed_tags};
use super::words::Words;

/// Each tag's text is held once, however many items have it. So is each attribute's name.
pub(crate) type Tag = Arc<str>;

/// One item's metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Meta {
    pub title: Option<Box<str>>,
    pub tags: Arc<[Tag]>,
    pub attributes: Box<[(Tag, f64)]>,
    /// A deleted item is hidden too.
    pub hidden: bool,
    pub deleted: bool,
    /// Stands for the item in the index of words.
    pub(super) number: u32,
}

/// The metadata of all items by id, whether or not the model knows them.
#[derive(Default)]
pub(crate) struct Catalogue {
    items: HashMap<Box<str>, Meta>,
    deleted: usize,
    numbers: u32,
    tags: HashSet<Tag>,
    /// Made when it is first needed, which in a build it never is.
    words: OnceLock<Words>,
}

impl Catalogue {
    pub(crate) fn get(&self, id: &str) -> Option<&Meta> {
        self.items.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Meta)> {
        self.items.iter().map(|(id, meta)| (&**id, meta))
    }

    /// The items that have `changed`, or with `None` all, each with its metadata if it has any.
    pub(crate) fn changed_items<'a>(
        &'a self,
        changed: Option<&'a [String]>,
    ) -> Box<dyn Iterator<Item = (&'a str, Option<&'a Meta>)> + 'a> {
        match changed {
            Some(ids) => Box::new(ids.iter().map(|id| (id.as_str(), self.get(id)))),
            None => Box::new(self.iter().map(|(id, meta)| (id, Some(meta)))),
        }
    }

    /// The number of items that are not deleted.
    pub(crate) fn len(&self) -> usize {
        self.items.len() - self.deleted
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.contains(tag)
    }

    pub(crate) fn title(&self, id: &str) -> Option<&str> {
        self.get(id)?.title.as_deref()
    }

    pub(crate) fn tags(&self, id: &str) -> &[Tag] {
        self.get(id).map_or(&[], |meta| &meta.tags)
    }

    /// The fields that `details=true` adds to an entry of a list.
    pub(crate) fn details(&self, id: &str) -> Note {
        let mut fields = Note::from_iter([
            ("title".into(), json!(self.title(id))),
            ("tags".into(), json!(self.tags(id))),
        ]);
        if let Some(meta) = self.get(id).filter(|meta| !meta.attributes.is_empty()) {
            let all = meta.attributes.iter().map(|(name, value)| (&**name, *value));
            fields.insert("attributes".into(), Value::from_iter(all));
        }
        fields
    }

    pub(super) fn words(&self) -> &Words {
        self.words.get_or_init(|| {
            let titled =
                self.items.values().filter_map(|it| Some((it.number, it.title.as_deref()?)));
            Words::of(titled.collect())
        })
    }

    fn intern(&mut self, text: &str) -> Tag {
        if let Some(tag) = self.tags.get(text) {
            return tag.clone();
        }
        if self.tags.len() == self.tags.capacity() {
            // Forget unused tags instead of growing, and leave room so that this stays rare.
            self.tags.retain(|tag| Arc::strong_count(tag) > 1);
            self.tags.reserve(self.tags.len());
        }
        let tag = Tag::from(text);
        self.tags.insert(tag.clone());
        tag
    }

    fn changed(&mut self, before: &Meta, change: &Note) -> Meta {
        if change.contains_key(DELETED) {
            self.deleted += 1;
            return Meta { hidden: true, deleted: true, number: before.number, ..Meta::default() };
        }
        let mut meta = before.clone();
        if let Some(tags) = changed_tags(before.tags.iter().map(|tag| &**tag), change) {
            meta.tags = tags.into_iter().map(|tag| self.intern(tag)).collect();
        }
        let attributes = before.attributes.iter().map(|(name, value)| (&**name, *value));
        if let Some(all) = changed_attributes(attributes, change) {
            meta.attributes = all.into_iter().map(|(name, it)| (self.intern(name), it)).collect();
        }
        if let Some(title) = change.get("title") {
            meta.title = title.as_str().map(Into::into);
        }
        if let Some(hidden) = change.get("hidden") {
            meta.hidden = hidden == true;
        }
        meta
    }
}

impl Notes for Catalogue {
    fn patch(&mut self, id: &str, change: Option<&Note>) {
        if self.get(id).is_some_and(|meta| meta.deleted) {
            return;
        }
        let (id, before) = self.items.remove_entry(id).unwrap_or_else(|| {
            self.numbers += u32::from(change.is_some());
            (id.into(), Meta { number: self.numbers, ..Meta::default() })
        });
        let after = change.map(|change| self.changed(&before, change));
        if let Some(words) = self.words.get_mut() {
            let title = after.as_ref().and_then(|meta| meta.title.as_deref());
            words.retitle(before.number, before.title.as_deref(), title);
        }
        self.items.extend(after.map(|meta| (id, meta)));
    }

    fn combine(note: &mut Option<Note>, change: Option<Note>) {
        patch::combine(note, change);
    }
}

#[cfg(test)]
mod tests {
    use operators::random::Random;
    use serde::Deserialize;

    use super::*;
    use crate::catalogue::patch::Patch;

    fn put(catalogue: &mut Catalogue, id: &str, patch: Value) {
        catalogue.patch(id, Some(&Patch::deserialize(patch).unwrap().into_note()));
    }

    #[test]
    fn absent_fields_stay_and_null_clears() {
        let catalogue = &mut Catalogue::default();
        put(catalogue, "a", json!({ "title": "A", "tags": ["x", "", "y", "x"] }));
        put(catalogue, "a", json!({ "hidden": true }));
        assert_eq!(json!(catalogue.details("a")), json!({ "title": "A", "tags": ["x", "y"] }));
        assert!(catalogue.get("a").unwrap().hidden);
        put(catalogue, "a", json!({ "title": null, "tags": null, "hidden": null }));
        assert_eq!(catalogue.get("a"), Some(&Meta { number: 1, ..Meta::default() }));
    }

    #[test]
    fn tags_that_no_item_has_are_forgotten() {
        let catalogue = &mut Catalogue::default();
        (0..10_000).for_each(|day| put(catalogue, "a", json!({ "tags": [format!("day {day}")] })));
        assert!(catalogue.tags.len() < 20);
    }

    #[test]
    fn a_combined_note_with_its_last_changes_again_equals_all_the_changes() {
        let changes = [
            json!({ "tags": ["x", "y"], "title": "T" }),
            json!({ "addTags": ["z", "x"] }),
            json!({ "removeTags": ["x"], "hidden": true }),
            json!({ "attributes": { "price": 2.0, "stock": null } }),
            json!({ "attributes": { "stock": 5.0 }, "title": null }),
            json!({ "attributes": null }),
            json!(null),
            json!({ DELETED: true }),
        ];
        let state = |changes: &[Option<Note>]| {
            let mut catalogue = Catalogue::default();
            changes.iter().for_each(|change| catalogue.patch("a", change.as_ref()));
            let mut meta = catalogue.get("a")?.clone();
            Arc::make_mut(&mut meta.tags).sort();
            Some(Meta { number: 0, ..meta })
        };
        for seed in 0..500 {
            let mut random = Random::new(seed);
            let all = Vec::from_iter((0..6).map(|_| changes[random.below(8)].as_object().cloned()));
            let mut note = None;
            all.iter().for_each(|change| Catalogue::combine(&mut note, change.clone()));
            assert_eq!(state(&[&[note], &all[random.below(7)..]].concat()), state(&all), "{all:?}");
        }
    }
}
