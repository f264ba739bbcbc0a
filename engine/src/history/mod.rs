//! All input ever accepted: Parquet segments, and after them what is still in the input topic.

mod archive;
mod ledger;
mod reader;
pub(crate) mod segment;
mod sequence_file;

use serde::{Deserialize, Serialize};

pub(crate) use self::ledger::Ledger;
pub(crate) use self::reader::Reader;
use self::segment::Segment;
use crate::error::Result;
use crate::storage::{Register, Store};
use crate::topic::Position;

#[derive(Clone)]
pub(crate) struct History {
    pub segments: Store,
    index: Register<Index>,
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
    pub ledger: Ledger,
    /// Records that were deleted for their age.
    pub expired: u64,
    /// Records that the broker dropped before they were read.
    pub lost: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Import {
    /// A hash of the imported records.
    pub source: String,
    pub segments: Vec<Segment>,
}

impl History {
    pub fn new(folder: Store) -> Self {
        Self { segments: folder.folder("history"), index: Register::new(folder.folder("index")) }
    }

    pub fn index(&self) -> Result<Index> {
        Ok(self.index.read()?)
    }
}

impl Index {
    pub fn all_segments(&self) -> impl Iterator<Item = &Segment> {
        self.imports.iter().flat_map(|import| &import.segments).chain(&self.segments)
    }
}
