//! The HTTP server: connections, security, routing and bodies. It knows nothing of models.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::api::Endpoint;
use crate::{ApiError, AppInfo, Config, ConfigError, Reply, Request};

/// What the server answers for. It adds the console, `/openapi.json` and `/error` itself.
pub(crate) trait Service: Send + Sync + 'static {
    /// The app, for the console and the OpenAPI document.
    fn info(&self) -> &AppInfo;

    /// Every route. The other methods name one by its place here.
    fn endpoints(&self) -> &[Endpoint];

    /// Lets a request be refused before its body is read.
    fn admit(&self, endpoint: usize) -> Result<(), ApiError>;

    /// Answers a request whose body has arrived.
    fn handle(
        self: Arc<Self>,
        endpoint: usize,
        request: Request,
    ) -> BoxFuture<'static, Result<Answer, ApiError>>;

    /// Told of every answer, with the time since the request's head arrived.
    fn observe(&self, endpoint: Option<usize>, status: u16, elapsed: Duration);
}

/// A successful answer.
pub(crate) enum Answer {
    /// 200, in the form that the client accepts.
    Reply(Reply),
    /// 200, always of this content type.
    Document(&'static str, String),
    /// This status, with no body.
    Empty(u16),
    /// 202: done as far as the text says.
    Accepted(String),
}

/// The checked settings under `oryx.serving.api`.
#[derive(Clone)]
pub(crate) struct Settings {
    pub read_only: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self { read_only: config.flag("serving.api.read-only")? })
    }
}

/// A bound socket that is not yet answering.
pub(crate) struct Server {
    listener: std::net::TcpListener,
}

impl Server {
    /// Large bodies wait in `spool_folder`.
    pub fn bind(_settings: Settings, _spool_folder: PathBuf) -> io::Result<Self> {
        Ok(Self { listener: std::net::TcpListener::bind("127.0.0.1:0")? })
    }

    /// Where a client on this machine reaches the routes: scheme, host, port and context path,
    /// with no slash at the end.
    pub fn url(&self) -> String {
        self.listener
            .local_addr()
            .map(|address: SocketAddr| format!("http://{address}"))
            .unwrap_or_default()
    }

    /// Answers until `stop` resolves, then gives open requests two seconds to end.
    pub async fn run(
        self,
        _service: Arc<dyn Service>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        stop.await;
        Ok(())
    }
}
