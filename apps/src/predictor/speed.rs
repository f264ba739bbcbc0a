//! The start of the speed layer: rows are encoded, weighted and scored, and then go to the app.

use engine::{AppError, Generation, PerEpoch, SpeedDataflow, SpeedInput, Update};
use operators::timely::dataflow::StreamVec;

use super::learner::Learner;
use super::model::{LiveRow, Predictor};

pub(crate) struct Live<A: Learner> {
    app: A,
    model: Predictor<A::Ensemble>,
}

impl<A: Learner> SpeedDataflow<A> for Live<A> {
    fn open(app: &A, generation: &Generation) -> Result<Self, AppError> {
        Ok(Self { app: app.clone(), model: Predictor::open(generation, app.problem())? })
    }

    fn build<'s>(self, input: SpeedInput<'s, A>) -> StreamVec<'s, u64, Update> {
        let (encoder, model) = (self.model.clone(), self.model.clone());
        let classifies = self.app.problem().classifies;
        let rows = input
            .events
            .map(move |event| LiveRow { values: encoder.encode(event.record), weight: 1.0 });
        let rows = rows.per_epoch(&input.epochs, "Score", move |_, mut rows, output| {
            // A class that the generation lacks has no place in a leaf until the next build.
            rows.retain(|row| !row.target().is_nan());
            for row in &rows {
                let error = || (model.estimate(&row.values) - row.target()).abs();
                output.score(|| Some(if classifies { f64::from(error() == 0.0) } else { error() }));
            }
            output.extend(rows);
        });
        self.app.correct(self.model, rows, &input.epochs)
    }
}
