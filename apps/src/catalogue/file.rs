//! Reads a catalogue, in which several rows may be the variants of one item.

use std::borrow::Cow;

use engine::{BadRecord, InputError, Lines, NoteSpool};
use serde_json::Value;

use super::columns::{Columns, Role, Settings, parse_flag};
use super::items::Patch;
use crate::delimited::{ABSENT, Reader, kind_of, preview};
use crate::ids::Interner;

const SAMPLE_ROWS: usize = 200;

pub(crate) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut NoteSpool,
) -> Result<(), InputError> {
    let mut reader = Reader::open(lines, SAMPLE_ROWS, None)?;
    let columns = Columns::find(&mut reader, settings)?;
    let (width, is_json) =
        (columns.header.as_ref().map_or(reader.width(), Vec::len), reader.separator().is_none());
    let rows = reader.take_sample();
    let show = |at: usize| {
        let role = columns.roles.get(at).copied().flatten();
        let kind = if role == Some(Role::Id) { "id" } else { kind_of(&rows, at) };
        let tags = |cell: &str| {
            (role == Some(Role::Tags)).then(|| tags(cell, columns.has_commas[at]).join(" + "))
        };
        preview(
            (columns.header.as_deref(), &rows),
            at,
            (role.map_or("ignored", Role::name), kind),
            tags,
        )
    };
    reader.lines.preview(|| (0..width).map(show).collect())?;

    let (mut ids, mut items, mut joined) = (Interner::default(), Vec::<Patch>::new(), 0_u64);
    let shown = columns.roles.contains(&Some(Role::Hidden)).then_some(false);
    reader.for_each(|line, text, fields| {
        match fields.and_then(|it| item(&columns, &it, is_json)) {
            Err(cause) => spool.refuse(line, text, cause),
            // Each object is a change of its own, and a later one may take a tag away.
            Ok((id, patch)) if is_json => spool.patch(&id, patch.into_note()),
            Ok((id, patch)) => {
                match items.get_mut(ids.intern(&id) as usize) {
                    Some(earlier) => {
                        earlier.join(patch);
                        joined += 1;
                    }
                    // A blank shows an item, unless another of its rows hides it.
                    None => items.push(Patch { hidden: patch.hidden.or(shown), ..patch }),
                }
                Ok(())
            }
        }
    })?;
    if joined > 0 {
        lines.warn(format_args!(
            "{joined} of the rows repeat an id; such an item has the tags of all its rows, and their last title"
        ));
    }
    let ids = ids.into_names();
    ids.iter().zip(items).try_for_each(|(id, patch)| spool.patch(id, patch.into_note()))
}

fn item(
    columns: &Columns,
    fields: &[Cow<str>],
    is_json: bool,
) -> Result<(String, Patch), BadRecord> {
    let Columns { roles, has_commas, header } = columns;
    if !is_json && fields.len() < 2
        || fields.iter().skip(roles.len()).any(|extra| !extra.is_empty())
    {
        return Err(BadRecord::new(format_args!(
            "it has {} fields, not 2 to {}; quote a title that holds a comma",
            fields.len(),
            roles.len()
        )));
    }
    if header.as_ref().is_some_and(|header| header == fields) {
        return Err(BadRecord::new("it repeats the header; give each file on its own"));
    }
    let (mut id, mut patch) = (String::new(), Patch::default());
    for ((role, field), &has_commas) in roles.iter().zip(fields).zip(has_commas) {
        match role.filter(|_| field != ABSENT) {
            None => {}
            Some(Role::Id) => id = field.to_string(),
            Some(Role::Title) => {
                patch.title = Some(Some(field.to_string()).filter(|it| !it.is_empty()))
            }
            Some(Role::Tags) => patch.tags.get_or_insert_default().extend(tags(field, has_commas)),
            Some(Role::Hidden) if field.is_empty() && is_json => patch.hidden = Some(false),
            Some(Role::Hidden | Role::Visible) if field.is_empty() => {}
            Some(role @ (Role::Hidden | Role::Visible)) => {
                let flag = parse_flag(field).ok_or_else(|| {
                    BadRecord::new(format_args!(
                        "{} must be true or false, not {field:?}",
                        role.name()
                    ))
                })?;
                patch.hidden = Some(flag == (role == Role::Hidden));
            }
        }
    }
    if id.is_empty() { Err(BadRecord::new("the id is empty")) } else { Ok((id, patch)) }
}

/// A cell's tags: a JSON array, or parted by bars, or a list as Python prints it.
fn tags(cell: &str, has_commas: bool) -> Vec<String> {
    if let Ok(all) = serde_json::from_str::<Vec<Value>>(cell) {
        let text = |tag: &Value| tag.as_str().map_or_else(|| tag.to_string(), String::from);
        return all.iter().filter(|tag| !tag.is_null()).map(text).collect();
    }
    if let Some(listed) = cell.strip_prefix("['").and_then(|it| it.strip_suffix("']")) {
        return listed.split("', '").map(String::from).collect();
    }
    cell.split(|c| c == '|' || has_commas && [',', ';'].contains(&c))
        .map(|tag| tag.trim().to_owned())
        .collect()
}
