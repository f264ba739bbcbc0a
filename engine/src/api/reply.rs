//! Answers, in Oryx's shapes, and refusals.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::error::InputFault;
use crate::{BadRecord, InputError, java_number};

/// The JSON form of a route's answer, for the OpenAPI document.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Shape {
    /// [`Reply::scored`]; entries may have further fields.
    Scored,
    /// [`Reply::counted`]; entries may have further fields.
    Counted,
    /// [`Reply::strings`].
    Strings,
    /// [`Reply::numbers`].
    Numbers,
    /// [`Reply::number`].
    Number,
    /// [`Reply::raw`].
    Raw,
    /// [`Reply::custom`], with the text of its JSON Schema.
    Custom(&'static str),
}

/// An answer that can be sent as CSV or as JSON, whichever the client accepts.
pub struct Reply {
    content: Content,
    pub(crate) headers: Vec<(&'static str, String)>,
}

enum Content {
    /// The name of the entries' number, and the entries. They become objects only once the model's
    /// lock is free.
    Entries(&'static str, Vec<Entry>),
    List(Vec<Value>),
    Number(f64),
    Raw(String),
    Custom(Value, String),
}

/// An id, its number and any details.
struct Entry(String, Value, Option<Box<crate::Note>>);

impl Reply {
    /// Ids with scores.
    pub fn scored<S: Into<String>>(entries: impl IntoIterator<Item = (S, f64)>) -> Self {
        let entries = entries.into_iter().map(|(id, value)| Entry(id.into(), value.into(), None));
        Self::of(Content::Entries("value", entries.collect()))
    }

    /// Ids with counts.
    pub fn counted<S: Into<String>>(entries: impl IntoIterator<Item = (S, u64)>) -> Self {
        let entries = entries.into_iter().map(|(id, count)| Entry(id.into(), count.into(), None));
        Self::of(Content::Entries("count", entries.collect()))
    }

    /// Ids or other text. `None` becomes null.
    pub fn strings<S: Into<Value>>(strings: impl IntoIterator<Item = S>) -> Self {
        Self::of(Content::List(strings.into_iter().map(Into::into).collect()))
    }

    /// A list of numbers.
    pub fn numbers(numbers: impl IntoIterator<Item = f64>) -> Self {
        Self::strings(numbers)
    }

    /// One number.
    pub fn number(number: f64) -> Self {
        Self::of(Content::Number(number))
    }

    /// Text that is sent as it is in either form.
    pub fn raw(text: impl Into<String>) -> Self {
        Self::of(Content::Raw(text.into()))
    }

    /// Anything else, in both forms.
    pub fn custom(json: Value, text: String) -> Self {
        Self::of(Content::Custom(json, text))
    }

    /// Adds fields, found by id, to the JSON entries of a scored or counted list.
    #[must_use]
    pub fn with_details(mut self, mut details: impl FnMut(&str) -> crate::Note) -> Self {
        if let Content::Entries(_, entries) = &mut self.content {
            for Entry(id, _, known) in entries {
                known.get_or_insert_default().extend(details(id));
            }
        }
        self
    }

    /// Adds a response header; `name` is in lower case.
    #[must_use]
    pub fn with_header(mut self, name: &'static str, value: impl Display) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// The ids and numbers of a scored or counted list; none for any other answer.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries =
            if let Content::Entries(_, entries) = &self.content { &entries[..] } else { &[] };
        entries.iter().map(|Entry(id, number, _)| (id.as_str(), number))
    }

    fn of(content: Content) -> Self {
        Self { content, headers: Vec::new() }
    }

    /// How long a list it is.
    pub(crate) fn rows(&self) -> usize {
        match &self.content {
            Content::Entries(_, entries) => entries.len(),
            Content::List(values) | Content::Custom(Value::Array(values), _) => values.len(),
            Content::Custom(Value::Object(fields), _) => fields.len(),
            _ => 1,
        }
    }

    pub(crate) fn into_json(self) -> String {
        match self.content {
            Content::Entries(name, entries) => {
                let object = |Entry(id, number, details)| {
                    let own = [("id".to_owned(), Value::String(id)), (name.to_owned(), number)];
                    Value::from_iter(own.into_iter().chain(details.into_iter().flat_map(|it| *it)))
                };
                Value::from_iter(entries.into_iter().map(object)).to_string()
            }
            Content::List(values) => Value::Array(values).to_string(),
            Content::Number(number) => json!(number).to_string(),
            Content::Raw(text) => text,
            Content::Custom(json, _) => json.to_string(),
        }
    }

    pub(crate) fn into_text(self) -> String {
        let row =
            |Entry(id, number, _)| format!("{},{}\n", csv_field(&id.into()), csv_field(&number));
        match self.content {
            Content::Entries(_, entries) => entries.into_iter().map(row).collect(),
            Content::List(values) => values.iter().map(|value| csv_field(value) + "\n").collect(),
            Content::Number(number) => java_number(number) + "\n",
            Content::Raw(text) | Content::Custom(_, text) => text,
        }
    }
}

fn csv_field(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => {
            java_number(number.as_f64().unwrap_or_default())
        }
        other => other.to_string(),
    }
}

/// A refusal: an HTTP status, and a message that is sent as plain text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub(crate) status: u16,
    pub(crate) message: String,
}

impl ApiError {
    /// 400.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, message)
    }

    /// 404. For an unknown id, Oryx's clients expect the id alone as the message.
    pub fn not_found(message: impl Display) -> Self {
        Self::new(404, message)
    }

    /// 413.
    pub fn too_large(message: impl Display) -> Self {
        Self::new(413, message)
    }

    /// 503.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(503, message)
    }

    /// Whether it is a 404.
    pub fn is_not_found(&self) -> bool {
        self.status == 404
    }

    pub(crate) fn new(status: u16, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn in_file(self, name: Option<&str>) -> Self {
        match name {
            Some(name) => Self { message: format!("{name}: {}", self.message), ..self },
            None => self,
        }
    }
}

impl From<InputError> for ApiError {
    fn from(error: InputError) -> Self {
        match error.fault {
            InputFault::Content | InputFault::DryRun => Self::bad_request(error),
            InputFault::Size => Self::too_large(error),
            InputFault::Disk => Self::unavailable(error),
        }
    }
}

impl From<BadRecord> for ApiError {
    fn from(cause: BadRecord) -> Self {
        Self::bad_request(cause)
    }
}
