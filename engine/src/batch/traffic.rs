//! Measures the bytes that each process moves in a build.

use operators::team::Team;

use crate::status::Traffic;
use crate::storage::bytes_moved;

/// What this process had moved when a build began.
pub(super) struct Meter(Traffic);

impl Meter {
    pub fn start(team: &Team) -> Self {
        let (read_bytes, written_bytes) = bytes_moved();
        let sent_bytes = team.dataflow_bytes_sent() + team.broadcasts().stats().bytes_sent();
        Self(Traffic { read_bytes, written_bytes, sent_bytes })
    }

    /// Gives worker 0 what each process has moved since. A collective.
    pub fn gather(self, team: &mut Team) -> Vec<Traffic> {
        let (Self(before), Self(now)) = (self, Self::start(team));
        let own = Traffic {
            read_bytes: now.read_bytes - before.read_bytes,
            written_bytes: now.written_bytes - before.written_bytes,
            sent_bytes: now.sent_bytes - before.sent_bytes,
        };
        let workers = team.process_workers().len();
        team.gather(own).into_iter().flatten().step_by(workers).collect()
    }
}
