//! Reads users' files, and writes exports.
//!
//! [`Unpacker`] tells a file's format by its first bytes. The reader for that format yields
//! [`Lines`], where a row of a table is one line of CSV. The app checks those, and a [`Spool`] holds
//! its messages until all are known to be good.

mod archive;
mod budget;
mod cells;
mod digest;
mod export;
mod export_reader;
mod folder;
mod json;
mod kind;
mod lines;
mod parquet;
mod preview;
mod rows;
mod spool;
mod table_writer;
mod unpack;
mod workbook;

pub(crate) use budget::Budget;
pub(crate) use digest::FileDigest;
pub use export::Export;
pub(crate) use folder::{Part, parts_of};
pub use lines::{Format, Line, Lines};
pub(crate) use lines::{decoded, unzipped};
pub use preview::ColumnPreview;
pub(crate) use preview::Previews;
pub use spool::{NoteSpool, Spool};
pub(crate) use table_writer::TableWriter;
pub use table_writer::{Cell, CellKind};
pub(crate) use unpack::Unpacker;
