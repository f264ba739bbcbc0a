//! Two processes prove to each other that they know the secret, and compare their settings.
//!
//! Each sends a random challenge. Then the dialler, and after it the listener, sends its greeting
//! with a keyed hash of both challenges and that greeting. The secret never crosses the wire.
//!
//! With encryption, that first greeting holds no other setting, and serves to name a wrong secret or
//! a peer that does not encrypt. The two then start TLS, and greet each other in full inside it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bincode::Options;
use serde::{Deserialize, Serialize};

use super::{ClusterError, Connection, Shape, TeamConfig, Tls};

const MAGIC: [u8; 8] = *b"gemsbok1";
const MAX_GREETING_BYTES: u32 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);
const ENCRYPTION: &str = "encryption (oryx.cluster.encrypt)";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Purpose {
    Data,
    SideChannel,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Hello {
    pub process: usize,
    pub purpose: Purpose,
    /// Process 0's number for this start, once it is known.
    pub start: Option<u128>,
    identity: Vec<(String, String)>,
}

impl Hello {
    /// What may be said before TLS starts.
    fn public(&self) -> Self {
        let identity = vec![(ENCRYPTION.to_owned(), "on".to_owned())];
        Self { start: None, identity, ..*self }
    }

    fn value(&self, name: &str) -> Option<&str> {
        let stated = self.identity.iter().find(|(known, _)| known == name);
        // A release without encryption does not mention it.
        stated.map(|(_, value)| value.as_str()).or((name == ENCRYPTION).then_some("off"))
    }
}

#[derive(Debug)]
pub(super) enum Refusal {
    /// Not a member of this start, or not a Gemsbok at all.
    Stranger,
    WrongSecret,
    Mismatch(ClusterError),
}

impl From<io::Error> for Refusal {
    fn from(_: io::Error) -> Self {
        Self::Stranger
    }
}

pub(super) struct Greeter {
    key: [u8; 32],
    own: Hello,
    tls: Option<Tls>,
}

impl Greeter {
    pub fn new(config: &TeamConfig, shape: Shape, is_encrypted: bool) -> Self {
        let secret = config.secret.as_deref().unwrap_or_default();
        let shared = [
            (ENCRYPTION, if is_encrypted { "on" } else { "off" }.to_owned()),
            ("-n", shape.processes.to_string()),
            ("-w", shape.workers.to_string()),
            ("the broadcast transport", format!("{:?}", config.broadcast.transport)),
            ("the broadcast block size", config.broadcast.block_size.to_string()),
        ];
        let shared = shared.map(|(name, value)| (name.to_owned(), value));
        let own = Hello {
            process: shape.process,
            purpose: Purpose::Data,
            start: (shape.process == 0).then(|| u128::from_le_bytes(random())),
            identity: config.identity.iter().cloned().chain(shared).collect(),
        };
        let key = blake3::derive_key("gemsbok cluster secret", secret.as_bytes());
        Self { key, own, tls: is_encrypted.then(|| Tls::new(&key)) }
    }

    pub fn join(&mut self, start: Option<u128>) {
        self.own.start = start;
    }

    pub fn token(&self) -> blake3::Hash {
        blake3::keyed_hash(&self.key, &self.own.start.unwrap_or(0).to_le_bytes())
    }

    pub fn dial(
        &self,
        socket: TcpStream,
        purpose: Purpose,
    ) -> Result<(Connection, Hello), Refusal> {
        let own = Hello { purpose, ..self.own.clone() };
        let mut connection = with_time_limit(socket)?;
        if let Some(tls) = &self.tls {
            self.call(&mut &connection, &own.public())?;
            connection.connect_tls(tls)?;
        }
        self.call(&mut &connection, &own).map(|hello| (connection, hello))
    }

    pub fn accept(&self, socket: TcpStream) -> Result<(Connection, Hello), Refusal> {
        let mut connection = with_time_limit(socket)?;
        if let Some(tls) = &self.tls {
            self.answer(&mut &connection, &self.own.public())?;
            connection.accept_tls(tls)?;
        }
        self.answer(&mut &connection, &self.own).map(|hello| (connection, hello))
    }

    fn call(&self, stream: &mut (impl Read + Write), own: &Hello) -> Result<Hello, Refusal> {
        let (ours, theirs) = swap_challenges(stream)?;
        let challenges = [ours, theirs].concat();
        self.greet(stream, b"dialler", &challenges, own)?;
        compare(own, self.hear(stream, b"listener", &challenges)?)
    }

    fn answer(&self, stream: &mut (impl Read + Write), own: &Hello) -> Result<Hello, Refusal> {
        let (ours, theirs) = swap_challenges(stream)?;
        let challenges = [theirs, ours].concat();
        let heard = self.hear(stream, b"dialler", &challenges);
        match &heard {
            Ok(Hello { purpose, .. }) => {
                let own = Hello { purpose: *purpose, ..own.clone() };
                self.greet(stream, b"listener", &challenges, &own)?;
            }
            // An empty greeting with a false proof says what is wrong, and nothing else.
            Err(Refusal::WrongSecret) => stream.write_all(&[0; 4 + 32])?,
            Err(_) => {}
        }
        compare(own, heard?)
    }

    fn greet(
        &self,
        out: &mut impl Write,
        role: &[u8],
        challenges: &[u8],
        hello: &Hello,
    ) -> io::Result<()> {
        let greeting = bincode::options().serialize(hello).map_err(io::Error::other)?;
        let proof = self.proof(role, challenges, &greeting);
        let length = (greeting.len() as u32).to_le_bytes();
        out.write_all(&[&length[..], &greeting, proof.as_bytes()].concat())
    }

    fn hear(
        &self,
        source: &mut impl Read,
        role: &[u8],
        challenges: &[u8],
    ) -> Result<Hello, Refusal> {
        let length = u32::from_le_bytes(read_array(source)?);
        if length > MAX_GREETING_BYTES {
            return Err(Refusal::Stranger);
        }
        let mut greeting = vec![0; length as usize];
        source.read_exact(&mut greeting)?;
        // Hashes compare in constant time.
        if blake3::Hash::from(read_array(source)?) != self.proof(role, challenges, &greeting) {
            return Err(Refusal::WrongSecret);
        }
        bincode::options().deserialize(&greeting).map_err(|_| Refusal::Stranger)
    }

    fn proof(&self, role: &[u8], challenges: &[u8], greeting: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.key, &[role, challenges, greeting].concat())
    }
}

