//! The settings under `oryx.serving`.

use std::time::Duration;

use crate::{Config, ConfigError, http};

pub(crate) struct Settings {
    pub(super) http: http::Settings,
    pub(super) wait_timeout: Duration,
    pub(super) max_lag_records: u64,
    pub(super) for_oryx: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let seconds: u32 =
            config.checked("serving.api.wait-timeout-sec", "must be above 0", |it| *it > 0)?;
        Ok(Self {
            http: http::Settings::read(config)?,
            wait_timeout: Duration::from_secs(seconds.into()),
            max_lag_records: config.get("serving.max-lag-records")?,
            for_oryx: config.oryx_mode(),
        })
    }
}
