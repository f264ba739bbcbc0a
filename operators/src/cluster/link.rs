//! Turns a failed connection into an error that names the peer, where timely would panic.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use timely::communication::allocator::zero_copy::stream::Stream;

use super::{ClusterError, PEER_LOST_EXIT_CODE, TeamConfig};

/// What all connections of a process report to.
pub(crate) struct Watch {
    config: TeamConfig,
    /// Workers that have reached the last barrier. Once all have, a peer may close in good order.
    pub finishing: AtomicUsize,
    pub bytes_sent: AtomicU64,
    reporting: Mutex<()>,
}

impl Watch {
    pub fn new(config: &TeamConfig) -> Self {
        let config = config.clone();
        Self { config, finishing: 0.into(), bytes_sent: 0.into(), reporting: Mutex::new(()) }
    }

    pub fn name(&self, peer: usize) -> String {
        format!("process {peer} at {}", self.config.hosts[peer])
    }

    /// Reports the first loss, and ends the process.
    pub fn lost(&self, peer: usize, error: &io::Error) -> ! {
        let _first = self.reporting.lock();
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("it was silent for {} s", self.config.heartbeat_timeout.as_secs())
            }
            io::ErrorKind::UnexpectedEof => "its connection closed".to_owned(),
            _ => error.to_string(),
        };
        (self.config.on_peer_lost)(&ClusterError::Lost { peer: self.name(peer), cause });
        std::process::exit(PEER_LOST_EXIT_CODE)
    }
}

/// The connection on which timely talks to one peer.
pub(crate) struct Link {
    pub stream: TcpStream,
    pub peer: usize,
    pub watch: Arc<Watch>,
}

impl Link {
    fn watched(&self, mut operation: impl FnMut(&TcpStream) -> io::Result<usize>) -> usize {
        loop {
            match operation(&self.stream) {
                Ok(count) => return count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.watch.lost(self.peer, &error),
            }
        }
    }
}

impl Read for Link {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.watched(|mut stream| stream.read(into));
        if count == 0 && self.watch.finishing.load(Ordering::SeqCst) < self.watch.config.workers {
            self.watch.lost(self.peer, &io::ErrorKind::UnexpectedEof.into());
        }
        Ok(count)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.watched(|mut stream| stream.write(bytes));
        self.watch.bytes_sent.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { stream: self.stream.try_clone()?, peer: self.peer, watch: self.watch.clone() })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.stream.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.stream.shutdown(how)
    }
}
