//! What the speed layer sends to the servers.

use std::time::Instant;

use crate::topic::Block;

/// One message to [`Model::apply`](crate::Model::apply). It should set a value rather than add to
/// it, so that a repeat does no harm.
#[derive(Clone, Debug)]
pub struct Update {
    pub(crate) key: &'static str,
    pub(crate) payload: String,
}

impl Update {
    /// An `UP` message in Oryx's form.
    pub fn up(payload: String) -> Self {
        Self::new("UP", payload)
    }

    /// A message under a key of the app's own, which Oryx's readers skip.
    /// A payload should stay well under 1 MB, the usual limit of a Kafka message.
    pub fn new(key: &'static str, payload: String) -> Self {
        Self { key, payload }
    }
}

/// Updates that a server applies together. Those of all workers are joined in worker order.
#[derive(Default)]
pub struct Frame {
    pub(crate) blocks: Vec<Block>,
    pub(crate) repeats: bool,
    pub(crate) deadline: Option<Instant>,
    pub(crate) is_paused: bool,
}

impl Frame {
    /// Adds an `UP` message in Oryx's form.
    pub fn up(&mut self, payload: &str) {
        self.message("UP", payload);
    }

    /// Adds a message under a key of the app's own, which Oryx's readers skip.
    /// A payload should stay well under 1 MB, the usual limit of a Kafka message.
    pub fn message(&mut self, key: &str, payload: &str) {
        match self.blocks.last_mut() {
            Some(block) if block.size() < Block::TARGET_BYTES => {
                block.push(key.as_bytes(), payload.as_bytes())
            }
            _ => self.blocks.push(Block::of(key, payload)),
        }
    }

    /// Whether an earlier run has already sent changes that this frame holds. An `UP` that adds to
    /// a value, rather than setting it, must then be left out.
    pub fn repeats(&self) -> bool {
        self.repeats
    }

    /// Whether to leave the remaining keys for another call, which then continues this frame.
    ///
    /// A run's first frame may be long, and the live run waits while it is written. An app whose
    /// values take time to compute asks this after each key.
    pub fn pause(&mut self) -> bool {
        self.is_paused |= self.deadline.is_some_and(|deadline| deadline < Instant::now());
        self.is_paused
    }
}
