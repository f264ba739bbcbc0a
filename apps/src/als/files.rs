//! Turns a user's file of events into messages, and history into an export.

use engine::{AppError, Cell, CellKind, Export, History, InputError, Lines, Spool};

use super::record::{self, Strength};
use super::settings::Settings;
use crate::events::{self, Fields, Remarks, Uses, each_exported, usual_strength};

pub(super) fn read(
    settings: &Settings,
    lines: &mut Lines,
    spool: &mut Spool,
) -> Result<(), InputError> {
    let uses = Uses {
        baskets: false,
        is_strength: &|field| settings.strength(field).is_ok(),
        of_returns: match settings.weighing.implicit {
            true => "each takes its amount off the pair's strength",
            false => "each is the pair's rating",
        },
    };
    let now_ms = spool.now_ms();
    let write = |fields: Fields, remarks: &mut Remarks, message: &mut String| {
        let strength = Strength::read(settings, fields.strength).or_else(|cause| {
            let name =
                fields.strength.filter(|_| settings.takes_usual_names()).ok_or(cause.clone())?;
            remarks.add_name(name);
            usual_strength(name).map(Strength::Given).ok_or(cause)
        })?;
        record::write(message, fields.user, fields.item, strength, fields.time_ms.unwrap_or(now_ms))
    };
    let names = events::read(&settings.files, &uses, lines, spool, write)?.names;
    let weights =
        names.iter().filter_map(|name| Some(format!("{name:?} {}", usual_strength(name)?)));
    if let weights @ [_, ..] = &Vec::from_iter(weights)[..] {
        lines.warn(format_args!(
            "events have their usual weights, such as {}; oryx.als.event-weights sets others",
            weights.join(", ")
        ));
    }
    Ok(())
}

pub(super) fn export(
    settings: &Settings,
    history: &History,
    out: &mut Export,
) -> Result<(), AppError> {
    use CellKind::*;
    out.columns(&[("user", Text), ("item", Text), ("strength", Number), ("time", Time)])?;
    each_exported(history, |event| {
        let [user, item, strength, ..] = &event.fields;
        // By way of its digits, so that 0.1 does not become 0.10000000149.
        let strength = settings.strength(strength).ok().and_then(|it| it.to_string().parse().ok());
        let strength = strength.map_or(Cell::Missing, Cell::Number);
        out.row(
            &[Cell::Text(user), Cell::Text(item), strength, Cell::Time(event.time_ms)],
            event.arrived_ms,
        )
    })
}
