//! What is predicted from what: the settings that do not depend on the kind of model.

use std::ops::RangeInclusive;

use engine::{Config, ConfigError, OutlierCheck};

use super::weights::ClassWeights;
use crate::table::{Kind, Row, Schema, Task};

#[derive(Clone)]
pub(crate) struct Problem {
    pub schema: Schema,
    pub classifies: bool,
    pub for_oryx: bool,
    pub(super) class_weights: ClassWeights,
    /// Each with the place of its column.
    outlier_checks: Vec<(usize, OutlierCheck)>,
}

impl Problem {
    /// Reads `oryx.input-schema`, and the shared settings in the section of `app`. It fails until
    /// the columns are known, so an app checks its own settings first.
    pub fn read(config: &Config, app: &str) -> Result<Self, ConfigError> {
        let key = format!("{app}.class-weights");
        let class_weights = ClassWeights::read(config, &key)?;
        let schema = Schema::read(config, Task::Prediction)?;
        let classifies = schema.target.is_some_and(|it| schema.kinds[it] == Kind::Categorical);
        if !classifies && !matches!(class_weights, ClassWeights::Equal) {
            return Err(ConfigError::new(format_args!(
                "oryx.{key} is set, but the target is a number; use --weight, or --categorical if it has classes"
            )));
        }
        Ok(Self {
            classifies,
            class_weights,
            for_oryx: config.oryx_mode(),
            // A tree splits by rank, so only the target's outliers do harm.
            outlier_checks: schema.outlier_checks(schema.target.as_slice()),
            schema,
        })
    }

    /// Fails for a numeric target, with a message that ends in `remedy`.
    pub(super) fn require_classes(&self, remedy: &str) -> Result<(), String> {
        match self.classifies {
            true => Ok(()),
            false => Err(format!("the target is a number, so it has no classes; {remedy}")),
        }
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

/// Reads a count, or `None` for `auto`.
pub(crate) fn count_or_auto(
    config: &Config,
    key: &str,
    allowed: RangeInclusive<usize>,
) -> Result<Option<usize>, ConfigError> {
    let text: String = config.get(key)?;
    match text.parse() {
        _ if text == "auto" => Ok(None),
        Ok(count) if allowed.contains(&count) => Ok(Some(count)),
        _ => Err(config.invalid(
            key,
            format_args!("must be from {} to {}, or auto", allowed.start(), allowed.end()),
        )),
    }
}
