//! Rows from files and from the bodies of requests.

use std::borrow::Cow;

use engine::{App, BadRecord, InputError, Lines, Method, Request, Route, Spool};

use super::header::{Header, find_kept, name_list};
use super::{Kind, Row, Schema};
use crate::delimited::{Reader, is_json_array, push_field, split_message, trim};

/// A file that is open at its first row.
struct TableFile<'a, 'b> {
    schema: &'a Schema,
    reader: Reader<'a, 'b>,
    holds_json: bool,
    header: Option<Header>,
}

impl<'a, 'b> TableFile<'a, 'b> {
    fn open(
        schema: &'a Schema,
        lines: &'a mut Lines<'b>,
        is_query: bool,
    ) -> Result<Self, InputError> {
        let mut reader = Reader::open(lines, 32, Some(schema.names.len()))?;
        let holds_json = is_json_array(reader.first_line());
        let header = if holds_json { None } else { Header::take(&mut reader, schema, is_query) };
        Ok(Self { schema, reader, holds_json, header })
    }

    /// Names the columns that are neither in the schema nor `kept`, and a predictor that is absent.
    fn warn_of_columns(&mut self, kept: &[usize]) {
        let Some(header) = &self.header else { return };
        let name = |at: usize| match header.names[at].as_str() {
            "" => format!("number {at}"),
            name => name.to_owned(),
        };
        let unknown =
            Vec::from_iter(header.unknown().into_iter().filter(|at| !kept.contains(at)).map(name));
        if !unknown.is_empty() {
            self.reader.warn(format!(
                "left out the unknown column{} {}; to add one, append it to \
                 oryx.input-schema.feature-names or, if those were inferred, give the app's command \
                 a file of new rows that has it, with the same --dir",
                if unknown.len() == 1 { "" } else { "s" },
                name_list(&unknown)
            ));
        }
        let Schema { time, names, kinds, .. } = self.schema;
        if let Some(time) =
            time.filter(|&it| kinds[it] == Kind::Numeric && header.order[it].is_none())
        {
            self.reader
                .warn(format!("it lacks the predictor {:?}, which counts as missing", names[time]));
        }
    }

    /// Visits each row with its line, its text, and the checked message that stands for it.
    fn each_message(
        self,
        mut visit: impl FnMut(u64, &str, Result<&str, BadRecord>) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let Self { schema, reader, holds_json, header } = self;
        if holds_json {
            return reader
                .for_each_line(|line, text| visit(line, text, schema.parse(text).map(|_| text)));
        }
        let has_header = header.is_some();
        let (width, order) = match header {
            Some(header) => (header.names.len(), header.order),
            None => (schema.names.len(), (0..schema.names.len()).map(Some).collect()),
        };
        let mark = reader.decimal_mark(schema.decimal_mark);
        let convert = |fields: &[Cow<str>], _: &str, message: &mut String| {
            if fields.len() != width && (has_header || !schema.takes_width(fields.len())) {
                return Err(BadRecord::new(format_args!(
                    "it has {} columns, not {width}",
                    fields.len()
                )));
            }
            for (column, at) in order.iter().enumerate() {
                message.extend((column > 0).then_some(','));
                let field = at.and_then(|at| fields.get(at)).map_or("", |field| field);
                if schema.kinds[column] == Kind::Numeric {
                    let plain = mark.plain(field)?;
                    schema.number(column, &plain).map(|_| message.push_str(trim(&plain)))?;
                } else if [schema.weight, schema.time].contains(&Some(column)) {
                    push_field(message, &mark.plain(field)?);
                } else {
                    push_field(message, field);
                }
            }
            Ok(())
        };
        reader.convert(convert, visit)
    }
}

impl Schema {
    /// Turns a user's file into messages for [`Self::parse_record`], and refuses its bad rows.
    pub fn read_file(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        let mut file = TableFile::open(self, lines, false)?;
        file.warn_of_columns(&[]);
        let has_more_checks = !self.ranges.is_empty() || self.has_weight() || self.has_time();
        file.each_message(|line, text, message| match message {
            Ok(message) if has_more_checks && let Err(cause) = self.parse_record(message) => {
                spool.refuse(line, text, cause)
            }
            Ok(message) => spool.accept(message),
            Err(cause) => spool.refuse(line, text, cause),
        })
    }

    /// Visits each row of a file that is to be scored, with its line, and with the name and text of
    /// each column to `keep`.
    pub(super) fn each_query(
        &self,
        lines: &mut Lines,
        keep: &[String],
        mut visit: impl FnMut(u64, Row, &[(String, String)]) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let mut file = TableFile::open(self, lines, true)?;
        let names = file.header.as_ref().map_or(&self.names, |header| &header.names);
        let places = find_kept(keep, names)?;
        let name =
            |at: usize| if names[at].is_empty() { at.to_string() } else { names[at].clone() };
        let mut kept = Vec::from_iter(places.iter().map(|&at| (name(at), String::new())));
        file.warn_of_columns(&places);
        let (holds_json, split) = (file.holds_json, file.reader.splitter());
        file.each_message(|line, text, message| {
            let refuse = |cause| InputError::at(line, cause);
            let row = message.and_then(|message| self.parse(message)).map_err(refuse)?;
            if !places.is_empty() {
                let fields =
                    if holds_json { json_fields(text) } else { split(text) }.map_err(refuse)?;
                for (&at, (_, value)) in places.iter().zip(&mut kept) {
                    fields.get(at).map_or("", |field| field).clone_into(value);
                }
            }
            visit(line, row, &kept)
        })
    }
}

fn json_fields(row: &str) -> Result<Vec<Cow<'_, str>>, BadRecord> {
    let mut fields = Vec::new();
    split_message(row, |_, field| {
        fields.push(field);
        Ok(())
    })?;
    Ok(fields)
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
