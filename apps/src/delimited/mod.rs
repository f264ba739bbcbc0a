//! Delimited files as people save them: any usual separator, blank rows, a title, a header.

mod convert;
mod fields;
mod numbers;
mod scan;

use std::borrow::Cow;

use engine::{BadRecord, InputError, Lines, MAX_LINE_BYTES};

use self::fields::{Broken, Syntax};
pub(crate) use self::fields::{is_json_array, push_field, split_message, trim};
pub(crate) use self::numbers::{DecimalMark, parse_number};

/// The most lines above a header, and the most lines in one quoted field.
const MAX_TITLE_ROWS: usize = 5;
const MAX_FIELD_LINES: u64 = 100;
const MAX_SAMPLE_BYTES: usize = 16 << 20;

pub(crate) struct Reader<'a, 'b> {
    lines: &'a mut Lines<'b>,
    /// Lines that were read to find the separator and the header, with their numbers.
    ahead: std::collections::VecDeque<(u64, String)>,
    syntax: Syntax,
}

impl<'a, 'b> Reader<'a, 'b> {
    /// Looks at the first `sample` lines. `width` is the number of columns, if that is known.
    pub fn open(
        lines: &'a mut Lines<'b>,
        sample: usize,
        width: Option<usize>,
    ) -> Result<Self, InputError> {
        let (mut ahead, mut bytes) = (std::collections::VecDeque::new(), 0);
        while ahead.len() < sample
            && bytes < MAX_SAMPLE_BYTES
            && let Some(line) = lines.next_line()?
        {
            bytes += line.text.len();
            if !(ahead.is_empty() && is_blank(line.text)) {
                ahead.push_back((line.number, line.text.to_owned()));
            }
        }
        let texts: Vec<&str> = ahead
            .iter()
            .map(|(_, text)| text.as_str())
            .filter(|text| !is_blank(text))
            .take(50)
            .collect();
        Ok(Self { syntax: Syntax::File(separator(&texts, width)), lines, ahead })
    }

    /// `mark`, or what the separator says of it.
    pub fn decimal_mark(&self, mark: DecimalMark) -> DecimalMark {
        if mark == DecimalMark::Unknown && self.syntax == Syntax::File(";") {
            DecimalMark::Either
        } else {
            mark
        }
    }

    pub fn first_line(&self) -> &str {
        self.ahead.front().map_or("", |(_, text)| text.trim_start())
    }

    /// The rows that were looked at and are not yet taken. A broken one is empty.
    pub fn sample(&self) -> Vec<Vec<String>> {
        let rows = self.ahead.iter().filter(|(_, text)| !is_blank(text));
        rows.map(|(_, text)| {
            fields_of(self.syntax, text)
                .unwrap_or_default()
                .into_iter()
                .map(Cow::into_owned)
                .collect()
        })
        .collect()
    }

    /// Takes the header, if `is_header` finds one given the rows below it, and a title above it.
    /// Without a header nothing is a title, since it might be a bad row.
    pub fn take_header(
        &mut self,
        is_header: impl Fn(&[String], &[Vec<String>]) -> bool,
    ) -> Option<Vec<String>> {
        let rows = self.sample();
        let width = commonest(rows.iter().map(Vec::len))?.0;
        let is_title = |row: &&Vec<String>| {
            // A spreadsheet pads a title, or the names of groups of columns, with empty cells.
            let empty = row.iter().skip(1).filter(|cell| cell.is_empty()).count();
            row.len() != width
                || width > 1 && empty == width - 1
                || 2 * empty >= width && row.iter().all(|cell| parse_number(cell).is_none())
        };
        let titles = rows.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
        let at = (0..=titles)
            .rev()
            .find(|&at| rows.get(at).is_some_and(|row| is_header(row, &rows[at + 1..])))?;
        for _ in 0..=at {
            while self.ahead.pop_front().is_some_and(|(_, text)| is_blank(&text)) {}
        }
        Some(rows[at].clone())
    }

