//! What a command works on: its settings, its app and its folder, which remembers both.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use object_store::PutMode;
use serde::{Deserialize, Serialize};

use super::args::Options;
use crate::app::{Plugin, Registered};
use crate::cluster::Dataflow;
use crate::config::{self, Origin, Sources};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::formats::Unpacker;
use crate::storage::Store;
use crate::{
    AppError, Config, ConfigError, FirstInput, InputError, Lines, Overlay, Revision, Setting,
};

pub(super) const MEMORY_FILE: &str = "gemsbok.json";
const DEFAULTS_KEY: &str = "ml.defaults";
/// A folder remembers these too, beside the settings that shape a model.
const MAPPINGS: [&str; 2] = ["input.columns", "input.item-columns"];
const DEFAULT_PARENT: &str = "gemsbok-data";
/// The file that Oryx's launcher reads when it is given none.
const DEFAULT_CONF: &str = "oryx.conf";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    app: Option<String>,
    /// The app's settings as they were last given. They apply when there is no `--conf`.
    settings: Overlay,
    /// What was worked out from the first input, and what had been given for the same keys.
    inferred: Overlay,
    given: Overlay,
    /// Hashes of the catalogues that were read, which a restart must not lay over later changes.
    pub catalogues: Vec<String>,
    /// Hashes of the paths of the folders that were brought over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted: Vec<String>,
    /// Hashes of the files that were read from folders of parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
    /// Stands for `oryx.ml.defaults` until there is a generation.
    #[serde(default)]
    has_current_defaults: bool,
}

pub(super) struct Context<'a> {
    pub config: Config,
    /// The settings without what the state adds to them.
    given: Config,
    /// The settings of the newest generation, once they are recalled.
    built_with: Overlay,
    /// What the app has revised, to be told once the folder remembers it.
    reports: Vec<String>,
    pub dir: PathBuf,
    /// Where files wait, if not in `dir`.
    pub spool_elsewhere: Option<PathBuf>,
    pub memory: Memory,
    pub apps: &'a [Registered],
    warned: Once,
}

impl<'a> Context<'a> {
    /// For a command that names no app and adds no file. It does not look at storage.
    pub fn resolve(apps: &'a [Registered], options: &Options, finds_conf: bool) -> Result<Self> {
        let mut context = Self::open(apps, options, None, finds_conf)?;
        if context.conflicts().next().is_some() {
            context.settle()?;
        }
        Ok(context)
    }

    /// `app` is the one that the command names. `finds_conf` lets `oryx.conf` stand in for `--conf`.
    /// The settings are not yet [settled](Self::settle).
    pub fn open(
        apps: &'a [Registered],
        options: &Options,
        app: Option<&str>,
        finds_conf: bool,
    ) -> Result<Self> {
        let infos: Vec<_> = apps.iter().map(|app| &app.info).collect();
        let found = Some(PathBuf::from(DEFAULT_CONF))
            .filter(|it| finds_conf && options.dir.is_none() && it.is_file());
        let mut sources = Sources {
            file: options.conf.clone().or(found),
            defines: defines(options)?,
            options: shorthands(options),
            remembered: Overlay::new(),
        };
        // The folder depends on the app, and the settings on the folder. Warnings come once.
        let quiet = tracing::subscriber::NoSubscriber::default();
        let configured =
            tracing::subscriber::with_default(quiet, || config::load(&sources, &infos))?
                .optional::<String>("app")?;
        let named = one_app(app.map(String::from), configured, "the settings are")?;
        let dir = options.dir.clone().unwrap_or_else(|| default_dir(named.as_deref()));
        let memory: Memory = store(&dir)?.find_json(MEMORY_FILE)?.unwrap_or_default();
        let app = one_app(named, memory.app.clone(), &format!("{} is", dir.display()))?;
        if sources.file.is_none() {
            sources.remembered = memory.settings.clone();
        }
        sources.options.extend(app.map(|app| ("app".to_owned(), Setting::Text(app))));
        let given = config::load(&sources, &infos)?;
        let mut config = given.clone();
        config.overlay(&memory.inferred, &Origin::Inferred);
        Ok(Self {
            config,
            given,
            built_with: Overlay::new(),
            reports: Vec::new(),
            dir,
            spool_elsewhere: None,
            memory,
            apps,
            warned: Once::new(),
        })
    }

