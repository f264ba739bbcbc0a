//! What the speed layer and a new generation tell the servers.

use std::slice::Chunks;

use engine::{BadRecord, Update};
use serde::{Deserialize, Serialize};

/// The keys of the messages that Oryx lacks: a user's items that are added and removed, an id that
/// has lost its vector, and an item's popularity.
pub(super) const KNOWN: &str = "KNOWN";
pub(super) const GONE: &str = "GONE";
pub(super) const POPULAR: &str = "POPULAR";

/// The bytes of ids in one message. JSON makes up to six of one, and Kafka's usual limit is 1 MB.
const ID_BYTES_A_MESSAGE: usize = 100_000;

/// Oryx's names for users and for items.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(super) enum Side {
    X,
    Y,
}

/// The payload of an `UP`: an id, its vector, and for a user some items that are now known.
#[derive(Deserialize)]
pub(super) struct VectorUpdate(
    pub Side,
    pub String,
    pub Vec<f32>,
    #[serde(default)] pub Vec<String>,
);

impl VectorUpdate {
    pub fn parse(payload: &str, features: usize) -> Result<Self, BadRecord> {
        let update: Self = serde_json::from_str(payload).map_err(BadRecord::new)?;
        check_vector(&update.2, features).map(|()| update)
    }

    /// One payload, or several where the known items are many.
    pub fn payloads(
        side: Side,
        id: &str,
        vector: &[f32],
        known: &[&str],
    ) -> impl Iterator<Item = String> {
        let listed = per_message(known).map(move |known| text(&(side, id, vector, known)));
        listed.chain(known.is_empty().then(|| text(&(side, id, vector))))
    }
}

pub(super) fn vector(
    side: Side,
    id: &str,
    vector: &[f32],
    known: &[&str],
) -> impl Iterator<Item = Update> {
    VectorUpdate::payloads(side, id, vector, known).map(Update::up)
}

pub(super) fn known(user: &str, items: &[&str], is_known: bool) -> impl Iterator<Item = Update> {
    per_message(items).map(move |items| Update::new(KNOWN, text(&(user, items, is_known))))
}

pub(super) fn gone(side: Side, id: &str) -> Update {
    Update::new(GONE, text(&(side, id)))
}

pub(super) fn popularity(item: &str, popularity: f64) -> Update {
    Update::new(POPULAR, text(&(item, popularity)))
}

pub(super) fn check_vector(vector: &[f32], features: usize) -> Result<(), BadRecord> {
    if vector.len() == features && vector.iter().all(|value| value.is_finite()) {
        Ok(())
    } else {
        Err(BadRecord::new(format_args!("a vector must be {features} finite numbers")))
    }
}

/// Cuts a list of ids into those of single messages.
fn per_message<'a, 'b>(ids: &'a [&'b str]) -> Chunks<'a, &'b str> {
    let longest = ids.iter().map(|id| id.len()).max().unwrap_or(0);
    ids.chunks((ID_BYTES_A_MESSAGE / (longest + 1)).clamp(1, 400))
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}
