//! Text that users read: numbers, tables and parts of URLs.

use comfy_table::{CellAlignment, Table, presets};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Writes an `f32` or `f64` as Java does, which Oryx's clients expect: always with a fraction,
/// and with an exponent below 1e-3 and from 1e7 on.
///
/// ```
/// assert_eq!([2.0, 1e-4, 1.5e7].map(engine::java_number), ["2.0", "1.0E-4", "1.5E7"]);
/// ```
pub fn java_number<F: Copy + Into<f64> + std::fmt::Debug + std::fmt::UpperExp>(
    number: F,
) -> String {
    let value: f64 = number.into();
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// Percent-encodes text so that it is one segment of a path, whatever it holds.
pub fn path_segment(text: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',');
    utf8_percent_encode(text, KEPT).to_string()
}

/// The text with its control characters escaped.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Lays rows out under a header, with columns of numbers to the right. Control characters are
/// escaped, so that users' text cannot steer a terminal.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|name| printable(name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if rows
            .iter()
            .filter_map(|row| row.get(at))
            .all(|cell| cell.is_empty() || cell.parse::<f64>().is_ok())
        {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}