/// A name that only one side has is not compared.
fn compare(own: &Hello, other: Hello) -> Result<Hello, Refusal> {
    for (name, ours) in &own.identity {
        if let Some(theirs) = other.value(name).filter(|theirs| theirs != ours) {
            return Err(Refusal::Mismatch(ClusterError::Mismatch {
                name: name.clone(),
                here: format!("{ours} in process {}", own.process),
                there: format!("{theirs} in process {}", other.process),
            }));
        }
    }
    match other.start.zip(own.start) {
        Some((theirs, ours)) if theirs != ours => Err(Refusal::Stranger),
        _ => Ok(other),
    }
}

fn with_time_limit(socket: TcpStream) -> io::Result<Connection> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    Ok(Connection::new(socket))
}

fn swap_challenges(stream: &mut (impl Read + Write)) -> Result<([u8; 16], [u8; 16]), Refusal> {
    let own = random();
    stream.write_all(&[&MAGIC[..], &own].concat())?;
    if read_array(stream)? != MAGIC {
        return Err(Refusal::Stranger);
    }
    Ok((own, read_array(stream)?))
}

fn read_array<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map(|()| bytes)
}

fn random() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    /// Yields fixed bytes, and ignores what is written.
    struct Script(io::Cursor<Vec<u8>>);

    impl Read for Script {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.0.read(into)
        }
    }

    impl Write for Script {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn noise_is_never_taken_for_a_peer() {
        let config = TeamConfig::threads(1);
        let greeter = Greeter::new(&config, config.shape().unwrap(), false);
        let mut random = Random::new(1);
        for case in 0..3_000 {
            let length = (random.below(60) as u32).to_le_bytes();
            let mut bytes = [&MAGIC[..], &[0; 16], &length].concat();
            bytes.truncate([0, 8, 28][case % 3]);
            bytes.extend((0..random.below(120)).map(|_| random.bits() as u8));
            assert!(greeter.answer(&mut Script(io::Cursor::new(bytes)), &greeter.own).is_err());
        }
    }
}
