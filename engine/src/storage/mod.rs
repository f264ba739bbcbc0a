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

pub(crate) use crate::error::StorageError;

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
