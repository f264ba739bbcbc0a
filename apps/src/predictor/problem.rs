//! What is predicted from what: the settings that do not depend on the kind of model.

use engine::{Config, ConfigError, OutlierCheck};

use crate::table::{Kind, Row, Schema, Task};

#[derive(Clone)]
pub(crate) struct Problem {
    pub schema: Schema,
    pub classifies: bool,
    pub for_oryx: bool,
    /// Each with the place of its column.
    outlier_checks: Vec<(usize, OutlierCheck)>,
}

impl Problem {
    /// Reads `oryx.input-schema`, and the shared settings in the section of `app`. It fails until
    /// the columns are known, so an app checks its own settings first.
    pub fn read(config: &Config, _app: &str) -> Result<Self, ConfigError> {
        let schema = Schema::read(config, Task::Prediction)?;
        Ok(Self {
            classifies: schema.target.is_some_and(|it| schema.kinds[it] == Kind::Categorical),
            for_oryx: config.oryx_mode(),
            // A tree splits by rank, so only the target's outliers do harm.
            outlier_checks: schema.outlier_checks(schema.target.as_slice()),
            schema,
        })
    }

    pub fn outlier_checks(&self) -> Vec<OutlierCheck> {
        self.outlier_checks.iter().map(|(_, check)| check.clone()).collect()
    }

    #[inline]
    pub fn checked_value(&self, row: &Row, index: usize) -> f64 {
        row.numbers[self.outlier_checks[index].0]
    }

    pub fn live_metric(&self) -> &'static str {
        if self.classifies { "accuracy" } else { "mean_absolute_error" }
    }
}
