//! Rows from messages, from files and from requests.

use std::borrow::Cow;

use engine::{
    ApiError, App, AppError, BadRecord, InputError, Lines, Method, Reply, Request, Route, Spool,
    WriteRow,
};
use operators::kmeans::MAX_MAGNITUDE;
use serde_json::Value;

use super::{Kind, Schema};
use crate::delimited::{
    Reader, is_json_array, is_name, parse_number, plain_name, push_field, split_message, trim,
};

/// The most rows that one request may have scored. It holds up the speed layer's changes meanwhile.
const MAX_QUERY_ROWS: usize = 100_000;

/// The values of one row, in the order of [`Schema::columns`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// NaN for a category, and where a value is missing.
    pub numbers: Vec<f64>,
    /// The categories that are present, each with the index of its column in `numbers`.
    pub labels: Vec<(usize, Cow<'a, str>)>,
}

/// As a category, `null` may be a word like any other.
pub(super) fn is_missing(field: &str, kind: Kind) -> bool {
    matches!(field, "" | "NA" | "?")
        || kind == Kind::Numeric
            && ["nan", "n/a", "#n/a", "null"].iter().any(|it| it.eq_ignore_ascii_case(field))
}

impl Schema {
    /// Parses a message of the input topic, and checks it against `oryx.input-schema.ranges`.
    #[inline]
    pub fn parse_record<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        let row = self.parse(message)?;
        for (column, range) in &self.ranges {
            let number = self.place(*column).map_or(f64::NAN, |place| row.numbers[place]);
            if !number.is_nan() && !range.contains(&number) {
                return Err(BadRecord::new(format_args!(
                    "column {column} ({:?}): {number:?} is outside its range in \
                     oryx.input-schema.ranges, {} to {}",
                    self.names[*column],
                    range.start(),
                    range.end()
                )));
            }
        }
        Ok(row)
    }

    /// Parses a row, which may lie outside the stated ranges.
    #[inline]
    pub(crate) fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
        let mut row = Row { numbers: vec![f64::NAN; self.active.len()], labels: Vec::new() };
        let mut fault = None;
        let width = split_message(message, |column, field| {
            match (self.places.get(column).copied().flatten(), self.kinds.get(column)) {
                (Some(place), Some(Kind::Numeric)) => match self.number(column, &field) {
                    Ok(number) => row.numbers[place] = number,
                    Err(cause) => _ = fault.get_or_insert(cause),
                },
                (Some(place), _) if !is_missing(trim(&field), Kind::Categorical) => {
                    row.labels.push((place, trimmed(field)))
                }
                _ => {}
            }
            Ok(())
        })?;
        // A wrong width explains the other faults.
        self.check_width(width).and(fault.map_or(Ok(row), Err))
    }

    #[inline]
    fn number(&self, column: usize, field: &str) -> Result<f64, BadRecord> {
        match parse_number(field) {
            Some(number) if number.abs() <= MAX_MAGNITUDE => Ok(number),
            _ if is_missing(field.trim(), Kind::Numeric) => Ok(f64::NAN),
            number => {
                let fault = if number.is_some() {
                    "is beyond the limit of 1e90"
                } else {
                    "is not a number"
                };
                Err(BadRecord::new(format_args!(
                    "column {column} ({:?}): {field:?} {fault}",
                    self.names[column]
                )))
            }
        }
    }

    fn check_width(&self, width: usize) -> Result<(), BadRecord> {
        if width == self.names.len() {
            Ok(())
        } else {
            Err(BadRecord::new(format_args!("it has {width} columns, not {}", self.names.len())))
        }
    }

    /// Turns a user's file into messages for [`Self::parse_record`], and refuses its bad rows.
    pub fn read_file(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        self.each_message(lines, false, |line, text, message| match message {
            Ok(message)
                if !self.ranges.is_empty()
                    && let Err(cause) = self.parse_record(message) =>
            {
                spool.refuse(line, text, cause)
            }
            Ok(message) => spool.accept(message),
            Err(cause) => spool.refuse(line, text, cause),
        })
    }

    /// Visits each row of a file that is to be scored, whose target column may be absent.
    fn each_query(
        &self,
        lines: &mut Lines,
        mut visit: impl FnMut(u64, Row) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        self.each_message(lines, true, |line, _, message| {
            visit(
                line,
                message
                    .and_then(|message| self.parse(message))
                    .map_err(|cause| InputError::at(line, cause))?,
            )
        })
    }

    /// Visits each row with its line, its text, and the checked message that stands for it.
    fn each_message(
        &self,
        lines: &mut Lines,
        is_query: bool,
        mut visit: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let mut reader = Reader::open(lines, 32, Some(self.names.len()))?;
        if is_json_array(reader.first_line()) {
            return reader
                .for_each_line(|line, text| visit(line, text, self.parse(text).map(|_| text)));
        }
        let header = reader.take_header(|row, below| {
            // A lone row is a header only if it has the columns' names; otherwise it is a bad row.
            let is_own = |field: &String| {
                field.is_empty()
                    || self.names.iter().any(|name| plain_name(name) == plain_name(field))
            };
            self.order(row, is_query).is_some() && (!below.is_empty() || row.iter().all(is_own))
        });
        let width = header.as_ref().map_or(self.names.len(), Vec::len);
        let in_place = Vec::from_iter((0..self.names.len()).map(Some));
        let order = header.and_then(|header| self.order(&header, is_query)).unwrap_or(in_place);
        let mark = reader.decimal_mark(self.decimal_mark);
        let convert = |fields: &[Cow<str>], _: &str, message: &mut String| {
            if fields.len() != width {
                return Err(BadRecord::new(format_args!(
                    "it has {} columns, not {width}",
                    fields.len()
                )));
            }
            for (column, at) in order.iter().enumerate() {
                message.extend((column > 0).then_some(','));
                let field = at.map_or("", |at| &fields[at]);
                if self.kinds[column] == Kind::Numeric {
                    let plain = mark.plain(field)?;
                    self.number(column, &plain).map(|_| message.push_str(trim(&plain)))?;
                } else {
                    push_field(message, field);
                }
            }
            Ok(())
        };
        reader.convert(convert, visit)
    }

    /// If `row` is a header: where each column stands in it.
    fn order(&self, row: &[String], is_query: bool) -> Option<Vec<Option<usize>>> {
        let is_word =
            |field: &String| parse_number(field).is_none() && !is_missing(field, Kind::Numeric);
        let is_same = |at: usize| row[at].eq_ignore_ascii_case(&self.names[at]);
        // Inference names a nameless or repeated column by its number.
        let is_numbered = |at: usize| self.names[at].ends_with(&at.to_string());
        if row.len() == self.names.len() && (0..row.len()).all(|at| is_same(at) || is_numbered(at))
        {
            let numeric: Vec<_> =
                (0..row.len()).filter(|&at| self.kinds[at] == Kind::Numeric).collect();
            let has_words_for_numbers = numeric.len() > 2
                && numeric.iter().all(|&at| is_word(&row[at]) && row[at].len() > 1)
                && foldhash::HashSet::from_iter(numeric.iter().map(|&at| &row[at])).len()
                    == numeric.len();
            let reads_as_name = |&at: &usize| {
                is_same(at)
                    || row[at].is_empty()
                    || is_name(&row[at]) && is_word(&row[at])
                    || self.names[at] == format!("{}_{at}", row[at])
            };
            if numeric.iter().all(reads_as_name)
                && (has_words_for_numbers
                    || (0..row.len()).any(|at| is_same(at) && is_word(&row[at])))
            {
                return Some((0..row.len()).map(Some).collect());
            }
        }
        let row = &row[..row.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)];
        let places: foldhash::HashMap<String, usize> =
            row.iter().map(|name| plain_name(name)).zip(0..).collect();
        let named: Vec<_> =
            self.names.iter().map(|name| places.get(&plain_name(name)).copied()).collect();
        let is_optional = |column: usize| {
            self.kinds[column] == Kind::Ignored || is_query && self.target == Some(column)
        };
        let has_all = (0..named.len()).all(|column| named[column].is_some() || is_optional(column));
        (has_all
            && places.len() == row.len()
            && named.iter().flatten().any(|&at| is_word(&row[at])))
        .then_some(named)
    }
}

