//! Writes rows of named values to standard output, as CSV, JSON lines or Parquet.

use std::io::{self, BufWriter, Write};

use serde_json::Value;

use crate::formats::TableWriter;
use crate::text::{cell, inert};
use crate::{Cell, CellKind};

/// Parquet's types are taken from so many rows.
const TYPING_ROWS: usize = 10_000;

pub(super) enum RowSink {
    JsonLines(BufWriter<io::Stdout>),
    /// And whether the header is still due.
    Csv(Box<csv::Writer<io::Stdout>>, bool),
    /// The names of Parquet's columns, and the rows that wait for their types.
    Untyped(Vec<String>, Vec<Vec<Value>>),
    Parquet(TableWriter, Vec<CellKind>),
}

impl RowSink {
    pub fn new(format: &str) -> Self {
        match format {
            "jsonl" => Self::JsonLines(BufWriter::new(io::stdout())),
            "parquet" => Self::Untyped(Vec::new(), Vec::new()),
            _ => Self::Csv(Box::new(csv::Writer::from_writer(io::stdout())), true),
        }
    }

    pub fn write(&mut self, row: &[(&str, Value)]) -> io::Result<()> {
        let as_io = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        let values = row.iter().map(|(_, value)| value);
        match self {
            Self::JsonLines(out) => writeln!(out, "{}", Value::from_iter(row.iter().cloned())),
            Self::Csv(out, is_header_due) => {
                if std::mem::take(is_header_due) {
                    out.write_record(row.iter().map(|(name, _)| inert(name))).map_err(as_io)?;
                }
                out.write_record(values.map(cell)).map_err(as_io)
            }
            Self::Untyped(names, rows) => {
                if rows.is_empty() {
                    names.extend(row.iter().map(|(name, _)| name.to_string()));
                }
                rows.push(values.cloned().collect());
                if rows.len() == TYPING_ROWS { self.begin_parquet() } else { Ok(()) }
            }
            Self::Parquet(table, kinds) => write_typed(table, kinds, values),
        }
    }

    fn begin_parquet(&mut self) -> io::Result<()> {
        let Self::Untyped(names, rows) = self else { return Ok(()) };
        if rows.is_empty() {
            return Err(io::Error::other("there is no row, and Parquet needs one for its columns"));
        }
        let kind = |at: usize| {
            let values = || rows.iter().filter_map(|row| row.get(at)).filter(|it| !it.is_null());
            match values().next().is_some() && values().all(Value::is_number) {
                true if values().all(Value::is_i64) => CellKind::Integer,
                true => CellKind::Number,
                false => CellKind::Text,
            }
        };
        let kinds = Vec::from_iter((0..names.len()).map(kind));
        let columns = Vec::from_iter(names.iter().map(String::as_str).zip(kinds.iter().copied()));
        let out = Box::new(BufWriter::new(io::stdout()));
        let mut table = TableWriter::new(out, &columns).map_err(io::Error::other)?;
        rows.iter().try_for_each(|row| write_typed(&mut table, &kinds, row.iter()))?;
        *self = Self::Parquet(table, kinds);
        Ok(())
    }

    /// Parquet gets its footer only if the rows are whole, so that nobody takes a part for all.
    pub fn finish(mut self, is_whole: bool) -> io::Result<()> {
        if is_whole {
            self.begin_parquet()?;
        }
        match self {
            Self::JsonLines(mut out) => out.flush(),
            Self::Csv(mut out, _) => out.flush(),
            Self::Parquet(table, _) if is_whole => table.finish().map_err(io::Error::other),
            Self::Parquet(..) | Self::Untyped(..) => Ok(()),
        }
    }
}

fn write_typed<'a>(
    table: &mut TableWriter,
    kinds: &[CellKind],
    values: impl Iterator<Item = &'a Value> + Clone,
) -> io::Result<()> {
    let printed = |(value, kind): (&Value, &CellKind)| {
        if *kind == CellKind::Text && !value.is_string() { cell(value) } else { String::new() }
    };
    let printed = Vec::from_iter(values.clone().zip(kinds).map(printed));
    let cells =
        values.zip(kinds).zip(&printed).map(|((value, kind), printed)| match (value, kind) {
            (Value::Null, _) => Cell::Missing,
            (Value::String(text), _) => Cell::Text(text),
            (_, CellKind::Integer) if let Some(whole) = value.as_i64() => Cell::Integer(whole),
            (_, CellKind::Number | CellKind::Integer) if let Some(number) = value.as_f64() => {
                Cell::Number(number)
            }
            _ => Cell::Text(printed),
        });
    table.row(cells).map_err(io::Error::other)
}
