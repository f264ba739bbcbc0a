//! Checks one request's credentials and origin, routes it, and has the service answer it.

use hyper::body::Incoming;
use hyper::http::request::Parts;

use super::headers::header;
use super::respond::{self, GENERATION_HEADER, Response};
use super::router::{self, Miss};
use super::site::Site;
use super::{body, console};
use crate::api::{Caller, Endpoint};
use crate::formats::Budget;
use crate::{ApiError, Request};

const PROBES: [&str; 2] = ["/health", "/ready"];

impl Site {
    /// The response, and the endpoint that matched.
    pub async fn answer(&self, request: hyper::Request<Incoming>) -> (Response, Option<usize>) {
        let ((head, body), mut endpoint) = (request.into_parts(), None);
        let is_allowed = self.is_from_allowed_origin(&head);
        let mut response = match self.preflight(&head, is_allowed) {
            Some(response) => response,
            None => self
                .route(&head, body, is_allowed, &mut endpoint)
                .await
                .unwrap_or_else(respond::refusal),
        };
        self.add_cors_headers(&head, is_allowed, &mut response);
        if endpoint.is_some()
            && !response.headers().contains_key(GENERATION_HEADER)
            && let Some(generation) = self.service.generation()
        {
            respond::set(&mut response, GENERATION_HEADER, &generation.to_string());
        }
        (response, endpoint)
    }

    /// A refusal holds the challenges to send.
    fn caller(&self, head: &Parts) -> Result<Result<Caller, Vec<String>>, ApiError> {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let authorization = header(&head.headers, "authorization");
        let Err(challenges) = self.guard.check(head.method.as_str(), target, authorization) else {
            return Ok(Ok(Caller::Owner));
        };
        Ok(match authorization.split_once(' ') {
            Some((scheme, bearer)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.service.caller(bearer.trim())?.ok_or(challenges)
            }
            _ => Err(challenges),
        })
    }

    async fn route(
        &self,
        head: &Parts,
        body: Incoming,
        is_from_allowed_origin: bool,
        matched: &mut Option<usize>,
    ) -> Result<Response, ApiError> {
        let (method, headers) = (head.method.as_str(), &head.headers);
        let refuse_with = |status, message: &str, name, values: &[String]| {
            let mut response = respond::refusal(ApiError::new(status, message));
            values.iter().for_each(|value| respond::set(&mut response, name, value));
            Ok(response)
        };
        let context = &self.settings.context_path;
        if head.uri.path() == context {
            // The console's links are relative, and its form for a token must be reached without one.
            return refuse_with(308, "", "location", &[format!("{context}/")]);
        }
        let caller = self.caller(head)?;
        let Ok(caller) = caller else {
            if let Some(response) = self.probe(head, matched).await {
                return Ok(response);
            }
            // A browser cannot send a token unasked, so the console, which holds no data, asks for it.
            let path =
                head.uri.path().strip_prefix(context).filter(|_| self.settings.user.is_none());
            return match path.filter(|path| {
                matches!(*path, "/" | "/index.html") || path.starts_with("/console/")
            }) {
                Some(path) if let Some(page) = console::page(self, path, headers) => page,
                _ => refuse_with(
                    401,
                    "this server needs credentials",
                    "www-authenticate",
                    &caller.err().unwrap_or_default(),
                ),
            };
        };
        let path = head
            .uri
            .path()
            .strip_prefix(context)
            .ok_or_else(|| router::no_route(head.uri.path()))?;
        let is_read = matches!(method, "GET" | "HEAD");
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
            self.check_origin(head, is_from_allowed_origin)?;
        }
        let mut request = Request::new(segments, head.uri.query().unwrap_or_default())?;
        authorise(&caller, route, &request)?;
        self.service.admit(endpoint)?;
        request.caller = caller;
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
}

fn authorise(caller: &Caller, route: &Endpoint, request: &Request) -> Result<(), ApiError> {
    let cause = match (caller, route.scope) {
        (Caller::Page { .. }, _) if !route.is_for_pages => {
            "a page's token may not use this route".into()
        }
        (Caller::Page { user, .. }, _) if route.users(request).any(|named| named != user) => {
            "this token is for another user".into()
        }
        (_, Some(scope)) if !caller.has(scope) => {
            format!("this needs a key with the scope {}", scope.name())
        }
        _ => return Ok(()),
    };
    Err(ApiError::new(403, cause))
}
