//! The first operator: applies events to the pairs of this worker's users.

use engine::Output;

use super::history::History;
use super::method::{Method, milestone};
use super::pair::Pair;
use super::records::{Event, ItemChange, UserChange, UserInput, Vector};
use super::row_map::RowMap;
use crate::als::checkpoint::Checkpoint;
use crate::events::Id;

/// Goes to the operator for items, or to the one for users.
pub(super) enum Change {
    Item(ItemChange),
    User(UserChange),
}

pub(super) struct LivePairs {
    model: Checkpoint,
    method: Method,
    /// Those that have had events since the generation.
    users: RowMap<User>,
}

struct User {
    history: History,
    /// By place in `history`.
    pairs: Vec<Pair>,
    /// The generation's pairs, and the events since.
    count: usize,
    /// Solved against the generation's items at the latest milestone of `count`, or folded in.
    vector: Option<Vector>,
}

impl User {
    fn new(model: &Checkpoint, row: u32) -> Self {
        Self {
            history: History::new(row),
            pairs: Vec::new(),
            count: model.users.pairs.span(row).len(),
            vector: model.users.vector(row).map(Vector::from),
        }
    }

    /// A pair, which starts as the generation has it.
    fn pair(&mut self, model: &Checkpoint, item: u32) -> &mut Pair {
        let place = self.history.place(item).unwrap_or_else(|| {
            let (users, user) = (&model.users, self.history.row);
            let (row, times) = (users.pairs.row(user), model.times(user));
            // The generations of earlier releases may hold times in the future.
            let time_ms = |at: usize| times[at].min(model.recipe.weighing.clock_ms);
            let stored = row.columns.binary_search(&item).ok();
            let stored = stored.map(|at| (row.strengths[at], time_ms(at)));
            let pair = self.pairs.push_mut(Pair::new(stored, model.deleted_ms(user, item)));
            pair.snapshot = stored.and(users.vector(user)).map(Vector::from);
            self.history.set(item, pair.strength)
        });
        &mut self.pairs[place]
    }
}

impl LivePairs {
    pub fn new(model: Checkpoint, method: Method) -> Self {
        Self { model, method, users: RowMap::default() }
    }

    pub fn step(&mut self, mut inputs: Vec<UserInput>, output: &mut Output<Change>) {
        inputs.sort_unstable_by_key(|input| input.event.as_ref().map(|event| event.sequence));
        for UserInput { user, event } in inputs {
            match event {
                Some(event) => self.learn(user, event, output),
                None => self.erase(user, output),
            }
        }
    }

    fn learn(&mut self, id: Id, event: Event, output: &mut Output<Change>) {
        let row = id.row(&mut self.model.users.ids);
        let item = event.item.row(&mut self.model.items.ids);
        let (model, recipe) = (&self.model, self.model.recipe);
        let user = self.users.entry(row).or_insert_with(|| User::new(model, row));
        let pair = user.pair(model, item);
        let before = pair.strength;
        if !pair.apply(&event, &recipe.weighing) {
            return;
        }
        let strength = pair.strength;
        let place = user.history.set(item, strength);
        user.count += 1;
        let (snapshot, after, folded) = match &self.method {
            Method::Exact(solver) => {
                if milestone(user.count) == user.count || user.vector.is_none() {
                    user.vector = Some(user.history.solve(model, solver, |_| None));
                }
                let snapshot = &mut user.pairs[place].snapshot;
                *snapshot = snapshot.take().or_else(|| user.vector.clone());
                (snapshot.clone(), strength, None)
            }
            Method::FoldIn(fold_in) => {
                let snapshot = user.vector.clone();
                let given = model.items.vector(item).zip(event.strength);
                let moved = given.and_then(|(other, strength)| {
                    fold_in.step(snapshot.as_deref(), other, recipe.transformed(strength))
                });
                user.vector = moved.map(Vector::from).or(snapshot.clone());
                (snapshot, event.strength, user.vector.clone())
            }
        };
        let is_liked = event.strength.is_some_and(|strength| strength > 0.0);
        output.push(Change::Item(ItemChange {
            sequence: Some(event.sequence),
            item: event.item.clone(),
            user: id.key(),
            snapshot,
            before,
            after,
            recency: is_liked.then(|| recipe.weighing.recency(event.time_ms)),
        }));
        let (item, is_discovery) = (event.item, is_liked && before.is_none());
        output.push(Change::User(UserChange::Pair {
            user: id,
            item,
            strength,
            is_discovery,
            folded,
        }));
    }

    /// Deletes all of a user's pairs, and forgets their events.
    fn erase(&mut self, id: Id, output: &mut Output<Change>) {
        let model = &self.model;
        let row = match &id {
            Id::Stored(row) => Some(*row),
            Id::Later(name) => model.users.ids.find(name),
        };
        let Some(row) = row else { return };
        let user = self.users.entry(row).or_insert_with(|| User::new(model, row));
        for (item, strength) in Vec::from_iter(user.history.pairs(model)) {
            output.push(Change::Item(ItemChange {
                sequence: None,
                item: Id::of_row(&model.items.ids, item),
                user: id.key(),
                snapshot: user.pair(model, item).snapshot.take(),
                before: Some(strength),
                after: None,
                recency: None,
            }));
            user.history.set(item, None);
        }
        user.pairs.fill_with(|| Pair::new(None, None));
        (user.count, user.vector) = (0, None);
        output.push(Change::User(UserChange::Erased(id)));
    }
}
