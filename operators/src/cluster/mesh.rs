//! Connects the processes of a team: two connections to each peer, one for timely and a side channel.
//!
//! Each process dials those before it and accepts those after it. Process 0 draws a number for
//! each start, and the others must all have the same one, so a restarted process cannot join a
//! team that is dying.

use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::handshake::{Greeter, Hello, Purpose, Refusal};
use super::{ClusterError, Connection, Encryption, Shape, TeamConfig, Watch};

/// The most connections that may be open without having proved anything.
pub(crate) const MAX_STRANGERS: usize = 256;
const RETRY: Duration = Duration::from_millis(10);

/// One process's connections, by peer. Its own places are empty.
pub(crate) struct Mesh {
    pub data: Vec<Option<Connection>>,
    pub side_channels: Vec<Option<Connection>>,
    /// Does not block. A single process has none.
    pub listener: Option<TcpListener>,
    /// A key that only the members of this start know.
    pub token: blake3::Hash,
    pub is_encrypted: bool,
    pub watch: Arc<Watch>,
}

impl Mesh {
    pub fn form(
        config: &TeamConfig,
        shape: Shape,
        encryption: Encryption,
    ) -> Result<Self, ClusterError> {
        let unlinked = || (0..shape.processes).map(|_| None).collect();
        let is_encrypted = shape.processes > 1 && encryption.is_on(config)?;
        let mut greeter = Greeter::new(config, shape, is_encrypted);
        let watch = Arc::new(Watch::new(config));
        let (data, side_channels, token) = (unlinked(), unlinked(), greeter.token());
        let mut mesh = Self { data, side_channels, listener: None, token, is_encrypted, watch };
        if shape.processes == 1 {
            return Ok(mesh);
        }
        let address = &config.hosts[shape.process];
        let listener = TcpListener::bind(address)
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|cause| ClusterError::Listen { address: address.clone(), cause })?;
        let deadline = Instant::now() + config.connect_timeout;
        for peer in 0..shape.process {
            for purpose in [Purpose::Data, Purpose::SideChannel] {
                let (connection, hello) = mesh.dial(config, &greeter, peer, purpose, deadline)?;
                greeter.join(hello.start);
                *mesh.place(peer, purpose) = Some(connection);
            }
        }
        mesh.token = greeter.token();
        mesh.accept(config, &Arc::new(greeter), &listener, deadline)?;
        mesh.listener = Some(listener);
        for Connection { socket, .. } in mesh.data.iter().chain(&mesh.side_channels).flatten() {
            let socket = socket
                .set_read_timeout(Some(config.heartbeat_timeout))
                .and_then(|()| socket.try_clone())
                .map_err(|cause| ClusterError::Listen { address: address.clone(), cause })?;
            // Closing the connections frees the threads that wait on them, and tells the peers.
            mesh.watch.on_stop(move || _ = socket.shutdown(Shutdown::Both));
        }
        Ok(mesh)
    }

    fn dial(
        &self,
        config: &TeamConfig,
        greeter: &Greeter,
        peer: usize,
        purpose: Purpose,
        deadline: Instant,
    ) -> Result<(Connection, Hello), ClusterError> {
        loop {
            for address in config.hosts[peer].to_socket_addrs().into_iter().flatten() {
                let connected = TcpStream::connect_timeout(&address, Duration::from_secs(2));
                // A connection to a free port of this machine can end at itself.
                let Some(stream) =
                    connected.ok().filter(|it| it.local_addr().ok() != Some(address))
                else {
                    continue;
                };
                match greeter.dial(stream, purpose) {
                    Ok((connection, hello)) if hello.process == peer => {
                        return Ok((connection, hello));
                    }
                    Ok(_) | Err(Refusal::Stranger) => {}
                    Err(Refusal::WrongSecret) => {
                        return Err(ClusterError::WrongSecret { peer: self.watch.name(peer) });
                    }
                    Err(Refusal::Mismatch(error)) => return Err(error),
                }
            }
            self.check_waiting(config, peer, deadline)?;
        }
    }

    fn accept(
        &mut self,
        config: &TeamConfig,
        greeter: &Arc<Greeter>,
        listener: &TcpListener,
        deadline: Instant,
    ) -> Result<(), ClusterError> {
        let (report, greeted) = mpsc::channel();
        let later = config.process + 1..config.hosts.len();
        while let Some(absent) = later
            .clone()
            .find(|&peer| self.data[peer].is_none() || self.side_channels[peer].is_none())
        {
            while let Ok((stream, from)) = listener.accept() {
                let (greeter, report) = (Arc::clone(greeter), report.clone());
                // A thread for each, so that a silent client holds nobody up.
                if Arc::strong_count(&greeter) <= MAX_STRANGERS {
                    _ = thread::Builder::new()
                        .spawn(move || _ = report.send((greeter.accept(stream), from)));
                }
            }
            match greeted.recv_timeout(RETRY) {
                Ok((Ok((connection, hello)), _)) if later.contains(&hello.process) => {
                    *self.place(hello.process, hello.purpose) = Some(connection);
                }
                Ok((Err(Refusal::Mismatch(error)), ..)) => return Err(error),
                Ok((Err(Refusal::WrongSecret), from)) => {
                    tracing::warn!("turned {from} away: it does not know oryx.cluster.secret");
                }
                Ok((.., from)) => tracing::warn!("turned {from} away: it is not of this team"),
                Err(_) => self.check_waiting(config, absent, deadline)?,
            }
        }
        Ok(())
    }

    /// Pauses, unless the wait for `absent` is over or a peer that had come has gone again.
    fn check_waiting(
        &self,
        config: &TeamConfig,
        absent: usize,
        deadline: Instant,
    ) -> Result<(), ClusterError> {
        if Instant::now() + 2 * RETRY > deadline {
            let (peer, seconds) = (self.watch.name(absent), config.connect_timeout.as_secs());
            return Err(ClusterError::Absent { peer, seconds });
        }
        let gone =
            self.data.iter().position(|link| link.as_ref().is_some_and(Connection::is_closed));
        if let Some(peer) = gone {
            let cause = format!("it left while {} was awaited", self.watch.name(absent));
            return Err(ClusterError::Lost { peer: self.watch.name(peer), cause });
        }
        thread::sleep(RETRY);
        Ok(())
    }

    fn place(&mut self, peer: usize, purpose: Purpose) -> &mut Option<Connection> {
        match purpose {
            Purpose::Data => &mut self.data[peer],
            Purpose::SideChannel => &mut self.side_channels[peer],
        }
    }
}
