//! A source writes its blocks to a local folder and serves them at its listed port. A block that
//! cannot be had that way is asked for on the side channel.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::RunningTransport;
use crate::broadcast::BroadcastStats;
use crate::broadcast::assembly::Assembly;
use crate::broadcast::manager::Manager;
use crate::team::{MAX_STRANGERS, TeamConfig};

const FOLDER_PREFIX: &str = "gemsbok-broadcast-";
/// How long a request may take to come, and how long it waits for a block to be written.
const PATIENCE: Duration = Duration::from_secs(2);

type Wanted = (Arc<Assembly>, u32);

pub(super) struct Http {
    server: Arc<Server>,
    hosts: Vec<String>,
    /// The queue of the thread that fetches from each process.
    fetchers: Mutex<Vec<Sender<Wanted>>>,
}

struct Server {
    folder: PathBuf,
    /// Tells other processes that the folder is in use, however old it is.
    _lock: File,
    token: blake3::Hash,
    stats: BroadcastStats,
    closed: AtomicBool,
}

impl Http {
    pub fn start(
        config: &TeamConfig,
        listener: TcpListener,
        token: blake3::Hash,
        stats: BroadcastStats,
    ) -> io::Result<Self> {
        let parent = config.broadcast.folder.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent)?;
        remove_abandoned(&parent, config.broadcast.time_to_live)?;
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(parent)?.keep();
        let lock = File::open(&folder)?;
        lock.lock()?;
        let server = Arc::new(Server { folder, _lock: lock, token, stats, closed: false.into() });
        let accepting = Arc::clone(&server);
        let most = MAX_STRANGERS + config.hosts.len();
        thread::Builder::new().spawn(move || accepting.accept(&listener, most))?;
        Ok(Self { server, hosts: config.hosts.clone(), fetchers: Mutex::default() })
    }
}

impl RunningTransport for Http {
    fn attach(&self, manager: &Arc<Manager>) {
        for (process, host) in self.hosts.iter().cloned().enumerate() {
            let (queue, wanted) = channel::<Wanted>();
            let (manager, token) = (Arc::clone(manager), self.server.token);
            self.fetchers.lock().push(queue);
            thread::spawn(move || {
                let mut client = Client { host, process, token, connection: None };
                for (copy, block) in wanted {
                    // The server closes a connection that was idle, hence the second try.
                    if !(0..2).any(|_| client.get(&manager, copy.id, block).is_ok()) {
                        manager.ask_source(&copy, block);
                    }
                }
            });
        }
    }

    fn fetch(&self, _manager: &Manager, copy: &Arc<Assembly>, blocks: Vec<u32>) {
        for block in blocks {
            let source = copy.blocks[block as usize].source;
            _ = self.fetchers.lock()[source].send((Arc::clone(copy), block));
        }
    }

    fn publish(&self, manager: &Manager, copy: &Assembly, blocks: Vec<u32>) {
        let write = |block| {
            let mut file = NamedTempFile::new_in(&self.server.folder)?;
            copy.send(block, manager.settings.compress, &mut file)?;
            file.persist(self.server.folder.join(format!("{}-{block}", copy.id)))?;
            io::Result::Ok(())
        };
        if let Err(error) = blocks.into_iter().try_for_each(write) {
            tracing::warn!("cannot write blocks to {}: {error}", self.server.folder.display());
        }
    }

    fn forget(&self, variable: u64) {
        let prefix = format!("{variable}-");
        for file in fs::read_dir(&self.server.folder).into_iter().flatten().flatten() {
            if file.file_name().to_string_lossy().starts_with(&prefix) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn close(&self) {
        self.server.closed.store(true, Relaxed);
        self.fetchers.lock().clear();
        _ = fs::remove_dir_all(&self.server.folder);
    }
}

fn remove_abandoned(parent: &Path, time_to_live: Duration) -> io::Result<()> {
    for folder in fs::read_dir(parent)?.flatten() {
        let age = || folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        if folder.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && age().is_some_and(|age| age > time_to_live)
            && File::open(folder.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(folder.path());
        }
    }
    Ok(())
}

/// Shows that the sender knows the secret, and is good for this block of this start alone.
fn proof(token: blake3::Hash, path: &str) -> blake3::Hash {
    blake3::keyed_hash(token.as_bytes(), path.as_bytes())
}

/// Reads a request's or a response's head.
fn read_head(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut source) = (Vec::new(), source.take(4096));
    while !head.ends_with(b"\r\n\r\n") {
        if source.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

impl Server {
    fn accept(self: Arc<Self>, listener: &TcpListener, most_clients: usize) {
        let clients = Arc::new(());
        while !self.closed.load(Relaxed) {
            match listener.accept() {
                Ok(_) if Arc::strong_count(&clients) > most_clients => {}
                Ok((stream, _)) => {
                    let (server, client) = (Arc::clone(&self), Arc::clone(&clients));
                    _ = thread::Builder::new().spawn(move || drop((server.serve(&stream), client)));
                }
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut requests = BufReader::new(stream);
        loop {
            let head = read_head(&mut requests)?;
            let (status, file) =
                match self.authorised_name(&head).map(|name| self.await_file(&name)) {
                    None => ("401 Unauthorized", None),
                    Some(None) => ("404 Not Found", None),
                    Some(file) => ("200 OK", file),
                };
            let length = file.as_ref().map_or(Ok(0), |file| file.metadata().map(|it| it.len()))?;
            stream.write_all(
                format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n").as_bytes(),
            )?;
            let Some(mut file) = file else { return Ok(()) };
            self.stats.0.bytes_sent.fetch_add(length, Relaxed);
            io::copy(&mut file, &mut stream)?;
        }
    }

    fn authorised_name(&self, head: &[u8]) -> Option<String> {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok()?;
        let given =
            request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("authorization"))?;
        let given = blake3::Hash::from_hex(given.value.strip_prefix(b"Bearer ")?).ok()?;
        let name =
            request.path.filter(|path| given == proof(self.token, path))?.strip_prefix('/')?;
        name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-').then(|| name.to_owned())
    }

    fn await_file(&self, name: &str) -> Option<File> {
        let started = Instant::now();
        loop {
            match File::open(self.folder.join(name)) {
                Err(_) if started.elapsed() < PATIENCE => thread::sleep(Duration::from_micros(500)),
                opened => return opened.ok(),
            }
        }
    }
}

struct Client {
    host: String,
    process: usize,
    token: blake3::Hash,
    connection: Option<BufReader<TcpStream>>,
}

impl Client {
    fn get(&mut self, manager: &Manager, variable: u64, block: u32) -> io::Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => BufReader::new(TcpStream::connect(&self.host)?),
        };
        connection.get_ref().set_read_timeout(Some(5 * PATIENCE))?;
        let path = format!("/{variable}-{block}");
        let (host, proof) = (&self.host, proof(self.token, &path));
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {proof}\r\n\r\n");
        connection.get_mut().write_all(request.as_bytes())?;
        if !read_head(&mut connection)?.starts_with(b"HTTP/1.1 200") {
            return Err(io::ErrorKind::NotFound.into());
        }
        manager.receive(self.process, false, &mut connection)?;
        self.connection = Some(connection);
        Ok(())
    }
}
