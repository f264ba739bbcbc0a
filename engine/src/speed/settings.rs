//! The settings under `oryx.speed`.

use crate::{Config, ConfigError};

pub(crate) struct Settings {
    /// The share of live events that are scored.
    pub(super) sample_rate: f64,
    /// How long their scores are kept.
    pub(super) window_ms: i64,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let window: u32 =
            config.checked("speed.quality.window-sec", "must be above 0", |it| *it > 0)?;
        let sample_rate =
            config.checked("speed.quality.sample-rate", "must be from 0 to 1", |it| {
                (0.0..=1.0).contains(it)
            })?;
        Ok(Self { sample_rate, window_ms: i64::from(window) * 1000 })
    }
}
