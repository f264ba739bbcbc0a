//! Turns a user's file of events into messages, and history into an export.

use engine::{AppError, Cell, CellKind, Export, History, InputError, Lines, Spool};

use super::record::{self, NO_STRENGTH};
use super::settings::Settings;
use crate::delimited::parse_number;
use crate::events::{self, Fields, Remarks, Uses, each_exported};

pub(super) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut Spool,
) -> Result<(), InputError> {
    let (weights, now_ms) = (&settings.weights, spool.now_ms());
    let uses = Uses {
        baskets: true,
        // A name such as `order_status` holds the word of an event, and is a heading all the same.
        is_strength: &|field| parse_number(field).is_some() || weights.is_set(field),
        of_returns: "each counts against its item, as a dislike does",
    };
    let write = |fields: Fields, remarks: &mut Remarks, message: &mut String| {
        let name = fields.strength.filter(|it| !["", NO_STRENGTH].contains(it));
        if let Some(name) = name.filter(|it| weights.known(it).is_none()) {
            weights.strength(name)?;
            remarks.add_name(name);
        }
        record::write(message, fields, now_ms)
    };
    let names = events::read(&settings.files, &uses, lines, spool, write)?.names;
    if !names.is_empty() {
        lines.warn(format_args!(
            "events with names such as {:?} count like a view; set oryx.recommend.event-weights \
             to change that, for the past too",
            Vec::from_iter(names)
        ));
    }
    Ok(())
}

/// An event has a strength or a name, and a delete has neither.
pub(super) fn export(
    settings: &Settings,
    history: &History,
    out: &mut Export,
) -> Result<(), AppError> {
    use CellKind::*;
    let ids = [("user", Text), ("item", Text)];
    out.columns(
        &[&ids[..], &[("strength", Number), ("event", Text), ("time", Time), ("basket", Text)]]
            .concat(),
    )?;
    let one_is_neutral = settings.weights.known("1") == Some(1.0);
    each_exported(history, |event| {
        let [user, item, strength, time, basket] = &event.fields;
        let [strength, name] = match (&**strength, parse_number(strength)) {
            ("", _) => [Cell::Missing; 2],
            (NO_STRENGTH, _) if one_is_neutral => [Cell::Number(1.0), Cell::Missing],
            (_, Some(number)) => [Cell::Number(number), Cell::Missing],
            (name, None) => [Cell::Missing, Cell::Text(name)],
        };
        // Events of one stated time are a basket, which here needs a name.
        let basket = if event.states_basket { basket.to_string() } else { format!("at {time}") };
        let basket = if basket.is_empty() { Cell::Missing } else { Cell::Text(&basket) };
        let cells =
            [Cell::Text(user), Cell::Text(item), strength, name, Cell::Time(event.time_ms), basket];
        out.row(&cells, event.arrived_ms)
    })
}
