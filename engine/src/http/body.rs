//! Receives a request's body, with bounded memory.
//!
//! Not by `tower-http`: its refusals name no remedy, and its timeout hides the declared length.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use tempfile::SpooledTempFile;

use super::Settings;
use super::headers::header;
use crate::api::Part;
use crate::{ApiError, InputError};

const IN_MEMORY_BYTES: usize = 64 << 10;
const MAX_PARTS: usize = 256;
/// A part's head, like a request's, has no need of more.
const MAX_PART_HEAD_BYTES: usize = 1 << 20;
/// The accepted content types; the format itself is detected from the bytes. The form type is
/// here because `curl --data-binary` sends it by default.
const TYPES: [&str; 22] = [
    "",
    "text/plain",
    "text/csv",
    "text/tab-separated-values",
    "application/json",
    "application/x-ndjson",
    "application/jsonl",
    "application/octet-stream",
    "application/x-www-form-urlencoded",
    "application/gzip",
    "application/x-gzip",
    "application/zip",
    "application/x-zip-compressed",
    "application/zstd",
    "application/x-bzip2",
    "application/vnd.apache.parquet",
    "application/x-parquet",
    "application/parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    // Browsers on Windows give this for a CSV file.
    "application/vnd.ms-excel",
    "application/csv",
    "multipart/form-data",
];

fn spool(folder: &Path) -> SpooledTempFile {
    SpooledTempFile::new_in(IN_MEMORY_BYTES, folder)
}

/// The files of the body: one, unless it is multipart.
pub(super) async fn receive(
    headers: &HeaderMap,
    mut body: Incoming,
    settings: &Settings,
    folder: &Path,
) -> Result<Vec<Part>, ApiError> {
    let content_type = header(headers, "content-type");
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if !TYPES.contains(&kind.as_str()) {
        let message = format_args!(
            "{kind} cannot be read; send text/plain, text/csv, application/json or multipart/form-data"
        );
        return Err(ApiError::new(415, message));
    }
    let (mut bytes, mut received) = (spool(folder), 0);
    loop {
        if received + body.size_hint().lower() > settings.max_body_bytes {
            let limit = settings.max_body_bytes;
            return Err(ApiError::too_large(format_args!(
                "a body may have {limit} bytes (oryx.serving.api.max-body-bytes); send it in parts"
            )));
        }
        let frame = tokio::time::timeout(settings.idle_timeout, body.frame()).await;
        let Some(frame) = frame.map_err(|_| ApiError::new(408, "the body stopped coming"))? else {
            break;
        };
        let frame = frame
            .map_err(|error| ApiError::bad_request(format_args!("the body is cut off: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        received += data.len() as u64;
        bytes.write_all(&data).map_err(InputError::disk)?;
    }
    let coding = header(headers, "content-encoding").to_ascii_lowercase();
    if !["", "identity"].contains(&coding.as_str()) {
        bytes = tokio::task::block_in_place(|| {
            decode(bytes, &coding, settings.max_unpacked_bytes, folder)
        })?;
    }
    if kind != "multipart/form-data" {
        return Ok(vec![Part { name: None, encoding: charset(content_type)?, bytes }]);
    }
    split(bytes, content_type, folder).await
}

fn decode(
    mut packed: SpooledTempFile,
    coding: &str,
    limit: u64,
    folder: &Path,
) -> Result<SpooledTempFile, ApiError> {
    packed.rewind().map_err(InputError::disk)?;
    let source: Box<dyn Read> = match coding {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(packed)),
        "zstd" => Box::new(zstd::Decoder::new(packed).map_err(InputError::disk)?),
        other => {
            return Err(ApiError::new(
                415,
                format_args!("the Content-Encoding {other} is not gzip, deflate or zstd"),
            ));
        }
    };
    let mut plain = spool(folder);
    match io::copy(&mut source.take(limit.saturating_add(1)), &mut plain) {
        Ok(length) if length <= limit => Ok(plain),
        Ok(_) => Err(ApiError::too_large(
            "unpacks to more than oryx.serving.api.max-unpacked-bytes; send it in parts",
        )),
        Err(error) if error.raw_os_error().is_some() => Err(InputError::disk(error).into()),
        Err(error) => {
            Err(ApiError::bad_request(format_args!("the body is not valid {coding}: {error}")))
        }
    }
}

async fn split(
    mut whole: SpooledTempFile,
    content_type: &str,
    folder: &Path,
) -> Result<Vec<Part>, ApiError> {
    let malformed = |error: multer::Error| {
        ApiError::bad_request(format_args!("the multipart body is malformed: {error}"))
    };
    whole.rewind().map_err(InputError::disk)?;
    // The parser buffers all that is ready, and a head of any length. So the stream pauses after
    // each chunk, and ends once too much has gone in with nothing coming out.
    let unanswered = std::sync::atomic::AtomicUsize::new(0);
    let order = std::sync::atomic::Ordering::Relaxed;
    let chunks = futures_util::stream::unfold(whole, async |mut whole| {
        tokio::task::yield_now().await;
        let mut chunk = Vec::new();
        let read = (&mut whole).take(IN_MEMORY_BYTES as u64).read_to_end(&mut chunk);
        let goes_on = !matches!(read, Ok(0))
            && unanswered.fetch_add(chunk.len(), order) < MAX_PART_HEAD_BYTES;
        goes_on.then(|| (read.map(|_| Bytes::from(chunk)), whole))
    });
    let mut multipart =
        multer::Multipart::new(chunks, multer::parse_boundary(content_type).map_err(malformed)?);
    let mut parts = Vec::new();
    while let Some(mut field) = multipart.next_field().await.map_err(malformed)? {
        if parts.len() == MAX_PARTS {
            return Err(ApiError::too_large(format_args!(
                "a body may have {MAX_PARTS} parts; zip the files"
            )));
        }
        let (name, encoding) = (
            field.file_name().map(String::from),
            charset(header(field.headers(), "content-type"))?,
        );
        let part = parts.push_mut(Part { name, encoding, bytes: spool(folder) });
        while let Some(chunk) = field.chunk().await.map_err(malformed)? {
            unanswered.store(0, order);
            part.bytes.write_all(&chunk).map_err(InputError::disk)?;
        }
    }
    if parts.is_empty() {
        Err(ApiError::bad_request("the multipart body has no parts"))
    } else {
        Ok(parts)
    }
}

fn charset(content_type: &str) -> Result<&'static Encoding, ApiError> {
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let Some((_, label)) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))
    else {
        return Ok(UTF_8);
    };
    Encoding::for_label_no_replacement(label.trim_matches(['"', ' ']).as_bytes())
        .ok_or_else(|| ApiError::new(415, format_args!("the charset {label} is not known")))
}
