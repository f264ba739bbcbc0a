//! Accepts connections, and ends those that are idle or too many.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::auth::Guard;
use super::site::Site;
use super::{Service, Settings, middleware};
use crate::error::{Error, Result};

const MAX_HEAD_BYTES: usize = 64 << 10;
/// How often a server that nobody calls looks whether it is to stop.
const STOP_CHECK: Duration = Duration::from_millis(400);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n\
    there are more connections than oryx.serving.api.max-connections";

/// A bound socket that is not yet answering.
pub(crate) struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    settings: Settings,
}

impl Server {
    pub fn bind(settings: Settings) -> Result<Self> {
        let files = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let bind = || {
            let listener = std::net::TcpListener::bind((settings.host.as_str(), settings.port))?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|address| (listener, address))
        };
        // The process that this one replaces may hold the port a moment longer.
        let retried = (0..40)
            .find_map(|_| bind().map_err(|_| std::thread::sleep(Duration::from_millis(50))).ok());
        let (listener, address) = retried.map_or_else(bind, Ok).map_err(|error| {
            Error::usage(format_args!(
                "cannot listen on {}:{}: {error}; choose another --port",
                settings.host, settings.port
            ))
        })?;
        Ok(Self { listener, address, settings })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Where a client on this machine reaches the routes, with no slash at the end.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!(
            "http{}://{address}{}",
            if self.settings.tls.is_some() { "s" } else { "" },
            self.settings.context_path
        )
    }

    /// Answers until the process is told to stop, then lets open requests end. Large bodies wait
    /// in `spool_folder`.
    pub async fn run(self, service: Arc<dyn Service>, spool_folder: PathBuf) -> Result<()> {
        let listener = TcpListener::from_std(self.listener).map_err(Error::io("listen"))?;
        let (permits, open) =
            (Arc::new(Semaphore::new(self.settings.max_connections)), GracefulShutdown::new());
        let (guard, is_loopback) = (Guard::new(&self.settings), self.address.ip().is_loopback());
        let site =
            Arc::new(Site { settings: self.settings, service, guard, is_loopback, spool_folder });
        while !crate::process::is_stopping() && !site.service.is_finished() {
            let pause = Duration::from_millis(20);
            match (
                timeout(STOP_CHECK, listener.accept()).await,
                permits.clone().try_acquire_owned(),
            ) {
                (Ok(Ok((stream, _))), Ok(permit)) => {
                    let serving = serve(site.clone(), stream, open.watcher());
                    tokio::spawn(async move { drop((serving.await, permit)) });
                }
                (Ok(Ok((mut stream, _))), Err(_)) => {
                    _ = timeout(pause, stream.write_all(TOO_MANY)).await
                }
                // Out of files, most likely, until some connection ends.
                (Ok(Err(_)), _) => sleep(pause).await,
                (Err(_), _) => {}
            }
        }
        drop(listener);
        _ = timeout(Duration::from_secs(1), open.shutdown()).await;
        Ok(())
    }
}

async fn serve(site: Arc<Site>, stream: TcpStream, watcher: Watcher) {
    _ = stream.set_nodelay(true);
    let Some(tls) = site.settings.tls.clone() else {
        return serve_http(site, stream, watcher).await;
    };
    if let Ok(Ok(stream)) =
        timeout(site.settings.idle_timeout, tokio_rustls::TlsAcceptor::from(tls).accept(stream))
            .await
    {
        serve_http(site, stream, watcher).await;
    }
}

/// Serves one connection until it ends, or has had no request under way for the idle timeout.
async fn serve_http(
    site: Arc<Site>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    watcher: Watcher,
) {
    // Each request under way holds a clone.
    let answered = Arc::new(Mutex::new(Instant::now()));
    let (idle_timeout, weak) = (site.settings.idle_timeout, Arc::downgrade(&answered));
    let service = hyper::service::service_fn(move |request| {
        let (site, answered) = (site.clone(), weak.upgrade());
        async move {
            let response = middleware::answer(site, request).await;
            answered.inspect(|answered| *answered.lock() = Instant::now());
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .max_buf_size(2 * MAX_HEAD_BYTES)
        .http2()
        .max_header_list_size(MAX_HEAD_BYTES as u32);
    let idle = async {
        while Arc::strong_count(&answered) > 1 || answered.lock().elapsed() < idle_timeout {
            sleep(idle_timeout / 8).await;
        }
    };
    tokio::select! {
        _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)) => {}
        () = idle => {}
    }
}
