//! What each app that predicts with trees must supply.

use std::sync::Arc;

use engine::{App, AppError, BadRecord, Epochs, Params, Progress, Update};
use operators::team::{Pending, Team};
use operators::timely::dataflow::StreamVec;

use super::ensemble::Ensemble;
use super::examples::TrainingRows;
use super::model::{LiveRow, Predictor};
use super::problem::Problem;
use crate::table::Row;

/// An app whose `Trainer` is [`Fitter`](super::Fitter), and whose `Speed` is [`Live`](super::Live).
pub(crate) trait Learner:
    Clone + for<'a> App<Record<'a> = Row<'a>, Model = Predictor<<Self as Learner>::Ensemble>>
{
    type Ensemble: Ensemble;

    /// Whether classifiers are compared by log loss even when no class is rare.
    const CHOOSES_BY_LOG_LOSS: bool;

    fn problem(&self) -> &Problem;

    /// Launches one fit. Every worker calls it, and at least one has a row.
    fn fit(
        &self,
        team: &mut Team,
        rows: &TrainingRows,
        params: &Params,
        progress: &Progress,
    ) -> Result<Pending<Arc<Self::Ensemble>>, AppError>;

    fn pmml(&self, model: &Predictor<Self::Ensemble>, params: &Params) -> String;

    /// Whether a generation holds its PMML. If not, the app must [`export`](super::export) it.
    fn stores_pmml(&self, model: &Predictor<Self::Ensemble>) -> bool {
        !model.ensemble.is_large()
    }

    /// The speed layer: from each worker's rows to [`leaf_update`](super::leaf_update)s.
    fn correct<'s>(
        &self,
        model: Predictor<Self::Ensemble>,
        rows: StreamVec<'s, u64, LiveRow>,
        epochs: &Epochs<'s>,
    ) -> StreamVec<'s, u64, Update>;

    /// Applies an `UP` of Oryx's speed layer.
    fn apply_oryx(_model: &mut Predictor<Self::Ensemble>, _payload: &str) -> Result<(), BadRecord> {
        Err(BadRecord::new(format_args!("{} takes no updates from Oryx", Self::INFO.name)))
    }
}
