//! Random decision forests, which predict a class or a number.

mod batch;
mod model;
mod pmml_in;
mod pmml_out;
mod serving;
mod speed;

use engine::{
    App, AppError, AppInfo, Artifacts, BadRecord, Config, ConfigError, FirstInput, ForeignParts,
    Hyperparameter, Inferred, InputError, Lines, OutlierCheck, Spool,
};

use crate::table::{self, Kind, Row, Schema, Task};

#[derive(Clone)]
pub(crate) struct Rdf {
    schema: Schema,
    /// Each with the place of its column.
    outlier_checks: Vec<(usize, OutlierCheck)>,
    classifies: bool,
    trees: usize,
    hyperparameters: Vec<Hyperparameter>,
    for_oryx: bool,
}

impl App for Rdf {
    const INFO: AppInfo = {
        let mut info = AppInfo::new(
            "rdf",
            "Predict one column of a table with a random decision forest",
            include_str!("sample.csv"),
        );
        info.add_route = "/train";
        info.console = include_str!("panel.js");
        info.defaults = &[table::DEFAULTS, include_str!("../../../conf/defaults-rdf.conf")];
        info.sample_settings = &[("oryx.input-schema.target-feature", "species")];
        info.oryx_classes = &[
            "com.cloudera.oryx.app.batch.mllib.rdf.RDFUpdate",
            "com.cloudera.oryx.app.speed.rdf.RDFSpeedModelManager",
            "com.cloudera.oryx.app.serving.rdf.model.RDFServingModelManager",
        ];
        info
    };
    type Record<'a> = Row<'a>;
    type Trainer = batch::Grower;
    type Speed = engine::Streaming<speed::LiveLeaves>;
    type Model = model::Predictor;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        const IMPURITY: &str = "rdf.hyperparams.impurity";
        let bins =
            Hyperparameter::integer(config, "rdf.hyperparams.max-split-candidates", 2..=1 << 20)?;
        let depth = Hyperparameter::integer(config, "rdf.hyperparams.max-depth", 1..=60)?;
        let rule = "must be from 1 to 10000";
        let trees = config.checked("rdf.num-trees", rule, |trees| (1..=10_000).contains(trees))?;
        Hyperparameter::choice(config, IMPURITY, &["gini", "entropy", "variance"])?;
        // After those, so that they are checked also while the columns are unknown.
        let schema = Schema::read(config, Task::Prediction)?;
        let classifies =
            schema.target.is_some_and(|target| schema.kinds[target] == Kind::Categorical);
        let impurity = match classifies {
            true => Hyperparameter::choice(config, IMPURITY, &["gini", "entropy"])?,
            false if config.is_given(IMPURITY) => {
                Hyperparameter::choice(config, IMPURITY, &["variance"])?
            }
            false => Hyperparameter::fixed("impurity", "variance"),
        };
        Ok(Self {
            trees,
            hyperparameters: vec![bins, depth, impurity],
            // A tree splits by rank, so only the target's outliers do harm.
            outlier_checks: schema.outlier_checks(schema.target.as_slice()),
            for_oryx: config.oryx_mode(),
            schema,
            classifies,
        })
    }

    #[inline]
    fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        self.schema.parse_record(message)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.schema.read_file(lines, spool)
    }

    fn infer(config: &Config, input: FirstInput) -> Result<Inferred, AppError> {
        table::infer(config, input, Task::Prediction)
    }

    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        self.outlier_checks.iter().map(|(_, check)| check.clone()).collect()
    }

    #[inline]
    fn checked_value(&self, row: &Row, index: usize) -> f64 {
        row.numbers[self.outlier_checks[index].0]
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        self.hyperparameters.clone()
    }

    fn live_metric(&self) -> &'static str {
        if self.classifies { "accuracy" } else { "mean_absolute_error" }
    }

    fn import(
        &self,
        model: &str,
        _rest: ForeignParts,
        out: &mut Artifacts,
    ) -> Result<(), AppError> {
        pmml_in::read(model, self)?.write(out)?;
        out.file("model.pmml", model.as_bytes())
    }
}
