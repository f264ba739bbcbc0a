//! The routes of a server that waits for its first file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::oneshot;

use crate::Method::{Get, Post};
use crate::api::{Caller, Endpoint, Scope, request_faults};
use crate::http::{Answer, Service};
use crate::{ApiError, AppInfo, Param, Request, Shape};

/// A request with a file, and where the number of its stored records goes.
pub(super) type Upload = (Request, oneshot::Sender<Result<u64, ApiError>>);

pub(super) struct Waiting {
    info: AppInfo,
    endpoints: Vec<Endpoint>,
    uploads: Sender<Upload>,
    is_finished: AtomicBool,
}

impl Waiting {
    pub fn new(info: AppInfo, uploads: Sender<Upload>) -> Self {
        let route = |method, path, summary, scope| {
            Endpoint::new(method, path, summary, Some(Shape::Raw), scope)
        };
        let summary = "Add the first rows, which set the columns";
        let upload = Endpoint {
            params: vec![
                ("target", Param::Text, "The column to predict, as --target"),
                ("ignore", Param::Text, "Columns to leave out, as --ignore"),
                ("categorical", Param::Text, "Columns of categories, as --categorical"),
                ("once", Param::Flag, "The first file counts once in any case"),
            ],
            body: Some("A file"),
            ..Endpoint::new(Post, info.add_route, summary, None, Some(Scope::Admin))
        };
        let endpoints = vec![
            upload,
            route(Get, "/health", "200 while the server runs", None),
            route(Get, "/ready", "503 until there is a model", None),
            route(Get, "/admin/status", "Says that a file is awaited", Some(Scope::Admin)),
            route(Get, "/{route+}", "503 until there is a model", None),
            route(Post, "/{route+}", "503 until there is a model", None),
        ];
        Self { info, endpoints, uploads, is_finished: AtomicBool::new(false) }
    }

    pub fn finish(&self) {
        self.is_finished.store(true, Ordering::Relaxed);
    }

    async fn upload(&self, endpoint: &Endpoint, request: Request) -> Result<Answer, ApiError> {
        if let Some((_, fault)) = request_faults(endpoint, &request).into_iter().next() {
            return Err(ApiError::bad_request(fault));
        }
        let (waits, (reply, outcome)) = (request.flag("wait"), oneshot::channel());
        _ = self.uploads.send((request, reply));
        let starting = |_| ApiError::unavailable("this server is starting; send the file again");
        let records = outcome.await.map_err(starting)??;
        let answer = match waits {
            true => Answer::Accepted("stored; /ready says when the first model is served".into()),
            false => Answer::Empty(204),
        };
        Ok(Answer::Stored(answer.into(), records))
    }
}

impl Service for Waiting {
    fn info(&self) -> &AppInfo {
        &self.info
    }

    fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    fn caller(&self, _bearer: &str) -> Result<Option<Caller>, ApiError> {
        Ok(None)
    }

    fn generation(&self) -> Option<u64> {
        None
    }

    fn admit(&self, _endpoint: usize) -> Result<(), ApiError> {
        Ok(())
    }

    fn handle(
        self: Arc<Self>,
        endpoint: usize,
        request: Request,
    ) -> BoxFuture<'static, Result<Answer, ApiError>> {
        Box::pin(async move {
            let (endpoint, AppInfo { name, add_route, .. }) =
                (&self.endpoints[endpoint], &self.info);
            match endpoint.path {
                "/health" => Ok(Answer::Empty(200)),
                "/admin/status" => {
                    Ok(Answer::json(json!({ "app": name, "ready": false, "awaits_file": true })))
                }
                path if path == *add_route => self.upload(endpoint, request).await,
                _ => Err(ApiError::unavailable(format_args!(
                    "the columns are not known yet; send a first file to {add_route}"
                ))),
            }
        })
    }

    fn observe(&self, _endpoint: Option<usize>, _status: u16, _elapsed: Duration) {}

    fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Relaxed)
    }
}
