//! Parquet: one file, or the parts of a table.

mod column;
mod pages;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use self::column::{Batch, Column};
use super::budget::{Budget, too_large};
use super::cells::push_text;
use super::export::{ARRIVED, MESSAGE};
use super::lines::Format;
use super::rows::{self, ROW_END, Send, guarded};
use crate::InputError;

const MAX_FOOTER_BYTES: u32 = 64 << 20;
const MAX_COLUMNS: usize = 20_000;
/// So many cells are decoded at a time, which keeps them in the cache.
const BATCH_CELLS: usize = 1 << 15;

/// One file of a table.
pub(super) struct Part {
    pub file: Location,
    /// For messages; empty if it is the only one.
    pub name: String,
    /// More columns, each with its one value.
    pub partition: Vec<(String, String)>,
}

/// A folder may have more files than can be open at once.
pub(super) enum Location {
    Open(Arc<File>),
    Path(PathBuf),
}

/// A part whose footer is read.
struct Opened {
    file: Arc<File>,
    footer: ParquetMetaData,
    /// Those of the file's columns, and then of the partition's.
    names: Vec<String>,
    constants: Vec<String>,
}

/// What the cells of a column come from.
enum Cells<T> {
    Stored(T),
    Constant(String),
}

/// So many rows, and each column's cells in them.
type Batches = (usize, Vec<Cells<Batch>>);

/// The header and the rows under the first part's columns, and whether each of those is numeric.
pub(super) fn rows(
    parts: Vec<Part>,
    mut budget: Budget,
) -> Result<(impl Read, Format, Vec<bool>), InputError> {
    let (mut all, mut numeric) = (Vec::new(), Vec::new());
    for part in &parts {
        let mut survey = || {
            let opened = part.open()?;
            // A cell counts as one letter and its separator, so that most refusals need no decoding.
            let rows = opened.footer.row_groups().iter().map(|it| it.num_rows().cast_unsigned());
            budget.spend(
                rows.fold(0, u64::saturating_add).saturating_mul(2 * opened.names.len() as u64),
            )?;
            if all.is_empty() {
                (all, numeric) = (opened.names.clone(), vec![true; opened.names.len()]);
            }
            let columns = opened.footer.file_metadata().schema_descr().columns();
            for (at, is_numeric) in opened.order(&all)?.into_iter().zip(&mut numeric) {
                *is_numeric &= columns.get(at).is_some_and(|it| column::is_numeric(it));
            }
            Ok(())
        };
        guarded(&mut survey).map_err(|it| part.blame(it))?;
    }
    let (names, format) = match &all[..] {
        [only, last] if only == MESSAGE && last == ARRIVED => (vec![only.clone()], Format::Text),
        [names @ .., last] if last == ARRIVED => (names.to_vec(), Format::Export),
        _ => (all.clone(), Format::Parquet),
    };
    let mut header = Vec::new();
    for (at, name) in names.iter().enumerate().filter(|_| format != Format::Text) {
        push_text(&mut header, name.as_bytes(), false)?;
        header.push(if at + 1 < names.len() { b',' } else { ROW_END });
    }
    // Decoding takes about as long as writing the values as text, so each has a thread.
    let batches = rows::in_background(move |send| {
        parts.iter().try_for_each(|part| {
            let decoded = part.open().and_then(|opened| {
                opened.decode(&opened.order(&all)?[..names.len()], format, send)
            });
            decoded.map_err(|it| part.blame(it))
        })
    })?;
    let write = move |send: Send<Vec<u8>>| {
        let mut rows = header;
        for batch in batches {
            write_rows(batch?, &mut rows, send)?;
        }
        send(rows)
    };
    Ok((rows::joined(rows::in_background(write)?), format, numeric))
}

fn write_rows(
    (count, mut columns): Batches,
    rows: &mut Vec<u8>,
    send: Send<Vec<u8>>,
) -> Result<(), InputError> {
    for cells in &mut columns {
        if let Cells::Stored(batch) = cells {
            batch.prepare();
        }
    }
    for _ in 0..count {
        for cells in &mut columns {
            match cells {
                Cells::Stored(batch) => batch.push_next(rows)?,
                Cells::Constant(text) => push_text(rows, text.as_bytes(), false)?,
            }
            rows.push(b',');
        }
        rows.pop();
        rows.push(ROW_END);
        rows::send_if_full(rows, send)?;
    }
    Ok(())
}

