//! Reads back the CSV of `gemsbok export`, without its apostrophes and its last column.

use std::io::Read;

use super::cells::push_text;
use super::export::{ARRIVED, MESSAGE, needs_apostrophe};
use super::lines::Format;
use super::rows::{self, CHUNK_BYTES, ROW_END};
use crate::{InputError, MAX_LINE_BYTES};

/// Whether a file that begins with `start` is an export.
pub(super) fn is_export(start: &[u8]) -> bool {
    memchr::memmem::find(start, ARRIVED.as_bytes()).is_some() && {
        let mut reader = csv::Reader::from_reader(start);
        let header = reader.byte_headers();
        header.is_ok_and(|it| it.len() > 1 && it.iter().next_back() == Some(ARRIVED.as_bytes()))
    }
}

pub(super) fn rows(source: impl Read) -> Result<(impl Read, Format), InputError> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(source.take(0));
    let mut next = move |row: &mut csv::StringRecord| {
        // A quote that is never closed must not take the whole file into memory.
        reader.get_mut().set_limit(4 * MAX_LINE_BYTES as u64);
        let outcome = reader.read_record(row).map_err(InputError::new);
        match reader.get_ref().limit() {
            0 => Err(InputError::new(format_args!(
                "a row is longer than the limit of {MAX_LINE_BYTES} bytes; check its quotes"
            ))),
            _ => outcome,
        }
    };
    let (mut row, mut header) = (csv::StringRecord::new(), Vec::new());
    next(&mut row)?;
    let format = if row == [MESSAGE, ARRIVED][..] { Format::Text } else { Format::Export };
    if format == Format::Export {
        push_row(&mut header, &row, format)?;
    }
    let mut chunk = move || {
        let mut rows = std::mem::take(&mut header);
        while rows.len() < CHUNK_BYTES && next(&mut row)? {
            push_row(&mut rows, &row, format)?;
        }
        Ok(Some(rows).filter(|it| !it.is_empty()))
    };
    Ok((rows::joined(std::iter::from_fn(move || chunk().transpose())), format))
}

fn push_row(rows: &mut Vec<u8>, row: &csv::StringRecord, format: Format) -> Result<(), InputError> {
    for (at, cell) in row.iter().take(row.len().saturating_sub(1)).enumerate() {
        let text = cell.strip_prefix('\'').filter(|it| needs_apostrophe(it)).unwrap_or(cell);
        rows.extend((at > 0).then_some(b','));
        match format {
            Format::Text => rows.extend_from_slice(text.as_bytes()),
            _ => push_text(rows, text.as_bytes(), true)?,
        }
    }
    rows.push(ROW_END);
    Ok(())
}
