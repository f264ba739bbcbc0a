//! Talks to a server, for a run's result and for `bench`.

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
}

/// One thread, so that a client takes little from the server that it measures.
pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::io("start a client"))?.block_on(work)
}

impl Client {
    pub fn new(url: &str, token: Option<String>) -> Result<Self> {
        crate::tls::install_cryptography();
        let mut builder =
            reqwest::Client::builder().no_proxy().timeout(std::time::Duration::from_secs(120));
        if url.starts_with("http:") {
            // Loading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(Error::usage)?;
        Ok(Self { http, url: url.trim().trim_end_matches('/').to_owned(), token })
    }

    /// A GET, or with a body a POST. Any status but 200 and 204 is an error.
    pub async fn send(&self, path: &str, body: Option<String>) -> Result<bytes::Bytes> {
        let url = format!("{}{path}", self.url);
        let mut request = match body {
            Some(body) => self.http.post(&url).header("content-type", "text/plain").body(body),
            None => self.http.get(&url),
        };
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let unreachable = |error: reqwest::Error| {
            Error::Refused(format!("no answer from {url}: {}", error.without_url()))
        };
        let response = request.send().await.map_err(unreachable)?;
        match (response.status().as_u16(), response.bytes().await.map_err(unreachable)?) {
            (200 | 204, body) => Ok(body),
            (status, body) => Err(Error::Refused(format!(
                "{url} answered {status}: {}",
                String::from_utf8_lossy(&body)
            ))),
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let foreign =
            |error| Error::Refused(format!("{}{path} is not Gemsbok's: {error}", self.url));
        serde_json::from_slice(&self.send(path, None).await?).map_err(foreign)
    }
}
