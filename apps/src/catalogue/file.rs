//! Reads a catalogue, in which several rows may be the variants of one item.

use std::borrow::Cow;

use engine::{BadRecord, InputError, Lines, NoteSpool};
use serde_json::Value;

use super::columns::{Columns, Role, Settings, is_amount, parse_flag};
use super::patch::Patch;
use crate::delimited::{ABSENT, Reader, column, is_total_label, kind_of, parse_number, preview};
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
    let is_shown = |&at: &usize| {
        let is_by_name =
            columns.roles.get(at).copied().flatten().is_some_and(|it| Role::BY_NAME.contains(&it));
        !is_by_name || column(&rows, at).next().is_some()
    };
    reader.lines.preview(|| (0..width).filter(is_shown).map(show).collect())?;

    let (mut ids, mut items, mut joined) = (Interner::default(), Vec::<Patch>::new(), 0_u64);
    let shown = columns.roles.contains(&Some(Role::Hidden)).then_some(false);
    let mut non_numbers = NonNumbers::default();
    reader.for_each(|line, text, fields| {
        match fields.and_then(|it| item(&columns, &it, is_json, &mut non_numbers)) {
            Err(cause) => spool.refuse(line, text, cause),
            // Each object is a change of its own, and a later one may take a tag away.
            Ok((id, patch)) if is_json => spool.patch(&id, patch.into_note()),
            Ok((id, patch)) => {
                match items.get_mut(ids.intern(&id) as usize) {
                    Some(earlier) => {
                        earlier.join(patch, is_amount);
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
        let numbers = if columns.attributes.is_empty() {
            ""
        } else {
            "; its stock is their sum, and another attribute their least"
        };
        lines.warn(format_args!(
            "{joined} of the rows repeat an id; such an item has the tags of all its rows, and their last title{numbers}"
        ));
    }
    if let NonNumbers { count, first: Some(first) } = non_numbers {
        lines.warn(format_args!("left out {count} values of attributes; the first: {first}"));
    }
    let ids = ids.into_names();
    if let Some(id) = ids.iter().last().filter(|id| is_total_label(id))
        && items.pop_if(|last| last.has_only_numbers()).is_some()
    {
        lines.warn(format_args!(
            "left out the last row, {id:?}, as one of totals; if it is an item, give it a title"
        ));
    }
    ids.iter().zip(items).try_for_each(|(id, patch)| spool.patch(id, patch.into_note()))
}

/// The values of attributes that were left out.
#[derive(Default)]
struct NonNumbers {
    count: u64,
    first: Option<BadRecord>,
}

impl NonNumbers {
    fn add(&mut self, cause: BadRecord) {
        self.count += 1;
        self.first.get_or_insert(cause);
    }
}

fn not_a_number(name: &str, value: &str) -> BadRecord {
    BadRecord::new(format_args!("the attribute {name:?} must be a number, not {value:?}"))
}

/// A blank cell removes the attribute.
fn read_attributes(
    columns: &Columns,
    fields: &[Cow<str>],
    patch: &mut Patch,
    non_numbers: &mut NonNumbers,
) -> Result<(), BadRecord> {
    for (at, mark) in &columns.attributes {
        let name = &columns.names[*at];
        let Some(cell) = fields.get(*at).filter(|cell| *cell != ABSENT) else { continue };
        let number = mark.plain(cell).and_then(|plain| {
            parse_number(&plain).filter(|it| it.is_finite()).ok_or_else(|| not_a_number(name, cell))
        });
        let value = match number {
            _ if cell.is_empty() => None,
            Ok(number) => Some(number),
            Err(cause) if columns.are_attributes_given => return Err(cause),
            Err(cause) => {
                non_numbers.add(cause);
                None
            }
        };
        patch.attributes_mut().insert(name.clone(), value);
    }
    Ok(())
}

/// Takes the numbers of JSON's `attributes`. An empty cell is `null`.
fn read_object(cell: &str, patch: &mut Patch, non_numbers: &mut NonNumbers) {
    match serde_json::from_str(cell) {
        Ok(Value::Object(all)) => {
            for (name, value) in all {
                match value.is_number() || value.is_null() {
                    true => _ = patch.attributes_mut().insert(name, value.as_f64()),
                    false => non_numbers.add(not_a_number(&name, &value.to_string())),
                }
            }
        }
        _ if cell.is_empty() => patch.attributes = Some(None),
        _ => non_numbers.add(BadRecord::new("attributes must be an object of numbers")),
    }
}

fn item(
    columns: &Columns,
    fields: &[Cow<str>],
    is_json: bool,
    non_numbers: &mut NonNumbers,
) -> Result<(String, Patch), BadRecord> {
    let Columns { roles, has_commas, header, names, .. } = columns;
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
    for (at, (role, field)) in roles.iter().zip(fields).enumerate() {
        match role.filter(|_| field != ABSENT) {
            None | Some(Role::Attribute) => {}
            Some(Role::Attributes) => read_object(field, &mut patch, non_numbers),
            Some(Role::Deleted) => patch.deletes = field == "true",
            Some(Role::Id) => id = field.to_string(),
            Some(Role::Title) => {
                patch.title = Some(Some(field.to_string()).filter(|it| !it.is_empty()))
            }
            Some(Role::Tags) => {
                patch.tags.get_or_insert_default().extend(tags(field, has_commas[at]))
            }
            Some(Role::AddTags) => patch.add_tags.extend(tags(field, has_commas[at])),
            Some(Role::RemoveTags) => patch.remove_tags.extend(tags(field, has_commas[at])),
            Some(Role::Facet) => {
                let values = tags(field, has_commas[at]).into_iter().filter(|it| !it.is_empty());
                patch
                    .tags
                    .get_or_insert_default()
                    .extend(values.map(|it| format!("{}:{it}", names[at])));
            }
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
    read_attributes(columns, fields, &mut patch, non_numbers)?;
    if let Err(cause) = patch.check() {
        if columns.are_attributes_given {
            return Err(cause);
        }
        non_numbers.add(cause);
        patch.attributes = None;
    }
    if id.is_empty() { Err(BadRecord::new("the id is empty")) } else { Ok((id, patch)) }
}

/// A cell's tags: a JSON array, or separated by bars, or a list as Python prints it.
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
