//! Fits and scores the candidates of one build, and decides whether the winner may be published.

use operators::team::Team;

use super::{Candidate, SERVED, cell};
use crate::app::AnyTrainer;
use crate::hyperparameters::{Hyperparameter, Params, Search};
use crate::{AppError, Build, Config, ConfigError, Generation, Progress, Rows, Scores};

const MAX_CANDIDATES: usize = 65_536;

/// Gives every worker the served generation. A collective.
type ShareServed<'a> = &'a dyn Fn(&mut Team) -> Result<Generation, AppError>;

/// The settings under `oryx.ml.eval`.
#[derive(Clone)]
pub(crate) struct ModelSelection {
    pub test_fraction: f64,
    space: Vec<Hyperparameter>,
    search: Search,
    candidates: usize,
    /// Oryx tries one candidate unless it is told to try more.
    keeps_oryx_default: bool,
    parallelism: usize,
    threshold: Option<f64>,
    gate_margin: Option<f64>,
}

/// The outcome. Only worker 0 has scores, warnings and the reason to keep a model back.
pub(crate) struct Selected {
    pub candidates: Vec<Candidate>,
    /// What to fit to all rows, unless the build is kept back.
    pub winner: Option<Params>,
    pub kept_back: Option<String>,
    pub warnings: Vec<String>,
    /// The gate or the search could not judge on the fresh rows, and may on older ones.
    pub needs_older_rows: bool,
    /// It was kept back because it could not be compared with the served generation.
    pub is_unchecked: bool,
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
        let search = config.choice(
            "ml.eval.hyperparam-search",
            &[("random", Search::Random), ("grid", Search::Grid)],
        )?;
        let (is_counted, is_automatic) =
            (config.is_given("ml.eval.candidates"), space.iter().any(|it| it.is_automatic));
        let keeps_oryx_default = config.oryx_mode() && !is_counted && !is_automatic;
        let candidates = match is_counted || keeps_oryx_default {
            true => count("ml.eval.candidates")?,
            false => Search::usual_count(&space),
        };
        let spreads = !config.is_given("ml.eval.hyperparam-search")
            && (is_automatic || !is_counted && !keeps_oryx_default);
        let selection = Self {
            // An app with nothing to vary and nothing to score needs no test rows.
            test_fraction: if space.is_empty() { 0.0 } else { fraction },
            space,
            search: if spreads { Search::Spread } else { search },
            candidates,
            keeps_oryx_default,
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
        share_served: ShareServed,
        stage: &mut dyn FnMut(String) -> Progress,
    ) -> Result<Selected, AppError> {
        let is_scored = self.is_scored();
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
                launched.push(team.agree(pending).ok());
            }
            for (candidate, pending) in group.iter_mut().zip(launched) {
                let Some(fitted) = pending.map(|pending| team.wait(pending)) else { continue };
                candidate.scores = trainer.score(team, &fitted).filter(|it| it.score.is_finite());
            }
        }
        let merit = |at: usize| candidates[at].scores.as_ref().map(Scores::merit);
        let best = (1..total).fold(0, |best, at| if merit(at) > merit(best) { at } else { best });
        // The first of a spread is the end of a range, which is the worst of guesses.
        let is_guess = merit(best).is_none() && matches!(self.search, Search::Spread);
        let best = if is_guess { total / 2 } else { best };
        let score = candidates[best].scores.as_ref().map(|scores| scores.score);
        let served = Self::score_served(team, trainer, build, share_served, score.is_some());
        if let (Some(scores), Some(Ok(served))) = (&mut candidates[best].scores, &served) {
            let served = served.clone();
            let served = if build.holds_out_old { served.on_learnt_rows() } else { served };
            scores.metrics.insert(SERVED.into(), served.figures().into());
        }
        let objection = self.objection(score, served.map(|it| it.map(|it| it.score)), build);
        // A rebuild on little new input must not swap the last search's winner for a blind pick.
        let is_blind = total > 1 && score.is_none() && build.previous.is_some();
        let is_unchecked = matches!(objection, Some(Objection::Unchecked(_)));
        let needs_older_rows =
            (is_unchecked || is_blind) && self.test_fraction > 0.0 && !build.holds_out_old;
        let decision = (best, objection.is_none(), needs_older_rows);
        let (best, passes, needs_older_rows) =
            team.scatter(team.is_leader().then(|| vec![decision; team.peers()]));
        candidates[best].chosen = true;
        let warnings = self.warnings(score.is_some(), &candidates[best].params, build);
        Ok(Selected {
            winner: passes.then(|| candidates[best].params.clone()),
            kept_back: objection.map(|objection| objection.explain(build)),
            warnings,
            candidates,
            needs_older_rows,
            is_unchecked,
        })
    }

    fn has_gate(&self) -> bool {
        self.threshold.or(self.gate_margin).is_some()
    }

    fn is_scored(&self) -> bool {
        self.test_fraction > 0.0 || self.space.iter().any(|it| it.is_automatic)
    }

    fn warnings(&self, has_score: bool, winner: &Params, build: &Build) -> Vec<String> {
        let scoring = match has_score {
            true if build.holds_out_old => {
                Some("too little new data was held out for a score, so older rows were scored too")
            }
            true => None,
            false if self.is_scored() => {
                Some("too little new data was held out for a score, so the model is unscored")
            }
            false if self.has_gate() => {
                Some("nothing is held out, so no threshold or gate applies")
            }
            false => None,
        };
        let unsearched = match has_score {
            _ if self.keeps_oryx_default => {
                Some("under Oryx's class names oryx.ml.eval.candidates is 1 unless it is set")
            }
            false if self.is_scored() => Some("no candidate got a score"),
            false => Some("oryx.ml.eval.test-fraction is 0"),
            true => None,
        };
        let varying = self.space.iter().filter_map(Hyperparameter::varying);
        let taken =
            Vec::from_iter(varying.map(|name| format!("{name}={}", cell(winner.0.get(name)))));
        let search = unsearched.filter(|_| !taken.is_empty()).map(|cause| {
            format!("no search took place, since {cause}; the model has {}", taken.join(", "))
        });
        scoring.map(String::from).into_iter().chain(search).collect()
    }

    /// `None` if there is nothing to compare, and an error if the served generation cannot be
    /// scored. Only a gate minds that.
    fn score_served(
        team: &mut Team,
        trainer: &mut dyn AnyTrainer,
        build: &Build,
        share_served: ShareServed,
        has_score: bool,
    ) -> Option<Result<Scores, AppError>> {
        let compares = has_score && build.previous.is_some();
        team.scatter(team.is_leader().then(|| vec![compares; team.peers()])).then(|| {
            let served = share_served(team)?;
            let scores = trainer.score_served(team, &served);
            let cause = "it got no finite score from the app's `score_served`";
            team.agree(scores)?
                .filter(|it| it.score.is_finite())
                .ok_or_else(|| AppError::new(cause))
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
            let cause = match self.is_scored() {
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
