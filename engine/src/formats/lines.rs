//! Bytes to lines of text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::budget::Budget;
use super::json::{self, Step};
use super::preview::ColumnPreview;
use super::rows::ROW_END;
use crate::error::{InputError, InputFault};
use crate::limits::MAX_LINE_BYTES;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const NOT_TEXT: &str = "not UTF-8 text; name its encoding, as in --encoding windows-1252 or, over \
    HTTP, with a charset in the Content-Type";
const HOLDS_NUL: &str = "it holds a NUL byte, so it is binary, damaged, or UTF-16 with no byte \
    order mark; for that, give --encoding utf-16le";

/// What [`Lines`] are read from. In all but text, a line is one row as CSV with commas and decimal
/// points, and may hold line breaks between its quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Lines as they were written.
    Text,
    /// The first line names the columns.
    Parquet,
    /// A sheet of an `.xlsx` file, from its first row on.
    Workbook,
    /// As `Parquet`, from `gemsbok export`: each value is just what was stored.
    Export,
}

/// Takes a file's preview and the warnings so far, and says whether to read on.
type Show = Box<dyn FnOnce(Vec<ColumnPreview>, Vec<String>) -> bool>;

/// One line, without its ending.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: u64,
    /// The text, which may be empty.
    pub text: &'a str,
}

