//! Turns a user's file of events into messages.

use std::borrow::Cow;

use engine::{InputError, Lines, Spool};

use super::record::{self, Strength};
use super::settings::Settings;
use crate::delimited::Reader;
use crate::events::{Fields, Layout};

pub(super) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut Spool,
) -> Result<(), InputError> {
    let mut reader = Reader::open(lines, 32, None)?;
    let is_strength = |field: &str| settings.strength(field).is_ok();
    let layout = Layout::<4>::find(&mut reader, settings.date_order, is_strength);
    let (mark, now_ms) = (reader.decimal_mark(settings.decimal_mark), spool.now_ms());
    let convert = |fields: &[Cow<str>], text: &str, message: &mut String| {
        let Fields { user, item, strength, time_ms, .. } = layout.fields(fields, text)?;
        let strength = strength.map(|given| mark.plain(given)).transpose()?;
        let strength = Strength::read(settings, strength.as_deref())?;
        record::write(message, user, item, strength, time_ms.unwrap_or(now_ms))
    };
    reader.convert(convert, |line, text, message| match message {
        Ok(message) => spool.accept(message),
        Err(cause) => spool.refuse(line, text, cause),
    })
}
