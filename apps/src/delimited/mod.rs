//! Rows of text as people save them: any usual separator or JSON, blank rows, a title, a header,
//! and their own ways to write numbers and dates.
//!
//! `csv-core` reads the fields that need their quotes. The others take a fast path, since with
//! `csv-core` an ALS event takes 1.9 times as long to parse, and a row of 32 numbers 1.5 times.

mod convert;
mod dates;
mod fields;
mod json;
mod mapping;
mod names;
mod notation;
mod numbers;
mod preview;
mod quotes;
mod reader;
mod rows;
mod scan;
mod separator;
mod splitter;

pub(crate) use self::convert::{RawRow, Tally};
pub(crate) use self::dates::{DateOrder, compact_date, is_date, parse_date};
pub(crate) use self::fields::{push_field, split_message, trim};
pub(crate) use self::json::ABSENT;
pub(crate) use self::mapping::{Mapping, suggestion};
pub(crate) use self::names::{
    is_among, is_name, is_numbered, is_total_label, name_list, plain_name, words,
};
pub(crate) use self::numbers::{
    DecimalMark, has_digit, is_digits, is_number, parse_number, unit_of,
};
pub(crate) use self::preview::{kind_of, preview};
pub(crate) use self::reader::{Reader, column};
pub(crate) use self::scan::{each_plain_field, leading_decimals, short_decimal};
