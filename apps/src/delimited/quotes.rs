//! Reads one field that has quotes or escapes.

use std::borrow::Cow;
use std::cell::RefCell;

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};
use engine::BadRecord;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Broken {
    #[error("a quote is never closed")]
    Unclosed,
    #[error("text follows a closing quote; double the quotes that are part of a field")]
    AfterQuote,
}

impl From<Broken> for BadRecord {
    fn from(broken: Broken) -> Self {
        Self::new(broken)
    }
}

/// `csv-core`'s reader for one separator, and its output.
struct Parser {
    separator: u8,
    reader: csv_core::Reader,
    output: Vec<u8>,
}

thread_local! {
    /// Building a reader costs far more than reading a field.
    static PARSER: RefCell<Parser> = RefCell::new(Parser::new(b','));
}

impl Parser {
    fn new(separator: u8) -> Self {
        // Rows come one at a time, so the terminator is a byte that UTF-8 never has.
        let reader =
            ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(0xff)).build();
        Self { separator, reader, output: Vec::new() }
    }

    /// The first field of `text`, and its length as it is written.
    fn read(&mut self, text: &str) -> Result<(&str, usize), Broken> {
        self.reader.reset();
        self.output.resize(self.output.len().max(text.len() + 1), 0);
        let (result, mut read, written) = self.reader.read_field(text.as_bytes(), &mut self.output);
        if let ReadFieldResult::Field { .. } = result {
            read -= 1;
        } else {
            // The row has ended. One more separator ends the field, unless a quote is still open.
            let (result, ..) = self.reader.read_field(&[self.separator], &mut [0]);
            if !matches!(result, ReadFieldResult::Field { .. }) {
                return Err(Broken::Unclosed);
            }
        }
        Ok((str::from_utf8(&self.output[..written]).expect("only quotes were taken out"), read))
    }
}

/// The quoted field at the start of a file's `text`, and where it ends. Blanks may surround it.
#[inline(never)]
pub(super) fn unquote(text: &str, separator: u8) -> Result<(Cow<'_, str>, usize), Broken> {
    // Some programs quote every field, and copying each would cost several times as much.
    if let Some(inner) = text.strip_prefix('"')
        && let Some(length) = inner.bytes().position(|byte| byte == b'"' || byte == separator)
        && inner.as_bytes()[length] == b'"'
        && inner.as_bytes().get(length + 1).is_none_or(|&next| next == separator)
    {
        return Ok((inner[..length].into(), length + 2));
    }
    PARSER.with_borrow_mut(|parser| {
        if parser.separator != separator {
            *parser = Parser::new(separator);
        }
        let start = text.len() - text.trim_start().len();
        let (field, length) = parser.read(&text[start..])?;
        let quoted = text[start..start + length].trim_end();
        let field = &field[..field.len() - (length - quoted.len())];
        // `csv-core` appends what follows the closing quote. If that is more than blanks, the text
        // is not the field with its quotes doubled and two around it.
        let quotes = field.bytes().filter(|&byte| byte == b'"').count();
        if quoted.ends_with('"') && quoted.len() == field.len() + quotes + 2 {
            Ok((field.to_owned().into(), start + length))
        } else {
            Err(Broken::AfterQuote)
        }
    })
}

/// The field at the start of a message's `text`, and where it ends. Not by `csv-core`, which lacks
/// Oryx's escapes such as `\n`, and any escape outside quotes.
#[cold]
pub(super) fn unescape(text: &str) -> Result<(String, usize), Broken> {
    let mut chars = text.char_indices().peekable();
    let (mut field, is_quoted) = (String::new(), chars.next_if(|&(_, c)| c == '"').is_some());
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => {
                let meaning = chars.peek().and_then(|&(_, code)| escaped(code));
                chars.next_if(|_| meaning.is_some());
                field.push(meaning.unwrap_or('\\'));
            }
            '"' if is_quoted && chars.next_if(|&(_, c)| c == '"').is_none() => {
                let after = text[at + 1..].split(',').next().unwrap_or_default();
                let end = after.trim().is_empty().then_some(at + 1 + after.len());
                return end.map(|end| (field, end)).ok_or(Broken::AfterQuote);
            }
            ',' if !is_quoted => return Ok((field, at)),
            other => field.push(other),
        }
    }
    if is_quoted { Err(Broken::Unclosed) } else { Ok((field, text.len())) }
}

/// What a backslash and `code` stand for.
fn escaped(code: char) -> Option<char> {
    match code {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        '\\' | ',' | '"' => Some(code),
        _ => None,
    }
}
