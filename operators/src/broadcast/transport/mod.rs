//! The ways in which a variable's blocks first reach a process. A block that must be fetched
//! again always comes from its source, over the side channel.

mod block_client;
mod block_server;
mod direct;
mod http;
mod torrent;

use timely::worker::Worker;

use super::manager::RunningTransport;
use super::{BroadcastStats, Broadcasts};
use crate::cluster::{ClusterError, Mesh, TeamConfig, Transport};

pub(super) fn start(
    config: &TeamConfig,
    mesh: &mut Mesh,
    stats: &BroadcastStats,
) -> Result<Box<dyn RunningTransport>, ClusterError> {
    Ok(match (config.broadcast.transport, mesh.listener.take()) {
        (Transport::Torrent, _) | (_, None) => Box::new(torrent::Torrent),
        (Transport::Direct, _) => Box::<direct::Direct>::default(),
        (Transport::Http, Some(listener)) => {
            let http = http::Http::start(config, listener, mesh, stats.clone());
            Box::new(http.map_err(ClusterError::BlockFolder)?)
        }
    })
}

impl Broadcasts {
    /// Adds what the transport needs to a worker's standing dataflow.
    pub(crate) fn install(scope: timely::dataflow::Scope<'_, u64>) {
        let worker: &Worker = scope.worker();
        let manager = Self::of(worker).0;
        manager.transport.install(&manager, scope);
    }
}
