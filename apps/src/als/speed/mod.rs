//! Follows events between builds. Each worker has some of the users and some of the items.
//!
//! ```text
//! events, erasures ─by user─► Pairs ─by item─► Items ──────────────────┬─► updates
//!                               │                └─broadcast─► Users ──┘
//!                               └────────────────────────────────┘
//! ```
//!
//! The state must not depend on how events were cut into epochs, so nothing feeds back on itself:
//!
//! 1. `Pairs` solves a user against the generation's items, and gives each new pair a snapshot of
//!    that vector.
//! 2. `Items` moves an item by the snapshots of its changed pairs.
//! 3. `Users` solves a user over the whole history, exactly unless that is very long: against the
//!    generation's vector of each item, or where it has none, the one from step 2.

mod history;
mod items;
mod method;
mod pair;
mod pairs;
mod records;
mod row_map;
mod users;

use engine::{AppError, Generation, PerEpoch, SpeedDataflow, SpeedInput, Update};
use operators::collectives::Collectives;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::vec::Map;
use operators::timely::dataflow::operators::{Concat, Exchange, OkErr};

use self::items::{ItemOutput, LiveItems};
use self::method::Method;
use self::pairs::{Change, LivePairs};
use self::records::{Event, ItemChange, UserChange, UserInput};
use self::users::LiveUsers;
use super::Als;
use super::checkpoint::Checkpoint;
use crate::events::{Arrival, Id};

pub(crate) struct LiveFactors {
    model: Checkpoint,
    pairs: LivePairs,
    items: LiveItems,
    users: LiveUsers,
}

impl SpeedDataflow<Als> for LiveFactors {
    fn open(app: &Als, generation: &Generation) -> Result<Self, AppError> {
        let model = Checkpoint::open(generation)?;
        let method = Method::against(&model.items, &model.recipe);
        let users = LiveUsers::new(model.clone(), method.clone(), &app.settings)?;
        let items = LiveItems::new(model.clone(), app.settings.encoding);
        Ok(Self { pairs: LivePairs::new(model.clone(), method), items, users, model })
    }

    fn build<'s>(self, input: SpeedInput<'s, Als>) -> StreamVec<'s, u64, Update> {
        let (Self { model, mut pairs, mut items, mut users }, epochs) =
            (self, input.epochs.clone());
        let workers = input.erasures.scope().peers();
        let [of_users, of_items] = [&model.users, &model.items].map(|side| side.placement.clone());

        let (item_changes, user_changes): (StreamVec<_, ItemChange>, StreamVec<_, _>) =
            user_inputs(input, &model)
                .exchange(move |input| of_users.worker(input.user.key(), workers))
                .per_epoch(&epochs, "Pairs", move |_, inputs, output| pairs.step(inputs, output))
                .ok_err(|change| match change {
                    Change::Item(change) => Ok(change),
                    Change::User(change) => Err(change),
                });
        let (item_updates, moved): (StreamVec<_, _>, StreamVec<_, _>) = item_changes
            .exchange(move |change| of_items.worker(change.item.key(), workers))
            .per_epoch(&epochs, "Items", move |epoch, it, output| items.step(epoch, it, output))
            .ok_err(|output| match output {
                ItemOutput::Update(update) => Ok(update),
                ItemOutput::Moved(items) => Err(items),
            });
        user_changes
            .concat(moved.broadcast_shared().map(UserChange::Moved))
            .per_epoch(&epochs, "Users", move |epoch, it, output| users.step(epoch, it, output))
            .concat(item_updates)
    }
}

/// Events and erasures, with their names looked up in the generation.
fn user_inputs<'s>(
    input: SpeedInput<'s, Als>,
    model: &Checkpoint,
) -> StreamVec<'s, u64, UserInput> {
    let (users, items) = (model.users.ids.clone(), model.items.ids.clone());
    let events = input.events.map(move |event| {
        let record = &event.record;
        let own = Event {
            sequence: event.sequence,
            item: Id::of_name(&items, &record.item),
            strength: record.strength,
            time_ms: event.capped(record.time_ms),
            arrival: Arrival::of(&event),
        };
        UserInput { user: Id::of_name(&users, &record.user), event: Some(own) }
    });
    let users = model.users.ids.clone();
    let erase = move |name: String| UserInput { user: Id::of_name(&users, &name), event: None };
    events.concat(input.erasures.map(erase))
}