    /// The keys for which the user now gives another value than was inferred.
    fn conflicts(&self) -> impl Iterator<Item = (&String, &Setting)> {
        self.memory.inferred.iter().filter(|&(key, inferred)| {
            let setting = self.given.setting(key);
            self.given.is_given(key)
                && setting != inferred
                && Some(setting) != self.memory.given.get(key)
        })
    }

    /// Lets the app adapt the settings to a `file` or to the state, and returns the keys that it set.
    pub fn revise(&mut self, file: Option<&mut Lines>) -> Result<Vec<String>, AppError> {
        let Ok(app) = self.app() else { return Ok(Vec::new()) };
        let revision = Revision { given: &self.given, built_with: &self.built_with, file };
        let revised = (app.revise)(&self.config, revision)?;
        self.reports.extend(revised.report.lines().map(String::from));
        self.config.overlay(&revised.settings, &Origin::Inferred);
        let keys = revised.settings.keys().cloned().collect();
        // Where the user states all, the folder must not come to override that.
        if self.has_inferred() {
            self.memory.inferred.extend(revised.settings);
        }
        Ok(keys)
    }

    /// Refuses what the user gives against what was inferred, unless the app can adapt to it.
    pub fn settle(&mut self) -> Result<()> {
        let accepted = self.revise(None).map_err(Error::usage)?;
        let Some((key, inferred)) = self.conflicts().find(|(key, _)| !accepted.contains(key))
        else {
            return Ok(());
        };
        let dir = self.dir.display();
        let rule = format!("differs from {inferred}, with which {dir} was made; use another --dir");
        Err(self.given.invalid(key, rule).into())
    }

    /// Takes over what the newest generation knows of the settings. Only an outage is an error here,
    /// since whoever needs the storage reports any other.
    pub fn recall(&mut self) -> Result<()> {
        match self.deployment()?.models.latest_settings() {
            Err(error) if error.is_transient() => Err(error),
            stored => self.recall_from(stored.ok().flatten()),
        }
    }

    /// As [`Self::recall`], given that generation's settings.
    pub fn recall_from(&mut self, built_with: Option<Overlay>) -> Result<()> {
        let earlier = Setting::Text("earlier".into());
        // What an earlier release stored has no mark either way.
        let was_earlier = match &built_with {
            Some(settings) => settings.get(DEFAULTS_KEY).is_none_or(|it| *it == earlier),
            None => self.memory.app.is_some() && !self.memory.has_current_defaults,
        };
        let choices = [("auto", None), ("current", Some(false)), ("earlier", Some(true))];
        let chosen = self.given.choice(DEFAULTS_KEY, &choices)?;
        self.memory.has_current_defaults = !chosen.unwrap_or(was_earlier);
        if !self.memory.has_current_defaults
            && let Ok(app) = self.app()
        {
            config::keep_earlier_defaults(&mut self.config, &app.info)?;
            if chosen.is_none() {
                self.config
                    .overlay(&[(DEFAULTS_KEY.into(), earlier)].into(), &Origin::EarlierDefault);
            }
        }
        self.built_with = built_with.unwrap_or_default();
        self.settle()
    }

