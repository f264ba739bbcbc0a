//! When a build is due, and the plan that fixes what it does.

use serde::{Deserialize, Serialize};

use super::canary;
use crate::clock::{HOUR_MS, now_ms};
use crate::input::Start;
use crate::status::BuildReport;
use crate::topic::Position;
use crate::tuning::ModelSelection;
use crate::{Config, ConfigError, Hyperparameter};

/// The settings under `oryx.batch` and `oryx.ml`.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) seed: u64,
    pub(super) start: Start,
    pub(super) interval_ms: i64,
    pub(super) builds_on_growth: bool,
    pub(super) max_data_age_ms: Option<i64>,
    pub(super) max_model_age_ms: Option<i64>,
    pub(super) max_generations: usize,
    pub(super) selection: ModelSelection,
    pub(super) canary: canary::Settings,
}

impl Settings {
    pub fn read(
        config: &Config,
        hyperparameters: Vec<Hyperparameter>,
    ) -> Result<Self, ConfigError> {
        let age = |key| {
            let rule = "must be -1, or a number of hours that is not negative";
            let hours: f64 =
                config.checked(key, rule, |hours| *hours == -1.0 || (0.0..1e9).contains(hours))?;
            Ok::<_, ConfigError>((hours >= 0.0).then_some((hours * HOUR_MS as f64) as i64))
        };
        let interval: u32 =
            config.checked("batch.streaming.generation-interval-sec", "must be above 0", |it| {
                *it > 0
            })?;
        Ok(Self {
            seed: config.get::<i64>("seed")?.cast_unsigned(),
            start: Start::read(config)?,
            interval_ms: i64::from(interval) * 1000,
            builds_on_growth: config.flag("batch.build-on-growth")?,
            max_data_age_ms: age("batch.storage.max-age-data-hours")?,
            max_model_age_ms: age("batch.storage.max-age-model-hours")?,
            max_generations: config.checked(
                "batch.storage.max-generations",
                "must be above 0",
                |it| *it > 0,
            )?,
            selection: ModelSelection::read(config, hyperparameters)?,
            canary: canary::Settings::read(config)?,
        })
    }

    /// Only segments opened after this time take in more records. Merging puts off a segment's
    /// expiry, so it ends well within the age limit.
    pub(super) fn merge_since_ms(&self) -> i64 {
        now_ms() - self.max_data_age_ms.map_or(24 * HOUR_MS, |age| age / 4)
    }
}

/// Stored before a build starts, so that a restart does the same build.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub position: Position,
    pub imports: usize,
    /// It answers the commands before this offset of the control topic.
    pub control: u64,
    pub seed: u64,
    pub clock_ms: i64,
    /// How often it was begun.
    pub attempts: u32,
}

/// The last build, whatever came of it.
#[derive(Clone, Default)]
pub(super) struct LastBuild {
    pub position: Position,
    pub imports: usize,
    pub control: u64,
    pub started_ms: i64,
    pub finished_ms: i64,
    /// The records that growth is measured against; `None` after an import, which growth alone does not replace.
    pub records: Option<u64>,
    pub failures_in_a_row: u32,
}

/// What has happened since the last build.
pub(super) struct SinceLastBuild {
    pub records: u64,
    pub is_requested: bool,
    pub has_erasures: bool,
}

impl LastBuild {
    pub fn note(&mut self, report: &BuildReport) {
        let grown = self.position.distance_to(&report.position);
        *self = Self {
            position: report.position.clone(),
            imports: report.imports,
            control: report.control,
            started_ms: report.started_ms,
            finished_ms: report.finished_ms,
            records: Some(self.records.unwrap_or(0) + grown),
            failures_in_a_row: if report.error.is_some() { self.failures_in_a_row + 1 } else { 0 },
        };
    }

    /// When the next build is due, if nothing more happens.
    pub fn next_ms(&self, settings: &Settings, since: &SinceLastBuild) -> Option<i64> {
        let has_grown = settings.builds_on_growth
            && self.records.is_some_and(|covered| since.records > covered);
        let is_first = self.finished_ms == 0 && since.records > 0;
        let wait = match self.failures_in_a_row {
            _ if since.is_requested || has_grown || is_first => 0,
            0 if since.records == 0 && !since.has_erasures => return None,
            0 => settings.interval_ms,
            failures => settings.interval_ms.min(2_500 << failures.min(20)),
        };
        Some(self.finished_ms + wait)
    }
}
