//! Reads a delimited file: finds its header, skips a title and blank rows, and yields its rows.

use std::borrow::Cow;
use std::collections::VecDeque;

use engine::{BadRecord, InputError, Lines};

use super::fields::{Syntax, fields_of};
use super::numbers::{DecimalMark, parse_number};
use super::rows::{Joiner, is_blank, whole_rows};
use super::separator::{commonest, separator};

/// The most rows above a header.
const MAX_TITLE_ROWS: usize = 5;
const MAX_SAMPLE_BYTES: usize = 16 << 20;

pub(crate) struct Reader<'a, 'b> {
    lines: &'a mut Lines<'b>,
    /// Lines that were read to find the separator and the header, with their numbers.
    ahead: VecDeque<(u64, String)>,
    pub(super) syntax: Syntax,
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

    /// The configured decimal `mark`. If that is unknown, semicolons suggest decimal commas.
    pub fn decimal_mark(&self, mark: DecimalMark) -> DecimalMark {
        if mark == DecimalMark::Unknown && self.syntax == Syntax::File(";") {
            DecimalMark::Either
        } else {
            mark
        }
    }

    /// What splits the text of one of this file's rows into its fields.
    pub fn splitter(&self) -> impl Fn(&str) -> Result<Vec<Cow<str>>, BadRecord> + use<> {
        let syntax = self.syntax;
        move |row| Ok(fields_of(syntax, row)?)
    }

    pub fn warn(&mut self, warning: String) {
        self.lines.warn(warning);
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
    pub(super) fn for_each_row(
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
