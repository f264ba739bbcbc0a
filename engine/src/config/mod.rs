//! Settings: HOCON files laid over commented defaults, flattened to dotted keys under `oryx.`.

mod asked;
mod keys;
mod load;
mod units;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use self::asked::Asked;
pub(crate) use self::keys::{unread_columns, unread_plugin_keys};
pub(crate) use self::load::{Sources, keep_earlier_defaults, load};
use crate::ConfigError;

/// Settings by key, without the leading `oryx.`.
pub type Overlay = BTreeMap<String, Setting>;

/// The value of one key. HOCON converts freely between numbers and text, so all is kept as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setting {
    /// `null`.
    Unset,
    /// A string, number or boolean.
    Text(String),
    /// A list of those.
    List(Vec<String>),
}

impl Setting {
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Unset => serde_json::Value::Null,
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.as_slice().into(),
        }
    }
}

impl Display for Setting {
    /// Writes the value as HOCON.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_json().fmt(f)
    }
}

/// Where a setting's value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Origin {
    Default,
    OryxDefault,
    Remembered,
    File(PathBuf),
    CommandLine,
    Inferred,
    EarlierDefault,
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::OryxDefault => f.write_str("Oryx's default"),
            Self::Remembered => f.write_str("remembered by --dir"),
            Self::File(path) => path.display().fmt(f),
            Self::CommandLine => f.write_str("command line"),
            Self::Inferred => f.write_str("inferred from the first input"),
            Self::EarlierDefault => f.write_str("kept from the release that made this state"),
        }
    }
}

/// The effective settings. Keys are given without the leading `oryx.`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    entries: BTreeMap<String, (Setting, Origin)>,
    oryx_mode: bool,
    #[serde(skip)]
    asked: Asked,
}

impl Config {
    /// The value as it was written.
    pub fn setting(&self, key: &str) -> &Setting {
        self.asked.key(key);
        self.peek(key)
    }

    /// As [`Self::setting`], but the key does not count as one that the program knows.
    fn peek(&self, key: &str) -> &Setting {
        self.entries.get(key).map_or(&Setting::Unset, |(setting, _)| setting)
    }

    /// A value that must be set.
    pub fn get<T: FromStr>(&self, key: &str) -> Result<T, ConfigError> {
        self.optional(key)?.ok_or_else(|| self.invalid(key, "must be set"))
    }