/// The lines of a file or body, whatever its format, byte order mark and line endings.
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
    /// The bytes that end a line.
    endings: [u8; 2],
    json: Option<json::Layout>,
    format: Format,
    /// For each column of a table, whether its type is a number.
    pub(super) numeric: Vec<bool>,
    pub(super) budget: Budget,
    hasher: blake3::Hasher,
    warnings: Vec<String>,
    pub(crate) columns: Option<String>,
    pub(crate) show: Option<Show>,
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
        Self::of_text(bytes, UTF_8, Budget::UNLIMITED)
    }

    pub(super) fn of_text(
        bytes: impl Read + 'a,
        encoding: &'static Encoding,
        budget: Budget,
    ) -> Self {
        Self {
            source: Box::new(decoded(bytes, encoding)),
            raw: Vec::new(),
            is_faulty: false,
            buffer: String::new(),
            start: 0,
            searched: 0,
            after_cr: false,
            number: 0,
            endings: *b"\n\r",
            json: None,
            format: Format::Text,
            numeric: Vec::new(),
            budget,
            hasher: blake3::Hasher::new(),
            warnings: Vec::new(),
            columns: None,
            show: None,
        }
    }

    /// For text that a format's reader has written.
    pub(super) fn in_rows(self, format: Format) -> Self {
        Self { endings: [ROW_END; 2], format, ..self }
    }

    /// What the lines are read from.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether the format vouches that this column holds only numbers. A line with no quotes then
    /// needs no check: it has every column, none with blanks around it, and here a number up to 1e40
    /// or nothing.
    pub fn holds_numbers(&self, column: usize) -> bool {
        self.numeric.get(column) == Some(&true)
    }

    /// The `--columns` or `?columns=` that came with this input.
    pub fn columns(&self) -> Option<&str> {
        self.columns.as_deref()
    }

    /// Says whether the text is JSON: objects or arrays, each on a line or all in one array. If so,
    /// each line is from now on one of those. Call it before the first line is read.
    pub fn split_json(&mut self) -> Result<bool, InputError> {
        while self.buffer.len() < MAX_LINE_BYTES && !self.is_faulty && self.fill()? {}
        self.searched = self.start;
        self.json = json::layout(&self.buffer).filter(|_| self.endings[0] != ROW_END);
        Ok(self.json.is_some())
    }

    /// The next line, ended by LF, CR, CRLF or the end of the input.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, InputError> {
        if let Some(json::Layout::Document { is_in_array }) = self.json {
            return self.next_of_document(is_in_array);
        }
        let end = loop {
            let bytes = self.buffer.as_bytes();
            match memchr::memchr2(self.endings[0], self.endings[1], &bytes[self.searched..])
                .map(|at| self.searched + at)
            {
                Some(end) if self.after_cr && end == self.start && bytes[end] == b'\n' => {
                    self.pass(end)
                }
                Some(end) => break end,
                None if self.buffer.len() - self.start > MAX_LINE_BYTES => break self.buffer.len(),
                None if self.is_faulty => return Err(self.fault()),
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

    /// Here a line's number counts the rows.
    fn next_of_document(&mut self, mut is_in_array: bool) -> Result<Option<Line<'_>>, InputError> {
        let number = self.number + 1;
        loop {
            let (start, rest) = (self.start, self.buffer.len() - self.start);
            let step = json::step(&self.buffer[start..], &mut is_in_array);
            self.json = Some(json::Layout::Document { is_in_array });
            let cause = match step.map_err(|cause| InputError::at(number, cause))? {
                Step::Skip(length) => {
                    self.start += length;
                    continue;
                }
                Step::Row(length @ ..=MAX_LINE_BYTES) => {
                    (self.start, self.number) = (start + length, number);
                    return Ok(Some(Line { number, text: &self.buffer[start..start + length] }));
                }
                _ if rest > MAX_LINE_BYTES => format!(
                    "a JSON object is longer than the limit of {MAX_LINE_BYTES} bytes; write one for each row"
                ),
                _ if self.is_faulty => return Err(self.fault()),
                _ if self.fill()? => continue,
                _ if rest == 0 && !is_in_array => return Ok(None),
                _ => "the JSON is cut off".into(),
            };
            return Err(InputError::at(number, cause));
        }
    }

    /// Shows the user how the columns were understood, if anyone is watching. Call it before the
    /// long work, and pass its error on: that is how `--dry-run` stops.
    pub fn preview(
        &mut self,
        columns: impl FnOnce() -> Vec<ColumnPreview>,
    ) -> Result<(), InputError> {
        match self.show.take().is_none_or(|show| show(columns(), self.take_warnings())) {
            true => Ok(()),
            false => Err(InputError::new("the dry run ends here").with_fault(InputFault::DryRun)),
        }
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

    /// How many lines were read.
    pub(crate) fn count(&self) -> u64 {
        self.number
    }

    fn fault(&self) -> InputError {
        InputError::at(self.number + 1, if self.raw[0] == 0 { HOLDS_NUL } else { NOT_TEXT })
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
            error.downcast().unwrap_or_else(|error| {
                InputError::at(self.number + 1, format_args!("cannot be read: {error}"))
            })
        };
        let count =
            (&mut self.source).take(1 << 18).read_to_end(&mut self.raw).map_err(unreadable)?;
        self.hasher.update(&self.raw[self.raw.len() - count..]);
        self.budget.spend(count as u64)?;
        let valid = Encoding::utf8_valid_up_to(&self.raw);
        let nul = (self.endings[0] != ROW_END).then(|| memchr::memchr(0, &self.raw[..valid]));
        let clean = nul.flatten().unwrap_or(valid);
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
        let named = Lines::of_text(&b"caf\xe9"[..], encoding_rs::WINDOWS_1252, Budget::UNLIMITED);
        assert_eq!(read(named).unwrap(), ["café"]);
    }

    #[test]
    fn a_json_array_gives_its_rows_wherever_a_read_ends() {
        let rows = [r#"{"a": -1.5e3, "b": "],\"é"}"#, "[true,\n null]"];
        for shift in 0..50 {
            let blanks = " ".repeat((3 << 18) - shift);
            let text = format!("[[1],{blanks}{}]\n", rows.join(",\n"));
            let mut lines = Lines::from_bytes(text.as_bytes());
            assert!(lines.split_json().unwrap());
            assert_eq!(read(lines).unwrap()[1..], rows);
        }
        for (text, cause) in [("[{}, {}", "cut off"), ("[{}, 3]", "object"), ("[{a}]", "valid")] {
            let mut lines = Lines::from_bytes(text.as_bytes());
            assert!(lines.split_json().unwrap());
            assert!(read(lines).unwrap_err().to_string().contains(cause), "{text}");
        }
        assert!(!Lines::from_bytes(b"[id],[name]\n").split_json().unwrap());
    }

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let endless = Lines::of_text(io::repeat(b'a'), UTF_8, Budget::UNLIMITED);
        assert!(read(endless).unwrap_err().to_string().contains("524288 bytes"));
    }
}
