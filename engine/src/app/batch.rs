//! An app's batch dataflow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use operators::team::{Pending, Team};

use crate::{
    App, AppError, Artifacts, Event, Events, Generation, Note, Notes, Params, Scores, Shards,
};

/// One worker's part of a build.
///
/// Every worker gets the same calls in the same order, so a method may use the team's
/// collectives. For the same reason, an error that leaves a collective out must be returned by
/// all workers alike; after a method's last collective, any one worker may fail the build.
pub trait Trainer<A: App>: Sized {
    /// This worker's view of a fitted model.
    type Fitted: 'static;

    /// Takes all of history into training-ready memory, and sets the test rows apart.
    fn load(app: &A, team: &mut Team, build: &Build, events: Events<A>) -> Result<Self, AppError>;

    /// Launches the dataflow that fits one model. Several may be under way at once.
    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError>;

    /// Scores a model that was fitted to [`Rows::Training`] on the test rows; `None` if they are
    /// too few. Only worker 0's answer counts.
    fn score(&mut self, _team: &mut Team, _fitted: &Self::Fitted) -> Option<Scores> {
        None
    }

    /// Scores the served generation as [`score`](Self::score) would, for the gate.
    fn score_served(
        &mut self,
        _team: &mut Team,
        _served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        Ok(None)
    }

    /// Writes a model that was fitted to [`Rows::All`], or refuses one that is not finite.
    /// Only worker 0 has `out`.
    fn publish(
        self,
        team: &mut Team,
        fitted: Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError>;

    /// As [`publish`](Self::publish), for a model that is too large for one process: every worker
    /// stores its own part. A build calls only this, which by default calls `publish`.
    fn publish_shards(
        self,
        team: &mut Team,
        fitted: Self::Fitted,
        shards: &mut Shards,
    ) -> Result<(), AppError> {
        let out = shards.artifacts(team);
        self.publish(team, fitted, out)
    }
}

/// Which rows a model is fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    /// All but the test rows. Fits to these come first, if there are any.
    Training,
    /// All of them: the one last fit, which is published.
    All,
}

/// What a build fixed before it started, so that a restart repeats it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Build {
    /// Seeds every random draw.
    pub seed: u64,
    /// The time from which the age of an event is counted.
    pub clock_ms: i64,
    /// The share of [fresh](Event::fresh) events to hold out; 0 means no scoring.
    pub test_fraction: f64,
    /// The generation being served, if there is one. Only worker 0 has it.
    pub previous: Option<Generation>,
    /// The fresh events were too few for the gate, so test rows are drawn from all.
    pub(crate) holds_out_old: bool,
    pub(crate) read_notes: Option<NoteReader>,
}

/// Passes on every change that the notes consist of.
pub(crate) type NoteReader =
    Arc<dyn Fn(&mut dyn FnMut(&str, Option<&Note>)) -> Result<(), AppError> + Send + Sync>;

impl Build {
    /// Reads the notes as they stand now. Only worker 0 gets any.
    pub fn notes<N: Notes>(&self) -> Result<N, AppError> {
        let mut notes = N::default();
        if let Some(read) = &self.read_notes {
            read(&mut |key, fields| notes.patch(key, fields))?;
        }
        Ok(notes)
    }

    /// The usual split: whether a seeded draw makes this event a test row.
    pub fn holds_out<R>(&self, event: &Event<R>) -> bool {
        let draw =
            || xxhash_rust::xxh3::xxh3_64_with_seed(&event.sequence.to_le_bytes(), self.seed) >> 11;
        (event.fresh || self.holds_out_old)
            && self.test_fraction > 0.0
            && (draw() as f64) < self.test_fraction * (1u64 << 53) as f64
    }
}

/// How far a fit has come, for the progress bar and the status.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicU32>);

impl Progress {
    /// Reports that `done` of `total` rounds are over.
    pub fn set(&self, done: usize, total: usize) {
        self.0.store((done as f32 / total.max(1) as f32).to_bits(), Ordering::Relaxed);
    }

    pub(crate) fn fraction(&self) -> f32 {
        f32::from_bits(self.0.load(Ordering::Relaxed))
    }
}
