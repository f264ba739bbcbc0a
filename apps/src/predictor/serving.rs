//! A predictor as the model that servers and `gemsbok predict` answer from.

use engine::{
    AppError, BadRecord, Drift, Generation, Lines, Model, PredictOptions, Route, Summary, WriteRow,
};

use super::learner::Learner;
use super::model::{LEAF, Predictor};
use super::reasons::Reasons;
use super::routes;
use crate::table::{self, drift};

impl<A: Learner> Model<A> for Predictor<A::Ensemble> {
    type Notes = ();

    fn load(app: &A, generation: &Generation) -> Result<Self, AppError> {
        let mut model = Self::open(generation, app.problem())?;
        model.drift = drift::Live::open(generation, &app.problem().schema)?;
        Ok(model)
    }

    fn apply(&mut self, key: &str, payload: &str) -> Result<(), BadRecord> {
        if key == drift::KEY {
            return self.drift.apply(payload);
        }
        if key == LEAF {
            let (tree, leaf, totals) = serde_json::from_str(payload).map_err(BadRecord::new)?;
            *self.leaf(tree, leaf).ok_or_else(|| BadRecord::new("the model has no such leaf"))? =
                totals;
        }
        Ok(())
    }

    fn apply_oryx(&mut self, payload: &str) -> Result<(), BadRecord> {
        A::apply_oryx(self, payload)
    }

    fn routes() -> Vec<Route<A>> {
        routes::all()
    }

    fn summary(&self, app: &A, _notes: &()) -> Summary {
        self.describe(app.problem())
    }

    fn drift(&self, _app: &A) -> Option<Drift> {
        self.drift.report()
    }

    fn predict_with(
        &self,
        app: &A,
        _notes: &(),
        mut input: Option<&mut Lines>,
        options: &PredictOptions,
        write: WriteRow,
    ) -> Result<(), AppError> {
        options.refuse_all_but(A::INFO.name, &["probabilities", "explain", "keep"])?;
        let (schema, mut names) = (&app.problem().schema, vec!["prediction"]);
        if options.probabilities {
            app.problem().require_classes("leave out --probabilities").map_err(AppError::new)?;
            names.extend(self.classes().iter().map(String::as_str));
        }
        let reasons = options.explain.then(|| Reasons::new(self, schema));
        names.extend(reasons.iter().flat_map(Reasons::header));
        // For each predictor, the rows with a category that the model has not seen.
        let mut unseen = vec![0_u64; schema.predictors().len()];
        table::write_each(schema, input.as_deref_mut(), options, write, |row, out| {
            for (place, label) in &row.labels {
                if let Some(count) = unseen.get_mut(*place) {
                    *count += u64::from(self.code(*place, label).is_nan());
                }
            }
            let values = self.encode(row);
            let mut cells = match options.probabilities {
                true => self.with_probabilities(&values),
                false => vec![self.as_json(self.estimate(&values))],
            };
            if let Some(reasons) = &reasons {
                cells.extend(reasons.of(&values, None).cells());
            }
            out.extend(names.iter().copied().zip(cells));
        })?;
        let unseen = schema.columns().zip(unseen).filter(|(_, rows)| *rows > 0);
        let unseen = Vec::from_iter(unseen.map(|((name, _), rows)| format!("{rows} in {name:?}")));
        if let Some(lines) = input.filter(|_| !unseen.is_empty()) {
            lines.warn(format_args!(
                "categories that the model has not seen count as missing: {}",
                unseen.join(", ")
            ));
        }
        Ok(())
    }
}
