//! Turns answers and refusals into responses, in the form and coding that the client accepts.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http_body_util::Full;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};

use super::Answer;
use super::exchange::header;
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
/// Making the text of more rows than this would hold up the other connections of its thread.
const MANY_ROWS: usize = 500;
/// A shorter body fits in one packet as it is.
const WORTH_COMPRESSING: usize = 1024;

pub(super) fn answer(answer: Answer, request: &HeaderMap) -> Result<Response, ApiError> {
    let (content_type, text, extra) = match answer {
        Answer::Empty(status) => {
            return Ok(response(status, (status != 204).then_some(TEXT), Bytes::new()));
        }
        Answer::Accepted(text) => return Ok(response(202, Some(TEXT), (text + "\n").into())),
        Answer::Heavy(reply, _turn) => return self::answer(Answer::Reply(reply), request),
        Answer::Stored(answer, records) => {
            let mut response = self::answer(*answer, request)?;
            set(&mut response, RECORDS_HEADER, &records.to_string());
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
    let codings = ["gzip", "deflate"];
    let coding = preferred(header(request, "accept-encoding"), &codings)
        .filter(|_| text.len() >= WORTH_COMPRESSING);
    let body = match coding {
        None => text.into_bytes(),
        Some(coding) => tokio::task::block_in_place(|| compress(text.as_bytes(), coding == 0)),
    };
    let mut response = response(200, Some(content_type), body.into());
    set(&mut response, "vary", "Accept, Accept-Encoding");
    coding.into_iter().for_each(|coding| set(&mut response, "content-encoding", codings[coding]));
    extra.iter().for_each(|(name, value)| set(&mut response, name, value));
    Ok(response)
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
        response
            .headers_mut()
            .insert("x-content-type-options", HeaderValue::from_static("nosniff"));
    }
    response
}

fn compress(bytes: &[u8], as_gzip: bool) -> Vec<u8> {
    let packed = if as_gzip {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish())
    } else {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish())
    };
    packed.expect("memory takes any write")
}

/// The place of the offer that an `Accept` or `Accept-Encoding` header likes best. The most
/// specific range gives an offer its quality, and wins a tie; after that the earlier offer does.
fn preferred(accept: &str, offers: &[&str]) -> Option<usize> {
    let rank = |offer: &str| {
        let ranges = accept.split(',').filter_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let name = parts.next()?;
            let quality =
                parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0);
            let specificity = match name.strip_suffix('*') {
                None => name.eq_ignore_ascii_case(offer).then_some(2)?,
                Some("" | "*/") => 0,
                Some(family) => offer.starts_with(family).then_some(1)?,
            };
            Some((specificity, (quality * 1000.0) as u32))
        });
        ranges
            .max()
            .filter(|&(_, quality)| quality > 0)
            .map(|(specificity, quality)| (quality, specificity))
    };
    let ranked =
        offers.iter().enumerate().rev().filter_map(|(place, offer)| Some((rank(offer)?, place)));
    ranked.max_by_key(|&(rank, _)| rank).map(|(_, place)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quality_then_specificity_then_order_decide() {
        for (accept, form) in [
            ("*/*", Some(0)),
            ("application/json, */*", Some(2)),
            ("text/*;q=0.5, application/json;q=0.4", Some(0)),
            ("text/plain;q=0, text/*", Some(1)),
            ("image/png", None),
        ] {
            assert_eq!(preferred(accept, &FORMS.map(|form| form.0)), form, "{accept}");
        }
    }
}
