//! A change to an item's metadata, and how changes add up to a stored note.

use std::collections::BTreeMap;

use engine::{BadRecord, Note};
use foldhash::HashSet;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

/// The one field of a deleted item's note. No shop's own column has this name.
pub(super) const DELETED: &str = "gemsbok_deleted";
pub(super) const MAX_ATTRIBUTES: usize = 64;
pub(super) const MAX_NAME_BYTES: usize = 64;

/// By name; `None` removes one.
pub(super) type AttributeChanges = BTreeMap<String, Option<f64>>;

/// An absent field stays as it is, and `null` clears one.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with title, tags, addTags, removeTags, attributes or hidden")]
pub(super) struct Patch {
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub title: Option<Option<String>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add_tags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove_tags: Vec<String>,
    /// Those that it does not name stay.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Option<AttributeChanges>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub hidden: Option<bool>,
    #[serde(skip)]
    pub deletes: bool,
}

fn given<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(field)?.unwrap_or_default()))
}

impl Patch {
    /// Whether it sets attributes, and gives no title or tag and hides nothing.
    pub fn has_only_numbers(&self) -> bool {
        let mut numbers = self.attributes.iter().flatten().flat_map(|all| all.values());
        let mut tags = self.tags.iter().flatten().chain(&self.add_tags).chain(&self.remove_tags);
        numbers.any(Option::is_some)
            && tags.all(String::is_empty)
            && !matches!(self.title, Some(Some(_)))
            && self.hidden != Some(true)
            && !self.deletes
    }

    pub fn attributes_mut(&mut self) -> &mut AttributeChanges {
        self.attributes.get_or_insert_default().get_or_insert_default()
    }

    /// Adds what another row of the same item says. Its blanks clear nothing. Of two values of an
    /// attribute it keeps the sum if that `is_amount`, and otherwise the lesser.
    pub fn join(&mut self, later: Self, is_amount: impl Fn(&str) -> bool) {
        if later.title.as_ref().is_some_and(Option::is_some) {
            self.title = later.title;
        }
        if let Some(tags) = later.tags {
            self.tags
                .get_or_insert_default()
                .extend(tags.into_iter().filter(|tag| !tag.is_empty()));
        }
        self.add_tags.extend(later.add_tags);
        self.remove_tags.extend(later.remove_tags);
        for (name, value) in later.attributes.into_iter().flatten().flatten() {
            let join = if is_amount(&name) { |a, b| a + b } else { f64::min };
            let earlier = self.attributes_mut().entry(name).or_default();
            *earlier = earlier.iter().copied().chain(value).reduce(join);
        }
        self.hidden = later.hidden.or(self.hidden);
    }

    pub fn check(&self) -> Result<(), BadRecord> {
        let names = || self.attributes.iter().flatten().flat_map(BTreeMap::keys);
        if names().count() > MAX_ATTRIBUTES
            || names().any(|it| !(1..=MAX_NAME_BYTES).contains(&it.len()))
        {
            return Err(BadRecord::new(format_args!(
                "a change has at most {MAX_ATTRIBUTES} attributes, with names of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(())
    }

    /// The fields to store, with each tag once and no empty one.
    pub fn into_note(mut self) -> Note {
        for tags in self.tags.iter_mut().chain([&mut self.add_tags, &mut self.remove_tags]) {
            let mut seen = HashSet::default();
            tags.retain(|tag| !tag.is_empty() && seen.insert(tag.clone()));
        }
        match if self.deletes { json!({ DELETED: true }) } else { json!(self) } {
            Value::Object(fields) => fields,
            _ => unreachable!("a struct becomes an object"),
        }
    }
}

fn texts<'a>(fields: &'a Note, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    fields.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// An item's tags after a change, if that names any.
pub(super) fn changed_tags<'a>(
    before: impl Iterator<Item = &'a str>,
    change: &'a Note,
) -> Option<Vec<&'a str>> {
    let edits = ["addTags", "removeTags"].iter().any(|name| change.contains_key(*name));
    let mut tags = match change.contains_key("tags") {
        true => Vec::from_iter(texts(change, "tags")),
        false => edits.then(|| before.collect())?,
    };
    if edits {
        tags.extend(texts(change, "addTags"));
        let mut left_out = HashSet::from_iter(texts(change, "removeTags"));
        tags.retain(|tag| left_out.insert(tag));
    }
    Some(tags)
}

/// An item's attributes after a change, if that names any.
pub(super) fn changed_attributes<'a>(
    before: impl Iterator<Item = (&'a str, f64)>,
    change: &'a Note,
) -> Option<BTreeMap<&'a str, f64>> {
    let Some(changes) = change.get("attributes")?.as_object() else { return Some([].into()) };
    let kept = before.filter(|(name, _)| !changes.contains_key(*name));
    let set = changes.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?)));
    Some(kept.chain(set).collect())
}

/// Folds a change into a stored note. Nothing changes a deleted item's.
pub(super) fn combine(note: &mut Option<Note>, change: Option<Note>) {
    let mut change = match change {
        _ if note.as_ref().is_some_and(|note| note.contains_key(DELETED)) => return,
        Some(change) if !change.contains_key(DELETED) => change,
        whole => return *note = whole,
    };
    let note = note.get_or_insert_default();
    let attributes = note.get("attributes").and_then(Value::as_object).into_iter().flatten();
    let attributes = attributes.filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?)));
    let whole = [
        changed_tags(texts(note, "tags"), &change).map(|tags| ("tags".into(), json!(tags))),
        changed_attributes(attributes, &change).map(|all| ("attributes".into(), json!(all))),
    ];
    change.retain(|name, _| !["addTags", "removeTags"].contains(&name.as_str()));
    note.extend(change.into_iter().chain(whole.into_iter().flatten()));
}
