//! Writes history as a typed table, in Parquet or CSV.

use std::io::Write;

use super::cells::{push_integer, push_number, push_quoted, push_time};
use super::table_writer::{Cell, CellKind, Out, TableWriter};
use crate::AppError;

/// The last column of every export, by which it is known when it is read back.
pub(super) const ARRIVED: &str = "gemsbok_arrived";
/// The one other column, for an app that names none.
pub(super) const MESSAGE: &str = "message";

/// The table that `gemsbok export` writes.
pub struct Export {
    sink: Sink,
    pub(crate) rows: u64,
    pub(crate) options: Vec<String>,
}

enum Sink {
    /// The columns are not known yet.
    Waiting {
        out: Option<Out>,
        as_csv: bool,
    },
    Csv(Out, Vec<u8>),
    Parquet(TableWriter),
}

impl Export {
    pub(crate) fn new(out: Out, as_csv: bool) -> Self {
        Self { sink: Sink::Waiting { out: Some(out), as_csv }, rows: 0, options: Vec::new() }
    }

    /// Names the columns, once and before any row.
    pub fn columns(&mut self, columns: &[(&str, CellKind)]) -> Result<(), AppError> {
        let twice = || AppError::new("an export's columns are named only once");
        let Sink::Waiting { out, as_csv } = &mut self.sink else { return Err(twice()) };
        let mut out = out.take().ok_or_else(twice)?;
        self.sink = if *as_csv {
            let mut header = Vec::new();
            for (name, _) in columns {
                push_inert(&mut header, name);
                header.push(b',');
            }
            out.write_all(&[&header, ARRIVED.as_bytes(), b"\n"].concat())?;
            Sink::Csv(out, Vec::new())
        } else {
            Sink::Parquet(TableWriter::new(out, &[columns, &[(ARRIVED, CellKind::Time)]].concat())?)
        };
        Ok(())
    }

    /// For an app with no columns of its own: each row is then one whole message.
    pub(crate) fn whole_messages(&mut self) -> Result<(), AppError> {
        self.columns(&[(MESSAGE, CellKind::Text)])
    }

    /// Tells the user of an option without which the rows would be read back in another way.
    pub fn needs_option(&mut self, option: &str, value: &str) {
        self.options.extend([option.to_owned(), value.to_owned()]);
    }

    /// Adds a row, with the time at which its event reached the input topic.
    pub fn row(&mut self, cells: &[Cell], arrived_ms: Option<i64>) -> Result<(), AppError> {
        let cells = cells.iter().copied().chain([arrived_ms.map_or(Cell::Missing, Cell::Time)]);
        self.rows += 1;
        match &mut self.sink {
            Sink::Waiting { .. } => Err(AppError::new("an export's columns must be named first")),
            Sink::Csv(out, row) => {
                row.clear();
                for cell in cells {
                    match cell {
                        Cell::Missing => {}
                        Cell::Text(text) => push_inert(row, text),
                        Cell::Number(number) => push_number(row, number),
                        Cell::Integer(whole) => push_integer(row, whole),
                        Cell::Time(time_ms) => push_time(row, time_ms),
                    }
                    row.push(b',');
                }
                row.pop();
                row.push(b'\n');
                Ok(out.write_all(row)?)
            }
            Sink::Parquet(table) => table.row(cells),
        }
    }

    pub(crate) fn finish(self) -> Result<(), AppError> {
        match self.sink {
            Sink::Waiting { .. } => Err(AppError::new("the app named no columns to export")),
            Sink::Csv(mut out, _) => Ok(out.flush()?),
            Sink::Parquet(table) => table.finish(),
        }
    }
}

/// Whether a spreadsheet would run `text`, apart from any apostrophes before it. Text that has
/// those gets one more, so that taking one off always gives the text back.
pub(super) fn needs_apostrophe(text: &str) -> bool {
    crate::text::is_formula(text.trim_start_matches('\''))
}

/// Always in quotes, so that a spreadsheet which expects semicolons or tabs starts no cell within it.
fn push_inert(row: &mut Vec<u8>, text: &str) {
    let apostrophe = if needs_apostrophe(text) { "'" } else { "" };
    push_quoted(row, [apostrophe, text].concat().as_bytes());
}
