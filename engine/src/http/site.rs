//! The state of a running server.

use std::path::PathBuf;
use std::sync::Arc;

use super::auth::Guard;
use super::{Service, Settings};

/// What all connections share.
pub(super) struct Site {
    pub settings: Settings,
    pub service: Arc<dyn Service>,
    pub guard: Guard,
    pub is_loopback: bool,
    pub spool_folder: PathBuf,
}
