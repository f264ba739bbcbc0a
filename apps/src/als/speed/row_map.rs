//! The state of users or items, by row.

use std::ops::{Deref, DerefMut};

use foldhash::HashMap;

/// A map that is freed on another thread. That takes a tenth of a second for a large run, and the
/// worker goes on with the next run meanwhile.
pub(super) struct RowMap<T: Send + 'static>(HashMap<u32, T>);

impl<T: Send> Default for RowMap<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Send> Deref for RowMap<T> {
    type Target = HashMap<u32, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Send> DerefMut for RowMap<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T: Send> Drop for RowMap<T> {
    fn drop(&mut self) {
        let rows = std::mem::take(&mut self.0);
        // Without a thread, they are freed here.
        _ = std::thread::Builder::new().name("free".into()).spawn(move || drop(rows));
    }
}
