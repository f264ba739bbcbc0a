//! The second connection to each peer. It has threads of its own, so heartbeats and blocks move
//! while every worker is inside a kernel.

use std::io::{self, BufReader, BufWriter, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::header::{Header, Kind};
use super::manager::{Manager, Message};
use super::transport;
use super::{BroadcastStats, Broadcasts};
use crate::cluster::{ClusterError, Connection, Mesh, Shape, TeamConfig};

const PING_INTERVAL: Duration = Duration::from_millis(250);

/// The running side channels of one process.
pub(crate) struct SideChannels {
    manager: Arc<Manager>,
    threads: Vec<JoinHandle<()>>,
}

impl Broadcasts {
    /// Starts a process's manager, which takes the side channels and the listener out of `mesh`.
    pub(crate) fn start(
        config: &TeamConfig,
        shape: Shape,
        mesh: &mut Mesh,
    ) -> Result<(Self, SideChannels), ClusterError> {
        let queue = |stream: &Option<Connection>| stream.as_ref().map(|_| channel()).unzip();
        let (side_channels, queues): (Vec<_>, Vec<_>) =
            mesh.side_channels.iter().map(queue).unzip();
        let stats = BroadcastStats::new();
        let manager = Arc::new(Manager {
            shape,
            settings: config.broadcast.clone(),
            transport: transport::start(config, mesh, &stats)?,
            stats,
            side_channels,
            next_id: 0.into(),
            entries: Default::default(),
            abandoned: false.into(),
        });
        let waiting = Arc::clone(&manager);
        mesh.watch.on_stop(move || waiting.abandon());
        manager.transport.attach(&manager);
        let mut threads = Vec::new();
        for (peer, (stream, queue)) in mesh.side_channels.drain(..).zip(queues).enumerate() {
            let Some((stream, queue)) = stream.zip(queue) else { continue };
            let stream = Arc::new(stream);
            let mut run = |work: Work| {
                let (manager, stream) = (Arc::clone(&manager), Arc::clone(&stream));
                let watch = mesh.watch.clone();
                let thread = thread::Builder::new().name(format!("side-channel-{peer}"));
                let spawned = thread.spawn(move || {
                    work(&manager, &stream).unwrap_or_else(|error| watch.lost(peer, &error));
                });
                spawned.map(|thread| threads.push(thread)).map_err(ClusterError::Thread)
            };
            run(Box::new(move |manager, stream| read_messages(manager, peer, stream)))?;
            run(Box::new(move |manager, stream| write_messages(manager, &queue, stream)))?;
        }
        Ok((Self(Arc::clone(&manager)), SideChannels { manager, threads }))
    }
}

type Work = Box<dyn FnOnce(&Manager, &Connection) -> io::Result<()> + Send>;

impl SideChannels {
    /// Says goodbye to every peer, and waits for theirs or for the connection to fail.
    pub(crate) fn close(self) {
        for process in 0..self.manager.shape.processes {
            self.manager.send(process, Message::Signal(Header::signal(Kind::Bye, 0, 0)));
        }
        self.threads.into_iter().for_each(|thread| _ = thread.join());
        self.manager.transport.close();
    }
}

fn read_messages(manager: &Manager, peer: usize, stream: &Connection) -> io::Result<()> {
    let mut source = BufReader::new(stream);
    while manager.receive(peer, false, &mut source)?.kind != Kind::Bye {}
    Ok(())
}

fn write_messages(
    manager: &Manager,
    queue: &Receiver<Message>,
    stream: &Connection,
) -> io::Result<()> {
    let mut out = BufWriter::new(stream);
    loop {
        let message = match queue.try_recv() {
            Ok(message) => message,
            Err(_) => {
                out.flush()?;
                let ping = Message::Signal(Header::signal(Kind::Ping, 0, 0));
                queue.recv_timeout(PING_INTERVAL).unwrap_or(ping)
            }
        };
        message.write(manager, &mut out)?;
        if matches!(message, Message::Signal(Header { kind: Kind::Bye, .. })) {
            return out.flush();
        }
    }
}
