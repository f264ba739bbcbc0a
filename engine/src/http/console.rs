//! The pages that need no model: the console, the OpenAPI document and `/error`.

use hyper::HeaderMap;

use super::respond::{self, Response};
use super::site::Site;
use super::{Answer, openapi};
use crate::ApiError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!("../../console/", $name)).to_owned()
    };
}

pub(super) fn page(
    site: &Site,
    path: &str,
    request: &HeaderMap,
) -> Option<Result<Response, ApiError>> {
    let (content_type, text) = match path {
        "/" | "/index.html" => ("text/html; charset=utf-8", asset!("index.html")),
        "/console/style.css" => ("text/css; charset=utf-8", asset!("style.css")),
        "/console/icon.svg" => ("image/svg+xml", asset!("icon.svg")),
        "/console/main.js" => (SCRIPT, asset!("main.js")),
        "/console/kit.js" => (SCRIPT, asset!("kit.js")),
        "/console/status.js" => (SCRIPT, asset!("status.js")),
        "/console/experiments.js" => (SCRIPT, asset!("experiments.js")),
        "/console/routes.js" => (SCRIPT, asset!("routes.js")),
        "/console/panel.js" => (SCRIPT, site.service.info().console.to_owned()),
        "/openapi.json" => ("application/json", openapi::document(site).to_string()),
        // Oryx sends failed requests here. Ours carry their own message.
        "/error" => ("text/plain; charset=utf-8", String::new()),
        _ => return None,
    };
    Some(respond::answer(Answer::Document(content_type, text), request).map(|mut response| {
        respond::set(&mut response, "content-security-policy", POLICY);
        respond::set(&mut response, "x-frame-options", "SAMEORIGIN");
        respond::set(&mut response, "cache-control", "public, no-cache");
        response
    }))
}
