//! A request as a handler sees it: matched, with its body already received.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Seek;
use std::sync::Arc;

use encoding_rs::Encoding;
use parking_lot::{Mutex, RwLock};
use percent_encoding::percent_decode_str;
use tempfile::SpooledTempFile;

use super::Caller;
use crate::formats::{FileDigest, Unpacker};
use crate::merges::Merges;
use crate::{ApiError, InputError, Lines};

/// What a request's sender is to be told beside the answer.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    pub warnings: BTreeSet<String>,
    /// The undeclared parameters that no handler has asked for, each with what to say of it.
    pub unread: Vec<(String, String)>,
}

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
    pub(crate) query: Vec<(String, String)>,
    /// The `Idempotency-Key` header.
    pub(crate) idempotency_key: Option<Vec<u8>>,
    /// The size of the body's files, which may be packed.
    pub(crate) body_bytes: u64,
    body: RefCell<Option<(Vec<Part>, Unpacker)>>,
    /// Hashes what was read, so that a repeat of the request can be told from another one.
    digest: RefCell<blake3::Hasher>,
    /// The same of the body alone, as the command line hashes a file.
    pub(crate) file_digest: RefCell<FileDigest>,
    /// Whoever answers holds the other handle.
    pub(crate) remarks: Option<Arc<Mutex<Remarks>>>,
    pub(crate) caller: Caller,
    pub(crate) merges: Option<Arc<RwLock<Merges>>>,
}

impl Request {
    pub(crate) fn new(raw_segments: Vec<String>, query: &str) -> Result<Self, ApiError> {
        let segments: Vec<String> =
            raw_segments.iter().map(|raw| decode(raw)).collect::<Result<_, _>>()?;
        let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Ok(Self { raw_segments, ..Self::of(segments, query) })
    }

    /// One that no client sent.
    pub(crate) fn of(segments: Vec<String>, query: Vec<(String, String)>) -> Self {
        Self {
            raw_segments: Vec::new(),
            segments,
            query,
            idempotency_key: None,
            body_bytes: 0,
            body: RefCell::default(),
            digest: RefCell::default(),
            file_digest: RefCell::default(),
            remarks: None,
            caller: Caller::default(),
            merges: None,
        }
    }

    pub(crate) fn set_body(&mut self, mut parts: Vec<Part>, unpacker: Unpacker) {
        // Each file stands at its end, where it was last written.
        self.body_bytes = parts.iter_mut().flat_map(|part| part.bytes.stream_position()).sum();
        self.body = Some((parts, unpacker)).into();
    }

    /// The body's files as they arrived, each with what unpacks it.
    pub(crate) fn take_parts(&self) -> Vec<(Part, Unpacker)> {
        let Some((parts, unpacker)) = self.body.take() else { return Vec::new() };
        let with_unpacker = |part: Part| {
            let mut unpacker = unpacker.clone();
            unpacker.encoding = part.encoding;
            (part, unpacker)
        };
        parts.into_iter().map(with_unpacker).collect()
    }

    pub(crate) fn digest(&self) -> blake3::Hash {
        self.digest.borrow().clone().update(self.raw_segments.join("/").as_bytes()).finalize()
    }

    /// The decoded segments that the path's parameters matched, in order.
    pub fn segments(&self) -> &[String] {
        &self.segments
    }

    /// The id that stands for `user`, which is another if that was [merged](crate::Route::merge).
    pub fn account(&self, user: &str) -> String {
        self.merges
            .as_ref()
            .map_or_else(|| user.into(), |merges| merges.read().account(user).into())
    }

    /// The [account](Self::account) of `user`, and then every id that was merged into it. Until
    /// the next build, a model holds the events of each under its own id.
    pub fn ids_of(&self, user: &str) -> Vec<String> {
        let Some(merges) = &self.merges else { return vec![user.into()] };
        merges.read().ids_of(user).into_iter().map(String::from).collect()
    }

    /// Splits parameter `index` at its last literal `separator`; an encoded one is plain text.
    pub fn split_segment(&self, index: usize, separator: char) -> Option<(String, String)> {
        let (before, after) = self.raw_segments.get(index)?.rsplit_once(separator)?;
        Some((decode(before).ok()?, decode(after).ok()?))
    }

    /// Every value of a query parameter.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        if let Some(remarks) = &self.remarks {
            remarks.lock().unread.retain(|(unread, _)| unread != name);
        }
        self.peek(name)
    }

    /// As [`Self::values`], but the parameter does not count as one that the route knows.
    pub(crate) fn peek<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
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

    /// Tells the sender, in the header `X-Gemsbok-Warning`, of something in the query or the body
    /// that does not refuse it.
    pub fn warn(&self, warning: impl ToString) {
        if let Some(remarks) = &self.remarks {
            remarks.lock().warnings.insert(warning.to_string());
        }
    }

    /// Reads the body: once if it is plain, otherwise once for each file in it, unpacked.
    /// The route must have declared a [body](crate::Route::body).
    pub fn each_part(
        &self,
        mut read: impl FnMut(&mut Lines) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let Some((parts, mut unpacker)) = self.body.take() else { return Ok(()) };
        let columns = Vec::from_iter(self.peek("columns")).join(",");
        for Part { name, encoding, bytes } in parts {
            let mut refusal = None;
            unpacker.encoding = encoding;
            let outcome = unpacker.each(bytes, None, &mut |inner, lines| {
                lines.columns = Some(columns.clone()).filter(|it| !it.is_empty());
                read(lines).map_err(|error| {
                    InputError::new(
                        refusal.insert(error.in_file(Some(inner).filter(|it| !it.is_empty()))),
                    )
                })?;
                lines.take_warnings().into_iter().for_each(|warning| self.warn(warning));
                self.digest.borrow_mut().update(lines.digest().as_bytes());
                self.file_digest.borrow_mut().add(lines);
                Ok(())
            });
            outcome.map_err(|error| refusal.unwrap_or(error.into()).in_file(name.as_deref()))?;
        }
        if !columns.is_empty() {
            self.digest.borrow_mut().update(columns.as_bytes());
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