    /// Visits every line that is left and not blank, with its number.
    pub fn for_each_line(
        self,
        mut visit: impl FnMut(u64, &str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let mut visit = |line, text: &str| if is_blank(text) { Ok(()) } else { visit(line, text) };
        self.ahead.iter().try_for_each(|(line, text)| visit(*line, text))?;
        while let Some(line) = self.lines.next_line()? {
            visit(line.number, line.text)?;
        }
        Ok(())
    }

    /// Visits the fields of every row that is left, with its line and text.
    pub fn for_each(
        self,
        mut visit: impl FnMut(u64, &str, Result<Vec<Cow<str>>, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let syntax = self.syntax;
        self.for_each_row(|line, text| {
            visit(line, text, fields_of(syntax, text).map_err(Into::into))
        })
    }

    /// Visits every row that is left and not blank, with its first line.
    #[inline]
    fn for_each_row(
        mut self,
        mut visit: impl FnMut(u64, &str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        // A row whose quoted field goes on in the next line: its first line, and its text so far.
        let mut open: Option<(u64, String)> = None;
        loop {
            let held = self.ahead.pop_front();
            let (line, text) = match &held {
                Some((line, text)) => (*line, text.as_str()),
                None => match self.lines.next_line()? {
                    Some(line) => (line.number, line.text),
                    None => break,
                },
            };
            let joined = open.take().map(|(first, before)| (first, before + "\n" + text));
            let (first, text) =
                joined.as_ref().map_or((line, text), |(first, text)| (*first, text));
            let goes_on = memchr::memchr(b'"', text.as_bytes()).is_some()
                && fields_of(self.syntax, text) == Err(Broken::Unclosed);
            if goes_on && text.len() < MAX_LINE_BYTES && line - first < MAX_FIELD_LINES {
                open = Some((first, text.to_owned()));
            } else if !is_blank(text) {
                visit(first, text)?;
            }
        }
        open.map_or(Ok(()), |(line, text)| visit(line, &text))
    }
}

/// Spreadsheets write an empty row as its separators.
#[inline]
fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b',' | b';'))
}

#[inline]
fn split<'a>(syntax: Syntax, text: &'a str, fields: &mut Vec<Cow<'a, str>>) -> Result<(), Broken> {
    fields.clear();
    let take = |_, field| {
        fields.push(field);
        Ok(())
    };
    syntax.split(text, take).map(drop)
}

fn fields_of(syntax: Syntax, text: &str) -> Result<Vec<Cow<'_, str>>, Broken> {
    let mut fields = Vec::new();
    split(syntax, text, &mut fields).map(|()| fields)
}

/// The commonest value, the greatest on a tie, and how often it comes.
pub(crate) fn commonest(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).max_by_key(|&(_, times)| times)
}

/// Another separator than the comma wins if it cuts more rows alike, or as many into more fields,
/// or as many while every comma is a decimal one.
fn separator(rows: &[&str], width: Option<usize>) -> &'static str {
    let shape = |separator| {
        let widths = rows
            .iter()
            .filter_map(|row| fields_of(Syntax::File(separator), row).ok())
            .map(|fields| fields.len());
        let fitting = widths.filter(|&found| found > 1 && width.is_none_or(|width| width == found));
        commonest(fitting).map_or((0, 0), |(width, rows)| (rows, width))
    };
    let has_only_decimal_commas = |separator| {
        let fields =
            rows.iter().flat_map(|row| fields_of(Syntax::File(separator), row).unwrap_or_default());
        fields
            .filter(|field| field.contains(','))
            .all(|field| parse_number(&field.replacen(',', ".", 1)).is_some())
    };
    let best =
        ["::", ";", "\t"].into_iter().max_by_key(|&separator| shape(separator)).unwrap_or(",");
    let (other, comma) = (shape(best), shape(","));
    if other > comma || other.0 > 0 && other.0 == comma.0 && has_only_decimal_commas(best) {
        best
    } else {
        ","
    }
}

/// A header's name in lower case, with only its letters and digits.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
