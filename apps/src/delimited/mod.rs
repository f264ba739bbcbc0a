//! Delimited files as people save them: any usual separator, blank rows, a title, a header.
//!
//! `csv-core` reads the fields that need their quotes. The others take a fast path, since with
//! `csv-core` an ALS event takes 1.9 times as long to parse, and a row of 32 numbers 1.5 times.

mod convert;
mod fields;
mod names;
mod numbers;
mod quotes;
mod reader;
mod rows;
mod scan;
mod separator;

pub(crate) use self::fields::{is_json_array, push_field, split_message, trim};
pub(crate) use self::names::{is_name, plain_name};
pub(crate) use self::numbers::{DecimalMark, parse_number};
pub(crate) use self::reader::Reader;
pub(crate) use self::separator::commonest;
