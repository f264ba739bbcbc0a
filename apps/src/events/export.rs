//! The events of an export, which must mean the same when they all arrive at once.

use std::borrow::Cow;

use engine::{AppError, History};
use foldhash::HashMap;

use super::deletes::Arrival;
use super::message::fields_of;

/// An event as it was stored, but dated no later than its arrival.
pub(crate) struct Exported<'a> {
    /// The user, the item, the strength, the time's text and the basket.
    pub fields: [Cow<'a, str>; 5],
    /// Whether it has a fifth field, if only an empty one.
    pub states_basket: bool,
    pub time_ms: i64,
    pub arrived_ms: Option<i64>,
}

/// What matters of one pair's deletes.
struct Deletes {
    /// The time and the sequence number of the last by date.
    last: (i64, u64),
    /// The last that was read, and the last that arrived.
    latest: [(u64, Arrival); 2],
}

/// Visits every event but those which a delete covers only by their arrival. In one file they would
/// come back, as dates alone count there.
pub(crate) fn each_exported(
    history: &History,
    mut visit: impl FnMut(Exported) -> Result<(), AppError>,
) -> Result<(), AppError> {
    let mut deletes = HashMap::<String, HashMap<String, Deletes>>::default();
    history.for_each(|event| {
        let ([user, item, strength, _], _, time_ms) = fields_of(event.record)?;
        if strength.is_empty() {
            let (own, last) =
                ((event.sequence, Arrival::of(&event)), (event.capped(time_ms), event.sequence));
            let pair = deletes.entry(user.into()).or_default().entry(item.into());
            let pair = pair.or_insert(Deletes { last, latest: [own; 2] });
            let arrived = std::cmp::max_by_key(pair.latest[1], own, |it| it.1.latest_ms);
            *pair = Deletes { last: pair.last.max(last), latest: [own, arrived] };
        }
        Ok(())
    })?;
    let mut covered = 0_u64;
    history.for_each(|event| {
        let (fields, count, time_ms) = fields_of::<5>(event.record)?;
        let (time_ms, own) = (event.capped(time_ms), Arrival::of(&event));
        if let Some(pair) = deletes.get(&*fields[0]).and_then(|items| items.get(&*fields[1]))
            && (time_ms, event.sequence) > pair.last
            && pair
                .latest
                .iter()
                .any(|&(sequence, delete)| own.precedes(delete, event.sequence < sequence))
        {
            covered += 1;
            return Ok(());
        }
        visit(Exported { fields, states_basket: count > 4, time_ms, arrived_ms: event.arrived_ms })
    })?;
    if covered > 0 {
        tracing::info!("left out {covered} deleted events, which are dated after their deletes");
    }
    Ok(())
}
