//! Reads the lists of columns under `oryx.input-schema`.

use std::collections::BTreeSet;

use engine::{Config, ConfigError};

use super::dates::DatePart;

pub(super) const MAX_COLUMNS: usize = 20_000;

pub(super) fn key(name: &str) -> String {
    format!("input-schema.{name}")
}

/// The names that the settings give, if any.
pub(super) fn configured_names(config: &Config) -> Result<Vec<String>, ConfigError> {
    let rule = format!("must be at most the limit of {MAX_COLUMNS} columns");
    let count: usize =
        config.checked(&key("num-features"), &rule, |count| *count <= MAX_COLUMNS)?;
    let names = config.list(&key("feature-names")).unwrap_or_default();
    if names.len() > MAX_COLUMNS || foldhash::HashSet::from_iter(&names).len() < names.len() {
        return Err(config
            .invalid(&key("feature-names"), format_args!("must be different names, and {rule}")));
    }
    Ok(if names.is_empty() { (0..count).map(|column| column.to_string()).collect() } else { names })
}

/// The columns that a setting lists; `None` if it is not set.
pub(super) fn listed(
    config: &Config,
    name: &str,
    names: &[String],
) -> Result<Option<Vec<usize>>, ConfigError> {
    // One name may hold a comma.
    let given = match config.setting(&key(name)) {
        engine::Setting::Text(whole) if names.contains(whole) => Some(vec![whole.clone()]),
        _ => config.list(&key(name)),
    };
    given.map(|given| columns(config, name, &given, names)).transpose()
}

/// The columns that `given` names, numbers or spans, for the setting `name`.
pub(super) fn columns(
    config: &Config,
    name: &str,
    given: &[String],
    names: &[String],
) -> Result<Vec<usize>, ConfigError> {
    let by_name: foldhash::HashMap<&str, usize> =
        names.iter().map(String::as_str).zip(0..).collect();
    let find = |given: &str| {
        let named = by_name
            .get(given)
            .copied()
            .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(given)));
        let (first, last) = given.split_once('-').unwrap_or((given, given));
        let numbered = || {
            first
                .parse()
                .ok()
                .zip(last.parse().ok())
                .filter(|&(first, last)| first <= last && last < names.len())
        };
        named.map(|at| (at, at)).or_else(numbered).map(|(first, last)| first..=last).ok_or_else(
            || {
                let shown = names[..names.len().min(40)].join(", ");
                config.invalid(
                    &key(name),
                    format_args!(
                        "names {given:?}, which is none of the {} columns: {shown}",
                        names.len()
                    ),
                )
            },
        )
    };
    let ranges = given.iter().map(|given| find(given)).collect::<Result<Vec<_>, _>>()?;
    Ok(ranges.into_iter().flatten().collect())
}

/// The one column that a setting names, which must be none of the `taken`.
pub(super) fn column_with_role(
    config: &Config,
    name: &str,
    names: &[String],
    is_allowed: bool,
    taken: &[Option<usize>],
) -> Result<Option<usize>, ConfigError> {
    let rule = match listed(config, name, names)?.as_deref() {
        None => return Ok(None),
        Some(_) if !is_allowed => "cannot be set for clustering; use --ignore",
        Some(&[column]) if !taken.contains(&Some(column)) => return Ok(Some(column)),
        Some([_]) => "names a column that has another use; the target, weight and time must differ",
        Some(_) => "must be one column",
    };
    Err(config.invalid(&key(name), rule))
}

/// The widths that a table of `width` columns once had, in rising order.
pub(super) fn earlier_widths(config: &Config, width: usize) -> Result<Vec<usize>, ConfigError> {
    let key = key("earlier-widths");
    let parse = |text: &String| text.parse().ok().filter(|it| (1..width).contains(it));
    let widths: Option<BTreeSet<usize>> =
        config.list(&key).unwrap_or_default().iter().map(parse).collect();
    widths.map(Vec::from_iter).ok_or_else(|| {
        config.invalid(
            &key,
            format_args!("must be whole numbers above 0 and below the {width} columns"),
        )
    })
}

/// Each with its name.
pub(super) fn date_parts(config: &Config) -> Result<Vec<(&'static str, DatePart)>, ConfigError> {
    let given = config.list(&key("date-parts")).unwrap_or_default();
    let parts = Vec::from_iter(
        DatePart::NAMES.into_iter().filter(|(name, _)| given.iter().any(|it| it == name)),
    );
    match parts.len() == given.len() {
        true => Ok(parts),
        false => {
            Err(config.invalid(&key("date-parts"), "must be some of month, day, weekday and hour"))
        }
    }
}
