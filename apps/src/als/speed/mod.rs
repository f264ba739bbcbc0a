//! Follows events between builds. Each worker owns some users and some items, by the hash of the id.
//!
//! The state must not depend on how events were cut into steps, so nothing feeds back on itself:
//!
//! 1. A user's *witness* is solved against the generation's items, and is frozen into each new pair.
//! 2. An item moves by the witnesses of its changed pairs.
//! 3. A user is solved over the whole history, exactly unless that is very long: against the
//!    generation's vector of each item, or where it has none, the one from step 2.

mod items;
mod pair;
mod users;

use engine::{AppError, Events, Frame, Generation, Quality, Speed};
use operators::als::{FoldIn, Solver};
use operators::team::{Team, Wire};
use operators::topn::Items;
use serde::{Deserialize, Serialize};

use self::items::{Change, LiveItems};
use self::users::Users;
use super::Als;
use super::checkpoint::{Checkpoint, Side};
use super::deletes::Arrival;
use crate::ids::stable_hash;

/// The keys of the messages that Oryx lacks: a user's items that are added and removed, an id that
/// has lost its vector, and an item's popularity.
pub(super) const KNOWN: &str = "KNOWN";
pub(super) const GONE: &str = "GONE";
pub(super) const POPULAR: &str = "POPULAR";

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    sequence: u64,
    user: String,
    item: String,
    strength: Option<f32>,
    /// No later than its arrival.
    time_ms: i64,
    arrival: Arrival,
}

/// How one side's vectors are found.
enum Method {
    Exact(Solver),
    /// For a model that came without strengths.
    FoldIn(FoldIn),
}

/// What a worker's users and items both read.
struct Model {
    checkpoint: Checkpoint,
    /// Every item's present vector, whoever owns it.
    search: Items,
}

pub(crate) struct LiveFactors {
    model: Model,
    users: Users,
    items: LiveItems,
}

impl Speed<Als> for LiveFactors {
    fn open(
        app: &Als,
        team: &mut Team,
        generation: &Generation,
        erased: &[String],
    ) -> Result<Self, AppError> {
        let checkpoint = Checkpoint::open(generation)?;
        let recipe = checkpoint.recipe;
        let against = |other: &Side| match recipe.has_strengths {
            true => Method::Exact(Solver::new(recipe.objective, recipe.features, &other.gram)),
            false => Method::FoldIn(FoldIn::new(
                recipe.objective.is_implicit(),
                recipe.features,
                &other.gram,
            )),
        };
        let users = Users::new(against(&checkpoint.items), app.settings.has_known_items);
        let items = LiveItems::new(against(&checkpoint.users));
        let mut live =
            Self { model: Model { search: checkpoint.search()?, checkpoint }, users, items };
        let mut changes = Vec::new();
        for user in erased.iter().filter(|user| owner(team, user) == team.index()) {
            live.users.erase(&live.model, user, &mut changes);
        }
        live.pass_on(team, changes);
        Ok(live)
    }

    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<Als>,
        quality: &mut Quality,
    ) -> Result<(), AppError> {
        let mut dealt = Vec::new();
        events.for_each(team, |event| {
            let (time_ms, arrival) = (event.capped(event.record.time_ms), Arrival::of(&event));
            let super::Preference { user, item, strength, .. } = event.record;
            dealt.push(Event {
                sequence: event.sequence,
                user: user.into(),
                item: item.into(),
                strength,
                time_ms,
                arrival,
            });
        })?;
        let mut own = to_owners(team, dealt, |event| &event.user);
        own.sort_by_key(|event| event.sequence);
        let changes = own
            .into_iter()
            .filter_map(|event| self.users.learn(&mut self.model, event, quality))
            .collect();
        self.pass_on(team, changes);
        Ok(())
    }

    fn emit(&mut self, team: &mut Team, frame: &mut Frame) {
        let moved = std::sync::Arc::new(self.items.emit(&self.model, frame));
        let Model { checkpoint, search } = &mut self.model;
        for (id, vector) in
            team.exchange(vec![moved; team.peers()]).iter().flat_map(|moved| moved.iter())
        {
            let item = checkpoint.item_row(search, id);
            match vector {
                Some(vector) => search.set(item, vector),
                None => search.unset(item),
            }
            self.users.touch_holders(item);
        }
        self.users.emit(&self.model, frame);
    }
}

impl LiveFactors {
    fn pass_on(&mut self, team: &mut Team, changes: Vec<Change>) {
        let mut own = to_owners(team, changes, |change| &change.item);
        own.sort_by_key(|change| change.sequence);
        own.into_iter().for_each(|change| self.items.learn(&mut self.model, change));
    }
}

fn owner(team: &Team, id: &str) -> usize {
    (stable_hash(id) % team.peers() as u64) as usize
}

/// A collective.
fn to_owners<T: Wire>(team: &mut Team, values: Vec<T>, id: impl Fn(&T) -> &str) -> Vec<T> {
    let mut pieces = vec![Vec::new(); team.peers()];
    values.into_iter().for_each(|value| pieces[owner(team, id(&value))].push(value));
    team.exchange(pieces).into_iter().flatten().collect()
}

/// `count` with only its three leading bits. What is done at each new value of this costs a few
/// steps an event, however many events there are.
fn milestone(count: usize) -> usize {
    let dropped = (usize::BITS - count.leading_zeros()).saturating_sub(3);
    count >> dropped << dropped
}

/// At most `most` evenly spread places among `length`, each with the number that it stands for.
fn sample(length: usize, most: usize) -> impl Iterator<Item = (usize, f32)> {
    let taken = length.min(most);
    (0..taken).map(move |nth| (nth * length / taken, length as f32 / taken as f32))
}
