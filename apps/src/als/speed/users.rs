//! One worker's users that have had events since the generation.

use std::collections::BTreeSet;
use std::sync::Arc;

use engine::{Frame, Quality};
use foldhash::HashMap;
use operators::als::Solver;
use operators::topn::{Metric, Query};
use serde_json::json;

use super::items::Change;
use super::pair::Pair;
use super::{Event, GONE, KNOWN, Method, Model, milestone, sample};
use crate::als::oryx::{Side, Update, per_message};
use crate::ids::stable_hash;

/// A user with more pairs than this is solved from a sample, so that a robot holds nobody up.
const MOST_PAIRS: usize = 4096;
/// The sample holds so many of the latest pairs in full.
const LATEST_PAIRS: usize = 1024;

pub(super) struct Users {
    method: Method,
    sends_known: bool,
    users: HashMap<u32, User>,
    touched: BTreeSet<u32>,
    /// For each item that the generation has no vector for, the users that have met it.
    holders: HashMap<u32, Vec<u32>>,
}

struct User {
    row: u32,
    /// In the order of their first events, so that sums repeat in a replay.
    changed: Vec<Pair>,
    places: HashMap<u32, usize>,
    /// The items whose pairs changed since the last frame.
    unsent: BTreeSet<u32>,
    /// The generation's pairs, and the events since.
    history: usize,
    witness: Option<Arc<[f32]>>,
    /// As last sent; with fold-in, as of the last event.
    vector: Option<Arc<[f32]>>,
}

impl User {
    fn new(model: &Model, row: u32) -> Self {
        let users = &model.checkpoint.users;
        let vector: Option<Arc<[f32]>> = users.vector(row).map(Arc::from);
        let history = users.pairs.span(row).len();
        Self {
            row,
            changed: Vec::new(),
            places: HashMap::default(),
            unsent: BTreeSet::new(),
            history,
            witness: vector.clone(),
            vector,
        }
    }

    /// The place of a pair among the changed ones, to which it is added as the generation has it.
    fn place(&mut self, model: &Model, item: u32) -> usize {
        *self.places.entry(item).or_insert_with(|| {
            let (users, times) = (&model.checkpoint.users, &model.checkpoint.times);
            let (row, start) = (users.pairs.row(self.row), users.pairs.span(self.row).start);
            let at = row.columns.binary_search(&item).ok();
            // The generations of earlier releases may hold times in the future.
            let built_ms = model.checkpoint.recipe.weighing.clock_ms;
            let stored = at.map(|at| (row.strengths[at], times[start + at].min(built_ms)));
            let pair = Pair::new(item, stored, model.checkpoint.deleted_ms(self.row, item));
            self.changed.push_mut(pair).witness = stored.and(users.vector(self.row)).map(Arc::from);
            self.changed.len() - 1
        })
    }

    /// The whole history as it stands: items and strengths.
    fn pairs<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = (u32, f32)> + 'a {
        let kept = model
            .checkpoint
            .users
            .pairs
            .row(self.row)
            .pairs()
            .filter(|(item, _)| !self.places.contains_key(item));
        kept.chain(self.changed.iter().filter_map(|pair| Some((pair.item, pair.strength?))))
    }

    /// The history, or a sample of a long one: items, strengths, and how many pairs each stands for.
    fn sample<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = (u32, f32, f32)> + 'a {
        let stored = model.checkpoint.users.pairs.row(self.row);
        let is_long = stored.columns.len() + self.changed.len() > MOST_PAIRS;
        let most = if is_long { (MOST_PAIRS - LATEST_PAIRS) / 2 } else { MOST_PAIRS };
        let kept = sample(stored.columns.len(), most)
            .map(move |(at, count)| (stored.columns[at], stored.strengths[at], count))
            .filter(|(item, ..)| !self.places.contains_key(item));
        let earlier = self.changed.len().saturating_sub(LATEST_PAIRS);
        let changed =
            sample(earlier, most).chain((earlier..self.changed.len()).map(|at| (at, 1.0)));
        kept.chain(changed.filter_map(|(at, count)| {
            Some((self.changed[at].item, self.changed[at].strength?, count))
        }))
    }

    fn solve(&self, model: &Model, solver: &Solver, with_new_items: bool) -> Arc<[f32]> {
        let vector = |item| {
            model
                .checkpoint
                .items
                .vector(item)
                .or_else(|| model.search.vector(item).filter(|_| with_new_items))
        };
        solver
            .solve_sample(self.sample(model).filter_map(|(item, strength, count)| {
                Some((vector(item)?, model.checkpoint.recipe.felt(strength), count))
            }))
            .into()
    }

    /// Whether `item` was among the ten best that this user had not met.
    fn would_hit(&self, model: &Model, item: u32) -> Option<f64> {
        let (vector, mut allowed) = (self.vector.as_ref()?.to_vec(), model.search.all());
        self.pairs(model).for_each(|(known, _)| allowed.remove(model.search.slot(known)));
        let best = model.search.search(Query { vector, metric: Metric::Dot, count: 10, allowed });
        Some(best.iter().any(|hit| hit.row == item).into())
    }
}