    pub fn app(&self) -> Result<&'a Registered> {
        find_app(self.apps, &self.config)
    }

    /// Configures the app, and checks every other setting too.
    pub fn plugin(&self) -> Result<Arc<dyn Plugin>> {
        let app = self.app()?;
        if !app.info.maps_columns && MAPPINGS.iter().any(|key| self.config.is_given(key)) {
            return Err(Error::usage(format_args!(
                "{} takes no --columns; a table's are chosen by --target, --ignore and --categorical",
                app.info.name
            )));
        }
        let plugin = self.configure(app)?;
        crate::batch::Settings::read(&self.config, plugin.hyperparameters())?;
        crate::speed::Settings::read(&self.config)?;
        self.unpacker()?;
        Ok(plugin)
    }

    /// Warns, once, of the columns, and the keys under `oryx.plugin`, that the app leaves unread.
    fn configure(&self, app: &Registered) -> Result<Arc<dyn Plugin>, ConfigError> {
        let plugin = (app.configure)(&self.config);
        self.warned.call_once(|| {
            let mut warnings = config::unread_plugin_keys(&self.config, plugin.is_err());
            if plugin.is_ok() {
                warnings.extend(config::unread_columns(&self.config));
            }
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        });
        plugin
    }

    /// Refuses whatever settings a start would, as far as that can be told without any input.
    pub fn check(&self, options: &Options) -> Result<()> {
        let config = &self.config;
        crate::serving::Settings::read(config)?;
        crate::speed::Settings::read(config)?;
        super::supervisor::silence_timeout(config)?;
        options.membership()?.team_config(config, Dataflow::Batch)?;
        self.unpacker()?;
        self.deployment()?;
        let is_named = config.optional::<String>("app")?.is_some();
        let hyperparameters = match is_named.then(|| self.app()).transpose()? {
            None => Vec::new(),
            Some(app) => match self.configure(app) {
                Err(error) if error.awaits_input => Vec::new(),
                plugin => plugin?.hyperparameters(),
            },
        };
        Ok(crate::batch::Settings::read(config, hyperparameters).map(drop)?)
    }

    pub fn deployment(&self) -> Result<Arc<Deployment>> {
        Deployment::new(&self.config, &self.dir)
    }

    /// As [`Self::deployment`], for a command that would otherwise make an empty folder out of a typo.
    pub fn existing_deployment(&self) -> Result<Arc<Deployment>> {
        if !self.dir.is_dir()
            && self.config.optional::<String>("batch.storage.model-dir")?.is_none()
        {
            return Err(Error::usage(format_args!(
                "{} holds no state; name the right folder with --dir",
                self.dir.display()
            )));
        }
        self.deployment()
    }

    /// Whether the folder has settings that the app worked out.
    pub fn has_inferred(&self) -> bool {
        !self.memory.inferred.is_empty()
    }

    /// Lets the app work out settings, unless the folder has them already.
    pub fn infer(&mut self, input: FirstInput) -> Result<(), InputError> {
        let Ok(app) = self.app() else { return Ok(()) };
        if !self.has_inferred() {
            let inferred = (app.infer)(&self.config, input).map_err(InputError::new)?;
            inferred.report.lines().for_each(|line| tracing::info!("{line}"));
            self.memory.given = self.config.select(|key, _| inferred.settings.contains_key(key));
            self.config.overlay(&inferred.settings, &Origin::Inferred);
            self.memory.inferred = inferred.settings;
        }
        Ok(())
    }

    pub fn remember(&mut self) -> Result<()> {
        let name = self.app()?.info.name;
        let is_users = |origin: &Origin| {
            !matches!(origin, Origin::Default | Origin::Inferred | Origin::EarlierDefault)
        };
        self.memory.settings = self.config.sections(&["plugin", "input-schema", name], is_users);
        let is_mapping = |key: &str, origin: &Origin| MAPPINGS.contains(&key) && is_users(origin);
        self.memory.settings.extend(self.config.select(is_mapping));
        self.memory.app = Some(name.to_owned());
        store(&self.dir)?.put_json(MEMORY_FILE, &self.memory, PutMode::Overwrite)?;
        self.report();
        Ok(())
    }

    pub fn report(&mut self) {
        self.reports.drain(..).for_each(|line| tracing::info!("{line}"));
    }

    /// Whether the user gives another value than the folder remembers.
    pub fn changes(&self, key: &str) -> bool {
        self.config.is_given(key) && self.memory.settings.get(key) != Some(self.config.setting(key))
    }

    /// Whether the state is an earlier release's, once that is [recalled](Self::recall).
    pub fn is_earlier(&self) -> bool {
        !self.memory.has_current_defaults
    }

    /// An app command has its folder to itself; layers that were started apart share one.
    pub fn lock(&self, is_shared: bool) -> Result<File> {
        let lock =
            std::fs::create_dir_all(&self.dir).and_then(|()| File::create(self.dir.join("lock")));
        let lock = lock.map_err(Error::file("use", &self.dir))?;
        let locked = if is_shared { lock.try_lock_shared() } else { lock.try_lock() };
        locked.map(|()| lock).map_err(|_| {
            Error::usage(format_args!(
                "another gemsbok is using {}; stop it, or choose another --dir",
                self.dir.display()
            ))
        })
    }

    pub fn spool_folder(&self) -> PathBuf {
        let own = Some(self.dir.clone()).filter(|dir| dir.is_dir());
        self.spool_elsewhere.clone().or(own).unwrap_or_else(std::env::temp_dir)
    }

    pub fn unpacker(&self) -> Result<Unpacker> {
        Ok(Unpacker::new(&self.config, self.spool_folder())?)
    }

    /// What `gemsbok config` prints.
    pub fn describe(&self, as_json: bool) -> String {
        let other_apps = self
            .apps
            .iter()
            .map(|app| app.info.name)
            .filter(|name| self.app().is_ok_and(|app| app.info.name != *name));
        let hidden: Vec<_> = other_apps.map(|name| format!("{name}.")).collect();
        let entries = self
            .config
            .origins()
            .filter(|(key, _)| !hidden.iter().any(|prefix| key.starts_with(prefix)));
        if !as_json {
            return entries
                .map(|(key, origin)| {
                    format!("oryx.{key} = {}  # {origin}\n", self.config.shown(key))
                })
                .collect();
        }
        let entry = |(key, origin): (&str, &Origin)| {
            let value: serde_json::Value =
                serde_json::from_str(&self.config.shown(key)).unwrap_or_default();
            (
                format!("oryx.{key}"),
                serde_json::json!({ "value": value, "origin": origin.to_string() }),
            )
        };
        format!("{}\n", serde_json::Value::from_iter(entries.map(entry)))
    }
}

