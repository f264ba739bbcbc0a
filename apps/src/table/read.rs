//! Rows from files and from the bodies of requests.

use engine::{App, InputError, Lines, Method, Request, Route, Spool};

use super::file::TableFile;
use super::header::find_kept;
use super::{Row, Schema};

impl Schema {
    /// Turns a user's file into messages for [`Self::parse_record`], and refuses its bad rows.
    pub fn read_file(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        let mut file = TableFile::open(self, lines, false)?;
        file.introduce(&[])?;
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
        let names = file.header.as_ref().map_or(self.own_names(), |header| &header.names);
        let places = find_kept(keep, names)?;
        let name =
            |at: usize| if names[at].is_empty() { at.to_string() } else { names[at].clone() };
        let mut kept = Vec::from_iter(places.iter().map(|&at| (name(at), String::new())));
        file.introduce(&places)?;
        let split = file.reader.splitter();
        file.each_message(|line, text, message| {
            let refuse = |cause| InputError::at(line, cause);
            let row = message.and_then(|message| self.parse(message)).map_err(refuse)?;
            if !places.is_empty() {
                let fields = split(text).map_err(refuse)?;
                for (&at, (_, value)) in places.iter().zip(&mut kept) {
                    let field = fields.get(at).filter(|it| **it != crate::delimited::ABSENT);
                    field.map_or("", |field| field).clone_into(value);
                }
            }
            visit(line, row, &kept)
        })
    }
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
