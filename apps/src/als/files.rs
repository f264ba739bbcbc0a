//! Turns a user's file of events into messages.

use std::borrow::Cow;

use engine::{BadRecord, InputError, Lines, Spool};

use super::record::{self, Strength};
use super::settings::Settings;
use super::time;
use crate::delimited::{DecimalMark, Reader, is_name, parse_number, plain_name};

/// The words by which a header may name the user, the item, the strength and the time.
const NAMES: [&[&str]; 4] = [
    &[
        "user",
        "u",
        "customer",
        "household",
        "visitor",
        "member",
        "account",
        "client",
        "person",
        "session",
        "reviewer",
    ],
    &[
        "item", "i", "movie", "product", "artist", "book", "article", "song", "track", "joke",
        "sku", "video", "isbn", "asin", "film",
    ],
    &[
        "strength",
        "rating",
        "weight",
        "score",
        "value",
        "count",
        "plays",
        "quantity",
        "preference",
        "event",
        "eventtype",
        "action",
        "stars",
    ],
    &[
        "time",
        "timestamp",
        "ts",
        "date",
        "datetime",
        "eventtime",
        "createdat",
        "timems",
        "unixtime",
    ],
];

/// Where each of the four fields is, if the file has it.
type Columns = [Option<usize>; 4];

pub(super) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut Spool,
) -> Result<(), InputError> {
    let mut reader = Reader::open(lines, 32, None)?;
    let header = reader.take_header(|row, below| is_header(settings, row, below));
    let columns = header.as_deref().map_or([0, 1, 2, 3].map(Some), columns);
    let (mark, now_ms) = (reader.decimal_mark(settings.decimal_mark), spool.now_ms());
    let width = header.map(|header| header.len());
    let convert = |fields: &[Cow<str>], text: &str, message: &mut String| {
        // Here a decimal comma would shift the fields, and the row would be misread.
        if width.is_some_and(|width| fields.iter().skip(width).any(|extra| !extra.is_empty())) {
            let remedy = "quote those that hold a separator";
            return Err(BadRecord::new(format_args!(
                "it has {} fields, more than the header; {remedy}",
                fields.len()
            )));
        }
        let (strength, time_ms) = details(settings, mark, columns, fields, text)?;
        let [Some(user), Some(item)] = [columns[0], columns[1]].map(|at| fields.get(at?)) else {
            return Err(BadRecord::new(
                "it needs at least a user and an item, with a comma, tab, semicolon or :: between them",
            ));
        };
        record::write(message, user, item, strength, time_ms.unwrap_or(now_ms))
    };
    reader.convert(convert, |line, text, message| match message {
        Ok(message) => spool.accept(message),
        Err(cause) => spool.refuse(line, text, cause),
    })
}

#[inline]
fn details(
    settings: &Settings,
    mark: DecimalMark,
    columns: Columns,
    fields: &[Cow<str>],
    text: &str,
) -> Result<(Strength, Option<i64>), BadRecord> {
    let field = |role: usize| fields.get(columns[role]?);
    let strength = match field(2) {
        None => Strength::Default,
        // As in Oryx, an empty strength deletes the pair, and one of blanks is the default.
        Some(empty) if empty.is_empty() => {
            match text.split(',').nth(2).filter(|raw| !raw.is_empty() && raw.trim().is_empty()) {
                Some(_) => Strength::Default,
                None => Strength::Delete,
            }
        }
        Some(given) => Strength::Given(settings.valid_strength(&mark.plain(given)?)?),
    };
    if matches!(strength, Strength::Default) {
        settings.valid_strength("1")?;
    }
    let time = field(3).filter(|time| !time.is_empty());
    Ok((strength, time.map(|time| time::parse(time, settings.date_order)).transpose()?))
}

fn role(name: &str) -> Option<usize> {
    let name = plain_name(name);
    let stem =
        ["id", "key", "name"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    // One letter names a column only with an ending, as in `uid`.
    NAMES.iter().position(|words| words.contains(&stem)).filter(|_| name.len() > 1)
}

/// A row of words is a header if they are known column names, or if they differ in form from the
/// rows below, and those hold numbers.
fn is_header(settings: &Settings, row: &[String], below: &[Vec<String>]) -> bool {
    let is_value = |field: &String| {
        settings.strength(field).is_ok() || time::parse(field, settings.date_order).is_ok()
    };
    let is_numeric = |column: usize| {
        let is_number =
            |row: &&Vec<String>| row.get(column).is_some_and(|field| parse_number(field).is_some());
        2 * below.iter().filter(is_number).count() > below.len()
    };
    let known = row.iter().filter(|name| role(name).is_some()).count();
    // `u1` above `u2` is another id, not a column name.
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_like_below = |column: usize| {
        below
            .iter()
            .filter_map(|other| other.get(column))
            .any(|it| letters(it) == letters(&row[column]))
    };
    let reads_as_names = || {
        let mut names = row.iter().enumerate().filter(|(_, name)| !name.is_empty());
        !below.is_empty() && names.all(|(column, name)| is_name(name) && !is_like_below(column))
    };
    let has_cue = row.get(2).is_some_and(|name| role(name) >= Some(2))
        || is_numeric(0) && is_numeric(1)
        || row.len() > 3 && is_numeric(2);
    row.len() >= 2 && !row.iter().any(is_value) && (known >= 2 || has_cue && reads_as_names())
}

/// Finds columns by name. One with an unknown name has the role of its position, if that is free.
fn columns(header: &[String]) -> Columns {
    let named: Columns =
        std::array::from_fn(|wanted| header.iter().position(|name| role(name) == Some(wanted)));
    let mut unknown =
        (0..header.len()).filter(|&at| !header[at].is_empty() && !named.contains(&Some(at)));
    std::array::from_fn(|wanted| {
        named[wanted].or_else(|| {
            unknown.find(|&at| wanted < 2 || at == wanted && role(&header[at]).is_none())
        })
    })
}