pub(super) fn open(path: &Path) -> Result<Box<dyn std::io::Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| InputError::new(error).in_file(path.display()))?))
}

pub(super) fn find_app<'a>(apps: &'a [Registered], config: &Config) -> Result<&'a Registered> {
    let name = config.optional::<String>("app")?;
    apps.iter().find(|app| Some(app.info.name) == name.as_deref()).ok_or_else(|| {
        let names: Vec<_> = apps.iter().map(|app| app.info.name).collect();
        let rule = format!(
            "must be one of {}; give -D oryx.app=NAME, a --conf or a --dir that has one",
            names.join(", ")
        );
        config.invalid("app", rule).into()
    })
}

fn one_app(named: Option<String>, other: Option<String>, source: &str) -> Result<Option<String>> {
    match (named, other) {
        (Some(named), Some(other)) if named != other => {
            Err(Error::usage(format_args!("{source} for {other}, not for {named}")))
        }
        (named, other) => Ok(named.or(other)),
    }
}

/// Without an app, the only folder that there is.
fn default_dir(app: Option<&str>) -> PathBuf {
    let parent = Path::new(DEFAULT_PARENT);
    let folders: Vec<_> =
        parent.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    match (app, &folders[..]) {
        (Some(app), _) => parent.join(app),
        (None, [only]) => only.clone(),
        (None, _) => parent.join("default"),
    }
}

fn store(dir: &Path) -> Result<Store> {
    let absolute = std::path::absolute(dir).map_err(Error::file("use", dir))?;
    Ok(Store::open(&absolute.to_string_lossy(), &[])?)
}

fn defines(options: &Options) -> Result<Vec<(String, String)>> {
    let words = options.jvm_args.iter().flat_map(|words| words.split_whitespace());
    let from_jvm =
        words.filter_map(|word| word.strip_prefix("-D").filter(|pair| pair.starts_with("oryx.")));
    let pair = |text: &str| match text.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), value.to_owned())),
        None => Err(Error::usage(format_args!("-D {text} has no value; write -D key=value"))),
    };
    from_jvm.chain(options.defines.iter().map(String::as_str)).map(pair).collect()
}

fn shorthands(options: &Options) -> Overlay {
    let port = options.port.map(|port| port.to_string());
    let given = [
        ("serving.api.port", &port),
        ("serving.api.secure-port", &port),
        ("input.encoding", &options.encoding),
        ("input.columns", &options.columns),
        ("input.item-columns", &options.item_columns),
        ("input-schema.included-features", &options.include),
        ("input-schema.target-feature", &options.target),
        ("input-schema.ignored-features", &options.ignore),
        ("input-schema.categorical-features", &options.categorical),
        ("input-schema.weight-feature", &options.weight),
        ("input-schema.time-feature", &options.time),
    ];
    given
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), Setting::Text(value.clone()?))))
        .collect()
}
