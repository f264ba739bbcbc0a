//! Fits and scores the candidates of one build, and decides whether the winner may be published.

use operators::team::Team;

use super::Candidate;
use crate::app::AnyTrainer;
use crate::cluster::agree;
use crate::hyperparameters::{Hyperparameter, Params, Search};
use crate::{AppError, Build, Config, ConfigError, Progress, Rows};

const MAX_CANDIDATES: usize = 65_536;

/// The settings under `oryx.ml.eval`.
#[derive(Clone)]
pub(crate) struct ModelSelection {
    pub test_fraction: f64,
    space: Vec<Hyperparameter>,
    search: Search,
    candidates: usize,
    parallelism: usize,
    threshold: Option<f64>,
    gate_margin: Option<f64>,
}

/// The outcome. Only worker 0 has scores, a warning and the reason to keep a model back.
pub(crate) struct Selected {
    pub candidates: Vec<Candidate>,
    /// What to fit to all rows, unless the build is kept back.
    pub winner: Option<Params>,
    pub kept_back: Option<String>,
    pub warning: Option<String>,
    /// The gate could not judge on the fresh rows, and may on older ones.
    pub needs_older_rows: bool,
}

impl ModelSelection {
    pub fn read(config: &Config, space: Vec<Hyperparameter>) -> Result<Self, ConfigError> {
        let rule = format!("must be from 1 to {MAX_CANDIDATES}");
        let count = |key| config.checked(key, &rule, |count| (1..=MAX_CANDIDATES).contains(count));
        let optional = |key, rule, test: fn(&f64) -> bool| {
            config.optional::<f64>(key)?.map(|_| config.checked(key, rule, test)).transpose()
        };
        let fraction = config.checked("ml.eval.test-fraction", "must be from 0 to 1", |share| {
            (0.0..=1.0).contains(share)
        })?;
        let selection = Self {
            // An app with nothing to vary and nothing to score needs no test rows.
            test_fraction: if space.is_empty() { 0.0 } else { fraction },
            space,
            search: config.choice(
                "ml.eval.hyperparam-search",
                &[("random", Search::Random), ("grid", Search::Grid)],
            )?,
            candidates: count("ml.eval.candidates")?,
            parallelism: count("ml.eval.parallelism")?,
            threshold: optional("ml.eval.threshold", "must be a finite number", |it| {
                it.is_finite()
            })?,
            gate_margin: optional("ml.eval.gate-margin", "must be 0 or more", |it| *it >= 0.0)?,
        };
        Ok(selection)
    }

    /// A collective. It fits and scores the candidates, and calls `stage` as each group begins.
    pub fn run(
        &self,
        team: &mut Team,
        trainer: &mut dyn AnyTrainer,
        build: &Build,
        stage: &mut dyn FnMut(String) -> Progress,
    ) -> Result<Selected, AppError> {
        let is_scored = self.test_fraction > 0.0;
        let all = self.search.candidates(
            &self.space,
            if is_scored { self.candidates } else { 1 },
            build.seed,
        );
        let candidate = |params| Candidate { params, scores: None, chosen: false };
        let mut candidates: Vec<_> = all.into_iter().map(candidate).collect();
        let total = candidates.len();
        for (round, group) in
            candidates.chunks_mut(self.parallelism).enumerate().filter(|_| is_scored)
        {
            let progress = stage(format!("candidate {} of {total}", round * self.parallelism + 1));
            let mut launched = Vec::new();
            for candidate in &*group {
                let pending = trainer.fit(team, &candidate.params, Rows::Training, &progress);
                // Too few training rows for a candidate still leave the fit to all rows.
                launched.push(agree(team, pending).ok());
            }
            for (candidate, pending) in group.iter_mut().zip(launched) {
                let Some(fitted) = pending.map(|pending| team.wait(pending)) else { continue };
                candidate.scores = trainer.score(team, &fitted).filter(|it| it.score.is_finite());
            }
        }
        let score = |at: usize| candidates[at].scores.as_ref().map(|scores| scores.score);
        let best = (1..total).fold(0, |best, at| if score(at) > score(best) { at } else { best });
        let (score, served) = (score(best), self.score_served(team, trainer, build));
        let objection = self.objection(score, served, build);
        let needs_older_rows =
            matches!(objection, Some(Objection::Unchecked(_))) && is_scored && !build.holds_out_old;
        let decision = (best, objection.is_none(), needs_older_rows);
        let (best, passes, needs_older_rows) =
            team.scatter(team.is_leader().then(|| vec![decision; team.peers()]));
        candidates[best].chosen = true;
        let warning = match score {
            Some(_) if build.holds_out_old => {
                Some("too little new data was held out for a score, so older rows were scored too")
            }
            Some(_) => None,
            None if is_scored => {
                Some("too little new data was held out for a score, so the model is unscored")
            }
            None if self.has_gate() => Some("nothing is held out, so no threshold or gate applies"),
            None => None,
        };
        Ok(Selected {
            winner: passes.then(|| candidates[best].params.clone()),
            kept_back: objection.map(|objection| objection.explain(build)),
            warning: warning.map(String::from),
            candidates,
            needs_older_rows,
        })
    }