impl Users {
    pub fn new(method: Method, sends_known: bool) -> Self {
        Self {
            method,
            sends_known,
            users: HashMap::default(),
            touched: BTreeSet::new(),
            holders: HashMap::default(),
        }
    }

    /// Returns what the event means for its item.
    pub fn learn(
        &mut self,
        model: &mut Model,
        event: Event,
        quality: &mut Quality,
    ) -> Option<Change> {
        let row = model.checkpoint.users.ids.find_or_add(&event.user);
        let item = model.checkpoint.item_row(&mut model.search, &event.item);
        let (recipe, user) = (
            model.checkpoint.recipe,
            self.users.entry(row).or_insert_with(|| User::new(model, row)),
        );
        if !user.places.contains_key(&item) && model.checkpoint.items.vector(item).is_none() {
            self.holders.entry(item).or_default().push(row);
        }
        let place = user.place(model, item);
        let before = user.changed[place].strength;
        let is_liked = event.strength.is_some_and(|strength| strength > 0.0);
        if is_liked && before.is_none() {
            quality.score(|| user.would_hit(model, item));
        }
        if !user.changed[place].apply(&event, &recipe.weighing) {
            return None;
        }
        let mut after = user.changed[place].strength;
        user.history += 1;
        let witness = match &self.method {
            Method::Exact(solver) => {
                if milestone(user.history) == user.history || user.witness.is_none() {
                    user.witness = Some(user.solve(model, solver, false));
                }
                Some(
                    user.changed[place]
                        .witness
                        .get_or_insert_with(|| user.witness.clone().expect("it was just solved"))
                        .clone(),
                )
            }
            Method::FoldIn(fold_in) => {
                let witness = user.vector.clone();
                after = event.strength;
                let given = model.checkpoint.items.vector(item).zip(event.strength);
                let moved = given.and_then(|(other, strength)| {
                    fold_in.step(witness.as_deref(), other, recipe.felt(strength))
                });
                user.vector = moved.map(Arc::from).or(witness.clone());
                witness
            }
        };
        user.unsent.insert(item);
        self.touched.insert(row);
        let recency = is_liked.then(|| recipe.weighing.recency(event.time_ms));
        Some(Change {
            sequence: event.sequence,
            item: event.item,
            user: user_key(model, row),
            witness,
            before,
            after,
            recency,
        })
    }

    /// Deletes all that the generation knows of a user.
    pub fn erase(&mut self, model: &Model, id: &str, changes: &mut Vec<Change>) {
        let Some(row) = model.checkpoint.users.ids.find(id) else { return };
        let mut user = User::new(model, row);
        for (item, strength) in model.checkpoint.users.pairs.row(row).pairs() {
            let place = user.place(model, item);
            let Pair { witness, .. } =
                std::mem::replace(&mut user.changed[place], Pair::new(item, None, None));
            user.unsent.insert(item);
            let item = model.checkpoint.items.ids.name(item).to_owned();
            changes.push(Change {
                sequence: 0,
                item,
                user: row.into(),
                witness,
                before: Some(strength),
                after: None,
                recency: None,
            });
        }
        self.users.insert(row, User { history: 0, witness: None, vector: None, ..user });
        self.touched.insert(row);
    }

    pub fn touch_holders(&mut self, item: u32) {
        if let Method::Exact(_) = self.method {
            self.touched.extend(self.holders.get(&item).into_iter().flatten());
        }
    }

    pub fn emit(&mut self, model: &Model, frame: &mut Frame) {
        let (user_ids, item_ids) = (&model.checkpoint.users.ids, &model.checkpoint.items.ids);
        while let Some(row) = self.touched.pop_first() {
            let (id, user) =
                (user_ids.name(row), self.users.get_mut(&row).expect("a touched user is kept"));
            if let Method::Exact(solver) = &self.method {
                let has_pairs = user.pairs(model).any(|(_, strength)| !strength.is_nan());
                user.vector = has_pairs.then(|| user.solve(model, solver, true));
            }
            let (mut added, mut removed) = (Vec::new(), Vec::new());
            for item in std::mem::take(&mut user.unsent).into_iter().filter(|_| self.sends_known) {
                let list = if user.changed[user.places[&item]].strength.is_some() {
                    &mut added
                } else {
                    &mut removed
                };
                list.push(item_ids.name(item));
            }
            match &user.vector {
                Some(vector) => Update::payloads(Side::X, id, vector, &std::mem::take(&mut added))
                    .iter()
                    .for_each(|it| frame.up(it)),
                None => frame.message(GONE, &json!([Side::X, id]).to_string()),
            }
            for (items, is_known) in [(added, true), (removed, false)] {
                per_message(&items).for_each(|items| {
                    frame.message(KNOWN, &json!([id, items, is_known]).to_string())
                });
            }
            if !self.touched.is_empty() && frame.pause() {
                break;
            }
        }
    }
}

/// The generation's row, or for a later user a hash, which is the same on every worker.
fn user_key(model: &Model, row: u32) -> u64 {
    let ids = &model.checkpoint.users.ids;
    if row < ids.stored() { row.into() } else { stable_hash(ids.name(row)) | 1 << 63 }
}
