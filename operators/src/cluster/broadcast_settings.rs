//! How variables travel between processes.

use std::path::PathBuf;
use std::time::Duration;

/// The way that blocks reach the other processes. All three deliver the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// The source sends each block once, and the process that gets it passes it on.
    #[default]
    Torrent,
    /// The source writes its blocks to a local folder, and the others fetch them by HTTP.
    Http,
    /// The source sends one copy to each process over timely's channels.
    Direct,
}

/// How variables travel between processes. A single process uses none of this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BroadcastSettings {
    /// The way that blocks reach the other processes.
    pub transport: Transport,
    /// Bytes in a block, the unit of checksums, compression and fetching: up to 64 MiB.
    pub block_size: usize,
    /// Whether to compress blocks with lz4. A block that does not shrink is sent as it is.
    pub compress: bool,
    /// Where [`Transport::Http`] keeps blocks. The default is in the system's temporary folder.
    pub folder: Option<PathBuf>,
    /// The age at which files that a crashed process left in `folder` are removed.
    pub time_to_live: Duration,
}

impl Default for BroadcastSettings {
    fn default() -> Self {
        Self {
            transport: Transport::default(),
            block_size: 512 << 10,
            compress: false,
            folder: None,
            time_to_live: Duration::from_secs(3600),
        }
    }
}
