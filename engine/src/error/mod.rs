//! Every error type, and the exit code of a command or a layer that one of them ends.

mod app;
mod config;
mod input;
mod storage;
mod topic;

use std::fmt::Display;
use std::path::Path;

use operators::team::{ClusterError, PEER_LOST_EXIT_CODE};

pub use self::app::{AppError, BadRecord};
pub use self::config::ConfigError;
pub use self::input::InputError;
pub(crate) use self::input::InputFault;
pub(crate) use self::storage::StorageError;
pub(crate) use self::topic::TopicError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) const EXIT_FAILURE: u8 = 1;
pub(crate) const EXIT_USAGE: u8 = 2;
pub(crate) const EXIT_BAD_INPUT: u8 = 3;
pub(crate) const EXIT_FENCED: u8 = 4;
pub(crate) const EXIT_PEER_ABSENT: u8 = 6;
pub(crate) const EXIT_PANIC: u8 = 101;
pub(crate) const EXIT_INTERRUPTED: u8 = 130;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    App(#[from] AppError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("another {0} layer has taken over, so this one ends")]
    Fenced(&'static str),
    /// A request that the state of the deployment does not allow.
    #[error("{0}")]
    Refused(String),
    /// A change to storage rested on a state that has changed since.
    #[error("another process changed storage meanwhile")]
    Overtaken,
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: std::io::Error },
    #[error("the {layer} layer ended with exit code {code}; its message stands above")]
    Layer { layer: &'static str, code: u8 },
}

impl Error {
    pub fn usage(cause_and_remedy: impl Display) -> Self {
        ConfigError::new(cause_and_remedy).into()
    }

    /// For `map_err`; `action` reads as in "cannot start the batch layer".
    pub fn io(action: impl Display) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause }
    }

    pub fn file(verb: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Self + use<> {
        Self::io(format!("{verb} {}", path.display()))
    }

    /// Whether the same request may succeed later with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Topic(TopicError::Unavailable { .. })
                | Self::Storage(StorageError::Failed { .. })
                | Self::Overtaken
        )
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Config(_)
            | Self::Storage(StorageError::Location { .. } | StorageError::Newer { .. })
            | Self::Topic(TopicError::Missing { .. } | TopicError::Unusable { .. }) => EXIT_USAGE,
            Self::Cluster(error) if error.is_misconfiguration() => EXIT_USAGE,
            Self::Cluster(ClusterError::Absent { .. }) => EXIT_PEER_ABSENT,
            Self::Cluster(ClusterError::Lost { .. }) => PEER_LOST_EXIT_CODE as u8,
            Self::Cluster(ClusterError::Panicked { .. }) => EXIT_PANIC,
            Self::Input(_) => EXIT_BAD_INPUT,
            Self::Fenced(_) => EXIT_FENCED,
            Self::Interrupted => EXIT_INTERRUPTED,
            Self::Layer { code, .. } => *code,
            _ => EXIT_FAILURE,
        }
    }
}
