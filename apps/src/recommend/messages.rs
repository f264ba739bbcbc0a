//! What the speed layer sends to the servers, as JSON.

use engine::Update;
use recommender::CountKind;
use serde::{Deserialize, Serialize};

/// A user's id, and some changes to that user's history, in order.
pub(super) const HISTORY: &str = "HISTORY";
/// Some counts, each with all that it has gained since the generation.
pub(super) const COUNTS: &str = "COUNTS";

/// A change to a history. `I` names an item.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Change<I> {
    Add {
        item: I,
        time_ms: i64,
        weight: f32,
        basket: u32,
        #[serde(default)]
        name: u32,
    },
    Delete {
        item: I,
    },
    Erase,
}

/// What is counted, the [key](crate::events::Id::key) of an item, and that of another or a time.
pub(super) type CountKey = (CountKind, u64, i64);

/// Few enough for a message, though each id may be long.
pub(super) fn history(user: &str, changes: &[Change<String>]) -> impl Iterator<Item = Update> {
    changes.chunks(100).map(move |changes| update(HISTORY, &(user, changes)))
}

pub(super) fn counts(counts: &[(CountKey, i64)]) -> impl Iterator<Item = Update> {
    counts.chunks(5000).map(|counts| update(COUNTS, &counts))
}

fn update(key: &'static str, value: &impl Serialize) -> Update {
    Update::new(key, serde_json::to_string(value).expect("it is plain data"))
}
