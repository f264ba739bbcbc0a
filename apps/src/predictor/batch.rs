//! Fits, scores and publishes a model from all of history.

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::team::{Pending, Team};

use super::examples::Examples;
use super::learner::Learner;
use super::model::Predictor;
use super::scores::evaluate;

pub(crate) struct Fitter<A> {
    app: A,
    examples: Examples,
}

impl<A: Learner> Trainer<A> for Fitter<A> {
    type Fitted = (Params, Predictor<A::Ensemble>);

    fn load(app: &A, team: &mut Team, build: &Build, events: Events<A>) -> Result<Self, AppError> {
        Ok(Self { app: app.clone(), examples: Examples::load(app.problem(), team, build, events)? })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError> {
        if rows == Rows::All {
            self.examples.train_on_all();
        }
        if team.all_reduce(self.examples.training.len(), |sum, more| *sum += more) == 0 {
            return Err(AppError::new("there are no rows with a target to learn from"));
        }
        let rows = self.examples.training_rows(self.app.problem());
        let fit = self.app.fit(team, &rows, params, progress)?;
        let (params, categories) = (params.clone(), self.examples.categories.clone());
        Ok(fit.map(|ensemble| (params, Predictor::new(ensemble, categories))))
    }

    fn score(&mut self, team: &mut Team, (_, model): &Self::Fitted) -> Option<Scores> {
        evaluate(team, &self.examples, |row| model.estimate(row))
    }

    /// The served model has its own codes for the same categories.
    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let (model, classes) =
            (Predictor::<A::Ensemble>::open(served, self.app.problem())?, self.examples.classes());
        let recode = |(place, &value): (usize, &f64)| match self.examples.categories[place]
            .get(value as usize)
        {
            Some(label) if !value.is_nan() => model.code(place, label),
            _ => value,
        };
        Ok(evaluate(team, &self.examples, |row| {
            let estimate = model.estimate(&Vec::from_iter(row.iter().enumerate().map(recode)));
            model.classes().get(estimate as usize).map_or(estimate, |class| {
                classes.binary_search(class).map_or(-1.0, |own| own as f64)
            })
        }))
    }

    fn publish(
        self,
        _team: &mut Team,
        (params, model): Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let Some(out) = out else { return Ok(()) };
        if self.examples.without_target > 0 {
            out.warn(format_args!(
                "{} rows have no target, and were left out of training",
                self.examples.without_target
            ));
        }
        model.write(out)?;
        out.file("model.pmml", self.app.pmml(&model, &params).as_bytes())
    }
}
