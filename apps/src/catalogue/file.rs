//! Reads a catalogue: JSON lines, or delimited rows of id, title and tags.

use std::borrow::Cow;

use engine::{BadRecord, InputError, Lines, Note, NoteSpool};
use serde_json::Value;

use super::items::Patch;
use crate::delimited::{Reader, parse_number, plain_name};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Id,
    Title,
    Tags,
    Hidden,
    Other,
}

pub(crate) fn read(lines: &mut Lines, spool: &mut NoteSpool) -> Result<(), InputError> {
    let mut store = |line, text: &str, item: Result<(String, Patch), BadRecord>| match item {
        Ok((id, _)) if id.is_empty() => spool.refuse(line, text, "the id is empty"),
        Ok((id, patch)) => spool.patch(&id, patch.into_note()),
        Err(cause) => spool.refuse(line, text, cause),
    };
    let mut reader = Reader::open(lines, 32, None)?;
    if reader.first_line().starts_with(['{', '[']) {
        return reader.for_each_line(|line, text| store(line, text, from_json(text)));
    }
    let header = reader.take_header(is_header);
    let columns =
        header.map_or(vec![Column::Id, Column::Title, Column::Tags], |header| columns(&header));
    reader.for_each(|line, text, fields| {
        store(line, text, fields.and_then(|fields| from_fields(&columns, &fields)))
    })
}

fn from_json(line: &str) -> Result<(String, Patch), BadRecord> {
    let mut fields: Note = serde_json::from_str(line).map_err(|error| {
        BadRecord::new(format_args!("each line must be one JSON object: {error}"))
    })?;
    let id = match fields.remove("id") {
        Some(Value::String(id)) => id,
        Some(Value::Number(id)) => id.to_string(),
        _ => return Err(BadRecord::new("it needs an \"id\"")),
    };
    // An export from a shop has other fields too, as a table has other columns.
    fields.retain(|name, _| ["title", "tags", "hidden"].contains(&name.as_str()));
    Ok((id, serde_json::from_value(fields.into()).map_err(BadRecord::new)?))
}

fn column(name: &str) -> Column {
    let name = plain_name(name);
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match name.as_str() {
        "hidden" => Column::Hidden,
        "item" | "sku" | "product" | "movie" => Column::Id,
        _ if ends_in(&["id"]) => Column::Id,
        _ if ends_in(&["title", "name"]) => Column::Title,
        _ if ends_in(&[
            "tags",
            "tag",
            "genres",
            "genre",
            "category",
            "categories",
            "department",
            "brand",
        ]) =>
        {
            Column::Tags
        }
        _ => Column::Other,
    }
}

fn is_header(row: &[String], below: &[Vec<String>]) -> bool {
    let named = row.iter().filter(|name| name.len() <= 24 && column(name) != Column::Other).count();
    // A data row such as `squid,Long Name` also ends in "id" and "name". So a header needs more: a
    // usual column name, the word "id", or digits in all the ids below and none in its own.
    let has_digit = |text: &String| text.contains(|c: char| c.is_ascii_digit());
    let is_unlike_ids = !below.is_empty()
        && !row.first().is_some_and(has_digit)
        && below.iter().all(|other| other.first().is_some_and(has_digit));
    let says_id =
        |name: &String| ["Id", "ID", " id", "_id", "-id"].iter().any(|it| name.ends_with(it));
    let is_usual = |name: &String| {
        let name = plain_name(name);
        let stems = ["item", "product", "movie", "sku"];
        let rest = stems.iter().find_map(|stem| name.strip_prefix(stem)).unwrap_or(&name);
        !name.is_empty() && ["", "id", "title", "name", "tags"].contains(&rest)
    };
    named >= 2
        && (is_unlike_ids || row.iter().any(|name| is_usual(name) || says_id(name)))
        && row.iter().all(|name| parse_number(name).is_none())
}

/// The first column that is named like an id is the item's, or else the first of all.
fn columns(header: &[String]) -> Vec<Column> {
    let mut columns: Vec<_> = header.iter().map(|name| column(name)).collect();
    if !columns.contains(&Column::Id) {
        columns[0] = Column::Id;
    }
    columns
}

fn from_fields(columns: &[Column], fields: &[Cow<str>]) -> Result<(String, Patch), BadRecord> {
    if fields.len() < 2 || fields.iter().skip(columns.len()).any(|extra| !extra.is_empty()) {
        return Err(BadRecord::new(format_args!(
            "it has {} fields, not 2 to {}; quote a title that holds a comma",
            fields.len(),
            columns.len()
        )));
    }
    let (mut id, mut patch) = (None, Patch::default());
    for (column, field) in columns.iter().zip(fields) {
        match column {
            Column::Id => _ = id.get_or_insert_with(|| field.to_string()),
            Column::Title => {
                _ = patch.title.get_or_insert_with(|| {
                    Some(field.to_string()).filter(|title| !title.is_empty())
                })
            }
            Column::Tags => patch
                .tags
                .get_or_insert_default()
                .extend(field.split('|').map(|tag| tag.trim().to_owned())),
            Column::Hidden => {
                patch.hidden = Some(match field.to_lowercase().as_str() {
                    "true" | "yes" | "1" => true,
                    "false" | "no" | "0" | "" => false,
                    other => {
                        return Err(BadRecord::new(format_args!(
                            "hidden must be true or false, not {other:?}"
                        )));
                    }
                });
            }
            Column::Other => {}
        }
    }
    Ok((id.unwrap_or_default(), patch))
}
