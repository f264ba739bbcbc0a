//! Writes typed rows as Parquet.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::AppError;

/// About the memory of a row group while it is written.
const GROUP_BYTES: usize = 64 << 20;

pub(super) type Out = Box<dyn Write + Send>;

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
    /// Holds [`Cell::Integer`].
    Integer,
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
    /// A whole number.
    Integer(i64),
}

pub(crate) struct TableWriter {
    file: Box<SerializedFileWriter<Out>>,
    columns: Vec<Buffered>,
    /// Of the open row group.
    bytes: usize,
}

impl TableWriter {
    pub fn new(out: Out, columns: &[(&str, CellKind)]) -> Result<Self, AppError> {
        open(out, columns).map_err(AppError::new)
    }

    pub fn row<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> Result<(), AppError> {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            self.bytes += column.push(cell)?;
        }
        if self.bytes >= GROUP_BYTES {
            self.bytes = 0;
            write_group(&mut self.file, &mut self.columns).map_err(AppError::new)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), AppError> {
        if self.bytes > 0 {
            write_group(&mut self.file, &mut self.columns).map_err(AppError::new)?;
        }
        Ok(self.file.into_inner().map_err(AppError::new)?.flush()?)
    }
}

/// A column of the open row group.
struct Buffered {
    kind: CellKind,
    defined: Vec<i16>,
    texts: Vec<ByteArray>,
    numbers: Vec<f64>,
    wholes: Vec<i64>,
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
            (CellKind::Time, Cell::Time(whole)) | (CellKind::Integer, Cell::Integer(whole)) => {
                self.wholes.push(whole)
            }
            (kind, _) => return Err(AppError::new(format_args!("{cell:?} is no {kind:?}"))),
        }
        Ok(size_of::<f64>())
    }
}

fn open(out: Out, columns: &[(&str, CellKind)]) -> ParquetResult<TableWriter> {
    let field = |&(name, kind): &(&str, CellKind)| {
        let (physical, logical) = match kind {
            CellKind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            CellKind::Number => (Physical::DOUBLE, None),
            CellKind::Integer => (Physical::INT64, None),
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
        let (defined, texts, numbers, wholes) = Default::default();
        Buffered { kind, defined, texts, numbers, wholes }
    };
    Ok(TableWriter {
        file: Box::new(SerializedFileWriter::new(out, schema.into(), properties.into())?),
        columns: columns.iter().map(buffered).collect(),
        bytes: 0,
    })
}

fn write_group(file: &mut SerializedFileWriter<Out>, all: &mut [Buffered]) -> ParquetResult<()> {
    use std::mem::take;
    let mut group = file.next_row_group()?;
    for Buffered { kind, defined, texts, numbers, wholes } in all {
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
            CellKind::Time | CellKind::Integer => {
                column.typed::<Int64Type>().write_batch(&take(wholes), defined, None)
            }
        }?;
        column.close()?;
    }
    group.close().map(drop)
}
