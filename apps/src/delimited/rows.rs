//! From lines to rows: a quoted field may go on in the next line.

use std::borrow::Cow;

use engine::MAX_LINE_BYTES;

use super::fields::{Syntax, fields_of};
use super::quotes::Broken;

/// The most lines in one quoted field.
const MAX_FIELD_LINES: u64 = 100;

/// Spreadsheets write an empty row as its separators.
#[inline]
pub(super) fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b',' | b';'))
}

pub(super) struct Joiner {
    syntax: Syntax,
    /// A row that is not yet whole: its first line, and its text so far.
    open: Option<(u64, String)>,
}

impl Joiner {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, open: None }
    }

    /// The row that this line ends, with its first line, unless it is blank.
    #[inline]
    pub fn push<'a>(&mut self, line: u64, text: &'a str) -> Option<(u64, Cow<'a, str>)> {
        let (first, text) = match self.open.take() {
            Some((first, before)) => (first, Cow::Owned(before + "\n" + text)),
            None => (line, Cow::Borrowed(text)),
        };
        let goes_on = memchr::memchr(b'"', text.as_bytes()).is_some()
            && fields_of(self.syntax, &text) == Err(Broken::Unclosed);
        if goes_on && text.len() < MAX_LINE_BYTES && line - first < MAX_FIELD_LINES {
            self.open = Some((first, text.into_owned()));
            return None;
        }
        (!is_blank(&text)).then_some((first, text))
    }

    /// The last row, if its quote was never closed.
    pub fn finish(self) -> Option<(u64, String)> {
        self.open
    }
}

/// The rows among numbered `lines`, each with its last line, up to a quote that is never closed.
/// A row that is broken in another way is empty.
pub(super) fn whole_rows<'a>(
    syntax: Syntax,
    lines: impl IntoIterator<Item = &'a (u64, String)>,
) -> impl Iterator<Item = (u64, Vec<String>)> {
    let mut joiner = Joiner::new(syntax);
    let rows = lines
        .into_iter()
        .filter_map(move |(line, text)| joiner.push(*line, text).map(|(_, row)| (*line, row)));
    rows.map_while(move |(line, row)| match fields_of(syntax, &row) {
        Err(Broken::Unclosed) => None,
        fields => Some((line, fields.into_iter().flatten().map(Cow::into_owned).collect())),
    })
}
