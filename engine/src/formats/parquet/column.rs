//! One column of a Parquet file as text, by its type.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::formats::cells::{ShortNumber, push_integer, push_single, push_text, push_time};
use crate::formats::lines::Format;
use crate::{InputError, MAX_LINE_BYTES};

const DAY_MS: i64 = 86_400_000;

/// What a stored integer or string of bytes stands for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Itself,
    Text,
    Unsigned,
    Decimal { scale: usize },
    Date,
    Time { per_ms: i64 },
    Uuid,
    HalfFloat,
}

enum Values {
    Flags(Vec<bool>),
    Integers(Vec<i32>),
    Longs(Vec<i64>),
    Times(Vec<Int96>),
    Singles(Vec<f32>),
    /// Their texts are made a column at a time, where no number waits for the length of the one before.
    Doubles(Vec<f64>, Vec<ShortNumber>),
    Bytes(Vec<ByteArray>),
    FixedBytes(Vec<FixedLenByteArray>),
}

pub(super) struct Column {
    reader: ColumnReader,
    description: ColumnDescPtr,
    format: Format,
}

/// Some rows of a column, decoded.
pub(super) struct Batch {
    pub rows: usize,
    values: Values,
    meaning: Meaning,
    format: Format,
    /// Parquet's levels: how much of each entry's path is there, and 0 where a row begins.
    defined: Vec<i16>,
    repeated: Vec<i16>,
    fully_defined: i16,
    is_list: bool,
    next_entry: usize,
    next_value: usize,
}

/// A field of a struct is `outer.inner`. A list's path has two more steps, which mean nothing.
pub(super) fn name(column: &ColumnDescriptor) -> String {
    let is_filler = |step: &str| ["list", "element", "item", "array", "bag"].contains(&step);
    let steps = column.path().parts().iter().enumerate();
    let kept =
        steps.filter(|(at, step)| *at == 0 || column.max_rep_level() == 0 || !is_filler(step));
    Vec::from_iter(kept.map(|(_, step)| step.as_str())).join(".")
}

pub(super) fn is_numeric(column: &ColumnDescriptor) -> bool {
    use parquet::basic::Type::*;
    column.max_rep_level() == 0
        && [INT32, INT64, FLOAT, DOUBLE].contains(&column.physical_type())
        && [Meaning::Itself, Meaning::Unsigned].contains(&meaning(column))
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType::*;
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) => Meaning::Time {
            per_ms: match time.unit {
                TimeUnit::MILLIS => 1,
                TimeUnit::MICROS => 1000,
                TimeUnit::NANOS => 1_000_000,
            },
        },
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (Some(LogicalType::Float16), _) => Meaning::HalfFloat,
        (_, TIMESTAMP_MILLIS) => Meaning::Time { per_ms: 1 },
        (_, TIMESTAMP_MICROS) => Meaning::Time { per_ms: 1000 },
        (_, DATE) => Meaning::Date,
        (_, DECIMAL) => Meaning::Decimal { scale: column.type_scale().clamp(0, 76) as usize },
        (_, UINT_8 | UINT_16 | UINT_32 | UINT_64) => Meaning::Unsigned,
        (_, UTF8 | ENUM | JSON) => Meaning::Text,
        _ => Meaning::Itself,
    }
}

impl Column {
    pub fn new(description: ColumnDescPtr, pages: Box<dyn PageReader>, format: Format) -> Self {
        Self { reader: get_column_reader(description.clone(), pages), description, format }
    }

    /// Decodes up to so many more rows.
    pub fn load(&mut self, mut rows: usize) -> ParquetResult<Batch> {
        use ColumnReader::*;
        let (mut defined, mut repeated) = (Vec::new(), Vec::new());
        let wanted = (&mut rows, &mut defined, &mut repeated);
        let values = match &mut self.reader {
            BoolColumnReader(it) => Values::Flags(read(it, wanted)?),
            Int32ColumnReader(it) => Values::Integers(read(it, wanted)?),
            Int64ColumnReader(it) => Values::Longs(read(it, wanted)?),
            Int96ColumnReader(it) => Values::Times(read(it, wanted)?),
            FloatColumnReader(it) => Values::Singles(read(it, wanted)?),
            DoubleColumnReader(it) => Values::Doubles(read(it, wanted)?, Vec::new()),
            ByteArrayColumnReader(it) => Values::Bytes(read(it, wanted)?),
            FixedLenByteArrayColumnReader(it) => Values::FixedBytes(read(it, wanted)?),
        };
        Ok(Batch {
            rows,
            values,
            meaning: meaning(&self.description),
            format: self.format,
            defined,
            repeated,
            fully_defined: self.description.max_def_level(),
            is_list: self.description.max_rep_level() > 0,
            next_entry: 0,
            next_value: 0,
        })
    }
}

/// Reads up to `rows` with their levels, and sets that to how many there were.
fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    (rows, defined, repeated): (&mut usize, &mut Vec<i16>, &mut Vec<i16>),
) -> ParquetResult<Vec<T::T>> {
    let mut values = Vec::with_capacity(*rows);
    *rows = reader.read_records(*rows, Some(defined), Some(repeated), &mut values)?.0;
    Ok(values)
}

impl Batch {
    /// To be called before the first cell.
    pub fn prepare(&mut self) {
        if let Values::Doubles(numbers, texts) = &mut self.values {
            texts.extend(numbers.iter().map(|&number| ShortNumber::of(number)));
        }
    }

