//! What the server asks of the layer behind it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::api::{Caller, Endpoint};
use crate::{ApiError, AppInfo, Reply, Request};

/// What the server answers for. It adds the console, `/openapi.json` and `/error` itself.
pub(crate) trait Service: Send + Sync + 'static {
    /// The app, for the console and the OpenAPI document.
    fn info(&self) -> &AppInfo;

    /// Every route. The other methods name one by its index here.
    fn endpoints(&self) -> &[Endpoint];

    /// Whoever has this bearer token, if it is a key or was signed by one.
    fn caller(&self, bearer: &str) -> Result<Option<Caller>, ApiError>;

    /// The generation that is served.
    fn generation(&self) -> Option<u64>;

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

    /// Whether the server is to end, though its process goes on.
    fn is_finished(&self) -> bool {
        false
    }
}

/// A successful answer.
pub(crate) enum Answer {
    /// 200, in the form that the client accepts.
    Reply(Reply),
    /// As `Reply`, with a permit that is held until the body is made.
    Heavy(Reply, Box<dyn Send>),
    /// The answer to a write that stored so many records.
    Stored(Box<Answer>, u64),
    /// An answer with warnings about the request's body.
    Warned(Box<Answer>, Vec<String>),
    /// 200, always of this content type.
    Document(&'static str, String),
    /// This status, with no body.
    Empty(u16),
    /// 202: done as far as the text says.
    Accepted(String),
}

impl Answer {
    pub fn json(value: impl serde::Serialize) -> Self {
        Self::Document("application/json", serde_json::json!(value).to_string())
    }
}
