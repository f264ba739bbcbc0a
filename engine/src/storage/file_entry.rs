//! A stored file's length and checksum.

use std::collections::BTreeMap;
use std::io::{BufReader, copy};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{StorageError, Store};

/// What a manifest says of each file, by name.
pub(crate) type Files = BTreeMap<String, FileEntry>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub bytes: u64,
    pub xxh3: String,
}

impl FileEntry {
    /// Of a file that holds `pieces` end to end.
    pub fn of(pieces: &[&[u8]]) -> Self {
        let mut hasher = Xxh3::new();
        pieces.iter().for_each(|piece| hasher.update(piece));
        Self::new(pieces.iter().map(|piece| piece.len() as u64).sum(), &hasher)
    }

    fn new(bytes: u64, hasher: &Xxh3) -> Self {
        Self { bytes, xxh3: format!("{:016x}", hasher.digest()) }
    }

    /// Opens a stored file and checks it against this entry.
    pub fn open(&self, store: &Store, name: &str) -> Result<std::fs::File, StorageError> {
        let file = store.open_file(name)?;
        // Reading, rather than hashing a mapping, keeps pages that are never used out of memory.
        let mut hasher = Xxh3::new();
        let bytes = copy(&mut BufReader::with_capacity(1 << 18, &file), &mut hasher);
        let found = Self::new(bytes.map_err(|error| store.failed(name, error))?, &hasher);
        match found {
            _ if found == *self => Ok(file),
            Self { bytes, .. } if bytes == self.bytes => {
                Err(store.damaged(name, "its checksum is wrong"))
            }
            Self { bytes, .. } => {
                Err(store.damaged(name, format_args!("it has {bytes} bytes, not {}", self.bytes)))
            }
        }
    }
}
