//! A small value that several processes change without a lock.

use std::marker::PhantomData;

use object_store::PutMode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{StorageError, Store};

/// A writer that slept through more changes than this could reuse a number.
const KEPT_VERSIONS: usize = 16;

/// A folder of numbered, immutable versions, of which the highest counts. Creating the next one
/// succeeds for only one writer, which makes each change a compare-and-swap.
#[derive(Clone)]
pub(crate) struct Register<T> {
    folder: Store,
    value: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned + Default> Register<T> {
    pub fn new(folder: Store) -> Self {
        Self { folder, value: PhantomData }
    }

    pub fn read(&self) -> Result<T, StorageError> {
        self.latest().map(|(_, value)| value)
    }

    /// Stores what `change` makes of the value. It runs again if another writer came first.
    pub fn update<E: From<StorageError>>(
        &self,
        mut change: impl FnMut(&mut T) -> Result<(), E>,
    ) -> Result<T, E> {
        loop {
            let (versions, mut value) = self.latest()?;
            change(&mut value)?;
            let next = versions.last().map_or(0, |last| last + 1);
            match self.folder.put_json(&name(next), &value, PutMode::Create) {
                Err(StorageError::Taken { .. }) => continue,
                written => written?,
            }
            for &old in versions.iter().rev().skip(KEPT_VERSIONS) {
                _ = self.folder.delete(&name(old));
            }
            return Ok(value);
        }
    }

    /// The versions that exist, in order, and the last one's value.
    fn latest(&self) -> Result<(Vec<u64>, T), StorageError> {
        loop {
            let names = self.folder.list()?;
            let numbers = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
            let versions: Vec<u64> = numbers.collect();
            let Some(&last) = versions.last() else { return Ok((versions, T::default())) };
            if let Some(value) = self.folder.find_json(&name(last))? {
                return Ok((versions, value));
            }
        }
    }
}

fn name(version: u64) -> String {
    format!("{version:012}.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default, Serialize, serde::Deserialize)]
    struct Count {
        count: u32,
    }

    #[test]
    fn racing_writers_lose_no_change_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let register =
            Register::<Count>::new(Store::open(folder.path().to_str().unwrap(), &[]).unwrap());
        let add = |value: &mut Count| {
            value.count += 1;
            Ok::<_, StorageError>(())
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..4).for_each(|_| _ = register.update(add).unwrap()));
            }
        });
        assert_eq!(register.read().unwrap().count, 16);
        std::fs::write(folder.path().join(name(16)), r#"{"format":2}"#).unwrap();
        assert!(matches!(register.update(add), Err(StorageError::Newer { found: 2, .. })));
    }
}
