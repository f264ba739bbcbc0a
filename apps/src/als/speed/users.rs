//! The last operator: solves the vectors of this worker's users.

use std::collections::BTreeSet;

use engine::{AppError, Epoch, Output, Update};
use foldhash::{HashMap, HashSet};
use operators::topn::{Items, Metric, Query};

use super::history::History;
use super::method::Method;
use super::records::{UserChange, Vector};
use super::row_map::RowMap;
use crate::als::checkpoint::Checkpoint;
use crate::als::messages::{self, Encoding, Side};
use crate::als::settings::Settings;
use crate::events::Id;

pub(super) struct LiveUsers {
    model: Checkpoint,
    /// Every item's present vector, whichever worker has the item.
    search: Items,
    method: Method,
    sends_known: bool,
    encoding: Encoding,
    /// Those that have had events since the generation.
    users: RowMap<User>,
    touched: BTreeSet<u32>,
    /// For each item that the generation has no vector for, the users that have met it.
    holders: HashMap<u32, Vec<u32>>,
}

struct User {
    history: History,
    /// The items whose pairs changed since the last frame, in the order of their events.
    unsent: Vec<u32>,
    /// As last sent; with fold-in, as of the last event.
    vector: Option<Vector>,
}

impl User {
    fn new(model: &Checkpoint, row: u32) -> Self {
        let vector = model.users.vector(row).map(Vector::from);
        Self { history: History::new(row), unsent: Vec::new(), vector }
    }

    /// Whether `item` was among the ten best that this user had not met.
    fn would_hit(&self, model: &Checkpoint, search: &Items, item: u32) -> Option<f64> {
        let (vector, mut allowed) = (self.vector.as_ref()?.to_vec(), search.all());
        self.history.pairs(model).for_each(|(known, _)| allowed.remove(search.slot(known)));
        let best = search.search(Query { vector, metric: Metric::Dot, count: 10, allowed });
        Some(best.iter().any(|hit| hit.row == item).into())
    }
}

impl LiveUsers {
    pub fn new(model: Checkpoint, method: Method, settings: &Settings) -> Result<Self, AppError> {
        Ok(Self {
            search: model.search()?,
            method,
            model,
            sends_known: settings.has_known_items,
            encoding: settings.encoding,
            users: RowMap::default(),
            touched: BTreeSet::new(),
            holders: HashMap::default(),
        })
    }

    pub fn step(
        &mut self,
        epoch: &Epoch,
        mut changes: Vec<UserChange>,
        output: &mut Output<Update>,
    ) {
        // Events are scored against items that have not yet learnt from them.
        changes.sort_by_key(|change| matches!(change, UserChange::Moved(_)));
        changes.into_iter().for_each(|change| self.learn(change, output));
        while epoch.ends_frame
            && let Some(row) = self.touched.pop_first()
        {
            self.emit(row, output);
            if !self.touched.is_empty() && output.pause() {
                break;
            }
        }
    }

    fn item_row(&mut self, id: &Id) -> u32 {
        match id {
            Id::Stored(row) => *row,
            Id::Later(name) => self.model.item_row(&mut self.search, name),
        }
    }

    fn learn(&mut self, change: UserChange, output: &mut Output<Update>) {
        match change {
            UserChange::Pair { user, item, strength, is_discovery, folded } => {
                let (row, item) = (user.row(&mut self.model.users.ids), self.item_row(&item));
                let user = self.users.entry(row).or_insert_with(|| User::new(&self.model, row));
                if is_discovery {
                    output.score(|| user.would_hit(&self.model, &self.search, item));
                }
                if user.history.place(item).is_none() && self.model.items.vector(item).is_none() {
                    self.holders.entry(item).or_default().push(row);
                }
                user.history.set(item, strength);
                user.unsent.push(item);
                user.vector = folded.or(user.vector.take());
                self.touched.insert(row);
            }
            UserChange::Erased(user) => {
                let row = user.row(&mut self.model.users.ids);
                let user = self.users.entry(row).or_insert_with(|| User::new(&self.model, row));
                for (item, _) in Vec::from_iter(user.history.pairs(&self.model)) {
                    user.history.set(item, None);
                    user.unsent.push(item);
                }
                user.vector = None;
                self.touched.insert(row);
            }
            UserChange::Moved(items) => {
                for (id, vector) in items.iter() {
                    let item = self.item_row(id);
                    match vector {
                        Some(vector) => self.search.set(item, vector),
                        None => self.search.unset(item),
                    }
                    if let (Method::Exact(_), Some(rows)) = (&self.method, self.holders.get(&item))
                    {
                        // An erased user is not named again.
                        let holds = |row: &&u32| self.users[row].history.has_changed_pair(item);
                        self.touched.extend(rows.iter().filter(holds));
                    }
                }
            }
        }
    }

    fn emit(&mut self, row: u32, output: &mut Output<Update>) {
        let (model, user) =
            (&self.model, self.users.get_mut(&row).expect("a touched user is kept"));
        if let Method::Exact(solver) = &self.method {
            let vector = |item| self.search.vector(item);
            let has_pairs = user.history.pairs(model).any(|(_, strength)| !strength.is_nan());
            user.vector = has_pairs.then(|| user.history.solve(model, solver, vector));
        }
        let unsent = last_of_each(std::mem::take(&mut user.unsent));
        let (id, mut added, mut removed) = (model.users.ids.name(row), Vec::new(), Vec::new());
        for item in unsent.into_iter().filter(|_| self.sends_known) {
            let list = if user.history.has_changed_pair(item) { &mut added } else { &mut removed };
            list.push(model.items.ids.name(item));
        }
        match &user.vector {
            Some(vector) => output.extend(self.encoding.vector(Side::X, id, vector, &added)),
            None => {
                output.push(messages::gone(Side::X, id));
                output.extend(messages::known(id, &added, true));
            }
        }
        output.extend(messages::known(id, &removed, false));
    }
}

/// Keeps the last place of each item, by which a server knows a user's latest.
fn last_of_each(mut items: Vec<u32>) -> Vec<u32> {
    if items.len() > 1 {
        let mut seen = HashSet::with_capacity_and_hasher(items.len(), Default::default());
        items.reverse();
        items.retain(|item| seen.insert(*item));
        items.reverse();
    }
    items
}
