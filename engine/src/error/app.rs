//! The errors that an app returns.

use std::fmt::Display;

use super::{ConfigError, InputError};

/// Why one message cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(String);

impl BadRecord {
    /// `cause` names the field and what is wrong with it.
    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn not_text() -> Self {
        Self::new("the message is not UTF-8 text")
    }
}

/// Why an app could not build, load or convert a model.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct AppError(String);

impl AppError {
    /// The message should name the cause and the remedy.
    pub fn new(cause_and_remedy: impl Display) -> Self {
        Self(cause_and_remedy.to_string())
    }

    pub(crate) fn unsupported(app: &str, feature: &str) -> Self {
        Self(format!("the {app} app does not support {feature}"))
    }
}

macro_rules! app_error_from {
    ($($error:ty),*) => {$(
        impl From<$error> for AppError {
            fn from(error: $error) -> Self {
                Self::new(error)
            }
        }
    )*};
}
app_error_from!(std::io::Error, BadRecord, ConfigError, InputError);
