//! Checks one request's credentials and origin, routes it, and has the service answer it.
//!
//! `tower-http`'s CORS only tells a browser what it may read; a foreign write must be refused.

use std::net::IpAddr;

use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;

use super::headers::header;
use super::respond::{self, Response};
use super::router::{self, Miss};
use super::site::Site;
use super::{body, console};
use crate::formats::Budget;
use crate::{ApiError, Request};

const PROBES: [&str; 2] = ["/health", "/ready"];

impl Site {
    /// The response, and the endpoint that matched.
    pub async fn answer(&self, request: hyper::Request<Incoming>) -> (Response, Option<usize>) {
        let ((head, body), mut endpoint) = (request.into_parts(), None);
        (self.route(&head, body, &mut endpoint).await.unwrap_or_else(respond::refusal), endpoint)
    }

    async fn route(
        &self,
        head: &Parts,
        body: Incoming,
        matched: &mut Option<usize>,
    ) -> Result<Response, ApiError> {
        let (method, headers) = (head.method.as_str(), &head.headers);
        let refuse_with = |status, message: &str, name, values: &[String]| {
            let mut response = respond::refusal(ApiError::new(status, message));
            values.iter().for_each(|value| respond::set(&mut response, name, value));
            Ok(response)
        };
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let context = &self.settings.context_path;
        if let Err(challenges) = self.guard.check(method, target, header(headers, "authorization"))
        {
            if let Some(response) = self.probe(head, matched).await {
                return Ok(response);
            }
            // A browser cannot send a token unasked, so the console, which holds no data, asks for it.
            let path =
                head.uri.path().strip_prefix(context).filter(|_| self.settings.user.is_none());
            return match path.filter(|path| *path == "/" || path.starts_with("/console/")) {
                Some(path) if let Some(page) = console::page(self, path, headers) => page,
                _ => refuse_with(
                    401,
                    "this server needs credentials",
                    "www-authenticate",
                    &challenges,
                ),
            };
        }
        let path = head
            .uri
            .path()
            .strip_prefix(context)
            .ok_or_else(|| router::no_route(head.uri.path()))?;
        let is_read = matches!(method, "GET" | "HEAD");
        if path.is_empty() {
            // The console's links are relative.
            return refuse_with(308, "", "location", &[format!("{context}/")]);
        }
        if is_read && let Some(page) = console::page(self, path, headers) {
            return page;
        }
        let (endpoint, segments) = match router::find(self.service.endpoints(), method, path) {
            Ok(found) => found,
            Err(Miss::NoRoute) => return Err(router::no_route(path)),
            Err(Miss::WrongMethod(allowed)) => {
                return refuse_with(405, &format!("use {allowed}"), "allow", &[allowed]);
            }
        };
        *matched = Some(endpoint);
        let route = &self.service.endpoints()[endpoint];
        let is_admin = route.path.starts_with("/admin");
        if is_admin && !self.is_loopback && self.guard.is_open() {
            let remedy = "set oryx.serving.api.user-name and password, or bearer-token";
            return Err(ApiError::new(
                403,
                format_args!("/admin needs credentials off loopback; {remedy}"),
            ));
        }
        if is_admin || !is_read {
            self.check_origin(head)?;
        }
        self.service.admit(endpoint)?;
        let mut request = Request::new(segments, head.uri.query().unwrap_or_default())?;
        request.idempotency_key = headers.get("idempotency-key").map(|key| key.as_bytes().to_vec());
        if route.body.is_some() {
            let parts = body::receive(headers, body, &self.settings, &self.spool_folder).await?;
            let mut unpacker = self.settings.unpacker.clone();
            unpacker.budget = Budget::of_request(self.settings.max_unpacked_bytes);
            unpacker.spool_folder.clone_from(&self.spool_folder);
            request.set_body(parts, unpacker);
        }
        respond::answer(self.service.clone().handle(endpoint, request).await?, headers)
    }

    /// Answers a probe that has no credentials, if that is allowed, with its status alone.
    async fn probe(&self, head: &Parts, matched: &mut Option<usize>) -> Option<Response> {
        let path = head.uri.path().strip_prefix(&self.settings.context_path)?;
        if !(self.settings.has_open_probes && PROBES.contains(&path)) {
            return None;
        }
        let (endpoint, _) =
            router::find(self.service.endpoints(), head.method.as_str(), path).ok()?;
        *matched = Some(endpoint);
        let outcome =
            self.service.clone().handle(endpoint, Request::new(Vec::new(), "").ok()?).await;
        let response = outcome.and_then(|answer| respond::answer(answer, &head.headers));
        Some(response.unwrap_or_else(|it| respond::refusal(ApiError::new(it.status, "not ready"))))
    }

    /// Keeps other sites' pages from acting through a user's browser, also by pointing a name of
    /// their own at this address.
    fn check_origin(&self, head: &Parts) -> Result<(), ApiError> {
        let host = head.uri.authority().map_or(header(&head.headers, "host"), Authority::as_str);
        let name =
            host.parse::<Authority>().map(|it| it.host().to_ascii_lowercase()).unwrap_or_default();
        let allowed = &self.settings.allowed_hosts;
        let is_own_name = host.is_empty()
            || name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(&name));
        if !is_own_name && (self.is_loopback || !allowed.is_empty()) {
            return Err(ApiError::new(
                403,
                format_args!("the host name {host} is not in oryx.serving.api.allowed-hosts"),
            ));
        }
        let origin = header(&head.headers, "origin");
        let is_same_origin = match header(&head.headers, "sec-fetch-site") {
            "" => {
                origin.is_empty()
                    || origin
                        .split_once("://")
                        .is_some_and(|(_, from)| from.eq_ignore_ascii_case(host))
            }
            site => matches!(site, "same-origin" | "none"),
        };
        if is_same_origin {
            Ok(())
        } else {
            Err(ApiError::new(403, "a page from another origin may not do this"))
        }
    }
}
