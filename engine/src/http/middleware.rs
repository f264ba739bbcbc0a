//! What every response goes through: `tower-http`'s layers, and the count and timing of requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::http::Extensions;
use hyper::{HeaderMap, Request, StatusCode, Version};
use tower::{ServiceBuilder, ServiceExt};
use tower_http::CompressionLevel;
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{CompressionLayer, Predicate};
use tower_http::set_header::SetResponseHeaderLayer;

use super::respond::Response;
use super::site::Site;

/// A shorter body fits in one packet as it is.
const WORTH_COMPRESSING: u16 = 1024;

/// The endpoint that answered, carried through the layers.
#[derive(Clone)]
struct Matched(Option<usize>);

pub(super) async fn answer(site: Arc<Site>, request: Request<Incoming>) -> Response {
    let (started, service) = (Instant::now(), site.service.clone());
    let compression = CompressionLayer::new()
        .quality(CompressionLevel::Fastest)
        .compress_when(SizeAbove::new(WORTH_COMPRESSING).and(is_ok));
    let layers = ServiceBuilder::new()
        .layer(compression)
        .layer(SetResponseHeaderLayer::overriding(X_CONTENT_TYPE_OPTIONS, no_sniffing))
        .service_fn(move |request| route(site.clone(), request));
    let Ok(response) = layers.oneshot(request).await;
    let (mut head, body) = response.into_parts();
    // Left to the connection, compression would hold up the others on its thread, and the
    // response would have no `Content-Length`.
    let body = if head.headers.contains_key(CONTENT_ENCODING) {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(body.collect()))
    } else {
        body.collect().await
    };
    let body = Full::new(body.expect("the body is in memory").to_bytes());
    let endpoint = std::mem::take(&mut head.extensions).remove().and_then(|Matched(it)| it);
    service.observe(endpoint, head.status.as_u16(), started.elapsed());
    Response::from_parts(head, body)
}

async fn route(site: Arc<Site>, request: Request<Incoming>) -> Result<Response, Infallible> {
    let (mut response, endpoint) = site.answer(request).await;
    response.extensions_mut().insert(Matched(endpoint));
    Ok(response)
}

fn is_ok(status: StatusCode, _: Version, _: &HeaderMap, _: &Extensions) -> bool {
    status == StatusCode::OK
}

fn no_sniffing(response: &Response) -> Option<HeaderValue> {
    response.headers().contains_key(CONTENT_TYPE).then(|| HeaderValue::from_static("nosniff"))
}
