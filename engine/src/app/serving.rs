//! An app's serving model.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde_json::{Map, Value};

use crate::api::Remarks;
use crate::merges::Merges;
use crate::{App, AppError, BadRecord, Drift, Generation, Lines, Notes, Progress, Request, Route};

/// What a server answers from: a generation, and the speed layer's changes to it.
///
/// A model is cloned as it was loaded, once for each run, so keep its bulk behind an `Arc` or in
/// mapped [`Array`](crate::Array)s. Queries share a read lock; frames are applied under the write lock.
pub trait Model<A: App>: Clone + Send + Sync + 'static {
    /// What users attach to the model, or `()`.
    type Notes: Notes;

    /// Opens a generation.
    fn load(app: &A, generation: &Generation) -> Result<Self, AppError>;

    /// Applies one message of a [`Frame`](crate::Frame).
    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord>;

    /// Applies an `UP` that Oryx's speed layer wrote.
    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord> {
        self.apply("UP", payload)
    }

    /// Runs after each whole frame or batch of Oryx's `UP`s, and once before a model is first
    /// served, still under the write lock.
    fn settle(&mut self, _notes: &Self::Notes) {}

    /// Brings what the model derives from the notes up to date for the `changed` keys. On a
    /// freshly loaded model it is called first, with `None` for all keys.
    fn apply_notes(&mut self, notes: &Self::Notes, changed: Option<&[String]>) {
        #[allow(deprecated)]
        self.renote(notes, changed);
    }

    /// The earlier name of [`apply_notes`](Self::apply_notes).
    #[deprecated(note = "implement `apply_notes`")]
    fn renote(&mut self, _notes: &Self::Notes, _changed: Option<&[String]>) {}

    /// The app's HTTP routes.
    fn routes() -> Vec<Route<A>>;

    /// Describes the model at the end of a run and in the console.
    fn summary(&self, app: &A, notes: &Self::Notes) -> Summary;

    /// `gemsbok predict`: writes one row of named values for each answer. `input` is the user's
    /// file, if one was given, and `top` the length of a ranked list.
    fn predict(
        &self,
        _app: &A,
        _notes: &Self::Notes,
        _input: Option<&mut Lines>,
        _top: usize,
        _write: WriteRow,
    ) -> Result<(), AppError> {
        Err(AppError::unsupported(A::INFO.name, "predict"))
    }

    /// As [`predict`](Self::predict), for an app that takes more of the command's options.
    fn predict_with(
        &self,
        app: &A,
        notes: &Self::Notes,
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but(A::INFO.name, &[])?;
        self.predict(app, notes, input, options.top, write)
    }

    /// How the live input differs from the generation's, for the status, metrics and console.
    fn drift(&self, _app: &A) -> Option<Drift> {
        None
    }
}

/// The options of `gemsbok predict`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The length of a ranked list.
    pub top: usize,
    /// Whether to write the probability of each class.
    pub probabilities: bool,
    /// Whether to write what each column contributes.
    pub explain: bool,
    /// Whether to write each distance as a percentile of the training rows'.
    pub percentile: bool,
    /// The input's columns to copy, by name or by number.
    pub keep: Vec<String>,
    /// Whether to write each item's neighbours, in place of each user's list.
    pub similar: bool,
    /// How many threads may work.
    pub workers: usize,
    /// Moves the progress bar.
    pub progress: Progress,
    pub(crate) rules: Vec<(String, String)>,
    pub(crate) merges: Arc<RwLock<Merges>>,
    pub(crate) remarks: Arc<Mutex<Remarks>>,
}

impl PredictOptions {
    /// The request for the list of one user or item, with the command's rules and length.
    pub fn request(&self, id: &str) -> Request {
        let length = ("howMany".to_owned(), self.top.to_string());
        let query = [length].into_iter().chain(self.rules.iter().cloned());
        let mut request = Request::of(vec![id.into()], query.collect());
        (request.merges, request.remarks) = (Some(self.merges.clone()), Some(self.remarks.clone()));
        request
    }

    /// Fails if an option is used that is not among the `supported`, such as `"keep"`.
    pub fn refuse_all_but(&self, app: &str, supported: &[&str]) -> Result<(), AppError> {
        let options = [
            ("probabilities", self.probabilities),
            ("explain", self.explain),
            ("percentile", self.percentile),
            ("keep", !self.keep.is_empty()),
            ("similar", self.similar),
            ("rules", !self.rules.is_empty()),
        ];
        match options.iter().find(|(name, is_used)| *is_used && !supported.contains(name)) {
            Some((name, _)) => Err(AppError::unsupported(app, &format!("predict --{name}"))),
            None => Ok(()),
        }
    }
}

/// Takes one row of `gemsbok predict`, as names and values.
pub type WriteRow<'a> = &'a mut dyn FnMut(&[(&str, Value)]) -> Result<(), AppError>;

/// A short account of a model.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// A few lines for a terminal; [`table`](crate::table) lays out columns.
    pub text: String,
    /// Fields that `--json` adds to its object, and that the console reads, such as a schema.
    pub fields: Map<String, Value>,
    /// Up to a few hundred typical GET requests, as percent-encoded paths. A run times them, and
    /// `gemsbok bench` draws its reads from them.
    pub queries: Vec<String>,
    /// Up to a few thousand typical lines of input, from which `gemsbok bench` draws its writes.
    pub events: Vec<String>,
}
