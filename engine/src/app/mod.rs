//! What an app supplies: a record type, a batch dataflow, a speed dataflow and a serving model.

mod adapter;
mod batch;
mod dataflow;
mod drift;
mod epoch;
mod events;
mod frame;
mod outliers;
mod partition;
mod plugin;
mod quality;
mod route;
mod serving;
mod speed;

use std::borrow::Cow;
use std::path::Path;

use operators::team::Team;

pub(crate) use adapter::Registered;
pub(crate) use batch::NoteReader;
pub use batch::{Build, Progress, Rows, Trainer};
pub(crate) use dataflow::BuildDataflow;
pub use dataflow::{EventStream, SpeedDataflow, SpeedInput, Streaming};
pub use drift::{ColumnDrift, Drift};
pub use epoch::{Epoch, Epochs, Output, PerEpoch};
pub(crate) use epoch::{Report, time_of};
pub(crate) use events::Feed;
pub use events::{Event, Events, History};
pub use frame::{Frame, Update};
pub use outliers::OutlierCheck;
pub(crate) use outliers::{Finding, Limits, Screen};
pub(crate) use partition::{EventBatch, SetAside, Tally, Visit, WorkerPartitioner};
pub(crate) use plugin::{AnyModel, AnyNotes, AnySpeed, AnyTrainer, Effect, OpenedSpeed, Plugin};
pub use quality::Quality;
pub use route::{Route, Served};
pub use serving::{Model, PredictOptions, Summary, WriteRow};
pub use speed::Speed;

use crate::{
    ApiError, AppError, AppInfo, Artifacts, BadRecord, Cell, Config, ConfigError, Export, Format,
    Generation, Hyperparameter, InputError, Lines, NoteSpool, Overlay, Request, Shards, Spool,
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
    /// The speed layer: [`Streaming`] of a [`SpeedDataflow`], or a blocking [`Speed`].
    type Speed: Speed<Self>;
    /// What a server answers from.
    type Model: Model<Self>;

    /// Reads and checks every setting of the app.
    fn configure(config: &Config) -> Result<Self, ConfigError>;

    /// Parses a message of the input topic. One that fails is set aside and counted.
    fn parse<'a>(&self, message: &'a str) -> Result<Self::Record<'a>, BadRecord>;

    /// Turns a user's file or request body into messages. By default each line is one.
    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        let has_header = matches!(lines.format(), Format::Parquet | Format::Export);
        while let Some(line) = lines.next_line()? {
            match self.parse(line.text) {
                _ if line.text.is_empty() || has_header && line.number == 1 => {}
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

    /// Adapts settings to state that exists, as when a schema gains a column. It runs before
    /// [`configure`](Self::configure): for each file of an app command, and then with none. That
    /// last result may name a key that was inferred, and so accepts the user's other value for it.
    fn revise(_config: &Config, _revision: Revision) -> Result<Inferred, AppError> {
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

    /// The same message about another subject, for an app with a [merge](Route::merge).
    fn with_subject(&self, _message: &str, _subject: &str) -> Option<String> {
        None
    }

    /// The item and the time of a message that converts its subject in an experiment: an event
    /// called `goal`, or with no goal any positive one.
    fn conversion<'a>(
        &self,
        _message: &'a str,
        _goal: Option<&str>,
    ) -> Option<(Cow<'a, str>, i64)> {
        None
    }

    /// Refuses a goal that no [conversion](Self::conversion) could meet.
    fn check_goal(&self, _goal: &str) -> Result<(), BadRecord> {
        Ok(())
    }

    /// Refuses a preset whose parameters no [list](Route::list) could use.
    fn check_rules(&self, _request: &Request) -> Result<(), ApiError> {
        Ok(())
    }

    /// Writes a copy of `generation` in which no trace of `subjects` is left.
    fn redact(
        &self,
        _generation: &Generation,
        _subjects: &[String],
        _out: &mut Artifacts,
    ) -> Result<(), AppError> {
        Err(AppError::unsupported(Self::INFO.name, "erasure"))
    }

    /// As [`redact`](Self::redact), for an app that [publishes shards](Trainer::publish_shards).
    /// Every worker calls it. By default worker 0 redacts the whole.
    fn redact_shards(
        &self,
        team: &mut Team,
        generation: &Generation,
        subjects: &[String],
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        shards.artifacts(team).map_or(Ok(()), |out| self.redact(generation, subjects, out))
    }

    /// Turns the file given as `--items` into [`Notes`](crate::Notes).
    fn read_notes(&self, _lines: &mut Lines, _spool: &mut NoteSpool) -> Result<(), InputError> {
        Err(InputError::new(AppError::unsupported(Self::INFO.name, "--items")))
    }

    /// Turns a message from the folder of an app in [`AppInfo::adopts`] into one of this app's.
    /// `None` leaves out a bad one.
    fn adopt(&self, message: &str, _arrived_ms: Option<i64>) -> Option<String> {
        self.parse(message).is_ok().then(|| message.to_owned())
    }

    /// `gemsbok evaluate`, if [`AppInfo::evaluates`]: compares models on all of history. Every
    /// worker calls it, as with [`Trainer::load`], and worker 0's text or fields are printed.
    fn evaluate(
        &self,
        _team: &mut Team,
        _build: &Build,
        _events: Events<Self>,
    ) -> Result<Summary, AppError> {
        Err(AppError::unsupported(Self::INFO.name, "evaluate"))
    }

    /// `gemsbok export`: writes history as a table that [`read`](Self::read) takes back. By default
    /// a row is one whole message.
    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        out.whole_messages()?;
        history.for_each(|event| out.row(&[Cell::Text(event.record)], event.arrived_ms))
    }

    /// Makes a generation from a model that another program wrote.
    fn import(
        &self,
        _model: &str,
        _rest: ForeignParts,
        _out: &mut Artifacts,
    ) -> Result<(), AppError> {
        Err(AppError::unsupported(Self::INFO.name, "importing a model"))
    }

    /// Writes what Oryx's layout holds besides the model's own file into an existing folder.
    fn export(&self, _generation: &Generation, _folder: &Path) -> Result<(), AppError> {
        Ok(())
    }

    /// If an update is a compact form of one of Oryx's `UP`s, that payload, for `gemsbok tail` to print.
    fn as_up(_key: &str, _payload: &str) -> Option<String> {
        None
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

/// What [`App::infer`] may look at.
pub enum FirstInput<'a, 'b> {
    /// The first file of an app command.
    File(&'a mut Lines<'b>),
    /// The model of `models import`.
    Model(&'a str),
}

/// What [`App::revise`] may look at.
#[non_exhaustive]
pub struct Revision<'a, 'b> {
    /// The settings as the user gave them, without what was inferred.
    pub given: &'a Config,
    /// Those of the newest generation; empty if there is none.
    pub built_with: &'a Overlay,
    /// A file that is about to be added.
    pub file: Option<&'a mut Lines<'b>>,
}

/// The outcome of [`App::infer`] and of [`App::revise`].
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
