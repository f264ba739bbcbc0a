//! Reads the sources of settings and lays them over each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hocon::{HoconValue, ParseOptions, ResolveOptions, ScalarType};

use super::asked::COLUMNS;
use super::keys::{CLASS_KEYS, check_known};
use super::{Config, Origin, Overlay, Setting};
use crate::{AppInfo, ConfigError};

const DEFAULTS: &str = include_str!("../../../conf/defaults.conf");
const ORYX_DEFAULTS: &str = include_str!("../../../conf/defaults-oryx.conf");
const MAX_FILE_BYTES: u64 = 16 << 20;

/// What the user gave, from the weakest source to the strongest.
#[derive(Default)]
pub(crate) struct Sources {
    pub remembered: Overlay,
    pub file: Option<PathBuf>,
    /// `-D` pairs; the keys are whole, as in `oryx.seed`.
    pub defines: Vec<(String, String)>,
    /// What options such as `--port` stand for.
    pub options: Overlay,
}

struct Layer {
    origin: Origin,
    tree: hocon::Config,
}

/// Builds the effective settings. `oryx.app` is filled in where Oryx's class names select it.
pub(crate) fn load(sources: &Sources, apps: &[&AppInfo]) -> Result<Config, ConfigError> {
    let mut layers = vec![Layer::parse(DEFAULTS, Origin::Default)?];
    for text in apps.iter().flat_map(|app| app.defaults) {
        layers.push(Layer::parse(text, Origin::Default)?);
    }
    let defaults = Flat::of(&resolve(&layers)?);
    let given_from = layers.len();

    layers.push(Layer::parse(&as_hocon(&sources.remembered), Origin::Remembered)?);
    if let Some(path) = &sources.file {
        layers.push(Layer::parse(&read(path)?, Origin::File(path.clone()))?);
    }
    for (key, value) in &sources.defines {
        if defaults.settings.contains_key(key) {
            return Err(ConfigError::new(format!(
                "-D {key} lacks its prefix; write -D oryx.{key}=..."
            )));
        }
        layers.push(Layer::parse(&define(key, value), Origin::CommandLine)?);
    }
    layers.push(Layer::parse(&as_hocon(&sources.options), Origin::CommandLine)?);

    let mut config = flatten(&layers)?;
    if let Some(app) = app_by_class(&config, apps)? {
        for text in [app.oryx_defaults, ORYX_DEFAULTS] {
            layers.insert(given_from, Layer::parse(text, Origin::OryxDefault)?);
        }
        config = flatten(&layers)?;
        config.oryx_mode = true;
        if config.optional::<String>("app")?.is_some_and(|named| named != app.name) {
            return Err(config.invalid(
                "app",
                format_args!("disagrees with the class names, which select {}", app.name),
            ));
        }
        config.overlay(
            &[("app".into(), Setting::Text(app.name.into()))].into(),
            &Origin::OryxDefault,
        );
    }
    check_known(&config, &defaults.settings, &defaults.empty_sections)?;
    let declared = defaults.settings.keys().filter(|key| !key.starts_with(COLUMNS));
    declared.for_each(|key| config.asked.key(key));
    let declared = defaults.empty_sections.iter().filter(|section| *section != "plugin");
    declared.for_each(|section| config.asked.section(section));
    check_no_cut_url(&config, &resolve(&layers)?)?;
    super::units::resolve(&mut config, |key| defaults.settings.contains_key(key));
    Ok(config)
}

/// Puts the app's earlier defaults in place of its present ones, but not of Oryx's or the user's.
pub(crate) fn keep_earlier_defaults(config: &mut Config, app: &AppInfo) -> Result<(), ConfigError> {
    let mut earlier = flatten(&[Layer::parse(app.earlier_defaults, Origin::EarlierDefault)?])?;
    earlier.entries.retain(|key, _| matches!(config.entries.get(key), Some((_, Origin::Default))));
    config.adopt(earlier);
    Ok(())
}

impl Layer {
    fn parse(text: &str, origin: Origin) -> Result<Self, ConfigError> {
        let mut options = ParseOptions::defaults().with_resolve_substitutions(false);
        if let Origin::File(path) = &origin {
            options = options.with_base_dir(path.parent().unwrap_or(Path::new("")).to_owned());
        }
        // Without outer braces the parser takes a stray `}` for the end of the file.
        let text = text.trim_start_matches('\u{feff}');
        let mut code = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with(['#', '/']));
        let is_braced = code.next().is_some_and(|line| line.starts_with('{'));
        let text = if is_braced { text.to_owned() } else { format!("{{{text}\n}}") };
        match hocon::parse_string_with_options(&text, options) {
            Ok(tree) => Ok(Self { origin, tree }),
            Err(error) => Err(ConfigError::new(format!("{origin}: {error}"))),
        }
    }
}

fn read(path: &Path) -> Result<String, ConfigError> {
    let failed = |cause: String| {
        ConfigError::new(format!("cannot read the settings in {}: {cause}", path.display()))
    };
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(failed(format!("the limit is {MAX_FILE_BYTES} bytes")));
    }
    std::fs::read_to_string(path).map_err(|error| failed(error.to_string()))
}

/// A `-D` value is plain text, so that a URL needs no quotes, unless it is clearly HOCON.
fn define(key: &str, value: &str) -> String {
    if value == "null" || value.starts_with(['[', '{', '"']) {
        format!("{key} = {value}")
    } else {
        format!("{key} = {}", Setting::Text(value.into()))
    }
}

