//! What a server last read of the whole deployment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::models::Releases;
use crate::status::{Batch, Speed, Status};
use crate::topic::{Position, Rewind};

/// Read again as often as the statuses are written, so that no request has to wait for storage.
#[derive(Clone, Default)]
pub(super) struct Overview {
    pub input_end: Position,
    /// Why the input topic could not be reached, if it could not.
    pub input_error: Option<String>,
    /// Why the last write failed, and when.
    pub write_error: Option<(String, Instant)>,
    pub storage_error: Option<String>,
    pub batch: Arc<Status<Batch>>,
    pub speed: Arc<Status<Speed>>,
    pub releases: Arc<Releases>,
    /// By topic.
    pub rewinds: BTreeMap<&'static str, Vec<Rewind>>,
}
