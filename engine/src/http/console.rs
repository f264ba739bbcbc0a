//! The pages that need no model: the console, the OpenAPI document and `/error`.

use hyper::HeaderMap;

use super::respond::{self, Response};
use super::site::Site;
use super::{Answer, openapi};
use crate::{ApiError, AppInfo};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!("../../console/", $name))
    };
}

macro_rules! modules {
    ($($name:literal),*) => {
        &[$(($name, asset!($name))),*]
    };
}

const MODULES: &[(&str, &str)] = modules![
    "client.js",
    "dom.js",
    "drift.js",
    "evaluation.js",
    "experiments.js",
    "format.js",
    "forms.js",
    "generations.js",
    "health.js",
    "input.js",
    "kit.js",
    "loading.js",
    "main.js",
    "model.js",
    "problems.js",
    "routes.js",
    "sign-in.js"
];

fn module(app: &AppInfo, name: &str) -> Option<&'static str> {
    let panel = [("panel.js", app.console)];
    let mut all = MODULES.iter().chain(&panel).chain(app.console_modules);
    all.find(|(known, _)| *known == name).map(|(_, text)| *text)
}

pub(super) fn page(
    site: &Site,
    path: &str,
    request: &HeaderMap,
) -> Option<Result<Response, ApiError>> {
    let (content_type, text) = match path {
        "/" | "/index.html" => ("text/html; charset=utf-8", asset!("index.html").into()),
        "/console/style.css" => ("text/css; charset=utf-8", asset!("style.css").into()),
        "/console/icon.svg" => ("image/svg+xml", asset!("icon.svg").into()),
        "/openapi.json" => ("application/json", openapi::document(site).to_string()),
        // Oryx sends failed requests here. Ours carry their own message.
        "/error" => ("text/plain; charset=utf-8", String::new()),
        _ => (SCRIPT, module(site.service.info(), path.strip_prefix("/console/")?)?.to_owned()),
    };
    Some(respond::answer(Answer::Document(content_type, text), request).map(|mut response| {
        respond::set(&mut response, "content-security-policy", POLICY);
        respond::set(&mut response, "x-frame-options", "SAMEORIGIN");
        respond::set(&mut response, "cache-control", "public, no-cache");
        response
    }))
}
