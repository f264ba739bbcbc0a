//! Writes history as a typed table, in Parquet or CSV.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::cells::{push_number, push_quoted, push_time};
use crate::AppError;

/// The last column of every export, by which it is known when it is read back.
pub(super) const ARRIVED: &str = "gemsbok_arrived";
/// The one other column, for an app that names none.
pub(super) const MESSAGE: &str = "message";
/// About the memory of a row group while it is written.
const GROUP_BYTES: usize = 64 << 20;

type Out = Box<dyn Write + Send>;

/// The type of an exported column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellKind {
    /// Holds [`Cell::Text`].
    Text,
    /// Holds [`Cell::Number`].
    Number,
    /// Holds [`Cell::Time`].
    Time,
}

/// One value of an exported row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell<'a> {
    /// Null, in a column of any kind.
    Missing,
    /// Any text.
    Text(&'a str),
    /// A finite number.
    Number(f64),
    /// Milliseconds since 1970.
    Time(i64),
}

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
    Parquet {
        file: Box<SerializedFileWriter<Out>>,
        columns: Vec<Buffered>,
        bytes: usize,
    },
}

/// A column of the open row group.
struct Buffered {
    kind: CellKind,
    defined: Vec<i16>,
    texts: Vec<ByteArray>,
    numbers: Vec<f64>,
    times: Vec<i64>,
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
            parquet_sink(out, &[columns, &[(ARRIVED, CellKind::Time)]].concat())
                .map_err(AppError::new)?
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
                        Cell::Time(time_ms) => push_time(row, time_ms),
                    }
                    row.push(b',');
                }
                row.pop();
                row.push(b'\n');
                Ok(out.write_all(row)?)
            }
            Sink::Parquet { file, columns, bytes } => {
                for (column, cell) in columns.iter_mut().zip(cells) {
                    *bytes += column.push(cell)?;
                }
                if *bytes >= GROUP_BYTES {
                    *bytes = 0;
                    write_group(file, columns).map_err(AppError::new)?;
                }
                Ok(())
            }
        }
    }

    pub(crate) fn finish(self) -> Result<(), AppError> {
        match self.sink {
            Sink::Waiting { .. } => Err(AppError::new("the app named no columns to export")),
            Sink::Csv(mut out, _) => Ok(out.flush()?),
            Sink::Parquet { mut file, mut columns, bytes } => {
                if bytes > 0 {
                    write_group(&mut file, &mut columns).map_err(AppError::new)?;
                }
                Ok(file.into_inner().map_err(AppError::new)?.flush()?)
            }
        }
    }
}

impl Buffered {
    /// Returns the memory that the cell takes.
    fn push(&mut self, cell: Cell) -> Result<usize, AppError> {
        self.defined.push(i16::from(cell != Cell::Missing));
        match (self.kind, cell) {
            (_, Cell::Missing) => {}
            (CellKind::Text, Cell::Text(text)) => {
                self.texts.push(text.into());
                return Ok(2 * size_of::<ByteArray>() + text.len());
            }
            (CellKind::Number, Cell::Number(number)) => self.numbers.push(number),
            (CellKind::Time, Cell::Time(time_ms)) => self.times.push(time_ms),
            (kind, _) => return Err(AppError::new(format_args!("{cell:?} is no {kind:?}"))),
        }
        Ok(size_of::<f64>())
    }
}

fn parquet_sink(out: Out, columns: &[(&str, CellKind)]) -> ParquetResult<Sink> {
    let field = |&(name, kind): &(&str, CellKind)| {
        let (physical, logical) = match kind {
            CellKind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            CellKind::Number => (Physical::DOUBLE, None),
            CellKind::Time => {
                (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS)))
            }
        };
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = columns.iter().map(field).collect::<ParquetResult<_>>()?;
    let schema = Type::group_type_builder("events").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let buffered = |&(_, kind): &(&str, CellKind)| {
        let (defined, texts, numbers, times) = Default::default();
        Buffered { kind, defined, texts, numbers, times }
    };
    Ok(Sink::Parquet {
        file: Box::new(SerializedFileWriter::new(out, schema.into(), properties.into())?),
        columns: columns.iter().map(buffered).collect(),
        bytes: 0,
    })
}

fn write_group(file: &mut SerializedFileWriter<Out>, all: &mut [Buffered]) -> ParquetResult<()> {
    use std::mem::take;
    let mut group = file.next_row_group()?;
    for Buffered { kind, defined, texts, numbers, times } in all {
        let mut column = group.next_column()?.expect("the schema has this column");
        let defined = take(defined);
        let defined = Some(&defined[..]);
        match kind {
            CellKind::Text => {
                column.typed::<ByteArrayType>().write_batch(&take(texts), defined, None)
            }
            CellKind::Number => {
                column.typed::<DoubleType>().write_batch(&take(numbers), defined, None)
            }
            CellKind::Time => column.typed::<Int64Type>().write_batch(&take(times), defined, None),
        }?;
        column.close()?;
    }
    group.close().map(drop)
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
