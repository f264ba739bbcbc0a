//! Bytes to lines of text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::error::{InputError, InputFault};
use crate::limits::MAX_LINE_BYTES;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const NOT_TEXT: &str = "not UTF-8 text; name its encoding, as in --encoding windows-1252 or, over \
    HTTP, with a charset in the Content-Type";

/// One line, without its ending.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: u64,
    /// The text, which may be empty.
    pub text: &'a str,
}

/// The lines of a file or body, whatever its compression, byte order mark and line endings.
///
/// ```
/// let mut lines = engine::Lines::from_bytes(b"\xef\xbb\xbfone\r\ntwo");
/// assert_eq!(lines.next_line()?.map(|line| line.text), Some("one"));
/// # Ok::<(), engine::InputError>(())
/// ```
pub struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    /// Bytes that are read but not yet text: part of a character, or what follows a fault.
    raw: Vec<u8>,
    is_faulty: bool,
    buffer: String,
    /// The start of what is not yet returned, and how far that is known to hold no line ending.
    start: usize,
    searched: usize,
    after_cr: bool,
    number: u64,
    bytes_left: u64,
    hasher: blake3::Hasher,
    warnings: Vec<String>,
}

/// The bytes of `source`, unpacked if they are gzip.
pub(crate) fn unzipped<'a>(source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut source = BufReader::new(source);
    let is_gzip = source.fill_buf()?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) })
}

/// Text as UTF-8 with no byte order mark. UTF-8 itself passes through unrepaired, so that a wrong
/// byte is refused rather than replaced.
pub(crate) fn decoded(bytes: impl Read, encoding: &'static Encoding) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding).filter(|encoding| *encoding != UTF_8))
        .utf8_passthru(true)
        .bom_override(true)
        .strip_bom(true)
        .build(bytes)
}

impl<'a> Lines<'a> {
    /// Reads UTF-8 text from memory.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::decoding(Box::new(bytes), UTF_8, u64::MAX)
    }

    /// Reads at most `max_bytes` of text from `source`, which may be gzip.
    pub(crate) fn open(
        source: impl Read + 'a,
        encoding: &'static Encoding,
        max_bytes: u64,
    ) -> Result<Self, InputError> {
        Ok(Self::decoding(unzipped(source).map_err(InputError::new)?, encoding, max_bytes))
    }

    fn decoding(bytes: Box<dyn Read + 'a>, encoding: &'static Encoding, max_bytes: u64) -> Self {
        Self {
            source: Box::new(decoded(bytes, encoding)),
            raw: Vec::new(),
            is_faulty: false,
            buffer: String::new(),
            start: 0,
            searched: 0,
            after_cr: false,
            number: 0,
            bytes_left: max_bytes,
            hasher: blake3::Hasher::new(),
            warnings: Vec::new(),
        }
    }

    /// The next line, ended by LF, CR, CRLF or the end of the input.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, InputError> {
        let end = loop {
            let bytes = self.buffer.as_bytes();
            match memchr::memchr2(b'\n', b'\r', &bytes[self.searched..])
                .map(|at| self.searched + at)
            {
                Some(end) if self.after_cr && end == self.start && bytes[end] == b'\n' => {
                    self.pass(end)
                }
                Some(end) => break end,
                None if self.buffer.len() - self.start > MAX_LINE_BYTES => break self.buffer.len(),
                None if self.is_faulty => return Err(InputError::at(self.number + 1, NOT_TEXT)),
                None if self.fill()? => {}
                None if self.buffer.is_empty() => return Ok(None),
                None => break self.buffer.len(),
            }
        };
        let start = self.start;
        self.pass(end);
        self.number += 1;
        if end - start > MAX_LINE_BYTES {
            return Err(InputError::at(
                self.number,
                format_args!("longer than the limit of {MAX_LINE_BYTES} bytes a line"),
            ));
        }
        Ok(Some(Line { number: self.number, text: &self.buffer[start..end] }))
    }

    /// Tells whoever sent this input of something that does not refuse it: in the log, and over
    /// HTTP also in the header `X-Gemsbok-Warning`.
    pub fn warn(&mut self, warning: impl ToString) {
        self.warnings.push(warning.to_string());
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// A hash of the text read so far.
    pub(crate) fn digest(&self) -> blake3::Hash {
        self.hasher.finalize()
    }

    /// How many more bytes of text the limit allows.
    pub(crate) fn bytes_left(&self) -> u64 {
        self.bytes_left
    }

    #[inline]
    fn pass(&mut self, line_end: usize) {
        self.after_cr = self.buffer.as_bytes().get(line_end) == Some(&b'\r');
        self.start = (line_end + 1).min(self.buffer.len());
        self.searched = self.start;
    }

    /// Drops what was returned and reads on; false at the end of the input.
    fn fill(&mut self) -> Result<bool, InputError> {
        self.buffer.drain(..self.start);
        (self.start, self.searched) = (0, self.buffer.len());
        let unreadable = |error: io::Error| {
            InputError::at(self.number + 1, format_args!("cannot be read: {error}"))
        };
        let count =
            (&mut self.source).take(1 << 18).read_to_end(&mut self.raw).map_err(unreadable)?;
        self.hasher.update(&self.raw[self.raw.len() - count..]);
        self.bytes_left = self.bytes_left.checked_sub(count as u64).ok_or_else(|| {
            InputError::new(
                "unpacks to more than oryx.serving.api.max-unpacked-bytes; send it in parts",
            )
            .with_fault(InputFault::Size)
        })?;
        let valid = Encoding::utf8_valid_up_to(&self.raw);
        let clean = memchr::memchr(0, &self.raw[..valid]).unwrap_or(valid);
        self.buffer.push_str(str::from_utf8(&self.raw[..clean]).expect("it was just checked"));
        self.raw.drain(..clean);
        self.is_faulty = self.raw.len() >= if count == 0 { 1 } else { char::MAX_LEN_UTF8 };
        Ok(count > 0 || self.is_faulty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mut lines: Lines) -> Result<Vec<String>, InputError> {
        std::iter::from_fn(|| {
            lines.next_line().map(|line| line.map(|line| line.text.to_owned())).transpose()
        })
        .collect()
    }

    #[test]
    fn every_ending_and_mark_gives_the_same_lines() {
        let utf16: Vec<u8> = "\u{feff}é\n\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            "é\n\nb".as_bytes(),
            "é\r\n\r\nb\r\n".as_bytes(),
            "\u{feff}é\r\rb\r".as_bytes(),
            &utf16,
        ] {
            assert_eq!(read(Lines::from_bytes(bytes)).unwrap(), ["é", "", "b"]);
        }
    }

    #[test]
    fn a_crlf_that_straddles_two_reads_ends_one_line() {
        let first = "a".repeat((1 << 18) - 1);
        assert_eq!(
            read(Lines::from_bytes(format!("{first}\r\nb").as_bytes())).unwrap(),
            [first, "b".into()]
        );
    }

    #[test]
    fn other_encodings_are_refused_until_named() {
        let error = read(Lines::from_bytes(b"a\ncaf\xe9")).unwrap_err().to_string();
        assert!(error.starts_with("line 2: not UTF-8") && error.contains("--encoding"), "{error}");
        let named = Lines::open(&b"caf\xe9"[..], encoding_rs::WINDOWS_1252, 100).unwrap();
        assert_eq!(read(named).unwrap(), ["café"]);
    }

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let endless = Lines::open(io::repeat(b'a'), UTF_8, u64::MAX).unwrap();
        assert!(read(endless).unwrap_err().to_string().contains("524288 bytes"));
    }
}
