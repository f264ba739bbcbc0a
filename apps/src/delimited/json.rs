//! A JSON object or array as the fields of a row.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Mutex;

use engine::BadRecord;
use foldhash::HashMap;
use serde_json::Value;

/// The field of a name that an object lacks, where null gives an empty one.
pub(crate) const ABSENT: &str = " ";

const MAX_NAMES: usize = 20_001;
const SHOWN_NAMES: usize = 5;

/// The names in a file's first objects, which stand for its header.
#[derive(Default)]
pub(super) struct Names {
    pub all: Vec<String>,
    places: HashMap<String, usize>,
    /// The field whose object is given whole.
    pub kept_object: Option<&'static str>,
    /// A few that only later objects have.
    pub late: Mutex<BTreeSet<String>>,
}

impl Names {
    pub fn add(&mut self, name: &str) {
        if !self.places.contains_key(name) && self.all.len() < MAX_NAMES {
            self.places.insert(name.into(), self.all.len());
            self.all.push(name.into());
        }
    }

    pub fn learn(&mut self, row: &str) {
        if let Ok(object @ Value::Object(_)) = serde_json::from_str(row) {
            flatten(object, &mut String::new(), &mut |name, _| self.add(name));
        }
    }

    pub fn split(&self, row: &str, fields: &mut Vec<Cow<str>>) -> Result<(), BadRecord> {
        fields.clear();
        let value = serde_json::from_str(row)
            .map_err(|error| BadRecord::new(format_args!("not valid JSON: {error}")))?;
        match value {
            Value::Array(values) if self.all.is_empty() => {
                if values.iter().any(|it| it.is_array() || it.is_object()) {
                    return Err(BadRecord::new("a JSON array's fields must not be nested"));
                }
                fields.extend(values.into_iter().map(|value| text_of(value).into()));
            }
            Value::Object(_) if !self.all.is_empty() => {
                fields.resize(self.all.len(), ABSENT.into());
                if let Some(name) = self.kept_object
                    && let Some((&at, object)) = self.places.get(name).zip(value.get(name))
                {
                    fields[at] = object.to_string().into();
                }
                flatten(
                    value,
                    &mut String::new(),
                    &mut |name, value| match self.places.get(name) {
                        Some(&at) => fields[at] = text_of(value).into(),
                        None => self.add_late(name),
                    },
                );
            }
            Value::Object(fields) if fields.is_empty() => {
                return Err(BadRecord::new("the JSON object has no fields"));
            }
            _ => return Err(BadRecord::new("the rows must be all JSON objects, or all arrays")),
        }
        Ok(())
    }

    fn add_late(&self, name: &str) {
        let mut late = self.late.lock().expect("no holder panics");
        if late.len() < SHOWN_NAMES && name.split('.').next() != self.kept_object {
            late.insert(name.into());
        }
    }
}

/// Whether a file's only object is a whole table, by columns or under a name, and not one row.
pub(super) fn holds_a_table(row: &str) -> bool {
    let Ok(Value::Object(object)) = serde_json::from_str(row) else { return false };
    let is_column = |value: &Value| value.is_array() || value.get("0").is_some();
    let has_rows = |value: &Value| value.get(0).is_some_and(|it| it.is_object() || it.is_array());
    let has_scalar = object.values().any(|it| it.is_string() || it.is_number());
    object.len() > 1 && object.values().all(is_column)
        || !has_scalar && object.values().any(has_rows)
}

/// A field of an inner object is `outer.inner`.
fn flatten(value: Value, name: &mut String, visit: &mut impl FnMut(&str, Value)) {
    let Value::Object(object) = value else { return visit(name, value) };
    let length = name.len();
    for (key, value) in object {
        name.extend([if length > 0 { "." } else { "" }, &key]);
        flatten(value, name, visit);
        name.truncate(length);
    }
}

/// An array stays JSON.
fn text_of(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}