    /// Appends the next row's cell. A null is empty.
    #[inline(always)]
    pub fn push_next(&mut self, row: &mut Vec<u8>) -> Result<(), InputError> {
        if self.is_list {
            return self.push_list(row);
        }
        if self.takes_value() { self.push_value(row, self.format) } else { Ok(()) }
    }

    /// Passes an entry, and says whether it has a value.
    #[inline(always)]
    fn takes_value(&mut self) -> bool {
        self.next_entry += 1;
        self.defined.get(self.next_entry - 1).is_none_or(|&level| level == self.fully_defined)
    }

    /// A list is a JSON array of texts.
    #[cold]
    fn push_list(&mut self, row: &mut Vec<u8>) -> Result<(), InputError> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        loop {
            if self.takes_value() {
                let mut item = Vec::new();
                self.push_value(&mut item, Format::Text)?;
                bytes += item.len() + 1;
                items.push(String::from_utf8_lossy(&item).into_owned());
            }
            if bytes > MAX_LINE_BYTES {
                return Err(InputError::new(format_args!(
                    "a list is longer than the limit of {MAX_LINE_BYTES} bytes; leave its column out"
                )));
            }
            if self.repeated.get(self.next_entry).is_none_or(|&level| level == 0) {
                break;
            }
        }
        let text =
            if items.is_empty() { String::new() } else { serde_json::json!(items).to_string() };
        push_text(row, text.as_bytes(), false)
    }

    #[inline(always)]
    fn push_value(&mut self, row: &mut Vec<u8>, format: Format) -> Result<(), InputError> {
        let (at, meaning) = (self.next_value, self.meaning);
        self.next_value += 1;
        match &self.values {
            Values::Doubles(it, texts) => texts[at].push_or(row, it[at]),
            Values::Singles(it) => push_single(row, it[at]),
            Values::Integers(it) if meaning == Meaning::Unsigned => {
                push_integer(row, it[at].cast_unsigned())
            }
            Values::Integers(it) => push_long(row, it[at].into(), meaning),
            Values::Longs(it) => push_long(row, it[at], meaning),
            Values::Flags(it) => _ = write!(row, "{}", it[at]),
            Values::Times(it) => push_time(row, it[at].to_millis()),
            Values::Bytes(it) => push_bytes(row, it[at].data(), meaning, format)?,
            Values::FixedBytes(it) => push_bytes(row, it[at].data(), meaning, format)?,
        }
        Ok(())
    }
}

#[inline]
fn push_long(row: &mut Vec<u8>, long: i64, meaning: Meaning) {
    match meaning {
        Meaning::Time { per_ms } => push_time(row, long.div_euclid(per_ms)),
        Meaning::Unsigned => push_integer(row, long.cast_unsigned()),
        Meaning::Decimal { scale } => push_decimal(row, long.into(), scale),
        Meaning::Date
            if let Ok(time) = Timestamp::from_millisecond(long.saturating_mul(DAY_MS)) =>
        {
            _ = write!(row, "{}", Offset::UTC.to_datetime(time).date())
        }
        _ => push_integer(row, long),
    }
}

fn push_decimal(row: &mut Vec<u8>, unscaled: i128, scale: usize) {
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, fraction) = (if unscaled < 0 { "-" } else { "" }, fraction.trim_end_matches('0'));
    _ = write!(row, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." });
}

/// In [`Format::Text`], text needs no quotes.
#[inline]
fn push_bytes(
    row: &mut Vec<u8>,
    bytes: &[u8],
    meaning: Meaning,
    format: Format,
) -> Result<(), InputError> {
    let is_text = || !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
    match (meaning, bytes) {
        (Meaning::Text, _) if format == Format::Text => row.extend_from_slice(bytes),
        (Meaning::Text, _) => push_text(row, bytes, format == Format::Export)?,
        (Meaning::Itself, _) if is_text() => return push_bytes(row, bytes, Meaning::Text, format),
        (Meaning::Decimal { scale }, [first, rest @ ..]) => {
            let next = |sum: i128, byte: &u8| sum.checked_mul(256)?.checked_add((*byte).into());
            let unscaled = rest.iter().try_fold(first.cast_signed().into(), next);
            let cause = "a decimal has more than the limit of 38 digits; store it as a double";
            push_decimal(row, unscaled.ok_or_else(|| InputError::new(cause))?, scale);
        }
        (Meaning::HalfFloat, &[low, high]) => push_single(row, from_half(low, high)),
        _ => {
            for (at, byte) in bytes.iter().take(MAX_LINE_BYTES).enumerate() {
                let has_dash = meaning == Meaning::Uuid && [4, 6, 8, 10].contains(&at);
                _ = write!(row, "{}{byte:02x}", if has_dash { "-" } else { "" });
            }
        }
    }
    Ok(())
}

/// IEEE 754's binary16: a sign, 5 bits of exponent and 10 of fraction.
fn from_half(low: u8, high: u8) -> f32 {
    let fraction = f32::from(u16::from_le_bytes([low, high]) & 0x3ff) / 1024.0;
    let size = match i32::from(high >> 2 & 0x1f) {
        0 => fraction * 2_f32.powi(-14),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => (1.0 + fraction) * 2_f32.powi(exponent - 15),
    };
    if high < 0x80 { size } else { -size }
}