impl Part {
    fn blame(&self, error: InputError) -> InputError {
        if self.name.is_empty() { error } else { error.in_file(&self.name) }
    }

    fn open(&self) -> Result<Opened, InputError> {
        let file = match &self.file {
            Location::Open(file) => file.clone(),
            Location::Path(path) => File::open(path).map_err(InputError::new)?.into(),
        };
        // A file ends with its footer's length and four fixed bytes.
        let (size, mut end) = (file.metadata().map_err(InputError::new)?.len(), [0; 8]);
        _ = file.read_exact_at(&mut end, size.saturating_sub(8));
        let [a, b, c, d, magic @ ..] = end;
        if magic != *b"PAR1" {
            return Err(InputError::new(
                "the Parquet file is cut off or encrypted; write it again",
            ));
        }
        if u32::from_le_bytes([a, b, c, d]) > MAX_FOOTER_BYTES {
            return Err(too_large(
                "its Parquet footer is past the limit of 64 MiB; write it with larger row groups",
            ));
        }
        let footer = ParquetMetaDataReader::new().parse_and_finish(&*file).map_err(broken)?;
        let columns = footer.file_metadata().schema_descr().columns();
        if !(1..=MAX_COLUMNS).contains(&columns.len()) {
            return Err(too_large(format_args!(
                "it has {} columns, not 1 to the limit of {MAX_COLUMNS}",
                columns.len()
            )));
        }
        let mut names = Vec::from_iter(columns.iter().map(|it| column::name(it)));
        let added = self.partition.iter().filter(|(key, _)| !names.contains(key));
        let (keys, constants): (Vec<_>, _) = added.cloned().unzip();
        names.extend(keys);
        Ok(Opened { file, footer, names, constants })
    }
}

impl Opened {
    /// Where each of `names` stands in this part.
    fn order(&self, names: &[String]) -> Result<Vec<usize>, InputError> {
        if self.names == names {
            return Ok((0..names.len()).collect());
        }
        let places = foldhash::HashMap::from_iter(self.names.iter().zip(0..));
        let order: Option<Vec<_>> = names.iter().map(|name| places.get(name).copied()).collect();
        order.filter(|_| places.len() == names.len()).ok_or_else(|| {
            let [own, first] = [&self.names, names].map(|all| &all[..all.len().min(40)]);
            InputError::new(format_args!(
                "it has the columns {own:?}, but the first part {first:?}; give them as separate files"
            ))
        })
    }

    fn decode(
        &self,
        order: &[usize],
        format: Format,
        send: Send<Batches>,
    ) -> Result<(), InputError> {
        let most = (BATCH_CELLS / order.len().max(1)).clamp(16, 8192);
        for group in self.footer.row_groups() {
            let (held, stored) = (pages::Held::default(), self.names.len() - self.constants.len());
            let open = |&at: &usize| match at.checked_sub(stored) {
                Some(constant) => Ok(Cells::Constant(self.constants[constant].clone())),
                None => {
                    let chunk = group.columns().get(at).ok_or_else(damaged)?;
                    let pages = pages::open(&self.file, chunk, &held).map_err(broken)?;
                    Ok(Cells::Stored(Column::new(chunk.column_descr_ptr(), pages, format)))
                }
            };
            let mut columns: Vec<_> = order.iter().map(open).collect::<Result<_, InputError>>()?;
            let mut left = group.num_rows().cast_unsigned() as usize;
            while left > 0 {
                let count = left.min(most);
                held.start_batch();
                let load = |cells: &mut Cells<Column>| match cells {
                    Cells::Constant(text) => Ok(Cells::Constant(text.clone())),
                    Cells::Stored(column) => match column.load(count).map_err(broken)? {
                        batch if batch.rows == count => Ok(Cells::Stored(batch)),
                        _ => Err(damaged()),
                    },
                };
                send((count, columns.iter_mut().map(load).collect::<Result<_, _>>()?))?;
                left -= count;
            }
        }
        Ok(())
    }
}

fn damaged() -> InputError {
    InputError::new("the Parquet file has fewer values than it says; write it again")
}

fn broken(error: ParquetError) -> InputError {
    match error {
        ParquetError::External(cause) if cause.is::<InputError>() => too_large(cause),
        other => InputError::new(format_args!(
            "the Parquet file cannot be read: {other}; write it again, with snappy, zstd, gzip or lz4"
        )),
    }
}
