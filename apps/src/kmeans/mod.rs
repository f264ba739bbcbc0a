//! Clusters rows of numbers and categories.

mod batch;
mod clusters;
mod encoding;
mod load;
mod model;
mod percentiles;
mod pmml_in;
mod pmml_out;
mod search;
mod segments;
mod serving;
mod speed;
mod summary;
mod training;
mod warnings;

use engine::{
    App, AppError, AppInfo, Artifacts, BadRecord, Config, ConfigError, Export, FirstInput,
    ForeignParts, History, Hyperparameter, Inferred, InputError, Lines, OutlierCheck, Revision,
    Spool,
};
use operators::kmeans::Seeding;

use self::search::{Search, Strategy, read_k};
use crate::table::{self, Row, Schema, Task};

#[derive(Clone)]
pub(crate) struct KMeans {
    schema: Schema,
    /// Each with the place of its column.
    outlier_checks: Vec<(usize, OutlierCheck)>,
    k: Hyperparameter,
    search: Search,
    iterations: usize,
    seeding: Seeding,
    strategy: Strategy,
    standardizes: bool,
    max_categories: usize,
    for_oryx: bool,
}

impl App for KMeans {
    const INFO: AppInfo = {
        let mut info =
            AppInfo::new("kmeans", "Cluster the rows of a table", include_str!("sample.csv"));
        info.console = include_str!("panel.js");
        info.console_modules = &[
            table::CONSOLE_MODULE,
            ("axes.js", include_str!("console/axes.js")),
            ("clusters.js", include_str!("console/clusters.js")),
            ("plot.js", include_str!("console/plot.js")),
        ];
        info.defaults = &[table::DEFAULTS, include_str!("../../../conf/defaults-kmeans.conf")];
        info.sample_settings = &[("oryx.kmeans.hyperparams.k", "4")];
        info.oryx_classes = &[
            "com.cloudera.oryx.app.batch.mllib.kmeans.KMeansUpdate",
            "com.cloudera.oryx.app.speed.kmeans.KMeansSpeedModelManager",
            "com.cloudera.oryx.app.serving.kmeans.model.KMeansServingModelManager",
        ];
        info
    };
    type Record<'a> = Row<'a>;
    type Trainer = batch::Clusterer;
    type Speed = engine::Streaming<speed::LiveClusters>;
    type Model = model::ServedClusters;

    fn configure(config: &Config) -> Result<Self, ConfigError> {
        let positive = |key| config.checked(key, "must be above 0", |count| *count > 0);
        let seedings = [
            ("k-means||", Seeding::Parallel { runs: positive("kmeans.runs")? }),
            ("random", Seeding::Random),
        ];
        let iterations = positive("kmeans.iterations")?;
        let seeding = config.choice("kmeans.initialization-strategy", &seedings)?;
        let strategy = config.choice("kmeans.evaluation-strategy", &Strategy::NAMES)?;
        let (k, search) = read_k(config, strategy)?;
        let max_categories = positive("kmeans.max-categories")?;
        let standardizes = config.flag("kmeans.standardize")?;
        // Last, so that the rest is checked also while the columns are unknown.
        let schema = Schema::read(config, task(config))?;
        let (outlier_checks, for_oryx) =
            (schema.outlier_checks(&schema.active), config.oryx_mode());
        Ok(Self {
            schema,
            outlier_checks,
            k,
            search,
            iterations,
            seeding,
            strategy,
            standardizes,
            max_categories,
            for_oryx,
        })
    }

    #[inline]
    fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        self.schema.parse_record(message)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.schema.read_file(lines, spool)
    }

    fn export_history(&self, history: &History, out: &mut Export) -> Result<(), AppError> {
        self.schema.export(history, out)
    }

    fn infer(config: &Config, input: FirstInput) -> Result<Inferred, AppError> {
        table::infer(config, input, task(config))
    }

    fn revise(config: &Config, revision: Revision) -> Result<Inferred, AppError> {
        table::revise(config, revision, task(config))
    }

    fn outlier_checks(&self) -> Vec<OutlierCheck> {
        self.outlier_checks.iter().map(|(_, check)| check.clone()).collect()
    }

    #[inline]
    fn checked_value(&self, row: &Row, index: usize) -> f64 {
        row.numbers[self.outlier_checks[index].0]
    }

    fn hyperparameters(&self) -> Vec<Hyperparameter> {
        vec![self.k.clone()]
    }

    fn live_metric(&self) -> &'static str {
        "distance"
    }

    fn import(
        &self,
        model: &str,
        _rest: ForeignParts,
        out: &mut Artifacts,
    ) -> Result<(), AppError> {
        let clusters = pmml_in::read(model, &self.schema)?;
        clusters.write(out)?;
        pmml_out::write(&clusters, self, out)
    }
}

/// Oryx's layers know only numeric centres.
fn task(config: &Config) -> Task {
    if config.oryx_mode() { Task::Clustering } else { Task::MixedClustering }
}
