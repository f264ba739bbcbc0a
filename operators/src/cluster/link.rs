//! The connection on which timely talks to one peer.
//!
//! Timely's network threads panic on any failure, and poison the workers' queues. So a link reports
//! a failure to the [`Watch`], and shows timely an orderly end instead.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use timely::communication::allocator::zero_copy::stream::Stream;

use super::{Connection, Watch};

/// Timely's message header is six big-endian words, of which the fifth is the body's length.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;

pub(crate) struct Link {
    connection: Arc<Connection>,
    peer: usize,
    watch: Arc<Watch>,
    position: Position,
}

impl Link {
    pub fn new(connection: Arc<Connection>, peer: usize, watch: Arc<Watch>) -> Self {
        Self { connection, peer, watch, position: Position::default() }
    }

    /// The result of `operation`, unless it or the team has failed.
    fn attempt<T>(&self, mut operation: impl FnMut(&Connection) -> io::Result<T>) -> Option<T> {
        while !self.watch.is_stopped() {
            match operation(&self.connection) {
                Ok(result) => return Some(result),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // A dataflow may be idle for any time. But a record whose length was changed on the
                // way may never end, while the heartbeats go on.
                Err(error) if is_timeout(&error) && !self.connection.is_inside_record() => {}
                Err(error) => self.watch.lost(self.peer, &error),
            }
        }
        None
    }
}

fn is_timeout(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

impl Read for Link {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.attempt(|mut stream| match stream.read(into)? {
            0 if !self.position.is_at_end => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        });
        let count = read.unwrap_or_else(|| {
            // Zeros complete the message under way, which no worker may see, and then make the
            // empty message that ends the stream.
            self.watch.workers_ended.wait();
            let count = self.position.bytes_due().min(into.len());
            into[..count].fill(0);
            count
        });
        self.position.advance(&into[..count]);
        Ok(count)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(count) = self.attempt(|mut stream| stream.write(bytes)) else {
            return Ok(bytes.len());
        };
        self.watch.bytes_sent.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(Arc::clone(&self.connection), self.peer, Arc::clone(&self.watch)))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.connection.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.attempt(|connection| connection.socket.shutdown(how));
        Ok(())
    }
}

/// How far the reader is in timely's stream of messages.
#[derive(Default)]
struct Position {
    header: Vec<u8>,
    body_left: usize,
    is_at_end: bool,
}

impl Position {
    /// The bytes that complete the current header or body.
    fn bytes_due(&self) -> usize {
        match self.body_left {
            _ if self.is_at_end => 0,
            0 => HEADER_BYTES - self.header.len(),
            left => left,
        }
    }

    fn advance(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_at_end {
            let part;
            (part, bytes) = bytes.split_at(self.bytes_due().min(bytes.len()));
            if self.body_left > 0 {
                self.body_left -= part.len();
                continue;
            }
            self.header.extend(part);
            if self.header.len() == HEADER_BYTES {
                let length = self.header[LENGTH_AT..].first_chunk().expect("a whole header");
                self.body_left = u64::from_be_bytes(*length) as usize;
                self.is_at_end = self.body_left == 0;
                self.header.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    use timely::communication::networking::MessageHeader;

    use super::*;
    use crate::cluster::TeamConfig;
    use crate::cluster::connection::tests::encrypted_pair;

    fn watch() -> Arc<Watch> {
        let (hosts, on_peer_lost) = (vec!["peer:1".into()], Arc::new(|_: &_| {}));
        let watch = Watch::new(&TeamConfig { hosts, on_peer_lost, ..TeamConfig::threads(1) });
        watch.workers_ended.get_or_init(|| ());
        Arc::new(watch)
    }

    #[test]
    fn a_record_that_never_ends_is_a_lost_peer() {
        let ([near, far], watch) = (encrypted_pair(), watch());
        (&near.socket).write_all(&[23, 3, 3, 1, 0, 9, 9, 9]).unwrap();
        far.socket.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
        Link::new(Arc::new(far), 0, Arc::clone(&watch)).read_to_end(&mut Vec::new()).unwrap();
        assert!(watch.take_failure().unwrap().to_string().contains("it was silent"));
    }

    #[test]
    fn a_stream_cut_at_any_byte_is_reported_and_reads_as_whole_messages_with_an_end() {
        let mut sent = Vec::new();
        for length in [8, 304, 0] {
            let header = MessageHeader {
                channel: 1,
                source: 2,
                target_lower: 0,
                target_upper: 1,
                length,
                seqno: 3,
            };
            header.write_to(&mut sent).unwrap();
            sent.extend(vec![9; length]);
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        for cut in 0..=sent.len() {
            TcpStream::connect(address).unwrap().write_all(&sent[..cut]).unwrap();
            let connection = Arc::new(Connection::new(listener.accept().unwrap().0));
            let (watch, mut read) = (watch(), Vec::new());
            Link::new(connection, 0, Arc::clone(&watch)).read_to_end(&mut read).unwrap();
            assert_eq!(watch.take_failure().is_some(), cut < sent.len(), "cut at {cut}");
            let mut rest = &read[..];
            while let header @ MessageHeader { length: 1.., .. } =
                MessageHeader::try_read(rest).unwrap()
            {
                rest = &rest[header.required_bytes()..];
            }
            assert_eq!(rest.len(), HEADER_BYTES, "cut at {cut}");
        }
    }
}
