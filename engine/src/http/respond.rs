//! Turns answers and refusals into responses, in the form that the client accepts.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::Answer;
use super::headers::{header, preferred};
use crate::ApiError;

pub(super) type Response = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
/// The forms of a reply, in the order in which they are preferred.
const FORMS: [(&str, &str); 3] = [
    ("text/plain", TEXT),
    ("text/csv", "text/csv; charset=utf-8"),
    ("application/json", "application/json"),
];
/// Tells how many records a write stored.
pub(super) const RECORDS_HEADER: &str = "x-gemsbok-records";
/// Tells which generation answered.
pub(crate) const GENERATION_HEADER: &str = "x-gemsbok-generation";
/// Tells of something in a body that was not used.
const WARNING_HEADER: &str = "x-gemsbok-warning";
/// Proxies refuse a response whose head is more than a few kilobytes.
const MAX_WARNING_BYTES: usize = 800;
/// Making the text of more rows than this would hold up the other connections of its thread.
const MANY_ROWS: usize = 500;

pub(super) fn answer(answer: Answer, request: &HeaderMap) -> Result<Response, ApiError> {
    let (content_type, text, extra) = match answer {
        Answer::Empty(status) => return Ok(empty(status)),
        Answer::Accepted(text) => return Ok(response(202, Some(TEXT), (text + "\n").into())),
        Answer::Heavy(reply, permit) => {
            let mut response = self::answer(Answer::Reply(reply), request)?;
            // Compression is part of the work that the permit is for.
            response.extensions_mut().insert(Arc::new(Mutex::new(permit)));
            return Ok(response);
        }
        Answer::Stored(answer, records) => {
            let mut response = self::answer(*answer, request)?;
            set(&mut response, RECORDS_HEADER, &records.to_string());
            return Ok(response);
        }
        Answer::Warned(answer, warnings) => {
            let mut response = self::answer(*answer, request)?;
            warnings.iter().for_each(|it| set(&mut response, WARNING_HEADER, &as_ascii(it)));
            return Ok(response);
        }
        Answer::Document(content_type, text) => (content_type, text, Vec::new()),
        Answer::Reply(mut reply) => {
            let accept =
                Some(header(request, "accept")).filter(|it| !it.is_empty()).unwrap_or("*/*");
            let form = preferred(accept, &FORMS.map(|form| form.0));
            let form = form.ok_or_else(|| {
                ApiError::new(406, "accept text/plain, text/csv or application/json")
            })?;
            let extra = std::mem::take(&mut reply.headers);
            let is_long = reply.rows() > MANY_ROWS;
            let render = || if form == 2 { reply.into_json() } else { reply.into_text() };
            let text = if is_long { tokio::task::block_in_place(render) } else { render() };
            (FORMS[form].1, text, extra)
        }
    };
    let mut response = response(200, Some(content_type), text.into());
    set(&mut response, "vary", "Accept, Accept-Encoding");
    extra.iter().for_each(|(name, value)| set(&mut response, name, value));
    Ok(response)
}

/// Users' text as a header can hold it.
fn as_ascii(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.escape_unicode().to_string(),
    };
    let mut ascii = String::from_iter(text.chars().take(MAX_WARNING_BYTES + 1).map(escape));
    if ascii.len() > MAX_WARNING_BYTES {
        ascii.replace_range(MAX_WARNING_BYTES - 3.., "...");
    }
    ascii
}

pub(super) fn empty(status: u16) -> Response {
    response(status, (status != 204).then_some(TEXT), Bytes::new())
}

pub(super) fn refusal(error: ApiError) -> Response {
    let mut response = response(error.status, Some(TEXT), error.message.into());
    if matches!(error.status, 429 | 503) {
        set(&mut response, "retry-after", "1");
    }
    response
}

/// A value that a header cannot hold is left out.
pub(super) fn set(response: &mut Response, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        response.headers_mut().append(name, value);
    }
}

fn response(status: u16, content_type: Option<&'static str>, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = StatusCode::from_u16(status).expect("statuses are the project's own");
    if let Some(content_type) = content_type {
        response.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
    }
    response
}
