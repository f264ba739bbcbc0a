//! What a shop says about its items: titles, tags, and which are hidden.

use std::sync::Arc;

use engine::{Note, Notes};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

/// Each tag's text is held once, however many items have it.
pub(crate) type Tag = Arc<str>;

/// One item's metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Meta {
    pub title: Option<Box<str>>,
    pub tags: Arc<[Tag]>,
    pub hidden: bool,
}

/// The metadata of all items by id, whether or not the model knows them.
#[derive(Default)]
pub(crate) struct Catalogue {
    items: HashMap<Box<str>, Meta>,
    tags: HashSet<Tag>,
}

impl Catalogue {
    pub(crate) fn get(&self, id: &str) -> Option<&Meta> {
        self.items.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Meta)> {
        self.items.iter().map(|(id, meta)| (&**id, meta))
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.contains(tag)
    }

    pub(crate) fn title(&self, id: &str) -> Option<&str> {
        self.get(id)?.title.as_deref()
    }

    /// The fields that `details=true` adds to an entry of a list.
    pub(crate) fn details(&self, id: &str) -> Note {
        let tags = self.get(id).map_or(&[][..], |meta| &meta.tags);
        Note::from_iter([("title".into(), json!(self.title(id))), ("tags".into(), json!(tags))])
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
}

impl Notes for Catalogue {
    fn patch(&mut self, id: &str, fields: Option<&Note>) {
        let Some(fields) = fields else {
            self.items.remove(id);
            return;
        };
        let tags = fields.get("tags").map(|tags| {
            let texts = tags.as_array().into_iter().flatten().filter_map(Value::as_str);
            texts.map(|text| self.intern(text)).collect()
        });
        let meta = self.items.entry(id.into()).or_default();
        if let Some(tags) = tags {
            meta.tags = tags;
        }
        if let Some(title) = fields.get("title") {
            meta.title = title.as_str().map(Into::into);
        }
        if let Some(hidden) = fields.get("hidden") {
            meta.hidden = hidden == true;
        }
    }
}

/// A change to an item's metadata. An absent field stays as it is, and `null` clears one.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with title, tags or hidden")]
pub(super) struct Patch {
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub title: Option<Option<String>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub hidden: Option<bool>,
}

fn given<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(field)?.unwrap_or_default()))
}

impl Patch {
    /// Adds what another row of the same item says. Its blanks clear nothing.
    pub fn join(&mut self, later: Self) {
        if later.title.as_ref().is_some_and(Option::is_some) {
            self.title = later.title;
        }
        if let Some(tags) = later.tags {
            self.tags
                .get_or_insert_default()
                .extend(tags.into_iter().filter(|tag| !tag.is_empty()));
        }
        self.hidden = later.hidden.or(self.hidden);
    }

    /// The fields to store, with each tag once and no empty one.
    pub fn into_note(mut self) -> Note {
        if let Some(tags) = &mut self.tags {
            let mut seen = HashSet::default();
            tags.retain(|tag| !tag.is_empty() && seen.insert(tag.clone()));
        }
        match json!(self) {
            Value::Object(fields) => fields,
            _ => unreachable!("a struct becomes an object"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        assert_eq!(catalogue.get("a"), Some(&Meta::default()));
    }

    #[test]
    fn tags_that_no_item_has_are_forgotten() {
        let catalogue = &mut Catalogue::default();
        (0..10_000).for_each(|day| put(catalogue, "a", json!({ "tags": [format!("day {day}")] })));
        assert!(catalogue.tags.len() < 20);
    }
}
