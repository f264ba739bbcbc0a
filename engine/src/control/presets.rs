//! Stored query parameters.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::api::{Endpoint, parameter_faults};
use crate::app::Plugin;
use crate::{ApiError, Param, Request};

const MAX_PRESET_BYTES: usize = 64 << 10;
/// These belong to one request.
const UNSTORED: [&str; 4] = ["preset", "user", "cursor", "q"];

/// Names and values, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preset(pub Vec<(String, String)>);

/// A JSON object that keeps each value of a repeated name, as a query string does.
struct Fields(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(field) = object.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

impl Preset {
    /// Reads a query string, or a JSON object of values and arrays of them.
    pub fn parse(text: &str) -> Result<Self, ApiError> {
        if text.len() > MAX_PRESET_BYTES {
            let cause = format_args!("a preset has at most {MAX_PRESET_BYTES} bytes");
            return Err(ApiError::too_large(cause));
        }
        let text = text.trim();
        if !text.starts_with(['{', '[']) {
            let lines = text.trim_start_matches('?').lines().map(str::trim);
            let pairs = lines.flat_map(|line| form_urlencoded::parse(line.as_bytes()).into_owned());
            return Ok(Self(pairs.collect()));
        }
        let Fields(fields) = serde_json::from_str(text).map_err(|error| {
            ApiError::bad_request(format_args!(
                "a preset is a query string or a JSON object: {error}"
            ))
        })?;
        let mut pairs = Vec::new();
        for (name, values) in &fields {
            for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
                pairs.push((
                    name.clone(),
                    match value {
                        Value::String(text) => text.clone(),
                        Value::Number(_) | Value::Bool(_) => value.to_string(),
                        _ => {
                            let cause = format_args!("{name:?} must be text, a number or a flag");
                            return Err(ApiError::bad_request(cause));
                        }
                    },
                ));
            }
        }
        Ok(Self(pairs))
    }

    /// Refuses what no list of the app would take.
    pub fn check(&self, plugin: &dyn Plugin) -> Result<(), ApiError> {
        let lists = plugin.routes().into_iter().filter(|(endpoint, _)| endpoint.is_list);
        let mut taken = Vec::<(&str, Param)>::new();
        for (name, kind, _) in lists.flat_map(|(endpoint, _)| endpoint.params) {
            if !UNSTORED.contains(&name) && !taken.contains(&(name, kind)) {
                taken.push((name, kind));
            }
        }
        if let Some((name, _)) = self.0.iter().find(|(name, _)| UNSTORED.contains(&name.as_str())) {
            let cause = format_args!("{name} belongs to one request, and cannot be stored");
            return Err(ApiError::bad_request(cause));
        }
        if let Some((_, fault)) = parameter_faults(&taken, &self.0).first() {
            return Err(ApiError::bad_request(fault));
        }
        plugin.check_rules(&Request::of(Vec::new(), self.0.clone())).map_err(ApiError::bad_request)
    }

    /// Adds its parameters after the request's own, which so win where only one value counts.
    pub fn add_to(&self, request: &mut Request, endpoint: &Endpoint) {
        for (name, value) in &self.0 {
            match endpoint.params.iter().any(|(known, ..)| known == name) {
                true => request.query.push((name.clone(), value.clone())),
                false => {
                    request.warn(format_args!("the preset's {name} has no effect on this route"))
                }
            }
        }
    }

    /// As a JSON object that [`Self::parse`] takes.
    pub fn describe(&self) -> Value {
        let mut fields = Map::new();
        for (name, value) in &self.0 {
            match fields.entry(name).or_insert(Value::Null) {
                unset @ Value::Null => *unset = value.as_str().into(),
                Value::Array(values) => values.push(value.as_str().into()),
                first => *first = Value::from(vec![first.take(), value.as_str().into()]),
            }
        }
        fields.into()
    }
}
