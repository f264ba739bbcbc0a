//! Text that users read: numbers, tables and parts of URLs.

use comfy_table::{CellAlignment, Table, presets};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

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

/// Text as one word of a shell's command, for a message that says what to type.
///
/// ```
/// assert_eq!(["a=1,b=2", "it's $x"].map(engine::shell_word), ["a=1,b=2", r"'it'\''s $x'"]);
/// ```
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "=,._-/:".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", printable(text).replace('\'', r"'\''")),
    }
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

/// Rows as CSV, written as `gemsbok predict` writes them: numbers as in [`java_number`], and text so
/// that no spreadsheet runs it.
///
/// ```
/// assert_eq!(engine::csv_rows([["a, b".into(), "=1".into(), 0.5.into()]]), "\"a, b\",'=1,0.5\n");
/// ```
pub fn csv_rows(rows: impl IntoIterator<Item = impl IntoIterator<Item = Value>>) -> String {
    let mut out = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        out.write_record(row.into_iter().map(|value| cell(&value))).expect("memory takes any row");
    }
    String::from_utf8(out.into_inner().expect("memory takes any row")).expect("the cells are text")
}

pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        real if real.is_f64() => java_number(real.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
pub(crate) fn inert(text: &str) -> String {
    if is_formula(text) { format!("'{text}") } else { text.to_owned() }
}

pub(crate) fn is_formula(text: &str) -> bool {
    (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']))
        && !text.parse::<f64>().is_ok_and(f64::is_finite)
}
