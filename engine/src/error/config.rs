//! A setting that cannot be used.

use std::fmt::Display;

/// A setting that cannot be used. The message names the key and what would be right.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
    pub(crate) awaits_input: bool,
}

impl ConfigError {
    /// A fault that concerns several keys. For one key, use [`Config::invalid`](crate::Config::invalid).
    pub fn new(cause_and_remedy: impl Display) -> Self {
        Self { message: cause_and_remedy.to_string(), awaits_input: false }
    }

    /// Marks a fault that [`App::infer`](crate::App::infer) resolves from the first input, and that
    /// `gemsbok config` therefore lets pass.
    #[must_use]
    pub fn until_inferred(self) -> Self {
        Self { awaits_input: true, ..self }
    }
}
