//! Excel's `.xlsx`, by `calamine`.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use parking_lot::Mutex;

use super::archive::Archive;
use super::budget::too_large;
use super::cells::{push_integer, push_number, push_text};
use super::rows::{self, ROW_END, guarded};
use crate::{InputError, MAX_LINE_BYTES};

const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Of each part that is held in memory, such as the cells' texts.
const MAX_HELD_BYTES: u64 = 128 << 20;
/// Excel's own limits.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;
/// The rows that tell which columns a sheet uses.
const SURVEYED_ROWS: u32 = 1000;

type Book = Xlsx<BufReader<File>>;

/// A sheet that has cells.
pub(super) struct Sheet {
    book: Arc<Mutex<Book>>,
    pub name: String,
    columns: RangeInclusive<u32>,
    first_row: Vec<u8>,
}

/// `calamine` takes a workbook of any size. The `zip` crate holds each part to the size that it states.
pub(super) fn check_sizes(archive: &Archive<impl Read + Seek>) -> Result<(), InputError> {
    let refuse = |limit| {
        too_large(format_args!("the workbook is past the limit of {limit}; save it as CSV"))
    };
    let mut total = 0_u64;
    for member in &archive.members {
        let name = member.name.to_ascii_lowercase();
        let held = ["sharedstrings.xml", "styles.xml", "workbook.xml", ".rels"];
        if member.size > MAX_HELD_BYTES && held.iter().any(|end| name.ends_with(end)) {
            return Err(refuse("128 MiB of text or styles"));
        }
        total = total.saturating_add(member.size);
    }
    if total > MAX_UNPACKED_BYTES {
        return Err(refuse("1 GiB unpacked"));
    }
    Ok(())
}

/// The sheet that is `chosen`, or else all visible ones, which must then begin alike.
pub(super) fn sheets(file: File, chosen: Option<&str>) -> Result<Vec<Sheet>, InputError> {
    let book = guarded(|| Xlsx::new(BufReader::new(file)).map_err(broken))?;
    let all = book.sheets_metadata().to_vec();
    let is_wanted = |sheet: &&calamine::Sheet| match chosen {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
    };
    let (book, mut sheets) = (Arc::new(Mutex::new(book)), Vec::new());
    for sheet in all.iter().filter(is_wanted) {
        sheets.extend(guarded(|| Sheet::survey(&book, &sheet.name))?);
    }
    let cause = match &sheets[..] {
        [] if chosen.is_some() => "that sheet is empty or absent",
        [] => "no visible sheet has a cell",
        [first, rest @ ..] if rest.iter().all(|it| it.first_row == first.first_row) => {
            return Ok(sheets);
        }
        _ => "its sheets begin with different rows",
    };
    let names = Vec::from_iter(all.iter().take(20).map(|sheet| &sheet.name));
    Err(InputError::new(format_args!(
        "{cause}; choose one of {names:?} as in FILE.xlsx/SHEET, or save it alone"
    )))
}

impl Sheet {
    fn survey(book: &Arc<Mutex<Book>>, name: &str) -> Result<Option<Self>, InputError> {
        let mut open = book.lock();
        let mut cells = open.worksheet_cells_reader(name).map_err(broken)?;
        let (mut found, mut first_row) = (None, Vec::new());
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(broken)? {
            let (row, column) = cell.pos;
            if cell.value == DataRef::Empty {
                if cell.formula.is_some() {
                    return Err(InputError::at(
                        u64::from(row) + 1,
                        "a formula has no saved result; open the workbook and save it again",
                    ));
                }
                continue;
            }
            let (top, left, right) = found.get_or_insert((row, column, column));
            if row.saturating_sub(*top) >= SURVEYED_ROWS {
                break;
            }
            (*left, *right) = (column.min(*left), column.max(*right));
            if row == *top && first_row.len() < MAX_LINE_BYTES {
                push_cell(&mut first_row, &cell.value)?;
                first_row.push(b',');
            }
        }
        let (book, name) = (book.clone(), name.to_owned());
        Ok(found.map(|(_, left, right)| Self { book, name, columns: left..=right, first_row }))
    }

    /// Empty rows too, so that a line's number is that of its row.
    pub fn rows(self) -> Result<impl Read, InputError> {
        rows::in_background(move |send| {
            let (mut book, (left, right)) = (self.book.lock(), self.columns.into_inner());
            let mut cells = book.worksheet_cells_reader(&self.name).map_err(broken)?;
            let (mut rows, mut at) = (Vec::new(), None::<(u32, u32)>);
            let pad = |rows: &mut Vec<u8>, byte, count| {
                rows.resize(rows.len() + count as usize, byte);
            };
            while let Some(cell) = cells.next_cell().map_err(broken)? {
                let (row, column) = cell.get_position();
                if *cell.get_value() == DataRef::Empty {
                    continue;
                }
                if Some((row, column)) <= at || row >= MAX_ROWS || column >= MAX_COLUMNS {
                    return Err(broken("its cells are out of order, or past Excel's limits"));
                }
                if column < left {
                    let cause = "a cell stands left of the table; remove it, or name its column";
                    return Err(InputError::at(u64::from(row) + 1, cause));
                }
                let (last_row, mut last_column) = at.unwrap_or((0, left));
                if row > last_row {
                    pad(&mut rows, b',', right.saturating_sub(last_column));
                    pad(&mut rows, ROW_END, row - last_row);
                    last_column = left;
                }
                pad(&mut rows, b',', column - last_column);
                push_cell(&mut rows, cell.get_value())?;
                at = Some((row, column));
                rows::send_if_full(&mut rows, send)?;
            }
            pad(&mut rows, b',', at.map_or(0, |(_, column)| right.saturating_sub(column)));
            send(rows)
        })
        .map(rows::joined)
    }
}

fn push_cell(row: &mut Vec<u8>, cell: &DataRef) -> Result<(), InputError> {
    match cell {
        DataRef::Empty => {}
        DataRef::Int(integer) => push_integer(row, *integer),
        DataRef::Float(number) => push_number(row, *number),
        DataRef::Bool(flag) => _ = write!(row, "{flag}"),
        DataRef::Error(error) => _ = write!(row, "{error}"),
        DataRef::SharedString(text) => push_text(row, text.as_bytes(), false)?,
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            push_text(row, text.as_bytes(), false)?
        }
        // A length of time, or a time of day, stays a number of days.
        DataRef::DateTime(time) if time.is_duration() || !(1.0..3e6).contains(&time.as_f64()) => {
            push_number(row, time.as_f64())
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            _ = write!(row, "{year:04}-{month:02}-{day:02}");
            if time.as_f64().fract() != 0.0 {
                _ = write!(row, "T{hour:02}:{minute:02}:{second:02}.{milli:03}");
            }
        }
    }
    Ok(())
}

fn broken(error: impl std::fmt::Display) -> InputError {
    InputError::new(format_args!("the workbook cannot be read: {error}; save it again, or as CSV"))
}
