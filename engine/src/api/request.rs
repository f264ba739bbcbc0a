//! A request as a handler sees it: matched, with its body already received.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::sync::Arc;

use encoding_rs::Encoding;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tempfile::SpooledTempFile;

use crate::{ApiError, InputError, Lines};

const ZIP_MAGIC: [u8; 4] = *b"PK\x03\x04";

/// One file of a body, as it arrived.
pub(crate) struct Part {
    pub name: Option<String>,
    pub encoding: &'static Encoding,
    pub bytes: SpooledTempFile,
}

/// An HTTP request that matched a [`Route`](crate::Route).
pub struct Request {
    /// The path's parameters, still percent-encoded.
    raw_segments: Vec<String>,
    segments: Vec<String>,
    query: Vec<(String, String)>,
    /// The `Idempotency-Key` header.
    pub(crate) idempotency_key: Option<Vec<u8>>,
    /// The size of the body's files, which may be packed.
    pub(crate) body_bytes: u64,
    parts: RefCell<Vec<Part>>,
    unpacked_left: Cell<u64>,
    /// Hashes what was read, so that a repeat of the request can be told from another one.
    digest: RefCell<blake3::Hasher>,
    /// What the body's readers [warn](Lines::warn) of. Whoever answers holds the other handle.
    pub(crate) warnings: Option<Arc<Mutex<BTreeSet<String>>>>,
}

impl Request {
    pub(crate) fn new(raw_segments: Vec<String>, query: &str) -> Result<Self, ApiError> {
        let segments: Vec<String> =
            raw_segments.iter().map(|raw| decode(raw)).collect::<Result<_, _>>()?;
        Ok(Self {
            raw_segments,
            segments,
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            idempotency_key: None,
            body_bytes: 0,
            parts: RefCell::default(),
            unpacked_left: Cell::new(0),
            digest: RefCell::default(),
            warnings: None,
        })
    }

    pub(crate) fn set_body(&mut self, mut parts: Vec<Part>, max_unpacked_bytes: u64) {
        // Each file stands at its end, where it was last written.
        self.body_bytes = parts.iter_mut().flat_map(|part| part.bytes.stream_position()).sum();
        self.parts = parts.into();
        self.unpacked_left.set(max_unpacked_bytes);
    }

    pub(crate) fn digest(&self) -> blake3::Hash {
        self.digest.borrow().clone().update(self.raw_segments.join("/").as_bytes()).finalize()
    }

    /// The decoded segments that the path's parameters matched, in order.
    pub fn segments(&self) -> &[String] {
        &self.segments
    }

    /// Splits parameter `index` at its last literal `separator`; an encoded one is plain text.
    pub fn split_segment(&self, index: usize, separator: char) -> Option<(String, String)> {
        let (before, after) = self.raw_segments.get(index)?.rsplit_once(separator)?;
        Some((decode(before).ok()?, decode(after).ok()?))
    }

    /// Every value of a query parameter.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Whether a query parameter is `true`, in any case.
    pub fn flag(&self, name: &str) -> bool {
        self.values(name).next().is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A query parameter that is a whole number. Anything else is a 404, as in Oryx.
    pub fn integer(&self, name: &str) -> Result<Option<i64>, ApiError> {
        let parse = |value: &str| {
            value.parse().map_err(|_| {
                ApiError::not_found(format_args!("{name} must be a whole number, not {value:?}"))
            })
        };
        self.values(name).next().map(parse).transpose()
    }

    /// Reads the body: once if it is plain, otherwise once for each file in it, unpacked.
    /// The route must have declared a [body](crate::Route::body).
    pub fn each_part(
        &self,
        mut read: impl FnMut(&mut Lines) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        for Part { name, encoding, mut bytes } in self.parts.take() {
            let mut read_file = |name: Option<&str>, file: &mut dyn Read| {
                let mut lines = Lines::open(file, encoding, self.unpacked_left.get())?;
                read(&mut lines).map_err(|error| error.in_file(name))?;
                if let Some(warnings) = &self.warnings {
                    warnings.lock().extend(lines.take_warnings());
                }
                self.unpacked_left.set(lines.bytes_left());
                self.digest.borrow_mut().update(lines.digest().as_bytes());
                Ok::<(), ApiError>(())
            };
            let mut magic = [0; 4];
            let is_zip = bytes.rewind().and_then(|()| bytes.read_exact(&mut magic)).is_ok()
                && magic == ZIP_MAGIC;
            bytes.rewind().map_err(InputError::disk)?;
            if !is_zip {
                read_file(name.as_deref(), &mut bytes)?;
                continue;
            }
            let broken =
                |error| ApiError::bad_request(format_args!("the zip file cannot be read: {error}"));
            let mut archive = zip::ZipArchive::new(bytes).map_err(broken)?;
            for index in 0..archive.len() {
                let mut file = archive.by_index(index).map_err(broken)?;
                let name = String::from_utf8_lossy(file.name_raw()).into_owned();
                // macOS adds a binary shadow of each file to the archives that it makes.
                if file.is_file() && !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store")
                {
                    read_file(Some(&name), &mut file)?;
                }
            }
        }
        Ok(())
    }

    /// A small body as one text, with LF between its lines.
    pub fn text(&self) -> Result<String, ApiError> {
        let mut text = String::new();
        self.each_part(|lines| {
            while let Some(line) = lines.next_line()? {
                if text.len() + line.text.len() > crate::MAX_LINE_BYTES {
                    return Err(ApiError::too_large(format_args!(
                        "this route takes at most {} bytes",
                        crate::MAX_LINE_BYTES
                    )));
                }
                text.extend([if line.number > 1 { "\n" } else { "" }, line.text]);
            }
            Ok(())
        })?;
        Ok(text)
    }
}

fn decode(raw: &str) -> Result<String, ApiError> {
    let text = percent_decode_str(raw).decode_utf8();
    text.map(Into::into)
        .map_err(|_| ApiError::bad_request(format_args!("{raw} is not percent-encoded UTF-8")))
}
