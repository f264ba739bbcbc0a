//! What an app supplies: a record type, a batch dataflow, a speed dataflow and a serving model.

mod adapter;
mod batch;
mod events;
mod outliers;
mod partition;
mod plugin;
mod serving;
mod speed;

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

pub(crate) use adapter::Registered;
pub use batch::{Build, Progress, Rows, Trainer};
pub use events::{Event, Events};
pub(crate) use events::{Feed, Visit};
pub use outliers::OutlierCheck;
pub(crate) use outliers::{Finding, Limits, Screen};
pub(crate) use partition::{EventBatch, SetAside, Tally, WorkerPartitioner};
pub(crate) use plugin::{AnyModel, AnyNotes, AnySpeed, AnyTrainer, Effect, Plugin};
pub use serving::{Model, Note, Notes, Summary, WriteRow};
pub use speed::{Frame, Quality, Speed};

use crate::{
    Artifacts, Config, ConfigError, Generation, Hyperparameter, InputError, Lines, NoteSpool,
    Overlay, Spool,
};

/// A kind of model that Gemsbok keeps live. One value serves a whole process.
///
/// Of the methods, only [`configure`](Self::configure) and [`parse`](Self::parse) must be written;
/// each other one adds a feature.
pub trait App: Sized + Send + Sync + 'static {
    /// What is known of the app before it is configured.
    const INFO: AppInfo;
    /// One parsed message of the input topic, which may borrow from its text.
    type Record<'a>;
    /// One worker's part of a build.
    type Trainer: Trainer<Self> + 'static;
    /// One worker's part of the speed layer.
    type Speed: Speed<Self>;
    /// What a server answers from.
    type Model: Model<Self>;

    /// Reads and checks every setting of the app.
    fn configure(config: &Config) -> Result<Self, ConfigError>;

    /// Parses a message of the input topic. One that fails is set aside and counted.
    fn parse<'a>(&self, message: &'a str) -> Result<Self::Record<'a>, BadRecord>;

    /// Turns a user's file or request body into messages. By default each line is one.
    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        while let Some(line) = lines.next_line()? {
            match self.parse(line.text) {
                _ if line.text.is_empty() => {}
                Ok(_) => spool.accept(line.text)?,
                Err(cause) => spool.refuse(line.number, line.text, cause)?,
            }
        }
        Ok(())
    }

    /// The values of a record by which it may be set aside as an outlier.
    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        Vec::new()
    }

    /// A record's value for the [check](Self::outlier_checks) at `index`; NaN if it has none.
    fn checked_value(&self, _record: &Self::Record<'_>, _index: usize) -> f64 {
        f64::NAN
    }

    /// Works out settings, such as a schema, from a state folder's first input. It runs before
    /// [`configure`](Self::configure); the folder remembers the result, which then overrides
    /// what the user gave for the same keys.
    fn infer(_config: &Config, _input: FirstInput) -> Result<Inferred, AppError> {
        Ok(Inferred::default())
    }

    /// The settings that tuning may vary.
    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        Vec::new()
    }

    /// What the mean of [`Quality::score`] is called, as in `hit_rate_at_10`.
    fn live_metric(&self) -> &'static str {
        "score"
    }

    /// Whom a message is about, such as a user. One subject's messages stay in order on Kafka,
    /// and are what an erasure removes. It should also answer for a message that does not parse.
    fn subject<'a>(&self, _message: &'a str) -> Option<Cow<'a, str>> {
        None
    }

    /// Writes a copy of `generation` in which no trace of `subjects` is left.
    fn redact(
        &self,
        _generation: &Generation,
        _subjects: &[String],
        _out: &mut Artifacts,
    ) -> Result<(), AppError> {
        Err(AppError::unsupported::<Self>("erasure"))
    }

    /// Turns the file given as `--items` into [`Notes`].
    fn read_notes(&self, _lines: &mut Lines, _spool: &mut NoteSpool) -> Result<(), InputError> {
        Err(InputError::new(AppError::unsupported::<Self>("--items")))
    }

    /// Makes a generation from a model that another program wrote.
    fn import(
        &self,
        _model: &str,
        _rest: ForeignParts,
        _out: &mut Artifacts,
    ) -> Result<(), AppError> {
        Err(AppError::unsupported::<Self>("importing a model"))
    }

    /// Writes what Oryx's layout holds besides the model's own file into an existing folder.
    fn export(&self, _generation: &Generation, _folder: &Path) -> Result<(), AppError> {
        Ok(())
    }

    /// Sends the payload of each `UP` that Oryx's readers need after the `MODEL` message.
    fn announce(
        &self,
        _generation: &Generation,
        _send: &mut dyn FnMut(&str) -> Result<(), AppError>,
    ) -> Result<(), AppError> {
        Ok(())
    }
}

