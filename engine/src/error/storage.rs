//! A failure of storage.

use crate::limits::FORMAT;

/// Storage could not be read or written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StorageError {
    #[error("cannot use {location} for storage: {cause}")]
    Location { location: String, cause: String },
    #[error("{path} is missing; restore it from a backup")]
    Missing { path: String },
    #[error("{path} was written by another process meanwhile")]
    Taken { path: String },
    #[error("{path} is damaged: {cause}; restore it from a backup")]
    Damaged { path: String, cause: String },
    #[error(
        "{path} has format version {found}, but this Gemsbok reads up to {FORMAT}; use a newer release"
    )]
    Newer { path: String, found: u32 },
    #[error("storage failed at {path}: {cause}")]
    Failed { path: String, cause: String },
}
