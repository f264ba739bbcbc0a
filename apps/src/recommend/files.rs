//! Turns a user's file of events into messages.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use engine::{BadRecord, InputError, Lines, Spool};

use super::record;
use super::settings::Settings;
use crate::delimited::Reader;
use crate::events::{Fields, Layout};

/// The most unknown names that a warning lists.
const SHOWN_NAMES: usize = 5;
/// A strength above this is likelier to be a time, in seconds since 1970.
const LIKE_A_TIME: f32 = 3e8;

/// What a file's rows hold that the user may not have meant.
#[derive(Default)]
struct Doubts {
    deletes: AtomicU64,
    like_times: AtomicU64,
    /// The first in the alphabet.
    unknown_names: Mutex<BTreeSet<String>>,
}

pub(super) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut Spool,
) -> Result<(), InputError> {
    let (mut reader, weights) = (Reader::open(lines, 32, None)?, &settings.weights);
    // A name such as `order_id` holds the word of an event, and is a heading all the same.
    let is_strength = |field: &str| crate::delimited::parse_number(field).is_some();
    let mut layout = Layout::<5>::find(&mut reader, settings.date_order, is_strength);
    layout.prefer_names();
    let (mark, now_ms) = (reader.decimal_mark(settings.decimal_mark), spool.now_ms());
    let doubts = Doubts::default();
    let convert = |row: &[Cow<str>], text: &str, message: &mut String| {
        if layout.header.as_ref().is_some_and(|header| header == row) {
            return Err(BadRecord::new("it repeats the header; give each file on its own"));
        }
        let fields = layout.fields(row, text)?;
        let strength = fields.strength.map(|given| mark.plain(given)).transpose()?;
        match strength.as_deref().map(|given| (given, weights.known(given))) {
            Some(("", _)) => _ = doubts.deletes.fetch_add(1, Relaxed),
            Some((_, Some(LIKE_A_TIME..))) => _ = doubts.like_times.fetch_add(1, Relaxed),
            Some((name, None)) => weights.strength(name).map(|_| doubts.add_name(name))?,
            _ => {}
        }
        record::write(message, Fields { strength: strength.as_deref(), ..fields }, now_ms)
    };
    reader.convert(convert, |line, text, message| match message {
        Ok(message) => spool.accept(message),
        Err(cause) => spool.refuse(line, text, cause),
    })?;
    doubts.warn(lines);
    if let unused @ [_, ..] = &layout.unused()[..] {
        lines.warn(format_args!(
            "the columns {unused:?} are not used; to use one, name it user, item, event, time or basket"
        ));
    }
    Ok(())
}

impl Doubts {
    fn add_name(&self, name: &str) {
        let mut names = self.unknown_names.lock().expect("no holder panics");
        if !names.contains(name) && names.insert(name.into()) && names.len() > SHOWN_NAMES {
            names.pop_last();
        }
    }

    fn warn(self, lines: &mut Lines) {
        let names = self.unknown_names.into_inner().expect("no holder panics");
        if !names.is_empty() {
            lines.warn(format_args!(
                "events with names such as {:?} count like a view; set oryx.recommend.event-weights \
                 to change that, for the past too",
                Vec::from_iter(names)
            ));
        }
        if let count @ 1.. = self.deletes.into_inner() {
            lines.warn(format_args!(
                "{count} of the rows have an empty strength, which deletes their user's earlier \
                 events of the item"
            ));
        }
        if let count @ 1.. = self.like_times.into_inner() {
            lines.warn(format_args!(
                "{count} of the strengths look like times; if they are, add the header user,item,time"
            ));
        }
    }
}
