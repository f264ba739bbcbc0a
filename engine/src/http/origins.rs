//! Which pages may call: the server's own, and those of `allowed-origins`.
//!
//! `tower-http`'s CORS only tells a browser what it may read; a foreign write must be refused.

use std::net::IpAddr;

use hyper::http::request::Parts;
use hyper::http::uri::Authority;

use super::headers::header;
use super::respond::{self, Response};
use super::router;
use super::site::Site;
use crate::ApiError;
use crate::api::Scope;

const REQUEST_METHOD: &str = "access-control-request-method";
/// What a preflight is told.
const PERMISSIONS: [(&str, &str); 3] = [
    ("access-control-allow-methods", "GET, POST, PUT, DELETE"),
    (
        "access-control-allow-headers",
        "authorization, content-type, content-encoding, idempotency-key",
    ),
    ("access-control-max-age", "600"),
];

impl Site {
    fn is_preflight(head: &Parts) -> bool {
        head.method == "OPTIONS" && head.headers.contains_key(REQUEST_METHOD)
    }

    /// Whether the request is from an allowed origin, for a route that is not an admin's.
    pub(super) fn is_from_allowed_origin(&self, head: &Parts) -> bool {
        let origin = header(&head.headers, "origin");
        let method = match Self::is_preflight(head) {
            true => header(&head.headers, REQUEST_METHOD),
            false => head.method.as_str(),
        };
        let endpoints = self.service.endpoints();
        let is_open = |path| {
            router::find(endpoints, method, path)
                .is_ok_and(|(at, _)| endpoints[at].scope != Some(Scope::Admin))
        };
        self.settings.allowed_origins.iter().any(|allowed| allowed == origin)
            && head.uri.path().strip_prefix(&self.settings.context_path).is_some_and(is_open)
    }

    /// The answer to a browser that asks whether it may call, which it does with no credentials.
    pub(super) fn preflight(&self, head: &Parts, is_allowed: bool) -> Option<Response> {
        if !Self::is_preflight(head) || self.settings.allowed_origins.is_empty() {
            return None;
        }
        if !is_allowed {
            let cause = "only the origins in oryx.serving.api.allowed-origins may call, and no admin's route";
            return Some(respond::refusal(ApiError::new(403, cause)));
        }
        let mut response = respond::empty(204);
        PERMISSIONS.iter().for_each(|(name, value)| respond::set(&mut response, name, value));
        Some(response)
    }

    /// Lets a page of an allowed origin read the response and its headers.
    pub(super) fn add_cors_headers(&self, head: &Parts, is_allowed: bool, response: &mut Response) {
        if !self.settings.allowed_origins.is_empty() {
            respond::set(response, "vary", "Origin");
        }
        if is_allowed {
            respond::set(response, "access-control-allow-origin", header(&head.headers, "origin"));
            respond::set(response, "access-control-expose-headers", "*");
        }
    }

    /// Keeps other sites' pages from acting through a user's browser, also by pointing a name of
    /// their own at this address.
    pub(super) fn check_origin(&self, head: &Parts, is_allowed: bool) -> Result<(), ApiError> {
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
        if is_same_origin || is_allowed {
            Ok(())
        } else {
            Err(ApiError::new(403, "a page from another origin may not do this"))
        }
    }
}
