//! What the speed layer and a new generation tell the servers.

use std::slice::Chunks;

use base64::prelude::{BASE64_STANDARD, Engine};
use engine::{BadRecord, Update};
use serde::{Deserialize, Serialize};

/// The keys of the messages that Oryx lacks: a user's items that are added and removed, an id that
/// has lost its vector, and an item's popularity.
pub(super) const KNOWN: &str = "KNOWN";
pub(super) const GONE: &str = "GONE";
pub(super) const POPULAR: &str = "POPULAR";
/// The key of an `UP` whose vector is a string: its little-endian floats in Base64.
pub(super) const VECTOR: &str = "ALS-VECTOR";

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

/// How vectors are written.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    /// As Oryx's `UP`, wherever a reader of those may listen.
    Decimal,
    /// As [`VECTOR`], which has half the bytes and takes a fraction of the time to write and read.
    Base64,
}

impl VectorUpdate {
    /// Reads the payload of an `UP`.
    pub fn parse(payload: &str, features: usize) -> Result<Self, BadRecord> {
        serde_json::from_str::<Self>(payload).map_err(BadRecord::new)?.checked(features)
    }

    /// Reads the payload of a [`VECTOR`].
    pub fn decode(payload: &str) -> Result<Self, BadRecord> {
        #[derive(Deserialize)]
        struct Encoded<'a>(Side, String, &'a str, #[serde(default)] Vec<String>);

        let Encoded(side, id, vector, known) =
            serde_json::from_str(payload).map_err(BadRecord::new)?;
        let bytes = BASE64_STANDARD.decode(vector).map_err(BadRecord::new)?;
        Ok(Self(
            side,
            id,
            bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect(),
            known,
        ))
    }

    pub fn checked(self, features: usize) -> Result<Self, BadRecord> {
        check_vector(&self.2, features).map(|()| self)
    }

    /// The payload of an `UP` that says the same.
    pub fn to_up(&self) -> String {
        payload(self.0, &self.1, &self.2, &self.3)
    }
}

/// One payload, or several where the known items are many.
pub(super) fn payloads(
    side: Side,
    id: &str,
    vector: impl Serialize,
    known: &[&str],
) -> Vec<String> {
    let lists = per_message(known).chain(known.is_empty().then_some(known));
    lists.map(|known| payload(side, id, &vector, known)).collect()
}

fn payload(side: Side, id: &str, vector: impl Serialize, known: &[impl Serialize]) -> String {
    if known.is_empty() { text(&(side, id, vector)) } else { text(&(side, id, vector, known)) }
}

impl Encoding {
    /// Sets a vector, and for a user makes some items known.
    pub fn vector(
        self,
        side: Side,
        id: &str,
        vector: &[f32],
        known: &[&str],
    ) -> impl Iterator<Item = Update> + use<> {
        let (key, payloads) = match self {
            Self::Decimal => ("UP", payloads(side, id, vector, known)),
            Self::Base64 => {
                let bytes = Vec::from_iter(vector.iter().map(|value| value.to_le_bytes()));
                (VECTOR, payloads(side, id, BASE64_STANDARD.encode(bytes.as_flattened()), known))
            }
        };
        payloads.into_iter().map(move |payload| Update::new(key, payload))
    }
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