    fn has_gate(&self) -> bool {
        self.threshold.or(self.gate_margin).is_some()
    }

    /// `None` if it is not to be compared with, and an error if it cannot be.
    fn score_served(
        &self,
        team: &mut Team,
        trainer: &mut dyn AnyTrainer,
        build: &Build,
    ) -> Option<Result<f64, AppError>> {
        let is_gated =
            self.gate_margin.is_some() && self.test_fraction > 0.0 && build.previous.is_some();
        team.scatter(team.is_leader().then(|| vec![is_gated; team.peers()])).then(|| {
            let served = team.share(build.previous.clone()).value().map_err(AppError::new)?;
            let scores = trainer.score_served(team, &served);
            let score = agree(team, scores)?.map(|scores| scores.score);
            let cause = "it got no finite score from the app's `score_served`";
            score.filter(|it| it.is_finite()).ok_or_else(|| AppError::new(cause))
        })
    }

    fn objection(
        &self,
        score: Option<f64>,
        served: Option<Result<f64, AppError>>,
        build: &Build,
    ) -> Option<Objection> {
        if crate::fail::sabotaged("threshold") {
            return None;
        }
        let Some(score) = score else {
            let cause = match self.test_fraction > 0.0 {
                true => "it got no finite score; too few rows may be held out",
                false => "oryx.ml.eval.test-fraction is 0, so it has no score",
            };
            // A first model replaces nothing, and an app with nothing to vary is never scored.
            let is_guarded = self.has_gate() && build.previous.is_some() && !self.space.is_empty();
            return is_guarded.then(|| Objection::Unchecked(cause.into()));
        };
        if let Some(threshold) = self.threshold.filter(|&threshold| score < threshold) {
            return Some(Objection::Worse(format!(
                "its score {score:.4} is below oryx.ml.eval.threshold, {threshold}"
            )));
        }
        match served.zip(self.gate_margin)? {
            (Err(cause), _) => Some(Objection::Unchecked(format!(
                "the served generation cannot be compared with it: {cause}"
            ))),
            (Ok(served), margin) => (score < served - margin).then(|| {
                Objection::Worse(format!(
                    "its score {score:.4} is below the served generation's {served:.4} by more \
                     than oryx.ml.eval.gate-margin, {margin}"
                ))
            }),
        }
    }
}

/// Why a model may not be published.
enum Objection {
    Worse(String),
    Unchecked(String),
}

impl Objection {
    fn explain(self, build: &Build) -> String {
        match self {
            Self::Worse(cause) if build.holds_out_old => format!(
                "{cause}; with too little new input, the test rows were ones that the served \
                 generation has learnt"
            ),
            Self::Worse(cause) => cause,
            Self::Unchecked(cause) => format!(
                "{cause}; an unchecked model replaces no other while oryx.ml.eval.threshold or \
                 gate-margin is set"
            ),
        }
    }
}
