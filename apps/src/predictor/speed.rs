//! The start of the speed layer: rows are encoded, weighted and scored, and then go to the app.
//!
//! ```text
//! rows ─┬─► Score ─► the app's operators ─┬─► updates
//!       └─► drift ────────────────────────┘
//! ```

use engine::{AppError, Generation, PerEpoch, SpeedDataflow, SpeedInput, Update};
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::Concat;
use operators::timely::dataflow::operators::vec::Map;

use super::learner::Learner;
use super::model::Predictor;
use crate::table::drift::Monitor;

pub(crate) struct Live<A: Learner> {
    app: A,
    model: Predictor<A::Ensemble>,
    monitor: Monitor,
}

impl<A: Learner> SpeedDataflow<A> for Live<A> {
    fn open(app: &A, generation: &Generation) -> Result<Self, AppError> {
        Ok(Self {
            app: app.clone(),
            model: Predictor::open(generation, app.problem())?,
            monitor: Monitor::open(generation, &app.problem().schema)?,
        })
    }

    fn build<'s>(self, input: SpeedInput<'s, A>) -> StreamVec<'s, u64, Update> {
        let (encoder, model, monitor) =
            (self.model.clone(), self.model.clone(), self.monitor.clone());
        let classifies = self.app.problem().classifies;
        let parsed = input
            .events
            .map(move |event| (monitor.observe(&event), encoder.live_row(event.record)));
        let drift = self.monitor.updates(parsed.clone().map(|(it, _)| it), &input.epochs);
        let rows = parsed.flat_map(|(_, row)| row).per_epoch(
            &input.epochs,
            "Score",
            move |_, rows, output| {
                for row in &rows {
                    let error = || (model.estimate(&row.values) - row.target()).abs();
                    output.score(|| {
                        Some(if classifies { f64::from(error() == 0.0) } else { error() })
                    });
                }
                output.extend(rows);
            },
        );
        self.app.correct(self.model, rows, &input.epochs).concat(drift)
    }
}
