//! An [`App`] with its types erased, so that the layers are compiled once for all apps.

use std::any::Any;
use std::borrow::Cow;
use std::path::Path;

use operators::team::{Pending, Team};

use super::{BuildDataflow, Feed, Limits, Screen};
use crate::api::Endpoint;
use crate::*;

/// What a route does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Query,
    Write,
    Note,
    Erase,
    Merge,
}

/// A configured app. The methods are those of [`App`] and of its types.
pub(crate) trait Plugin: Send + Sync {
    fn info(&self) -> &AppInfo;
    fn check(&self, message: &str, screen: &mut Screen) -> Result<(), BadRecord>;
    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError>;
    fn read_notes(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError>;
    fn outlier_checks(&self) -> Vec<OutlierCheck>;
    fn hyperparameters(&self) -> Vec<Hyperparameter>;
    fn live_metric(&self) -> &'static str;
    fn subject<'a>(&self, message: &'a str) -> Option<Cow<'a, str>>;
    fn with_subject(&self, message: &str, subject: &str) -> Option<String>;
    fn conversion<'a>(&self, message: &'a str, goal: Option<&str>) -> Option<(Cow<'a, str>, i64)>;
    fn check_goal(&self, goal: &str) -> Result<(), BadRecord>;
    fn check_rules(&self, request: &Request) -> Result<(), ApiError>;
    fn redact(
        &self,
        team: &mut Team,
        from: &Generation,
        subjects: &[String],
        shards: &mut Shards,
    ) -> Result<(), AppError>;
    fn import(&self, model: &str, rest: ForeignParts, out: &mut Artifacts) -> Result<(), AppError>;
    fn export(&self, generation: &Generation, folder: &Path) -> Result<(), AppError>;
    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError>;
    fn announce(
        &self,
        from: &Generation,
        send: &mut dyn FnMut(&str) -> Result<(), AppError>,
    ) -> Result<(), AppError>;
    fn trainer(
        &self,
        team: &mut Team,
        build: &Build,
        feed: &mut dyn Feed,
        screen: &mut Screen,
    ) -> Result<Box<dyn AnyTrainer>, AppError>;
    fn evaluate(
        &self,
        team: &mut Team,
        build: &Build,
        feed: &mut dyn Feed,
        screen: &mut Screen,
    ) -> Result<Summary, AppError>;
    fn adopt(&self, message: &str, arrived_ms: Option<i64>) -> Option<String>;
    fn speed(
        &self,
        team: &mut Team,
        from: &Generation,
        erased: &[String],
        limits: &Limits,
    ) -> Result<OpenedSpeed, AppError>;
    fn model(&self, generation: &Generation) -> Result<Box<dyn AnyModel>, AppError>;
    fn notes(&self) -> Box<dyn AnyNotes>;
    fn combine_notes(&self, note: &mut Option<Note>, change: Option<Note>);
    fn routes(&self) -> Vec<(Endpoint, Effect)>;
    fn has_lists(&self) -> bool {
        self.routes().iter().any(|(endpoint, _)| endpoint.is_list)
    }
    fn has_merges(&self) -> bool {
        self.routes().iter().any(|(_, effect)| *effect == Effect::Merge)
    }
    fn query(
        &self,
        route: usize,
        model: Result<&dyn AnyModel, &dyn Fn() -> ApiError>,
        notes: &dyn AnyNotes,
        request: &Request,
    ) -> Result<Reply, ApiError>;
    fn write(&self, route: usize, request: &Request, spool: &mut Spool) -> Result<(), ApiError>;
}

pub(crate) type Fitted = Box<dyn Any>;

pub(crate) trait AnyTrainer {
    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Fitted>, AppError>;
    fn score(&mut self, team: &mut Team, fitted: &Fitted) -> Option<Scores>;
    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError>;
    fn publish(
        self: Box<Self>,
        team: &mut Team,
        fitted: Fitted,
        shards: &mut Shards,
    ) -> Result<(), AppError>;
}

/// One worker's part of a run.
pub(crate) enum OpenedSpeed {
    Dataflow(BuildDataflow),
    Blocking(Box<dyn AnySpeed>),
}

pub(crate) trait AnySpeed {
    fn learn(
        &mut self,
        team: &mut Team,
        feed: &mut dyn Feed,
        quality: &mut Quality,
    ) -> Result<(), AppError>;
    fn emit(&mut self, team: &mut Team, frame: &mut Frame);
}

pub(crate) trait AnyModel: Any + Send + Sync {
    fn duplicate(&self) -> Box<dyn AnyModel>;
    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord>;
    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord>;
    fn settle(&mut self, notes: &dyn AnyNotes);
    fn apply_notes(&mut self, notes: &dyn AnyNotes, changed: Option<&[String]>);
    fn summary(&self, notes: &dyn AnyNotes) -> Summary;
    fn drift(&self) -> Option<Drift>;
    fn predict(
        &self,
        notes: &dyn AnyNotes,
        input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError>;
}

pub(crate) trait AnyNotes: Any + Send + Sync {
    fn patch(&mut self, key: &str, fields: Option<&Note>);
}
