//! From the settings and a build's rows to one fit of the operator.

use std::sync::Arc;

use engine::{AppError, Config, ConfigError, Hyperparameter, Params, Progress};
use operators::boost::{self, BoostSet, Booster, Loss, MAX_CLASSES, Rounds};
use operators::forest::TrainingSet;
use operators::team::{Pending, Team};

use crate::predictor::{Purpose, TrainingRows, count_or_auto};

/// With a time column, this share of the rows, the latest, says when to stop.
const LATEST_SHARE: f64 = 0.1;
/// With fewer rows than this, their latest would say too little, and random ones are held out.
const FEWEST_ROWS_IN_TIME: usize = 5000;

/// The settings under `oryx.boost` that steer a fit.
#[derive(Clone)]
pub(super) struct Fitting {
    /// `None` stands for `auto`.
    rounds: Option<usize>,
    /// Otherwise it is `auto`, and not among the hyperparameters.
    has_row_fraction: bool,
    pub hyperparameters: Vec<Hyperparameter>,
}

impl Fitting {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let key = |name: &str| format!("boost.hyperparams.{name}");
        let whole = |name, allowed| Hyperparameter::integer(config, &key(name), allowed);
        let share = |name| {
            let is_share = |share| (1e-4..=1.0).contains(&share);
            Hyperparameter::real(config, &key(name), "must be from 0.0001 to 1", is_share)
        };
        let is_penalty = |l2| (0.0..=1e9).contains(&l2);
        let mut hyperparameters = vec![
            whole("leaves", 2..=4096)?,
            share("learning-rate")?,
            whole("max-depth", 1..=60)?,
            whole("min-leaf-rows", 1..=1 << 30)?,
            Hyperparameter::real(config, &key("l2"), "must be from 0 to 1e9", is_penalty)?,
            share("feature-fraction")?,
            whole("max-split-candidates", 2..=16_384)?,
        ];
        let has_row_fraction = config.list(&key("row-fraction")).is_none_or(|it| it != ["auto"]);
        if has_row_fraction {
            hyperparameters.push(share("row-fraction")?);
        }
        let rounds = count_or_auto(config, "boost.rounds", 1..=100_000)?;
        Ok(Self { rounds, has_row_fraction, hyperparameters })
    }

    /// A collective.
    pub fn launch(
        &self,
        team: &mut Team,
        rows: &TrainingRows,
        params: &Params,
        progress: Progress,
    ) -> Result<Pending<Arc<Booster>>, AppError> {
        let mut settings = boost::Params::new(loss(rows.classes)?);
        settings.leaves = params.count("leaves");
        settings.learning_rate = params.real("learning-rate");
        settings.max_depth = params.count("max-depth");
        settings.min_leaf_rows = params.count("min-leaf-rows");
        settings.l2 = params.real("l2");
        settings.row_fraction = self.has_row_fraction.then(|| params.real("row-fraction"));
        settings.feature_fraction = params.real("feature-fraction");
        settings.max_bins = params.count("max-split-candidates");
        settings.seed = rows.seed;
        // A candidate has found its number of rounds, so a whole build takes two passes and not four.
        settings.refits = rows.purpose != Purpose::Candidate;
        let mut latest = None;
        settings.rounds = match (self.rounds, rows.purpose) {
            (Some(rounds), _) => Rounds::Exactly(rounds),
            (None, Purpose::Publication { candidate_trees: Some(trees) }) => {
                let rounds = trees / settings.loss.outputs();
                // All rows can take more rounds than a part of them could.
                Rounds::Exactly(rounds + rounds / 8)
            }
            (None, _) => {
                latest =
                    rows.latest(team, LATEST_SHARE).filter(|_| rows.total >= FEWEST_ROWS_IN_TIME);
                if latest.is_some() { Rounds::StopOnMarked } else { Rounds::StopEarly }
            }
        };
        let marked = Marked { rows, marks: latest.unwrap_or_default() };
        let report = move |share: f64| progress.set((share * 1000.0) as usize, 1000);
        Ok(boost::fit(team, &marked, &rows.kinds, &settings, report))
    }
}

fn loss(classes: usize) -> Result<Loss, AppError> {
    match classes {
        0 => Ok(Loss::Squared),
        2 => Ok(Loss::Logistic),
        _ if classes <= MAX_CLASSES => Ok(Loss::Softmax(classes)),
        _ => Err(AppError::new(format_args!(
            "the target has {classes} classes, and boost takes up to {MAX_CLASSES}; if it is no number or id, use rdf"
        ))),
    }
}

struct Marked<'a> {
    rows: &'a TrainingRows<'a>,
    /// For each row, or empty.
    marks: Vec<bool>,
}

impl TrainingSet for Marked<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn id(&self, row: usize) -> u64 {
        self.rows.id(row)
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self.rows.value(row, feature)
    }

    fn target(&self, row: usize) -> f64 {
        self.rows.target(row)
    }

    fn weight(&self, row: usize) -> f64 {
        self.rows.weight(row)
    }
}

impl BoostSet for Marked<'_> {
    fn is_marked(&self, row: usize) -> bool {
        self.marks.get(row) == Some(&true)
    }
}
