//! The ways in which a variable's blocks first reach a process. A block that must be fetched
//! again always comes from its source, over the side channel.

mod block_server;
mod direct;
mod http;
mod torrent;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use timely::worker::Worker;

use super::assembly::Assembly;
use super::header::Header;
use super::manager::Manager;
use super::{BroadcastStats, Broadcasts, Transport};
use crate::team::{ClusterError, Mesh, TeamConfig};

/// A transport at work in one process.
pub(super) trait RunningTransport: Send + Sync {
    /// Starts to fetch `blocks`, whose sources are other processes.
    fn fetch(&self, manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>);

    /// `blocks`, of which this process is the source, are in place.
    fn publish(&self, _manager: &Manager, _copy: &Assembly, _blocks: Vec<u32>) {}

    /// Answers a request that this transport brought.
    fn answer(&self, manager: &Manager, process: usize, message: Message) {
        manager.send(process, message);
    }

    /// Nobody will ask for this variable again.
    fn forget(&self, _variable: u64) {}

    /// Called once, when the manager exists.
    fn attach(&self, _manager: &Arc<Manager>) {}

    /// Called while each worker builds its standing dataflow.
    fn install(&self, _manager: &Arc<Manager>, _scope: timely::dataflow::Scope<'_, u64>) {}

    /// The team has ended.
    fn close(&self) {}
}

/// Something to send. A block is read from its variable's buffer only when its turn comes.
pub(super) enum Message {
    Signal(Header),
    Block(Arc<Assembly>, u32),
}

impl Message {
    pub fn write(&self, manager: &Manager, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Signal(header) => header.write(out),
            Self::Block(copy, block) => {
                let sent = copy.send(*block, manager.settings.compress, out)?;
                manager.stats.0.bytes_sent.fetch_add(sent, Relaxed);
                Ok(())
            }
        }
    }
}

pub(super) fn start(
    config: &TeamConfig,
    mesh: &mut Mesh,
    stats: &BroadcastStats,
) -> Result<Box<dyn RunningTransport>, ClusterError> {
    Ok(match (config.broadcast.transport, mesh.listener.take()) {
        (Transport::Torrent, _) | (_, None) => Box::new(torrent::Torrent),
        (Transport::Direct, _) => Box::<direct::Direct>::default(),
        (Transport::Http, Some(listener)) => {
            let http = http::Http::start(config, listener, mesh.token, stats.clone());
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
