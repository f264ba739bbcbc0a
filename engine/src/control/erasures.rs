//! Requests to forget a subject, and the records that they cover.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::app::Plugin;
use crate::topic::{Block, Position, epoch_of};

/// A request to forget all that a subject did before a position of the input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub subject: String,
    pub before: Position,
    pub requested_ms: Option<i64>,
}

impl Erasure {
    /// A log that goes back has some of its old records read again, under later offsets.
    fn covers(&self, block: &Block, offset: u64) -> bool {
        let before = self.before.get(block.partition);
        let (arrived_ms, _) = block.arrival((offset - block.offset) as usize);
        offset < before
            || epoch_of(offset) > epoch_of(before)
                && arrived_ms.is_some_and(|it| Some(it) < self.requested_ms)
    }
}

/// The erasures that are not yet purged, by subject, each with its offset in the control topic.
#[derive(Clone)]
pub(crate) struct Erasures {
    plugin: Arc<dyn Plugin>,
    pending: BTreeMap<String, (u64, Erasure)>,
}

impl Erasures {
    pub fn new(plugin: &Arc<dyn Plugin>) -> Self {
        Self { plugin: plugin.clone(), pending: BTreeMap::new() }
    }

    pub fn add(&mut self, offset: u64, erasure: Erasure) {
        self.pending.insert(erasure.subject.clone(), (offset, erasure));
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Those that were requested within `offsets`.
    pub fn within(&self, offsets: impl std::ops::RangeBounds<u64>) -> Self {
        let mut within = self.clone();
        within.pending.retain(|_, (offset, _)| offsets.contains(offset));
        within
    }

    /// Each with its offset.
    pub fn list(&self) -> Vec<(u64, Erasure)> {
        self.pending.values().cloned().collect()
    }

    pub fn subjects(&self) -> Vec<String> {
        self.pending.keys().cloned().collect()
    }

    /// The erasure of the message's subject, if there is one.
    pub fn of(&self, message: &[u8]) -> Option<&Erasure> {
        let message = String::from_utf8_lossy(message);
        self.pending.get(&*self.plugin.subject(&message)?).map(|(_, erasure)| erasure)
    }

    /// `block` without the erased records. Imported history precedes every erasure.
    pub fn without_erased(&self, block: Block, is_imported: bool) -> Vec<Block> {
        if self.is_empty() {
            return vec![block];
        }
        block.filtered(|offset, message| {
            self.of(message).is_none_or(|erasure| !is_imported && !erasure.covers(&block, offset))
        })
    }
}
