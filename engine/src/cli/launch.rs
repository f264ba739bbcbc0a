//! What a supervisor sends to each layer that it starts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Config;
use crate::cluster::Membership;

/// All that a layer needs. It goes through a socket, so no secret is on a command line.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Launch {
    pub config: Config,
    pub dir: PathBuf,
    pub membership: Membership,
    pub build_since_ms: Option<i64>,
    /// Whether the command goes on after its build. Builds then yield the cores to its clients.
    pub stays_up: bool,
}
