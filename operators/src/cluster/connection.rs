//! A connection to a peer, in the clear or under TLS, which one thread may read while another writes.
//!
//! The TLS session is locked only to encrypt or decrypt, never while the socket blocks. Otherwise
//! two processes that both send much would wait for each other for ever.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Range;

use parking_lot::Mutex;

use super::Tls;

/// A TLS record starts with its type, a version, and its length in two bytes.
const RECORD_HEADER_BYTES: usize = 5;
/// The type and version of every record after the handshake.
const DATA_RECORD: [u8; 3] = [23, 3, 3];
/// The most that one read of the socket takes. It holds a record of any stated length.
const READ_BYTES: usize = 256 << 10;
/// The most that is encrypted before it is sent, so that the peer can decrypt meanwhile.
const WRITE_BYTES: usize = 128 << 10;

/// Reads and writes by shared reference, like a [`TcpStream`].
///
/// The end of the stream is not authenticated. Every protocol on it marks its own end.
#[derive(Debug)]
pub(crate) struct Connection {
    pub socket: TcpStream,
    encrypted: Option<Box<Encrypted>>,
}

#[derive(Debug)]
struct Encrypted {
    session: Mutex<rustls::Connection>,
    incoming: Mutex<Records>,
    /// Locked until its records are sent, which keeps them in order.
    outgoing: Mutex<Vec<u8>>,
}

/// The cause of an [`io::Error`] when a record fails its check.
#[derive(Debug, thiserror::Error)]
#[error(
    "its encrypted traffic was changed on the way ({0}), so check the network between the hosts"
)]
pub(crate) struct Altered(rustls::Error);

impl Connection {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, encrypted: None }
    }

    /// Starts TLS as the end that dialled.
    pub fn connect_tls(&mut self, tls: &Tls) -> io::Result<()> {
        self.start_tls(tls.dialler().map_err(io::Error::other)?)
    }

    /// Starts TLS as the end that listened.
    pub fn accept_tls(&mut self, tls: &Tls) -> io::Result<()> {
        self.start_tls(tls.listener().map_err(io::Error::other)?)
    }

    fn start_tls(&mut self, mut session: rustls::Connection) -> io::Result<()> {
        let mut incoming = Records { bytes: vec![0; READ_BYTES], unread: 0..0 };
        // `write` bounds what is buffered.
        session.set_buffer_limit(None);
        loop {
            drain(&mut session, &mut &self.socket)?;
            if !session.is_handshaking() {
                break;
            }
            if let Some(record) = incoming.next() {
                decrypt(&mut session, record).map_err(io::Error::other)?;
            } else if !incoming.fill(&self.socket)? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let (session, incoming) = (Mutex::new(session), Mutex::new(incoming));
        self.encrypted =
            Some(Box::new(Encrypted { session, incoming, outgoing: Mutex::default() }));
        Ok(())
    }

    /// Whether a read that timed out had part of a record. A peer never pauses there.
    pub fn is_inside_record(&self) -> bool {
        self.encrypted.as_ref().is_some_and(|it| !it.incoming.lock().unread.is_empty())
    }

    /// Whether the peer has gone. No other thread may be using the connection.
    pub fn is_closed(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        _ = self.socket.set_nonblocking(false);
        peeked.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |bytes| bytes == 0)
    }
}

impl Read for &Connection {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Some(encrypted) = &self.encrypted else { return (&self.socket).read(into) };
        let (mut incoming, mut count) = (encrypted.incoming.lock(), 0);
        while count < into.len() {
            let mut session = encrypted.session.lock();
            match session.reader().read(&mut into[count..]) {
                Ok(0) => break,
                Ok(more) => count += more,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) => match incoming.next() {
                    Some(record) => decrypt_data(&mut session, record)?,
                    None => {
                        drop(session);
                        if count > 0 || !incoming.fill(&self.socket)? {
                            break;
                        }
                    }
                },
            }
        }
        Ok(count)
    }
}

