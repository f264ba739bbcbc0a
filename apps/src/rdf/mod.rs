//! Random decision forests, which predict a class or a number.

mod ensemble;
mod oryx;
mod pmml_in;
mod pmml_out;
mod size;
mod speed;
mod targets;

use std::path::Path;
use std::sync::Arc;

use engine::{
    App, AppError, AppInfo, Artifacts, BadRecord, Config, ConfigError, Epochs, Export, FirstInput,
    ForeignParts, Generation, History, Hyperparameter, Inferred, InputError, Lines, OutlierCheck,
    Params, Progress, Revision, Spool, Update,
};
use operators::forest::{self, Forest, Objective};
use operators::team::{Pending, Team};
use operators::timely::dataflow::StreamVec;

use self::size::Size;
use crate::predictor::{
    self, Ensemble, Fitter, Learner, Live, LiveRow, Predictor, Problem, TrainingRows,
};
use crate::table::{self, Row, Task};

const EARLIER_DEFAULTS: &str = include_str!("../../../conf/defaults-rdf-earlier.conf");

#[derive(Clone)]
pub(crate) struct Rdf {
    problem: Problem,
    size: Size,
    always_stores_pmml: bool,
    hyperparameters: Vec<Hyperparameter>,
}

impl App for Rdf {
    const INFO: AppInfo = {
        let mut info = AppInfo::new(
            "rdf",
            "Predict one column of a table with a random decision forest",
            include_str!("sample.csv"),
        );
        info.add_route = "/train";
        info.console = predictor::CONSOLE;
        info.console_modules = &[table::CONSOLE_MODULE];
        info.defaults = &[table::DEFAULTS, include_str!("../../../conf/defaults-rdf.conf")];
        info.oryx_defaults = EARLIER_DEFAULTS;
        info.earlier_defaults = EARLIER_DEFAULTS;
        info.sample_settings = &[("oryx.input-schema.target-feature", "species")];
        info.oryx_classes = &[
            "com.cloudera.oryx.app.batch.mllib.rdf.RDFUpdate",
            "com.cloudera.oryx.app.speed.rdf.RDFSpeedModelManager",
            "com.cloudera.oryx.app.serving.rdf.model.RDFServingModelManager",
        ];
        info
    };
    type Record<'a> = Row<'a>;
    type Trainer = Fitter<Self>;
    type Speed = engine::Streaming<Live<Self>>;
    type Model = Predictor<Forest>;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        const IMPURITY: &str = "rdf.hyperparams.impurity";
        let bins =
            Hyperparameter::integer(config, "rdf.hyperparams.max-split-candidates", 2..=1 << 20)?;
        let depth = Hyperparameter::integer(config, "rdf.hyperparams.max-depth", 1..=60)?;
        let size = Size::read(config)?;
        let always_stores_pmml = config.flag("rdf.always-store-pmml")?;
        Hyperparameter::choice(config, IMPURITY, &["gini", "entropy", "variance"])?;
        // After those, so that they are checked also while the columns are unknown.
        let problem = Problem::read(config, Self::INFO.name)?;
        let impurity = match problem.classifies {
            true => Hyperparameter::choice(config, IMPURITY, &["gini", "entropy"])?,
            false if config.is_given(IMPURITY) => {
                Hyperparameter::choice(config, IMPURITY, &["variance"])?
            }
            false => Hyperparameter::fixed("impurity", "variance"),
        };
        Ok(Self { problem, size, always_stores_pmml, hyperparameters: vec![bins, depth, impurity] })
    }

    #[inline]
    fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        self.problem.schema.parse_record(message)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.problem.schema.read_file(lines, spool)
    }

    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        self.problem.schema.export(history, out)
    }

    fn infer(config: &Config, input: FirstInput) -> Result<Inferred, AppError> {
        table::infer(config, input, Task::Prediction)
    }

    fn revise(config: &Config, revision: Revision) -> Result<Inferred, AppError> {
        table::revise(config, revision, Task::Prediction)
    }

    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        self.problem.outlier_checks()
    }

    #[inline]
    fn checked_value(&self, row: &Row, index: usize) -> f64 {
        self.problem.checked_value(row, index)
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        self.hyperparameters.clone()
    }

    fn live_metric(&self) -> &'static str {
        self.problem.live_metric()
    }

    fn import(
        &self,
        model: &str,
        _rest: ForeignParts,
        out: &mut Artifacts,
    ) -> Result<(), AppError> {
        pmml_in::read(model, &self.problem)?.write(out)?;
        out.file("model.pmml", model.as_bytes())
    }

    fn export(&self, generation: &Generation, folder: &Path) -> Result<(), AppError> {
        predictor::export(self, generation, folder)
    }
}

impl Learner for Rdf {
    type Ensemble = Forest;
    const CHOOSES_BY_LOG_LOSS: bool = false;

    fn problem(&self) -> &Problem {
        &self.problem
    }

    fn fit(
        &self,
        team: &mut Team,
        rows: &TrainingRows,
        params: &Params,
        progress: &Progress,
    ) -> Result<Pending<Arc<Forest>>, AppError> {
        let objective = match params.choice("impurity") {
            "gini" => Objective::Gini(rows.classes),
            "entropy" => Objective::Entropy(rows.classes),
            _ => Objective::Variance,
        };
        let ((trees, max_leaves), progress) = (self.size.for_rows(rows.total), progress.clone());
        let settings = forest::Params {
            trees,
            max_depth: params.count("max-depth"),
            max_bins: params.count("max-split-candidates"),
            seed: rows.seed,
            ..forest::Params::new(objective)
        };
        let report = move |done| progress.set(done, trees);
        Ok(forest::fit_pruned(team, rows, &rows.kinds, &settings, max_leaves, report))
    }

    fn pmml(&self, model: &Predictor<Forest>, params: &Params) -> String {
        pmml_out::write(model, &self.problem, params)
    }

    fn stores_pmml(&self, model: &Predictor<Forest>) -> bool {
        self.always_stores_pmml || !model.ensemble.is_large()
    }

    fn correct<'s>(
        &self,
        model: Predictor<Forest>,
        rows: StreamVec<'s, u64, LiveRow>,
        epochs: &Epochs<'s>,
    ) -> StreamVec<'s, u64, Update> {
        // Oryx's readers can follow only a model that they have as PMML.
        let tells_oryx = self.stores_pmml(&model);
        speed::correct(model, rows, epochs, tells_oryx)
    }

    fn apply_oryx(model: &mut Predictor<Forest>, payload: &str) -> Result<(), BadRecord> {
        oryx::apply(model, payload)
    }
}
