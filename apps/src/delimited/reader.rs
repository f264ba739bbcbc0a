//! Opens a file of rows: finds its header, skips a title and blank rows, and looks at the first rows.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use engine::{BadRecord, Format, InputError, Lines};

use super::fields::Syntax;
use super::json;
use super::names::{is_numbered, name_list};
use super::numbers::parse_number;
use super::rows::{Joiner, commonest, is_blank};
use super::separator::{separator, stated_separator};
use super::splitter::Splitter;

/// The most rows above a header.
const MAX_TITLE_ROWS: usize = 5;
/// The lines that tell the separator.
const FIRST_LINES: usize = 100;
/// The objects whose names stand for a header.
const FIRST_OBJECTS: usize = 10_000;
/// A sample's rows may have so many bytes on average, or else it has fewer.
const ROW_BYTES: usize = 1700;
/// The most text that is read ahead, to learn the names of JSON or the order of dates.
pub(super) const MAX_AHEAD_BYTES: usize = 16 << 20;

pub(crate) struct Reader<'a, 'b> {
    pub lines: &'a mut Lines<'b>,
    pub(super) splitter: Arc<Splitter>,
    joiner: Joiner,
    /// Rows that were read but not yet taken, each with its first line.
    pub(super) ahead: VecDeque<(u64, String)>,
    /// The fields of the first of those.
    pub(super) sample: Vec<Vec<String>>,
    /// The last line that would be a title, if a header followed.
    pub(super) title_end: u64,
}

/// A column's values among `rows`, without the blank ones.
pub(crate) fn column(rows: &[Vec<String>], at: usize) -> impl Iterator<Item = &str> + Clone {
    rows.iter().filter_map(move |row| row.get(at)).map(|it| it.trim()).filter(|it| !it.is_empty())
}

impl<'a, 'b> Reader<'a, 'b> {
    /// Looks at the first `sample` rows. `width` is the number of columns, if that is known.
    pub fn open(
        lines: &'a mut Lines<'b>,
        sample: usize,
        width: Option<usize>,
    ) -> Result<Self, InputError> {
        let is_json = lines.split_json()?;
        let (mut first, mut bytes) = (VecDeque::new(), 0);
        while first.len() < if is_json { FIRST_OBJECTS } else { FIRST_LINES }
            && bytes < MAX_AHEAD_BYTES
            && let Some(line) = lines.next_line()?
        {
            bytes += line.text.len();
            if !(first.is_empty() && is_blank(line.text)) {
                first.push_back((line.number, line.text.to_owned()));
            }
        }
        let splitter = match lines.format() {
            _ if is_json => Splitter::Json(names_in(&first)?),
            Format::Text => Splitter::Delimited(
                stated_separator(&mut first).unwrap_or_else(|| separator(&first, width)),
            ),
            _ => Splitter::Delimited(","),
        };
        let is_text = lines.format() == Format::Text;
        let syntax = splitter.separator().filter(|_| is_text).map(Syntax::File);
        let mut joiner = Joiner::new(syntax, &first);
        let mut join = |(line, text): (u64, String)| {
            joiner.push(line, &text).map(|(line, row)| (line, row.into_owned()))
        };
        let (ahead, splitter) =
            (first.into_iter().filter_map(&mut join).collect(), splitter.into());
        let mut reader = Self { lines, splitter, joiner, ahead, sample: Vec::new(), title_end: 0 };
        let mut room = sample * ROW_BYTES;
        while reader.sample.len() < sample && room > 0 && reader.reach(reader.sample.len())? {
            let text = &reader.ahead[reader.sample.len()].1;
            let fields = reader.splitter.fields_of(text);
            room = room.saturating_sub(text.len().max(fields.len()));
            reader.sample.push(fields);
            // Even the widest header has a few rows below it.
            room = room.max(usize::from(reader.sample.len() < 2 * MAX_TITLE_ROWS));
        }
        Ok(reader)
    }

    /// Reads ahead as far as the row at `index`, and says whether there is one.
    pub(super) fn reach(&mut self, index: usize) -> Result<bool, InputError> {
        while self.ahead.len() <= index {
            let Some(line) = self.lines.next_line()? else {
                self.ahead.extend(self.joiner.finish());
                break;
            };
            let row = self.joiner.push(line.number, line.text);
            self.ahead.extend(row.map(|(line, row)| (line, row.into_owned())));
        }
        Ok(index < self.ahead.len())
    }

    /// The first rows that are not yet taken. A broken one is empty.
    pub fn sample(&self) -> &[Vec<String>] {
        &self.sample
    }

    /// As [`Self::sample`], for when nothing more is to be learnt from it.
    pub fn take_sample(&mut self) -> Vec<Vec<String>> {
        std::mem::take(&mut self.sample)
    }

    /// How many fields most of those have.
    pub fn width(&self) -> usize {
        commonest(self.sample.iter().map(Vec::len).filter(|&width| width > 0))
            .map_or(0, |(width, _)| width)
    }

