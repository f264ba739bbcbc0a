//! HOCON's units, as in `5m` and `16M`. A key's name says what it is counted in.

use super::{Config, Setting};

/// The endings of keys that hold a time, with the seconds in their unit.
const DURATIONS: [(&str, f64); 3] = [("-sec", 1.0), ("-hours", 3600.0), ("-days", 86_400.0)];
const SIZES: [&str; 3] = ["-bytes", ".max-size", ".block-size"];

/// Turns each value that has a unit into a plain number. What is no such value is left for its
/// reader to refuse.
pub(super) fn resolve(config: &mut Config, is_declared: impl Fn(&str) -> bool) {
    for (key, (setting, _)) in config.entries.iter_mut().filter(|(key, _)| is_declared(key)) {
        if matches!(setting, Setting::Text(text) if text.parse::<f64>().is_err())
            && let Some(number) = number(key, setting)
        {
            *setting = Setting::Text(number);
        }
    }
}

fn number(key: &str, setting: &Setting) -> Option<String> {
    let parsed = || hocon::parse(&format!("value = {setting}")).ok();
    if SIZES.iter().any(|ending| key.ends_with(ending)) {
        return Some(parsed()?.get_bytes("value").ok()?.to_string());
    }
    let (_, seconds) = DURATIONS.iter().find(|(ending, _)| key.ends_with(ending))?;
    Some((parsed()?.get_duration("value").ok()?.as_secs_f64() / seconds).to_string())
}
