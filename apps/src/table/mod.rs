//! Reads rows of numbers and categories, as k-means and trees do.
//!
//! Files may have any usual separator, a title, a header in any order of columns, and missing
//! values. The columns come from `oryx.input-schema`, or are inferred from the first file. An app
//! adds [`DEFAULTS`] to its `AppInfo::defaults`, takes [`Row`] as its `Record`, and passes four
//! methods of [`engine::App`] on:
//!
//! ```
//! use apps::table::{self, Kind, Row, Schema, Task};
//! use engine::{AppError, BadRecord, Config, ConfigError, FirstInput, Inferred};
//! use engine::{InputError, Lines, Spool};
//!
//! struct Means(Schema);
//!
//! impl Means {
//!     fn infer(config: &Config, input: FirstInput) -> Result<Inferred, AppError> {
//!         table::infer(config, input, Task::Clustering)
//!     }
//!
//!     fn configure(config: &Config) -> Result<Self, ConfigError> {
//!         Schema::read(config, Task::Clustering).map(Self)
//!     }
//!
//!     fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
//!         self.0.read_file(lines, spool)
//!     }
//!
//!     fn parse<'a>(&self, message: &'a str) -> Result<Row<'a>, BadRecord> {
//!         self.0.parse_record(message)
//!     }
//! }
//!
//! /// The numbers that a row has, by the names of their columns.
//! fn present<'a>(schema: &'a Schema, row: &Row) -> Vec<(&'a str, f64)> {
//!     let values = schema.columns().zip(&row.numbers);
//!     let numeric = values.filter(|((_, kind), value)| *kind == Kind::Numeric && !value.is_nan());
//!     numeric.map(|((name, _), value)| (name, *value)).collect()
//! }
//! ```

mod answers;
mod coded;
mod dates;
pub(crate) mod drift;
mod export;
mod file;
mod guess;
mod header;
mod infer;
mod layout;
mod pmml_columns;
mod read;
mod revise;
mod row;
mod schema;
mod settings;
mod spellings;
mod totals;

pub(crate) use self::answers::{answer_each, collect_each, distinct_names, write_each};
pub(crate) use self::coded::CodedRows;
pub use self::infer::infer;
pub(crate) use self::pmml_columns::Fields;
pub(crate) use self::read::write_routes;
pub use self::revise::revise;
pub use self::row::Row;
pub use self::schema::{DEFAULTS, Kind, Schema, Task};
pub(crate) use self::spellings::ByCategory;

/// The console's form for one row, for an app's `AppInfo::console_modules`.
pub(crate) const CONSOLE_MODULE: (&str, &str) = ("row.js", include_str!("console/row.js"));
