//! What flows between the operators.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::events::{Arrival, Id};

pub(super) type Vector = Arc<[f32]>;

/// What happens to a user.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UserInput {
    pub user: Id,
    /// `None` for an erasure.
    pub event: Option<Event>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Event {
    pub sequence: u64,
    pub item: Id,
    /// `None` deletes the pair.
    pub strength: Option<f32>,
    /// No later than its arrival.
    pub time_ms: i64,
    pub arrival: Arrival,
}

/// A changed pair, for the worker that has its item.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ItemChange {
    /// `None` for an erasure, which precedes the events.
    pub sequence: Option<u64>,
    pub item: Id,
    /// The user's [key](Id::key).
    pub user: u64,
    /// The user's vector as this item knows it.
    pub snapshot: Option<Vector>,
    pub before: Option<f32>,
    /// With fold-in, the event's own strength.
    pub after: Option<f32>,
    /// What the event adds to the item's popularity, as a logarithm.
    pub recency: Option<f64>,
}

/// What changes a user's vector.
pub(super) enum UserChange {
    Pair {
        user: Id,
        item: Id,
        strength: Option<f32>,
        /// Whether the user has just met and liked the item, which tests the recommendations.
        is_discovery: bool,
        /// With fold-in, the vector after the event.
        folded: Option<Vector>,
    },
    Erased(Id),
    Moved(Arc<MovedItems>),
}

/// Items with their new vectors, or `None` for one that has lost its last pair.
pub(super) type MovedItems = Vec<(Id, Option<Vec<f32>>)>;
