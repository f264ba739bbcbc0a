//! What outlives a process: history, generations and the small objects that list them.

mod array;
mod artifacts;
mod file_entry;
mod generation;
mod mapped;
mod placement;
mod register;
mod sharded;
mod shards;
mod store;
#[cfg(test)]
mod tests;

pub use array::{Array, Element};
pub use artifacts::Artifacts;
pub(crate) use file_entry::{FileEntry, Files};
pub use generation::Generation;
pub(crate) use mapped::map;
pub use placement::Placement;
pub(crate) use register::Register;
pub use shards::Shards;
pub(crate) use store::{Store, bytes_moved};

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
