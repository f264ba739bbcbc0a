//! From lines to rows: a quoted field may go on in the next line.

use std::borrow::Cow;
use std::collections::VecDeque;

use engine::MAX_LINE_BYTES;

use super::fields::{Syntax, fields_of};
use super::quotes::{Broken, unquote};

/// The most lines in one quoted field.
const MAX_FIELD_LINES: u64 = 100;

/// Spreadsheets write an empty row as its separators.
#[inline]
pub(super) fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b',' | b';'))
}

/// The commonest value, the greatest on a tie, and how often it comes.
pub(super) fn commonest(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).max_by_key(|&(_, times)| times)
}

pub(super) struct Joiner {
    /// `None` if each line is a whole row.
    syntax: Option<Syntax>,
    /// How many fields a row usually has, if tabs separate them.
    tabbed_width: usize,
    /// A row that is not yet whole: its first line, and its text so far.
    open: Option<(u64, String)>,
}

impl Joiner {
    /// `first` are the file's first lines.
    pub fn new(syntax: Option<Syntax>, first: &VecDeque<(u64, String)>) -> Self {
        let tabbed = first.iter().filter(|_| syntax == Some(Syntax::File("\t")));
        let widths = tabbed.map(|(_, text)| text.split('\t').count()).filter(|&width| width > 1);
        Self { syntax, tabbed_width: commonest(widths).map_or(0, |it| it.0), open: None }
    }

    /// Between tabs a lone quote is text, unless its row is still short of fields.
    fn is_unfinished(&self, syntax: Syntax, text: &str) -> bool {
        match fields_of(syntax, text) {
            Ok(fields) if syntax == Syntax::File("\t") => {
                let last = text.rsplit('\t').next().unwrap_or(text).trim_start();
                let is_open =
                    last.starts_with('"') && unquote(last, b'\t') == Err(Broken::Unclosed);
                is_open && fields.len() < self.tabbed_width
            }
            fields => fields == Err(Broken::Unclosed),
        }
    }

    /// The row that this line ends, with its first line, unless it is blank.
    #[inline]
    pub fn push<'a>(&mut self, line: u64, text: &'a str) -> Option<(u64, Cow<'a, str>)> {
        let (first, text) = match self.open.take() {
            Some((first, before)) => (first, Cow::Owned(before + "\n" + text)),
            None => (line, Cow::Borrowed(text)),
        };
        let goes_on = self.syntax.is_some_and(|syntax| {
            memchr::memchr(b'"', text.as_bytes()).is_some() && self.is_unfinished(syntax, &text)
        });
        if goes_on && text.len() < MAX_LINE_BYTES && line - first < MAX_FIELD_LINES {
            self.open = Some((first, text.into_owned()));
            return None;
        }
        (!is_blank(&text)).then_some((first, text))
    }

    /// The last row, if its quote was never closed.
    pub fn finish(&mut self) -> Option<(u64, String)> {
        self.open.take()
    }
}

/// The rows among numbered `lines`, up to a quote that is never closed.
/// A row that is broken in another way is empty.
pub(super) fn whole_rows(
    syntax: Syntax,
    lines: &VecDeque<(u64, String)>,
) -> impl Iterator<Item = Vec<String>> {
    let mut joiner = Joiner::new(Some(syntax), lines);
    let rows = lines.iter().filter_map(move |(line, text)| joiner.push(*line, text));
    rows.map_while(move |(_, row)| match fields_of(syntax, &row) {
        Err(Broken::Unclosed) => None,
        fields => Some(fields.into_iter().flatten().map(Cow::into_owned).collect()),
    })
}