    /// `None` for JSON.
    pub fn separator(&self) -> Option<&'static str> {
        self.splitter.separator()
    }

    /// Has JSON objects take this name too, though the first ones lack it. Says whether they do.
    pub fn expect_name(&mut self, name: &str) -> bool {
        match Arc::get_mut(&mut self.splitter) {
            Some(Splitter::Json(names)) if !names.all.iter().any(|it| it == name) => {
                names.add(name);
                true
            }
            _ => false,
        }
    }

    /// Has the JSON field with this name hold its whole object, besides the fields within that.
    pub fn keep_object(&mut self, name: &'static str) {
        if let Some(Splitter::Json(names)) = Arc::get_mut(&mut self.splitter) {
            names.kept_object = Some(name);
        }
    }

    /// Takes the header, if the format has one or `is_header` finds one given the rows below it, and
    /// a title above it. Without a header nothing is a title, since it might be a bad row.
    pub fn take_header(
        &mut self,
        is_header: impl Fn(&[String], &[Vec<String>]) -> bool,
    ) -> Option<Vec<String>> {
        if let Splitter::Json(names) = &*self.splitter
            && !names.all.is_empty()
        {
            return Some(names.all.clone());
        }
        let is_stated = matches!(self.lines.format(), Format::Parquet | Format::Export);
        let at = match is_stated || self.begins_with_numbers() {
            true => 0,
            false => {
                let (rows, width) = (&self.sample, self.width());
                let is_title = |row: &&Vec<String>| {
                    // A spreadsheet pads a title, or the names of groups of columns, with empty cells.
                    let empty = row.iter().skip(1).filter(|cell| cell.is_empty()).count();
                    row.len() != width
                        || width > 1 && empty == width - 1
                        || 2 * empty >= width && row.iter().all(|cell| parse_number(cell).is_none())
                };
                let titles = rows.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
                self.title_end = titles.checked_sub(1).map_or(0, |last| self.ahead[last].0);
                let fits =
                    |&at: &usize| rows.get(at).is_some_and(|row| is_header(row, &rows[at + 1..]));
                (0..=titles).rev().find(fits)?
            }
        };
        self.sample.get(at)?;
        self.ahead.drain(..=at);
        self.title_end = 0;
        self.sample.drain(..=at).next_back()
    }

    /// Whether the first row is the `0,1,2` of a data frame without names. Its index gets one.
    fn begins_with_numbers(&mut self) -> bool {
        let Some((first, below)) = self.sample.split_first_mut() else { return false };
        if first.len() > 2 && first[0].is_empty() && is_numbered(&first[1..]) {
            let has_index = !below.is_empty() && column(below, 0).count() == below.len();
            first[0].extend(has_index.then_some("index"));
            return has_index;
        }
        if first.len() < 2 || below.len() < 2 || !is_numbered(first) {
            return false;
        }
        let differs = |at| column(below, at).all(|value| value.parse::<i64>().is_err());
        let is_header = (0..first.len()).any(|at| column(below, at).count() > 1 && differs(at))
            && (first.len() > 2 || below.len() > 10);
        if !is_header && first.len() > 2 && below.len() > 10 {
            self.lines.warn(
                "its first row counts from 0, and is read as data; if it is a header, remove it",
            );
        }
        is_header
    }

    /// What splits the text of one of this file's rows into its fields.
    pub fn splitter(&self) -> impl Fn(&str) -> Result<Vec<Cow<str>>, BadRecord> + use<> {
        let splitter = self.splitter.clone();
        move |row| {
            let mut fields = Vec::new();
            splitter.split(row, &mut fields).map(|()| fields)
        }
    }

    /// Visits the fields of every row that is left, with its line and text.
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(u64, &str, Result<Vec<Cow<str>>, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let split = self.splitter();
        self.for_each_row(|line, text| visit(line, text, split(text)))?;
        self.warn_of_late_names();
        Ok(())
    }

    /// Visits every row that is left and not blank, with its first line.
    #[inline]
    pub(super) fn for_each_row(
        &mut self,
        mut visit: impl FnMut(u64, &str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        self.sample = Vec::new();
        std::mem::take(&mut self.ahead)
            .into_iter()
            .try_for_each(|(line, text)| visit(line, &text))?;
        while let Some(line) = self.lines.next_line()? {
            if let Some((first, row)) = self.joiner.push(line.number, line.text) {
                visit(first, &row)?;
            }
        }
        self.joiner.finish().map_or(Ok(()), |(line, text)| visit(line, &text))
    }

    pub(super) fn warn_of_late_names(&mut self) {
        let Splitter::Json(names) = &*self.splitter else { return };
        let late =
            Vec::from_iter(std::mem::take(&mut *names.late.lock().expect("no holder panics")));
        if !late.is_empty() {
            self.lines.warn(format_args!(
                "left out fields that the first {FIRST_OBJECTS} objects lack, such as {}; to use one, give it in the first object",
                name_list(&late)
            ));
        }
    }
}

fn names_in(rows: &VecDeque<(u64, String)>) -> Result<json::Names, InputError> {
    if rows.len() == 1 && json::holds_a_table(&rows[0].1) {
        return Err(InputError::new(
            "its one JSON object holds a whole table; write an object for each row, as pandas does with orient=\"records\"",
        ));
    }
    let mut names = json::Names::default();
    if rows.front().is_some_and(|(_, first)| first.trim_start().starts_with('{')) {
        rows.iter().for_each(|(_, row)| names.learn(row));
    }
    Ok(names)
}