    /// A value that may be `null`.
    pub fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        let text = match self.setting(key) {
            Setting::Unset => return Ok(None),
            Setting::Text(text) => text,
            Setting::List(_) => return Err(self.invalid(key, "must be one value, not a list")),
        };
        let wanted = match std::any::type_name::<T>() {
            "f32" | "f64" => "must be a number",
            "i32" | "i64" => "must be a whole number",
            "u16" => "must be a whole number from 0 to 65535",
            "u8" | "u32" | "u64" | "usize" => "must be a whole number that is not negative",
            "bool" => "must be true or false",
            _ => "is not valid",
        };
        text.parse().map(Some).map_err(|_| self.invalid(key, wanted))
    }

    /// A boolean in any of HOCON's spellings.
    pub fn flag(&self, key: &str) -> Result<bool, ConfigError> {
        match self.get::<String>(key)?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.invalid(key, "must be true or false")),
        }
    }

    /// A value that must pass `test`; `rule` says so in words, as in "must be above 0".
    pub fn checked<T: FromStr>(
        &self,
        key: &str,
        rule: &str,
        test: impl FnOnce(&T) -> bool,
    ) -> Result<T, ConfigError> {
        Some(self.get(key)?).filter(test).ok_or_else(|| self.invalid(key, rule))
    }

    /// One of a few named values.
    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let name: String = self.get(key)?;
        let chosen = choices.iter().find(|(known, _)| *known == name);
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.invalid(key, format_args!("must be one of {}", names.join(", ")))
        })
    }

    /// A list, which may also be written as comma-separated text; `None` if it is `null`.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        match self.setting(key) {
            Setting::Unset => None,
            Setting::List(items) => Some(items.clone()),
            Setting::Text(text) => Some(
                text.split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty())
                    .map(String::from)
                    .collect(),
            ),
        }
    }

    /// The names and values in a free-form section: one that is `{}` in the defaults.
    pub fn section(&self, key: &str) -> Vec<(String, String)> {
        self.asked.section(key);
        let prefix = format!("{key}.");
        let values = self.entries.iter().filter_map(|(key, (setting, _))| match setting {
            Setting::Text(text) => Some((key.strip_prefix(&prefix)?.to_owned(), text.clone())),
            _ => None,
        });
        values.collect()
    }

    /// Two numbers, of which the first is not the greater; `None` if it is `null`. A `null` in the
    /// list leaves that end open.
    pub fn range(&self, key: &str) -> Result<Option<RangeInclusive<f64>>, ConfigError> {
        let end =
            |text: &String, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
        let range = |ends: Vec<String>| {
            let [low, high] = &ends[..] else { return None };
            Some(end(low, f64::NEG_INFINITY)?..=end(high, f64::INFINITY)?)
                .filter(|it| !it.is_empty())
        };
        let refuse = || self.invalid(key, "must be the least and the greatest value, as in [1, 5]");
        self.list(key).map(|ends| range(ends).ok_or_else(refuse)).transpose()
    }

    /// The names in a free-form section, whatever their values are.
    pub fn names(&self, key: &str) -> Vec<String> {
        self.asked.section(key);
        let prefix = format!("{key}.");
        self.entries.keys().filter_map(|key| key.strip_prefix(&prefix)).map(String::from).collect()
    }

    /// Whether the value is the user's rather than a default.
    pub fn is_given(&self, key: &str) -> bool {
        self.asked.key(key);
        self.entries.get(key).is_some_and(|(_, origin)| {
            !matches!(origin, Origin::Default | Origin::OryxDefault | Origin::EarlierDefault)
        })
    }

    /// Whether the app was selected by Oryx's class names, so that Oryx's layers may be reading.
    pub fn oryx_mode(&self) -> bool {
        self.oryx_mode
    }

    /// The error for a value that breaks `rule`, as in "must be above 0".
    pub fn invalid(&self, key: &str, rule: impl Display) -> ConfigError {
        let origin = self.entries.get(key).map_or(&Origin::Default, |(_, origin)| origin);
        ConfigError::new(format!("oryx.{key} = {} ({origin}) {rule}", self.shown(key)))
    }

    /// The value as it may be logged.
    pub(crate) fn shown(&self, key: &str) -> String {
        match self.peek(key) {
            Setting::Unset => "null".into(),
            _ if is_secret(key) => "\"*****\"".into(),
            setting => setting.to_string(),
        }
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = (&str, &Origin)> {
        self.entries.iter().map(|(key, (_, origin))| (key.as_str(), origin))
    }

    /// The settings whose key and origin pass `keep`.
    pub(crate) fn select(&self, keep: impl Fn(&str, &Origin) -> bool) -> Overlay {
        let kept = self.entries.iter().filter(|(key, (_, origin))| keep(key, origin));
        kept.map(|(key, (setting, _))| (key.clone(), setting.clone())).collect()
    }

    /// The settings in the given top-level sections, less secrets.
    pub(crate) fn sections(&self, sections: &[&str], keep: impl Fn(&Origin) -> bool) -> Overlay {
        self.select(|key, origin| {
            sections.contains(&key.split('.').next().unwrap_or(key))
                && !is_secret(key)
                && keep(origin)
        })
    }

    /// All that decides what a model of `app` is like.
    pub(crate) fn shaping(&self, app: &str) -> Self {
        let shaping = self.sections(&["seed", "ml", "plugin", "input-schema", app], |_| true);
        let entry = |key: String| self.entries.get(&key).cloned().map(|entry| (key, entry));
        Self {
            entries: shaping.into_keys().filter_map(entry).collect(),
            asked: self.asked.clone(),
            ..*self
        }
    }

    pub(crate) fn into_overlay(self) -> Overlay {
        self.entries.into_iter().map(|(key, (setting, _))| (key, setting)).collect()
    }

    /// Takes over `other`'s settings with their origins, so that a default stays a default.
    pub(crate) fn adopt(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.oryx_mode = other.oryx_mode;
    }

    pub(crate) fn overlay(&mut self, overlay: &Overlay, origin: &Origin) {
        for (key, setting) in overlay {
            self.entries.insert(key.clone(), (setting.clone(), origin.clone()));
        }
    }
}

fn is_secret(key: &str) -> bool {
    let words = ["password", "secret", "token", "_key", "key.pem", "jaas", "sas_", "credential"];
    let key = key.to_ascii_lowercase();
    words.iter().any(|word| key.contains(word))
}
