//! The keyed writes of the last day, in sorted files that are mapped rather than read.
//!
//! Each archive adds a small file, and small files are merged, so a key is written a few times
//! only. A file goes when its youngest key has expired.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use memmap2::Mmap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::storage::{FileEntry, StorageError, Store, map, unique_name};

/// Files are merged up to this size, which is 32 MiB.
const MOST_ENTRIES: u64 = 1 << 20;

/// A write in one partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Key {
    hash: [u32; 3],
    pub partition: u32,
}

impl Key {
    pub fn new(partition: u32, id: &str) -> Self {
        let hash = xxh3_128(id.as_bytes());
        Self { hash: [0, 32, 64].map(|shift| (hash >> shift) as u32), partition }
    }
}

/// As a file holds it, in little-endian order.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub key: Key,
    /// The write's records so far.
    pub records: u64,
    pub began_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyFile {
    pub name: String,
    /// By partition, when its youngest write began.
    newest_ms: BTreeMap<u32, i64>,
    file: FileEntry,
}

/// The entries of one file, in the order of their keys.
#[derive(Clone)]
pub(super) struct Table(Arc<Mmap>);

impl Table {
    fn entries(&self) -> &[Entry] {
        bytemuck::try_cast_slice(&self.0).unwrap_or_default()
    }

    pub fn find(&self, key: Key) -> Option<Entry> {
        let entries = self.entries();
        entries.binary_search_by_key(&key, |entry| entry.key).ok().map(|at| entries[at])
    }
}

#[derive(Clone)]
pub(crate) struct KeyFiles {
    pub folder: Store,
    /// By name. A bucket's file is fetched once for all readers of a process.
    mapped: Arc<Mutex<BTreeMap<String, Table>>>,
}

impl KeyFiles {
    pub fn new(folder: Store) -> Self {
        Self { folder, mapped: Arc::default() }
    }

    pub(super) fn open(&self, file: &KeyFile) -> Result<Table, StorageError> {
        if let Some(table) = self.mapped.lock().get(&file.name) {
            return Ok(table.clone());
        }
        let mapping = map(&file.file.open(&self.folder, &file.name)?);
        let table = Table(mapping.map_err(|error| self.folder.failed(&file.name, error))?.into());
        self.mapped.lock().insert(file.name.clone(), table.clone());
        Ok(table)
    }

    /// Lets go of the mappings of all other files.
    pub(super) fn keep_only(&self, files: &[KeyFile]) {
        self.mapped.lock().retain(|name, _| files.iter().any(|file| file.name == *name));
    }

    /// Returns the files that hold `older` and then `entries`, less what has expired.
    pub(super) fn add(
        &self,
        older: &[(KeyFile, Table)],
        mut entries: Vec<Entry>,
        is_alive: impl Fn(u32, i64) -> bool,
    ) -> Result<Vec<KeyFile>, StorageError> {
        let is_needed =
            |file: &KeyFile| file.newest_ms.iter().any(|(&at, &newest_ms)| is_alive(at, newest_ms));
        let mut older = Vec::from_iter(older.iter().filter(|(file, _)| is_needed(file)));
        entries.sort_unstable_by_key(|entry| entry.key);
        while let Some((_, table)) = older.pop_if(|(_, table)| {
            let (own, new) = (table.entries().len() as u64, entries.len() as u64);
            own <= 2 * new && own + new <= MOST_ENTRIES
        }) {
            // A stable sort merges the two runs, with the newer entry of a key first.
            entries.extend(table.entries());
            entries.sort_by_key(|entry| entry.key);
            entries.dedup_by_key(|entry| entry.key);
        }
        entries.retain(|entry| is_alive(entry.key.partition, entry.began_ms));
        let mut files = Vec::from_iter(older.into_iter().map(|(file, _)| file.clone()));
        let mut newest_ms = BTreeMap::new();
        for entry in &entries {
            let newest_ms = newest_ms.entry(entry.key.partition).or_insert(entry.began_ms);
            *newest_ms = entry.began_ms.max(*newest_ms);
        }
        if !entries.is_empty() {
            let (name, bytes) = (format!("{}.keys", unique_name()), bytemuck::cast_slice(&entries));
            self.folder.put_new(&name, bytes.to_vec())?;
            files.push(KeyFile { name, newest_ms, file: FileEntry::of(&[bytes]) });
        }
        Ok(files)
    }
}
