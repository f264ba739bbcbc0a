//! Which keys exist, and which only Oryx needs.

use super::asked::COLUMNS;
use super::{Config, Origin, Overlay};
use crate::ConfigError;

/// The keys whose values are Oryx's class names and select the app.
pub(super) const CLASS_KEYS: [&str; 3] =
    ["batch.update-class", "speed.model-manager-class", "serving.model-manager-class"];

/// A key within so many edits of a known one is taken to be misspelt.
const NEAR_MISS: usize = 2;

/// Keys and sections that matter only to Spark, YARN, ZooKeeper or the JVM.
const NEEDLESS: &[&str] = &[
    "default-streaming-config",
    "serving.application-resources",
    "serving.memory",
    "serving.min-model-load-fraction",
    "serving.no-init-topics",
    "serving.yarn",
    "speed.min-model-load-fraction",
    "speed.streaming.generation-interval-sec",
];

/// The same, as the ends of keys that stand under each of several sections.
const NEEDLESS_UNDER: [(&[&str], &[&str]); 3] = [
    (
        &["batch", "speed"],
        &[
            "streaming.config",
            "streaming.deploy-mode",
            "streaming.driver-memory",
            "streaming.dynamic-allocation",
            "streaming.executor-cores",
            "streaming.executor-memory",
            "streaming.master",
            "streaming.num-executors",
            "ui.port",
        ],
    ),
    (
        &["input-topic", "update-topic"],
        &[
            "lock.master",
            "message.decoder-class",
            "message.encoder-class",
            "message.key-class",
            "message.key-decoder-class",
            "message.message-class",
            "message.message-decoder-class",
        ],
    ),
    (&["batch.storage"], &["key-writable-class", "message-writable-class"]),
];

fn is_within(key: &str, section: &str) -> bool {
    key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn needless_keys() -> impl Iterator<Item = String> {
    let nested = NEEDLESS_UNDER.iter().flat_map(|(sections, ends)| {
        sections.iter().flat_map(|section| ends.iter().map(move |end| format!("{section}.{end}")))
    });
    NEEDLESS.iter().map(|key| (*key).to_owned()).chain(nested)
}

/// Refuses a key that the defaults lack, naming the nearest one that they have.
pub(super) fn check_known(
    config: &Config,
    defaults: &Overlay,
    free_sections: &[String],
) -> Result<(), ConfigError> {
    let needless: Vec<String> = needless_keys().collect();
    let mut ignored = Vec::new();
    for (key, origin) in config.origins() {
        let is_free = free_sections.iter().any(|section| is_within(key, section));
        if is_free || defaults.contains_key(key) || CLASS_KEYS.contains(&key) {
            continue;
        }
        if needless.iter().any(|section| is_within(key, section)) {
            ignored.push(key);
            continue;
        }
        let known = defaults.keys().chain(&needless).map(String::as_str).chain(CLASS_KEYS);
        let (distance, nearest) =
            known.map(|known| (distance(key, known), known)).min().unwrap_or_default();
        let message =
            format!("oryx.{key} ({origin}) is not a setting; did you mean oryx.{nearest}?");
        // Oryx lets a file carry keys of its own, so there only a near miss is a mistake.
        if config.oryx_mode && distance > NEAR_MISS {
            tracing::warn!("{message}");
        } else {
            return Err(ConfigError::new(message));
        }
    }
    if !ignored.is_empty() {
        tracing::info!(
            "these settings matter only to Oryx and have no effect: {}",
            ignored.join(", ")
        );
    }
    Ok(())
}

/// A warning for each key under `oryx.plugin` that the user gave, and that nothing has declared or
/// read. It is no error, as a program may read a key later, or only with other settings. After a
/// reading that was `cut_short`, only the near misses of a key that it asked for are named.
pub(crate) fn unread_plugin_keys(config: &Config, cut_short: bool) -> Vec<String> {
    let known = config.asked.keys();
    let is_given = |origin: &Origin| !matches!(origin, Origin::OryxDefault | Origin::Inferred);
    let unread =
        config.origins().filter(|(key, origin)| is_given(origin) && config.asked.lacks(key));
    let warning = |(key, origin): (&str, &Origin)| {
        let nearest = known.iter().map(|known| (distance(key, known), known)).min();
        let hint = nearest.map(|(_, nearest)| format!("; did you mean oryx.{nearest}?"));
        (!cut_short || nearest.is_some_and(|(distance, _)| distance <= NEAR_MISS)).then(|| {
            let hint = hint.unwrap_or_default();
            format!("oryx.{key} ({origin}) is not a setting that the app reads{hint}")
        })
    };
    unread.filter_map(warning).collect()
}

/// A warning for each option such as `--time`, if the configured app has read no table's columns.
pub(crate) fn unread_columns(config: &Config) -> Vec<String> {
    let given = config
        .origins()
        .filter(|(key, origin)| key.starts_with(COLUMNS) && matches!(origin, Origin::CommandLine));
    let warning = |(key, origin)| {
        format!("oryx.{key} ({origin}) has no effect, since the app reads no table")
    };
    given.filter(|_| !config.asked.has_columns()).map(warning).collect()
}

/// Edit distance, except that the right name in the wrong section counts as near.
fn distance(key: &str, known: &str) -> usize {
    let edits = strsim::damerau_levenshtein(key, known);
    let ends = |key: &str| {
        (key.split('.').next().map(String::from), key.rsplit('.').next().map(String::from))
    };
    if ends(key) == ends(known) { edits.min(3) } else { edits }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AppInfo;
    use crate::config::{Sources, load};

    fn given(defaults: &'static [&'static str], keys: &[&str]) -> Result<Config, ConfigError> {
        let defines = keys.iter().map(|key| (format!("oryx.plugin.{key}"), "1".into())).collect();
        let info = AppInfo { defaults, ..AppInfo::new("mine", "", "") };
        load(&Sources { defines, ..Sources::default() }, &[&info])
    }

    #[test]
    fn an_app_that_declares_its_keys_has_the_others_refused() {
        let defaults = &["oryx.plugin { declared = 1, free {} }"];
        let config = given(defaults, &["declared", "free.any"]).unwrap();
        assert!(unread_plugin_keys(&config, false).is_empty());
        let refusal = given(defaults, &["declard"]).err().unwrap().to_string();
        assert!(refusal.ends_with("did you mean oryx.plugin.declared?"), "{refusal}");
    }

    #[test]
    fn a_plugins_key_is_known_once_it_is_read() {
        let config = given(&[], &["read", "weights.buy", "windwo"]).unwrap();
        config.clone().get::<u32>("plugin.read").unwrap();
        config.optional::<u32>("plugin.window").unwrap();
        config.section("plugin.weights");
        let warning = "oryx.plugin.windwo (command line) is not a setting that the app reads; did \
            you mean oryx.plugin.window?";
        assert_eq!(unread_plugin_keys(&config, false), [warning]);
        config.names("plugin");
        assert!(unread_plugin_keys(&config, false).is_empty());
    }

    #[test]
    fn after_a_failure_only_near_misses_are_named() {
        let config = given(&[], &["windwo", "not-yet-read"]).unwrap();
        config.get::<u32>("plugin.window").unwrap_err();
        let warnings = unread_plugin_keys(&config, true);
        assert!(matches!(&warnings[..], [only] if only.contains("windwo")), "{warnings:?}");
    }
}
