//! Reads a user's file of events, and tells what was done with its odd rows.

use std::collections::BTreeSet;

use engine::{BadRecord, InputError, Lines, Spool};

use super::guess::Uses;
use super::layout::{Fields, FileSettings, Layout};
use super::roles::Role;
use crate::delimited::{RawRow, Reader, Tally};

const SAMPLE_ROWS: usize = 1000;
/// The most names of events that a warning lists.
const SHOWN_NAMES: usize = 5;

/// What a file's rows hold that the user should hear of.
#[derive(Default)]
pub(crate) struct Remarks {
    /// Rows without a user, and without an item.
    without: [u64; 2],
    deletes: u64,
    negatives: u64,
    like_times: u64,
    /// Names of events whose weights were not set: the first in the alphabet.
    pub names: BTreeSet<String>,
}

impl Remarks {
    pub fn add_name(&mut self, name: &str) {
        if !self.names.contains(name)
            && self.names.insert(name.into())
            && self.names.len() > SHOWN_NAMES
        {
            self.names.pop_last();
        }
    }
}

impl Tally for Remarks {
    fn add(&mut self, later: Self) {
        self.without[0] += later.without[0];
        self.without[1] += later.without[1];
        self.deletes += later.deletes;
        self.negatives += later.negatives;
        self.like_times += later.like_times;
        later.names.iter().for_each(|name| self.add_name(name));
    }
}

/// `write` appends an event's message.
pub(crate) fn read(
    settings: &FileSettings,
    uses: &Uses,
    lines: &mut Lines,
    spool: &mut Spool,
    write: impl Fn(Fields, &mut Remarks, &mut String) -> Result<(), BadRecord> + Sync,
) -> Result<Remarks, InputError> {
    let mut reader = Reader::open(lines, SAMPLE_ROWS, None)?;
    let layout = Layout::find(&mut reader, settings, uses)?;
    let rows = reader.take_sample();
    reader.lines.preview(|| layout.preview(&rows))?;

    let convert = |row: RawRow, remarks: &mut Remarks, message: &mut String| {
        let text = row.text;
        let Some(fields) = layout.fields(row.fields()?, text, &mut remarks.without)? else {
            return Ok(());
        };
        let strength = fields.strength.map(|given| layout.mark.plain(given)).transpose()?;
        match strength.as_deref().map(str::as_bytes) {
            Some([]) => remarks.deletes += 1,
            Some([b'-', ..]) => remarks.negatives += 1,
            Some(long @ [_, _, _, _, _, _, _, _, _, _, ..])
                if long.iter().all(u8::is_ascii_digit) =>
            {
                remarks.like_times += 1
            }
            _ => {}
        }
        write(Fields { strength: strength.as_deref(), ..fields }, remarks, message)
    };
    let mut accepted = 0_u64;
    let remarks = reader.convert(convert, |line, text, message| match message {
        Ok("") => Ok(()),
        Ok(message) => spool.accept(message).inspect(|()| accepted += 1),
        Err(cause) => spool.refuse(line, text, cause),
    })?;

    let is_quantity = layout.columns.named(Role::Strength).is_some_and(|it| it.is_quantity());
    if accepted == 0 && remarks.without[0] + remarks.without[1] > 0 {
        let role = if remarks.without[0] > 0 { Role::User } else { Role::Item };
        let (role, column) = (role.name(), layout.columns.name(role));
        return Err(InputError::new(format_args!(
            "no row has both ids: the {role} id is empty, or a word such as NULL, in column {column}; --columns chooses another"
        )));
    }
    let returns = format!("a negative quantity, as returns do; {}", uses.of_returns);
    for (count, what) in [
        (remarks.without[0], "no user, and were left out"),
        (remarks.without[1], "no item, and were left out"),
        (
            remarks.deletes,
            "an empty strength, which deletes their user's earlier events of the item",
        ),
        (if is_quantity { remarks.negatives } else { 0 }, &returns),
        (
            remarks.like_times,
            "strengths that look like times; if they are, give --columns user=0,item=1,time=2",
        ),
    ] {
        if count > 0 {
            lines.warn(format_args!("{count} of the rows have {what}"));
        }
    }
    Ok(remarks)
}
