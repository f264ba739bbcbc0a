//! A small value that several processes change without a lock.

use std::sync::Arc;
use std::time::Duration;

use object_store::PutMode;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{StorageError, Store};

/// Older versions are deleted, so a writer that slept through more changes can reuse a number.
const KEPT_VERSIONS: u64 = 16;
/// How many of the latest changes a version names.
const KEPT_CHANGES: usize = 64;
/// How often a change is sent while the store neither takes nor refuses it.
const ATTEMPTS: u32 = 4;

/// A folder of numbered, immutable versions, of which the highest counts. Creating the next one
/// succeeds for only one writer, which makes each change a compare-and-swap.
#[derive(Clone)]
pub(crate) struct Register<T> {
    folder: Store,
    /// The last version that was read, which spares reading it again.
    cached: Arc<Mutex<Option<Numbered<T>>>>,
}

type Numbered<T> = (u64, Version<T>);

#[derive(Clone, Default, Serialize)]
struct Version<T> {
    /// A random id for each of the latest changes. A store may keep a write and still answer with
    /// an error, so only these tell a writer whether its change was made.
    changes: Vec<u32>,
    #[serde(flatten)]
    value: T,
}

impl<T: Clone + Serialize + DeserializeOwned + Default> Register<T> {
    pub fn new(folder: Store) -> Self {
        Self { folder, cached: Arc::default() }
    }

    pub fn read(&self) -> Result<T, StorageError> {
        self.latest().map(|(_, version)| version.value)
    }

    /// Stores what `change` makes of the value, once. It runs again if another writer came first.
    pub fn update<E: From<StorageError>>(
        &self,
        mut change: impl FnMut(&mut T) -> Result<(), E>,
    ) -> Result<T, E> {
        let id = super::random_id();
        let (mut numbers, mut version) = self.latest()?;
        let mut failures = 0;
        loop {
            change(&mut version.value)?;
            version.changes.push(id);
            version.changes.drain(..version.changes.len().saturating_sub(KEPT_CHANGES));
            let next = numbers.last().map_or(0, |last| last + 1);
            let put = self.folder.put_json(&name(next), &version, PutMode::Create);
            let (found, latest) = match (self.latest(), &put) {
                (Err(_), Ok(())) => return Ok(version.value),
                (latest, _) => latest?,
            };
            let last = found.last().copied();
            // Earlier releases name no changes, so a put that succeeded is trusted where it can be.
            if latest.changes.contains(&id) || put.is_ok() && last < Some(next + KEPT_VERSIONS) {
                for &old in found.iter().filter(|&&old| old + KEPT_VERSIONS < next) {
                    _ = self.folder.delete(&name(old));
                }
                return Ok(version.value);
            }
            // S3 also refuses a put while another is under way, which may then fail in its turn.
            if let (Err(error), true) = (put, last < Some(next)) {
                failures += 1;
                if failures == ATTEMPTS {
                    return Err(match error {
                        StorageError::Taken { .. } => self.folder.failed(&name(next), error),
                        other => other,
                    }
                    .into());
                }
                std::thread::sleep(Duration::from_millis(50 << failures));
            }
            (numbers, version) = (found, latest);
        }
    }

    /// Whether the store refuses to create a version twice. Some take the request and overwrite.
    pub fn is_exclusive(&self) -> Result<bool, StorageError> {
        let create = || match self.folder.put("probe", Vec::new(), PutMode::Create) {
            Err(StorageError::Taken { .. }) => Ok(false),
            created => created.map(|()| true),
        };
        Ok(self.folder.local_path().is_some() || !(create()? && create()?))
    }

    /// The numbers of the versions that exist, in order, and the last one.
    fn latest(&self) -> Result<(Vec<u64>, Version<T>), StorageError> {
        #[derive(Deserialize)]
        struct Changes {
            #[serde(default)]
            changes: Vec<u32>,
        }
        let mut missing = None;
        loop {
            let names = self.folder.list()?;
            let numbers = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
            let numbers: Vec<u64> = numbers.collect();
            let Some(&last) = numbers.last() else { return Ok((numbers, Version::default())) };
            if let Some((_, version)) = self.cached.lock().as_ref().filter(|it| it.0 == last) {
                return Ok((numbers, version.clone()));
            }
            let bytes = match self.folder.get(&name(last)) {
                // Later versions may have replaced it since the listing.
                Err(StorageError::Missing { .. }) if missing.replace(last) != Some(last) => {
                    continue;
                }
                Err(missing @ StorageError::Missing { .. }) => {
                    return Err(self.folder.failed(&name(last), missing));
                }
                bytes => bytes?,
            };
            let Changes { changes } = self.folder.parse_json(&name(last), &bytes)?;
            let version = Version { changes, value: self.folder.parse_json(&name(last), &bytes)? };
            *self.cached.lock() = Some((last, version.clone()));
            return Ok((numbers, version));
        }
    }
}

fn name(version: u64) -> String {
    format!("{version:012}.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Count {
        count: u32,
    }

    fn counter() -> (tempfile::TempDir, Register<Count>) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().to_str().unwrap(), &[]).unwrap();
        (folder, Register::new(store))
    }

    fn add(value: &mut Count) -> Result<(), StorageError> {
        value.count += 1;
        Ok(())
    }

    #[test]
    fn a_newer_format_is_refused() {
        let (folder, register) = counter();
        register.update(add).unwrap();
        std::fs::write(folder.path().join(name(1)), r#"{"format":2}"#).unwrap();
        assert!(matches!(register.update(add), Err(StorageError::Newer { found: 2, .. })));
    }

    #[test]
    fn a_writer_that_slept_until_its_number_was_free_again_loses_no_change() {
        let (_folder, register) = counter();
        let mut others = 0..30;
        let sleepy = |value: &mut Count| {
            others.by_ref().for_each(|_| _ = register.update(add).unwrap());
            add(value)
        };
        register.update(sleepy).unwrap();
        assert_eq!(register.read().unwrap().count, 31);
    }
}
