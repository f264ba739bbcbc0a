//! Serves a folder of broadcast blocks by HTTP, to the processes that know the cluster's secret.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;

use crate::broadcast::BroadcastStats;
use crate::cluster::{Mesh, Tls};

/// How long a request may take to come, and how long it waits for its block to be written.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Bounds the memory that a connection without credentials can take.
const BUFFER_BYTES: usize = 8 << 10;

pub(super) fn file_name(variable: u64, block: u32) -> String {
    format!("{variable}-{block}")
}

/// Shows that the sender knows the secret. It is valid for one block of one start of the cluster.
pub(super) fn proof(token: blake3::Hash, path: &str) -> blake3::Hash {
    blake3::keyed_hash(token.as_bytes(), path.as_bytes())
}

/// What a client needs to get blocks.
#[derive(Clone)]
pub(super) struct Access {
    pub token: blake3::Hash,
    pub tls: Option<Tls>,
}

impl Access {
    pub fn new(mesh: &Mesh) -> Self {
        // Anyone who connects sees the server's public key. Made from the token, which is random
        // for each start, it is of no use for guessing the secret.
        let tls = mesh.is_encrypted.then(|| Tls::new(mesh.token.as_bytes()));
        Self { token: mesh.token, tls }
    }
}

/// A server on a thread of its own, so that its user needs no async runtime.
pub(super) struct BlockServer {
    stopped: Arc<Notify>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl BlockServer {
    /// `listener` must not block.
    pub fn start(
        listener: std::net::TcpListener,
        max_connections: usize,
        folder: PathBuf,
        access: Access,
        stats: BroadcastStats,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let blocks = Arc::new(Blocks { folder, access, stats });
        runtime.spawn(accept(listener, max_connections, blocks));
        let stopped = Arc::new(Notify::new());
        let signal = Arc::clone(&stopped);
        let thread = thread::Builder::new().spawn(move || runtime.block_on(signal.notified()))?;
        Ok(Self { stopped, thread: Mutex::new(Some(thread)) })
    }

    /// Returns once the port is free for the next team.
    pub fn stop(&self) {
        self.stopped.notify_one();
        _ = self.thread.lock().take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, max_connections: usize, blocks: Arc<Blocks>) {
    let permits = Arc::new(Semaphore::new(max_connections));
    loop {
        match (listener.accept().await, Arc::clone(&permits).try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let serving = Arc::clone(&blocks).serve(stream);
                tokio::spawn(async move { drop((serving.await, permit)) });
            }
            // A peer that is turned away asks on the side channel.
            (Ok(_), Err(_)) => {}
            // Out of files, most likely, until some connection ends.
            (Err(_), _) => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

struct Blocks {
    folder: PathBuf,
    access: Access,
    stats: BroadcastStats,
}

impl Blocks {
    async fn serve(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.access.tls else { return self.serve_requests(stream).await };
        let handshake = TlsAcceptor::from(Arc::clone(&tls.server)).accept(stream);
        if let Ok(Ok(stream)) = tokio::time::timeout(TIMEOUT, handshake).await {
            self.serve_requests(stream).await;
        }
    }

    async fn serve_requests(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| {
            let blocks = Arc::clone(&self);
            async move { Ok::<_, Infallible>(blocks.answer(request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(BUFFER_BYTES);
        _ = builder.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let Some(name) = self.authorised_name(&request) else {
            return refusal(StatusCode::UNAUTHORIZED);
        };
        let Some(block) = self.read_once_written(name).await else {
            return refusal(StatusCode::NOT_FOUND);
        };
        self.stats.0.bytes_sent.fetch_add(block.len() as u64, Relaxed);
        Response::new(block.into())
    }

    fn authorised_name<'a>(&self, request: &'a Request<Incoming>) -> Option<&'a str> {
        let given = request.headers().get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ")?;
        let (given, path) = (blake3::Hash::from_hex(given).ok()?, request.uri().path());
        let name = path.strip_prefix('/').filter(|_| given == proof(self.access.token, path))?;
        name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-').then_some(name)
    }

    /// A request may come before its block is in the folder.
    async fn read_once_written(&self, name: &str) -> Option<Vec<u8>> {
        let started = Instant::now();
        loop {
            let path = self.folder.join(name);
            match tokio::task::spawn_blocking(|| std::fs::read(path)).await.ok()? {
                Err(_) if started.elapsed() < TIMEOUT => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                block => return block.ok(),
            }
        }
    }
}

fn refusal(status: StatusCode) -> Response<Full<Bytes>> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