fn as_hocon(overlay: &Overlay) -> String {
    let path = |key: &str| {
        key.split('.')
            .map(|part| Setting::Text(part.into()).to_string())
            .collect::<Vec<_>>()
            .join(".")
    };
    overlay.iter().map(|(key, setting)| format!("oryx.{} = {setting}\n", path(key))).collect()
}

fn resolve(layers: &[Layer]) -> Result<hocon::Config, ConfigError> {
    let merged =
        layers.iter().fold(hocon::empty(None), |below, layer| layer.tree.with_fallback(&below));
    merged
        .resolve(ResolveOptions::defaults())
        .map_err(|error| ConfigError::new(format!("in the settings: {error}")))
}

fn flatten(layers: &[Layer]) -> Result<Config, ConfigError> {
    let mut origins = BTreeMap::new();
    for layer in layers {
        origins.extend(Flat::of(&layer.tree).settings.into_keys().map(|key| (key, &layer.origin)));
    }
    // A key that a substitution brought in has no layer of its own; it can only be the file's.
    let file =
        layers.iter().map(|layer| &layer.origin).find(|origin| matches!(origin, Origin::File(_)));
    let entries = Flat::of(&resolve(layers)?).settings.into_iter().map(|(key, setting)| {
        let origin = origins.get(&key).copied().or(file).cloned().unwrap_or(Origin::CommandLine);
        (key, (setting, origin))
    });
    Ok(Config { entries: entries.collect(), oryx_mode: false, asked: Default::default() })
}

/// The tree under `oryx` as dotted keys.
#[derive(Default)]
struct Flat {
    settings: Overlay,
    empty_sections: Vec<String>,
}

impl Flat {
    fn of(tree: &hocon::Config) -> Self {
        let mut flat = Self::default();
        for (name, value) in tree.get("oryx").and_then(HoconValue::as_object).into_iter().flatten()
        {
            flat.add(name.clone(), value);
        }
        flat
    }

    fn add(&mut self, key: String, value: &HoconValue) {
        let text = |value: &HoconValue| match value {
            HoconValue::Scalar(scalar) if scalar.value_type != ScalarType::Null => {
                Some(scalar.raw.clone())
            }
            _ => None,
        };
        match value {
            HoconValue::Object(children) if children.is_empty() => self.empty_sections.push(key),
            HoconValue::Object(children) => {
                children.iter().for_each(|(name, child)| self.add(format!("{key}.{name}"), child));
            }
            HoconValue::Array(items) => {
                let items = items.iter().map(|item| text(item).unwrap_or_default());
                self.settings.insert(key, Setting::List(items.collect()));
            }
            other => {
                self.settings.insert(key, text(other).map_or(Setting::Unset, Setting::Text));
            }
        }
    }
}

fn app_by_class<'a>(
    config: &Config,
    apps: &[&'a AppInfo],
) -> Result<Option<&'a AppInfo>, ConfigError> {
    let mut selected: Option<&AppInfo> = None;
    for key in CLASS_KEYS {
        let Some(class) = config.optional::<String>(key)? else { continue };
        let Some(app) = apps.iter().find(|app| app.oryx_classes.contains(&class.as_str())) else {
            let remedy = "names a JVM class, which cannot be loaded; port it as docs/writing-an-app.md shows";
            return Err(config.invalid(key, remedy));
        };
        if let Some(other) = selected.replace(app).filter(|other| other.name != app.name) {
            return Err(config.invalid(
                key,
                format_args!("selects {}, but another class selects {}", app.name, other.name),
            ));
        }
    }
    Ok(selected)
}

/// In HOCON `//` starts a comment, so an unquoted `s3://bucket` is read as `s3:`.
fn check_no_cut_url(config: &Config, tree: &hocon::Config) -> Result<(), ConfigError> {
    const SCHEMES: &str = "file s3 s3a gs az abfs abfss hdfs http https plaintext ssl sasl_ssl";
    const RULE: &str = "is a URL cut off at //, which starts a comment; put it in quotes";
    let is_cut = |setting: &Setting| {
        let Setting::Text(text) = setting else { return false };
        let is_scheme = |word| SCHEMES.split(' ').any(|it| it.eq_ignore_ascii_case(word));
        text.strip_suffix(':').is_some_and(is_scheme)
    };
    if let Some((key, _)) = config.entries.iter().find(|(_, (setting, _))| is_cut(setting)) {
        return Err(config.invalid(key, RULE));
    }
    // A file may also keep a URL under a key of its own, and build others from that.
    let mut all = Flat::default();
    for name in tree.keys() {
        tree.get(&format!("{name:?}")).into_iter().for_each(|value| all.add(name.into(), value));
    }
    let is_used = |cut: &Setting| {
        let starts = |(setting, _): &(Setting, Origin)| match (setting, cut) {
            (Setting::Text(text), Setting::Text(cut)) => {
                text.strip_prefix(cut).is_some_and(|rest| !rest.starts_with("//"))
            }
            _ => false,
        };
        config.entries.values().filter(|(_, origin)| matches!(origin, Origin::File(_))).any(starts)
    };
    match all.settings.iter().find(|(_, setting)| is_cut(setting) && is_used(setting)) {
        Some((key, setting)) => Err(ConfigError::new(format!("{key} = {setting} {RULE}"))),
        None => Ok(()),
    }
}
