//! What is shown of a file's columns before it is read.

use engine::ColumnPreview;

use super::dates::is_date;
use super::numbers::is_number;
use super::reader::column;

const SHOWN_VALUES: usize = 3;
const TYPED_VALUES: usize = 50;

/// What most of a column's first values are.
pub(crate) fn kind_of(rows: &[Vec<String>], at: usize) -> &'static str {
    let values = Vec::from_iter(column(rows, at).take(TYPED_VALUES));
    let are_most =
        |test: fn(&str) -> bool| 2 * values.iter().filter(|it| test(it)).count() > values.len();
    match () {
        _ if values.is_empty() => "empty",
        _ if are_most(is_number) => "number",
        _ if are_most(is_date) => "date",
        _ => "text",
    }
}

/// `understand` gives a value as it will be read.
pub(crate) fn preview(
    (header, rows): (Option<&[String]>, &[Vec<String>]),
    at: usize,
    (role, kind): (&'static str, &'static str),
    understand: impl Fn(&str) -> Option<String>,
) -> ColumnPreview {
    let mut values = Vec::new();
    for value in column(rows, at).take(TYPED_VALUES) {
        let value = understand(value).unwrap_or_else(|| value.into());
        if values.len() < SHOWN_VALUES && !values.contains(&value) {
            values.push(value);
        }
    }
    let name = header.and_then(|names| names.get(at)).filter(|name| !name.is_empty());
    ColumnPreview { column: name.cloned().unwrap_or_else(|| at.to_string()), role, kind, values }
}