impl Write for &Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(encrypted) = &self.encrypted else { return (&self.socket).write(bytes) };
        let mut outgoing = encrypted.outgoing.lock();
        outgoing.clear();
        let mut session = encrypted.session.lock();
        let count = session.writer().write(&bytes[..bytes.len().min(WRITE_BYTES)])?;
        drain(&mut session, &mut *outgoing)?;
        drop(session);
        (&self.socket).write_all(&outgoing).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn drain(session: &mut rustls::Connection, out: &mut impl Write) -> io::Result<()> {
    while session.wants_write() {
        session.write_tls(out)?;
    }
    Ok(())
}

fn decrypt(session: &mut rustls::Connection, mut record: &[u8]) -> Result<(), rustls::Error> {
    // rustls takes 4 KiB at a time, and stops taking a record that is too long.
    while !record.is_empty() {
        let is_taken = session.read_tls(&mut record).is_ok_and(|count| count > 0);
        session.process_new_packets()?;
        if !is_taken {
            return Err(rustls::Error::PeerSentOversizedRecord);
        }
    }
    Ok(())
}

fn decrypt_data(session: &mut rustls::Connection, record: &[u8]) -> io::Result<()> {
    // rustls overlooks a changed version, which is as much a sign of a faulty network as any byte.
    let outcome = match record.starts_with(&DATA_RECORD) {
        true => decrypt(session, record),
        false => Err(rustls::Error::DecryptError),
    };
    outcome.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, Altered(cause)))
}

/// Bytes from the socket, handed out as whole TLS records.
#[derive(Debug)]
struct Records {
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl Records {
    fn next(&mut self) -> Option<&[u8]> {
        let unread = &self.bytes[self.unread.clone()];
        let &[.., high, low] = unread.first_chunk::<RECORD_HEADER_BYTES>()?;
        let length = RECORD_HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]));
        let record = unread.get(..length)?;
        self.unread.start += length;
        Some(record)
    }

    /// Waits for more bytes, and returns false at the end of the stream.
    fn fill(&mut self, mut socket: &TcpStream) -> io::Result<bool> {
        self.bytes.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let count = socket.read(&mut self.bytes[self.unread.end..])?;
        self.unread.end += count;
        Ok(count > 0)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::net::TcpListener;
    use std::thread;

    use super::*;
    use crate::random::Random;

    pub fn encrypted_pair() -> [Connection; 2] {
        let (listener, tls) = (TcpListener::bind("127.0.0.1:0").unwrap(), Tls::new(&[7; 32]));
        let mut near = Connection::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let mut far = Connection::new(listener.accept().unwrap().0);
        thread::scope(|scope| {
            scope.spawn(|| far.accept_tls(&tls).unwrap());
            near.connect_tls(&tls).unwrap();
        });
        [near, far]
    }

    /// rustls renews its keys after 2²⁴ records, which a long run reaches.
    #[test]
    fn both_ends_send_more_than_the_sockets_hold_while_keys_are_renewed() {
        let mut random = Random::new(1);
        let sent = Vec::from_iter((0..2 << 20).flat_map(|_| random.bits().to_le_bytes()));
        let (ends, sent) = (encrypted_pair(), &sent);
        thread::scope(|scope| {
            for mut end in &ends {
                scope.spawn(move || {
                    for part in sent.chunks(1_000_003) {
                        end.write_all(part).unwrap();
                        let session = &end.encrypted.as_ref().unwrap().session;
                        session.lock().refresh_traffic_keys().unwrap();
                    }
                });
                scope.spawn(move || {
                    let mut read = vec![0; sent.len()];
                    read.chunks_mut(70_001).for_each(|part| end.read_exact(part).unwrap());
                    assert!(read == *sent);
                });
            }
        });
    }

    #[test]
    fn no_changed_byte_of_a_record_yields_other_data() {
        let sent = b"user-1,tent";
        for at in 0..RECORD_HEADER_BYTES + sent.len() + 17 {
            let [near, far] = encrypted_pair();
            let (mut session, mut record) = (near.encrypted.unwrap().session.into_inner(), vec![]);
            session.writer().write_all(sent).unwrap();
            drain(&mut session, &mut record).unwrap();
            record[at] ^= 0x80;
            (&near.socket).write_all(&record).unwrap();
            drop(near.socket);
            let mut read = Vec::new();
            let outcome = (&far).read_to_end(&mut read);
            assert!(read.is_empty(), "byte {at}");
            assert!(outcome.is_err() || far.is_inside_record(), "byte {at}");
        }
    }
}
