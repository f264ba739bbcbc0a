//! The input that storage holds: Parquet segments, and the ledger of the writes in them.

mod changes;
mod keys;
mod ledger;
pub(crate) mod segment;
mod sequence_file;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::keys::{KeyFile, KeyFiles};
pub(crate) use self::ledger::Ledger;
use self::ledger::PartitionLedgers;
use self::segment::Segment;
use crate::error::Result;
use crate::storage::{Register, StorageError, Store};
use crate::topic::{Lineage, Partitioner, Position};

#[derive(Clone)]
pub(crate) struct History {
    pub segments: Store,
    pub keys: KeyFiles,
    index: Register<Index>,
    /// Held while this process rewrites history.
    pub writing: Arc<Mutex<()>>,
}

/// What history holds. A segment counts from the moment that it is listed here.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Input before this is in the segments or gone. The topic is read from here.
    pub end: Position,
    /// Whether `end` was ever set.
    pub begun: bool,
    /// In order within each partition, with repeated writes already dropped.
    pub segments: Vec<Segment>,
    /// Another system's history, which precedes all positions.
    pub imports: Vec<Import>,
    /// The writes seen before `end`.
    pub ledger: PartitionLedgers,
    #[serde(default)]
    pub keys: Vec<KeyFile>,
    /// Records that were deleted for their age.
    pub expired: u64,
    /// Records that the broker dropped before they were read.
    pub lost: u64,
    #[serde(default)]
    pub lineage: Lineage,
    /// How the input's keys are placed. Earlier releases do not say.
    pub partitioner: Option<Partitioner>,
    /// Whether history began at the topic's beginning only because nothing said otherwise.
    #[serde(default)]
    pub began_by_default: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Import {
    /// A hash of the imported records.
    pub source: String,
    pub segments: Vec<Segment>,
}

impl History {
    pub fn new(folder: Store) -> Self {
        Self {
            segments: folder.folder("history"),
            keys: KeyFiles::new(folder.folder("keys")),
            index: Register::new(folder.folder("index")),
            writing: Arc::default(),
        }
    }

    pub fn index(&self) -> Result<Index> {
        Ok(self.index.read()?)
    }

    pub fn update(&self, change: impl FnMut(&mut Index) -> Result<()>) -> Result<()> {
        self.index.update(change).map(drop)
    }

    /// Whether the store lets only one writer create an object.
    pub fn is_exclusive(&self) -> Result<bool> {
        Ok(self.index.is_exclusive()?)
    }

    /// The index, and the ledger that it lists.
    pub fn open(&self) -> Result<(Index, Ledger)> {
        let (mut index, mut files) = (self.index()?, Vec::new());
        for file in &index.keys {
            match self.keys.open(file) {
                Ok(table) => files.push((file.clone(), table)),
                // It has been merged since the index was read.
                Err(StorageError::Missing { .. }) if !self.index()?.keys.contains(file) => {
                    return self.open();
                }
                Err(fault @ (StorageError::Missing { .. } | StorageError::Damaged { .. })) => {
                    tracing::warn!("a retry of an earlier write may count again, since {fault}");
                }
                Err(other) => return Err(other.into()),
            }
        }
        self.keys.keep_only(&index.keys);
        let ledger = Ledger::new(std::mem::take(&mut index.ledger), files);
        Ok((index, ledger))
    }
}

impl Index {
    pub fn all_segments(&self) -> impl Iterator<Item = &Segment> {
        self.imports.iter().flat_map(|import| &import.segments).chain(&self.segments)
    }
}
