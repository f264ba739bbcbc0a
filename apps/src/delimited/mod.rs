//! Delimited files as people save them: any usual separator, blank rows, a title, a header.

mod convert;
mod fields;
mod numbers;
mod rows;
mod scan;

use std::borrow::Cow;
use std::collections::VecDeque;

use engine::{BadRecord, InputError, Lines};

use self::fields::{Broken, Syntax};
pub(crate) use self::fields::{is_json_array, push_field, split_message, trim};
pub(crate) use self::numbers::{DecimalMark, parse_number};
use self::rows::{Joiner, whole_rows};

/// The most rows above a header.
const MAX_TITLE_ROWS: usize = 5;
/// The rows by which the separator is chosen.
const SEPARATOR_ROWS: usize = 50;
const MAX_SAMPLE_BYTES: usize = 16 << 20;

pub(crate) struct Reader<'a, 'b> {
    lines: &'a mut Lines<'b>,
    /// Lines that were read to find the separator and the header, with their numbers.
    ahead: VecDeque<(u64, String)>,
    syntax: Syntax,
}

impl<'a, 'b> Reader<'a, 'b> {
    /// Looks at the first `sample` lines. `width` is the number of columns, if that is known.
    pub fn open(
        lines: &'a mut Lines<'b>,
        sample: usize,
        width: Option<usize>,
    ) -> Result<Self, InputError> {
        let (mut ahead, mut bytes) = (VecDeque::new(), 0);
        while ahead.len() < sample
            && bytes < MAX_SAMPLE_BYTES
            && let Some(line) = lines.next_line()?
        {
            bytes += line.text.len();
            if !(ahead.is_empty() && is_blank(line.text)) {
                ahead.push_back((line.number, line.text.to_owned()));
            }
        }
        Ok(Self { syntax: Syntax::File(separator(&ahead, width)), lines, ahead })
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
        whole_rows(self.syntax, &self.ahead).map(|(_, row)| row).collect()
    }

    /// Takes the header, if `is_header` finds one given the rows below it, and a title above it.
    /// Without a header nothing is a title, since it might be a bad row.
    pub fn take_header(
        &mut self,
        is_header: impl Fn(&[String], &[Vec<String>]) -> bool,
    ) -> Option<Vec<String>> {
        let (last_lines, rows): (Vec<_>, Vec<_>) = whole_rows(self.syntax, &self.ahead).unzip();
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
        self.ahead.retain(|&(line, _)| line > last_lines[at]);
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
        let mut joiner = Joiner::new(self.syntax);
        loop {
            let held = self.ahead.pop_front();
            let (line, text) = match &held {
                Some((line, text)) => (*line, text.as_str()),
                None => match self.lines.next_line()? {
                    Some(line) => (line.number, line.text),
                    None => break,
                },
            };
            if let Some((first, row)) = joiner.push(line, text) {
                visit(first, &row)?;
            }
        }
        joiner.finish().map_or(Ok(()), |(line, text)| visit(line, &text))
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
/// or as many while every comma is a decimal one. Rows of `width` count first.
fn separator(lines: &VecDeque<(u64, String)>, width: Option<usize>) -> &'static str {
    let rows = |separator| {
        whole_rows(Syntax::File(separator), lines).map(|(_, row)| row).take(SEPARATOR_ROWS)
    };
    // A file may have columns beyond the known ones.
    let fits = |width: &usize| {
        *width == 1
            || [",", "::", ";", "\t"].into_iter().flat_map(rows).any(|row| row.len() == *width)
    };
    let width = width.filter(fits);
    let shape = |separator| {
        let widths = Vec::from_iter(rows(separator).map(|row| row.len()));
        let fits = |&found: &usize| found > 1 && width.is_none_or(|width| width == found);
        // A share, since the right separator may join lines that the others take for rows.
        let share = |(width, rows)| (rows * SEPARATOR_ROWS / widths.len(), width);
        commonest(widths.iter().copied().filter(fits)).map_or((0, 0), share)
    };
    let has_only_decimal_commas = |separator| {
        let mut with_commas = rows(separator).flatten().filter(|field| field.contains(','));
        with_commas.all(|field| parse_number(&field.replacen(',', ".", 1)).is_some())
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

/// Whether a field could name a column. A value with a unit, such as `5.1cm` or `$3`, could not.
pub(crate) fn is_name(field: &str) -> bool {
    field.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic)
        && field.trim().parse::<f64>().is_err()
}

/// A header's name in lower case, with only its letters and digits.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
