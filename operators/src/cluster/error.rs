//! Why a team could not form, or could not go on.

use std::io;

/// The exit code for a program that ends because it has lost a peer.
pub const PEER_LOST_EXIT_CODE: i32 = 5;

/// Why a team could not form, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum ClusterError {
    #[error("a process needs at least one worker; give -w 1 or more")]
    NoWorkers,
    #[error("there is no process {process} among {processes}; -p counts from 0 and stays below -n")]
    NoSuchProcess { process: usize, processes: usize },
    #[error("cannot start a thread: {0}; lower -w or raise the limit on threads")]
    Thread(#[source] io::Error),
    #[error(
        "{host} is not a loopback address, so every process needs the same oryx.cluster.secret"
    )]
    NeedsSecret { host: String },
    #[error(
        "oryx.cluster.encrypt is true, but there is no secret to make keys from; \
         give every process the same oryx.cluster.secret"
    )]
    EncryptionNeedsSecret,
    #[error("{peer} has another oryx.cluster.secret; give every process the same one")]
    WrongSecret { peer: String },
    #[error("{name} is {here} but {there}; start every process alike")]
    Mismatch { name: String, here: String, there: String },
    #[error("cannot listen at {address}: {cause}; check this process's line of the host list")]
    Listen { address: String, cause: io::Error },
    #[error("cannot keep broadcast blocks: {0}; check oryx.broadcast.folder")]
    BlockFolder(#[source] io::Error),
    #[error(
        "{peer} did not come within {seconds} s; start it, or raise oryx.cluster.connect-timeout-sec"
    )]
    Absent { peer: String, seconds: u64 },
    #[error("lost {peer}: {cause}; the layer must restart on every host")]
    Lost { peer: String, cause: String },
    #[error("worker {worker} panicked: {message}")]
    Panicked { worker: usize, message: String },
}

impl ClusterError {
    /// Whether a setting is wrong or differs between processes, so that trying again cannot help.
    /// Otherwise a peer is absent or lost, a worker panicked, or the system refused a resource.
    pub fn is_misconfiguration(&self) -> bool {
        !matches!(
            self,
            Self::Thread(_) | Self::Absent { .. } | Self::Lost { .. } | Self::Panicked { .. }
        )
    }
}
