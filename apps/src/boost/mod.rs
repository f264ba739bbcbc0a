//! Gradient-boosted trees, which predict a class or a number.

mod ensemble;
mod fit;
mod pmml_out;
mod speed;

use std::path::Path;
use std::sync::Arc;

use engine::{
    App, AppError, AppInfo, BadRecord, Config, ConfigError, Epochs, Export, FirstInput, Generation,
    History, Hyperparameter, Inferred, InputError, Lines, OutlierCheck, Params, Progress, Revision,
    Spool, Update,
};
use operators::boost::Booster;
use operators::team::{Pending, Team};
use operators::timely::dataflow::StreamVec;

use self::fit::Fitting;
use crate::predictor::{self, Fitter, Learner, Live, LiveRow, Predictor, Problem, TrainingRows};
use crate::table::{self, Row, Task};

#[derive(Clone)]
pub(crate) struct Boost {
    problem: Problem,
    fitting: Fitting,
}

impl App for Boost {
    const INFO: AppInfo = {
        let mut info = AppInfo::new(
            "boost",
            "Predict one column of a table with gradient-boosted trees",
            include_str!("sample.csv"),
        );
        info.add_route = "/train";
        info.console = predictor::CONSOLE;
        info.console_modules = &[table::CONSOLE_MODULE];
        info.defaults = &[table::DEFAULTS, include_str!("../../../conf/defaults-boost.conf")];
        info.refuses_unknown_parameters = true;
        info.sample_settings = &[("oryx.input-schema.target-feature", "arrival")];
        info
    };
    type Record<'a> = Row<'a>;
    type Trainer = Fitter<Self>;
    type Speed = engine::Streaming<Live<Self>>;
    type Model = Predictor<Booster>;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            fitting: Fitting::read(config)?,
            problem: Problem::read(config, Self::INFO.name)?,
        })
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
        self.fitting.hyperparameters.clone()
    }

    fn live_metric(&self) -> &'static str {
        self.problem.live_metric()
    }

    fn export(&self, generation: &Generation, folder: &Path) -> Result<(), AppError> {
        predictor::export(self, generation, folder)
    }
}

impl Learner for Boost {
    type Ensemble = Booster;
    const CHOOSES_BY_LOG_LOSS: bool = true;

    fn problem(&self) -> &Problem {
        &self.problem
    }

    fn fit(
        &self,
        team: &mut Team,
        rows: &TrainingRows,
        params: &Params,
        progress: &Progress,
    ) -> Result<Pending<Arc<Booster>>, AppError> {
        self.fitting.launch(team, rows, params, progress.clone())
    }

    fn pmml(&self, model: &Predictor<Booster>, _params: &Params) -> String {
        pmml_out::write(model, &self.problem)
    }

    fn correct<'s>(
        &self,
        model: Predictor<Booster>,
        rows: StreamVec<'s, u64, LiveRow>,
        epochs: &Epochs<'s>,
    ) -> StreamVec<'s, u64, Update> {
        speed::correct(model.ensemble, rows, epochs)
    }
}
