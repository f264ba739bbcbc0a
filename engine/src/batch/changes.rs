//! Notices settings that call for another model than the newest one.

use crate::models::{Models, Releases};
use crate::{AppInfo, Config, Setting};

/// Says which of the app's settings differ from those that the newest generation was built with.
pub(super) fn describe(
    config: &Config,
    info: &AppInfo,
    models: &Models,
    releases: &Releases,
) -> Option<String> {
    let newest = releases.sound().next().filter(|entry| !entry.coverage.imported)?;
    let then = models.manifest(newest).ok()?.settings;
    // A folder remembers these sections, so a change to them is meant.
    let sections = ["plugin", "input-schema", info.name];
    let now = config.sections(&sections, |_| true);
    let is_shaping = |key: &&String| {
        sections.iter().any(|section| key.split('.').next() == Some(section))
            && !info.serving_keys.contains(&key.as_str())
    };
    // A default that the generation lacks is a setting which its release did not have.
    let added = now.keys().filter(|key| !then.contains_key(*key) && config.is_given(key));
    let changes = then.keys().chain(added).filter(is_shaping).filter_map(|key| {
        let [old, new] = [&then, &now].map(|all| all.get(key).unwrap_or(&Setting::Unset));
        (old != new).then(|| format!("oryx.{key} is {new}, not {old}"))
    });
    let changes = Some(Vec::from_iter(changes).join("; ")).filter(|it| !it.is_empty())?;
    Some(format!("generation {} was built with other settings: {changes}", newest.id))
}