fn trimmed(field: Cow<'_, str>) -> Cow<'_, str> {
    match field {
        Cow::Borrowed(text) => trim(text).into(),
        Cow::Owned(text) => text.trim().to_owned().into(),
    }
}

/// Answers each row of a request's body. A blank line among them would shift the answers.
pub(crate) fn answer_each(
    schema: &Schema,
    request: &Request,
    answer: impl Fn(Row) -> String,
) -> Result<Reply, ApiError> {
    let mut answers = Vec::new();
    request.each_part(|lines| {
        let mut last = None;
        Ok(schema.each_query(lines, |line, row| {
            if let Some(blank) = last.replace(line).map(|last| last + 1).filter(|&due| due < line) {
                return Err(InputError::at(blank, "a blank line has no answer"));
            }
            if answers.len() == MAX_QUERY_ROWS {
                return Err(InputError::at(
                    line,
                    format_args!(
                        "more than the limit of {MAX_QUERY_ROWS} rows; use `gemsbok predict`"
                    ),
                ));
            }
            answers.push(answer(row));
            Ok(())
        })?)
    })?;
    Ok(Reply::strings(answers))
}

/// `gemsbok predict`: writes the named values that `answer` gives for each row of `input`.
pub(crate) fn write_each<const N: usize>(
    schema: &Schema,
    input: Option<&mut Lines>,
    write: WriteRow,
    answer: impl Fn(Row) -> [(&'static str, Value); N],
) -> Result<(), AppError> {
    let lines =
        input.ok_or_else(|| AppError::new("give a FILE of rows, or - for standard input"))?;
    Ok(schema.each_query(lines, |_, row| write(&answer(row)).map_err(InputError::new))?)
}

/// The routes that take rows: in the body at `path`, and one in the path at `path_with_row`.
pub(crate) fn write_routes<A: App>(
    path: &'static str,
    path_with_row: &'static str,
) -> [Route<A>; 2] {
    let one = |app: &A, request: &Request, spool: &mut Spool| {
        let row = &request.segments()[0];
        app.parse(row)?;
        Ok(spool.accept(row)?)
    };
    [Route::upload(path, "Add rows"), Route::write(Method::Post, path_with_row, "Add one row", one)]
}
