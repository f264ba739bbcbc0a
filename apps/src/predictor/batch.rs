//! Fits, scores and publishes a model from all of history.

use std::path::Path;

use engine::{
    AppError, Artifacts, Build, Events, Generation, Params, Progress, Rows, Scores, Trainer,
};
use operators::team::{Pending, Team};

use super::ensemble::Ensemble;
use super::examples::{Examples, Purpose};
use super::learner::Learner;
use super::model::Predictor;
use super::scores::{evaluate, rare_class};
use crate::table::drift::Profile;

const PMML: &str = "model.pmml";
/// Stands in a generation instead of its PMML, which names them.
const PARAMS: &str = "params.json";
/// A message lists at most this many classes.
const LISTED_CLASSES: usize = 20;

pub(crate) struct Fitter<A> {
    app: A,
    examples: Examples,
    is_scored: bool,
    /// Each candidate's settings and number of trees.
    candidates: Vec<(Params, usize)>,
}

impl<A: Learner> Trainer<A> for Fitter<A> {
    type Fitted = (Params, Predictor<A::Ensemble>);

    fn load(app: &A, team: &mut Team, build: &Build, events: Events<A>) -> Result<Self, AppError> {
        let examples = Examples::load(app.problem(), team, build, events)?;
        Ok(Self { app: app.clone(), examples, is_scored: false, candidates: Vec::new() })
    }

    fn fit(
        &mut self,
        team: &mut Team,
        params: &Params,
        rows: Rows,
        progress: &Progress,
    ) -> Result<Pending<Self::Fitted>, AppError> {
        let Self { app, examples, candidates, .. } = self;
        let mut purpose = Purpose::Candidate;
        if rows == Rows::All {
            examples.train_on_all(team, app.problem());
            let candidate_trees = candidates.iter().find(|it| it.0 == *params).map(|it| it.1);
            purpose = Purpose::Publication { candidate_trees };
        }
        if examples.totals.rows == 0 {
            let weight = if examples.without_weight > 0 { " and a weight above 0" } else { "" };
            return Err(AppError::new(format_args!(
                "there are no rows with a target{weight} to learn from"
            )));
        }
        let fit =
            app.fit(team, &examples.training_rows(app.problem(), purpose), params, progress)?;
        let (params, categories) = (params.clone(), examples.categories.clone());
        let factors = examples.totals.factors.clone();
        Ok(fit.map(|ensemble| (params, Predictor::new(ensemble, categories).weighted(factors))))
    }

    fn score(&mut self, team: &mut Team, (params, model): &Self::Fitted) -> Option<Scores> {
        self.candidates.push((params.clone(), model.ensemble.trees().len()));
        let scores =
            evaluate(team, &self.examples, self.app.problem(), model, A::CHOOSES_BY_LOG_LOSS);
        self.is_scored |= scores.is_some();
        scores
    }

    fn score_served(
        &mut self,
        team: &mut Team,
        served: &Generation,
    ) -> Result<Option<Scores>, AppError> {
        let model = Predictor::<A::Ensemble>::open(served, self.app.problem())?;
        Ok(evaluate(team, &self.examples, self.app.problem(), &model, A::CHOOSES_BY_LOG_LOSS))
    }

    fn publish(
        self,
        team: &mut Team,
        (params, model): Self::Fitted,
        out: Option<&mut Artifacts>,
    ) -> Result<(), AppError> {
        let schema = &self.app.problem().schema;
        let profile = Profile::of(team, schema, &self.examples.categories, self.examples.rows());
        let Some(out) = out else { return Ok(()) };
        self.warn(out);
        drop(self.examples);
        profile.write(out)?;
        model.write(out)?;
        match self.app.stores_pmml(&model) {
            true => out.file(PMML, self.app.pmml(&model, &params).as_bytes()),
            false => out.json(PARAMS, &params),
        }
    }
}

impl<A: Learner> Fitter<A> {
    fn warn(&self, out: &mut Artifacts) {
        let Examples { without_target, without_weight, without_time, .. } = self.examples;
        for (rows, fate) in [
            (without_target, "have no target, and were left out of training"),
            (without_weight, "have a weight of 0, and were left out of training"),
            (without_time, "have no time, and count as the oldest"),
        ] {
            if rows > 0 {
                out.warn(format_args!("{rows} rows {fate}"));
            }
        }
        let classes = self.examples.classes();
        for name in self.app.problem().class_weights.unknown(classes) {
            out.warn(format_args!(
                "oryx.{}.class-weights names {name:?}, but no row has that class; the classes are {:?}{}",
                A::INFO.name,
                &classes[..classes.len().min(LISTED_CLASSES)],
                if classes.len() > LISTED_CLASSES { " and more" } else { "" }
            ));
        }
        if let Some(warning) = rare_class(&self.examples).filter(|_| self.is_scored) {
            out.warn(warning);
        }
    }
}

/// Writes the PMML of a generation that does not [store](Learner::stores_pmml) it.
pub(crate) fn export<A: Learner>(
    app: &A,
    generation: &Generation,
    folder: &Path,
) -> Result<(), AppError> {
    if generation.has(PMML) {
        return Ok(());
    }
    let (model, path) = (Predictor::open(generation, app.problem())?, folder.join(PMML));
    std::fs::write(&path, app.pmml(&model, &generation.json(PARAMS)?))
        .map_err(|error| AppError::new(format_args!("cannot write {}: {error}", path.display())))
}