/// An app's name and bundled text. Start from [`AppInfo::new`] and set what else applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AppInfo {
    /// The app's command, and its value of `oryx.app`.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// A small input file. Its last lines are sent one by one to [`Self::add_route`].
    pub sample: &'static str,
    /// `-D` pairs that the sample needs, as in `("oryx.kmeans.hyperparams.k", "4")`.
    pub sample_settings: &'static [(&'static str, &'static str)],
    /// The route that takes lines of input by POST.
    pub add_route: &'static str,
    /// HOCON that gives every key of the app its default. An empty section takes any key.
    pub defaults: &'static [&'static str],
    /// The full names of the Oryx classes that select this app.
    pub oryx_classes: &'static [&'static str],
    /// HOCON laid over the defaults when one of those classes is named.
    pub oryx_defaults: &'static str,
    /// The app's keys that a build does not read, as in `als.sample-rate`. A change to any other
    /// calls for a new model.
    pub serving_keys: &'static [&'static str],
    /// Whether a model can be built from no input at all.
    pub starts_empty: bool,
    /// A JavaScript module whose default export fills the app's panel of the console.
    pub console: &'static str,
}

impl AppInfo {
    /// An app with no settings of its own, which takes input at `/add`.
    pub const fn new(name: &'static str, about: &'static str, sample: &'static str) -> Self {
        Self {
            name,
            about,
            sample,
            sample_settings: &[],
            add_route: "/add",
            defaults: &[],
            oryx_classes: &[],
            oryx_defaults: "",
            serving_keys: &[],
            starts_empty: false,
            console: "",
        }
    }
}

/// What [`App::infer`] may look at.
pub enum FirstInput<'a, 'b> {
    /// The first file of an app command.
    File(&'a mut Lines<'b>),
    /// The model of `models import`.
    Model(&'a str),
}

/// The outcome of [`App::infer`].
#[derive(Debug, Default)]
pub struct Inferred {
    /// The settings to remember.
    pub settings: Overlay,
    /// Tells the user what was inferred, if anything.
    pub report: String,
}

/// Where the rest of an imported model is, for an app whose model is more than one document.
pub enum ForeignParts<'a> {
    /// The folder that holds the model's file.
    Folder(&'a Path),
    /// The payloads of the `UP`s that follow Oryx's `MODEL` message. It blocks until the next one
    /// comes and ends at the next model, so take no more than are needed.
    Updates(&'a mut dyn Iterator<Item = String>),
}

/// Why one message cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(String);

impl BadRecord {
    /// `cause` names the field and what is wrong with it.
    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn not_text() -> Self {
        Self::new("the message is not UTF-8 text")
    }
}

/// Why an app could not build, load or convert a model.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct AppError(String);

impl AppError {
    /// The message should name the cause and the remedy.
    pub fn new(cause_and_remedy: impl Display) -> Self {
        Self(cause_and_remedy.to_string())
    }

    fn unsupported<A: App>(feature: &str) -> Self {
        Self(format!("the {} app does not support {feature}", A::INFO.name))
    }
}

macro_rules! app_error_from {
    ($($error:ty),*) => {$(
        impl From<$error> for AppError {
            fn from(error: $error) -> Self {
                Self::new(error)
            }
        }
    )*};
}
app_error_from!(std::io::Error, BadRecord, ConfigError, InputError);
