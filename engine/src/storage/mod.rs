//! What outlives a process: history, generations and the small objects that list them.

mod artifacts;
mod generation;
mod mapped;
mod register;
mod store;

pub use artifacts::Artifacts;
pub use generation::{Array, Element, Generation};
pub(crate) use generation::{FileEntry, Files};
pub(crate) use mapped::map;
pub(crate) use register::Register;
pub(crate) use store::Store;

/// A name that nothing else has, and that sorts by its time of creation.
pub(crate) fn unique_name() -> String {
    format!("{}-{:08x}", crate::clock::now_ms(), random_id())
}

fn random_id() -> u32 {
    getrandom::u32().expect("the system has a source of randomness")
}

/// When a [`unique_name`] was made.
pub(crate) fn created_ms(name: &str) -> Option<i64> {
    name.split_once('-')?.0.parse().ok()
}

/// The version of every stored format. A reader refuses a higher one and leaves it untouched.
pub(crate) const FORMAT: u32 = 1;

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
