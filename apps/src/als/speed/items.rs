//! The middle operator: moves the vectors of this worker's items.

use std::collections::BTreeSet;

use engine::{Epoch, Output, Update};
use foldhash::{HashSet, HashSetExt};
use operators::als::{self, Solver};

use super::method::{Method, milestone, sample};
use super::records::{ItemChange, MovedItems, Vector};
use super::row_map::RowMap;
use crate::als::checkpoint::Checkpoint;
use crate::als::messages::{self, Encoding, Side};
use crate::events::Id;

/// At most so many of an item's old pairs, and of its changed ones, give the curvature of its step.
const SAMPLE: usize = 128;

/// Goes to the servers, or to every worker's users.
pub(super) enum ItemOutput {
    Update(Update),
    Moved(MovedItems),
}

pub(super) struct LiveItems {
    model: Checkpoint,
    method: Method,
    encoding: Encoding,
    /// Those that have had events since the generation.
    items: RowMap<Item>,
    touched: BTreeSet<u32>,
}

struct Item {
    log: Vec<Logged>,
    /// The pairs that have a strength.
    pairs: usize,
    /// How much of the log the sent vector stands for, and whether there was a vector to send.
    sent: Option<(usize, bool)>,
    /// The vector that fold-in has reached, and whether it is yet to be sent.
    folded: Option<(Vec<f32>, bool)>,
    popularity: f64,
}

struct Logged {
    user: u64,
    snapshot: Vector,
    before: Option<f32>,
    after: Option<f32>,
}

impl Item {
    fn new(model: &Checkpoint, row: u32) -> Self {
        let strengths = model.items.pairs.row(row).strengths;
        Self {
            log: Vec::new(),
            pairs: strengths.iter().filter(|strength| !strength.is_nan()).count(),
            sent: None,
            folded: None,
            popularity: model.popularity.get(row as usize).copied().unwrap_or(f64::NEG_INFINITY),
        }
    }
}

impl LiveItems {
    pub fn new(model: Checkpoint, encoding: Encoding) -> Self {
        let method = Method::against(&model.users, &model.recipe);
        Self { model, method, encoding, items: RowMap::default(), touched: BTreeSet::new() }
    }

    pub fn step(
        &mut self,
        epoch: &Epoch,
        mut changes: Vec<ItemChange>,
        output: &mut Output<ItemOutput>,
    ) {
        changes.sort_unstable_by_key(|change| (change.sequence, change.user));
        changes.into_iter().for_each(|change| self.learn(change));
        let mut moved = MovedItems::new();
        while epoch.ends_frame
            && let Some(row) = self.touched.pop_first()
        {
            self.emit(row, &mut moved, output);
            if !self.touched.is_empty() && output.pause() {
                break;
            }
        }
        output.extend((!moved.is_empty()).then_some(ItemOutput::Moved(moved)));
    }

    fn learn(&mut self, change: ItemChange) {
        let ItemChange { user, snapshot, before, after, recency, .. } = change;
        let (row, model) = (change.item.row(&mut self.model.items.ids), &self.model);
        let item = self.items.entry(row).or_insert_with(|| Item::new(model, row));
        if let Some(recency) = recency {
            let (low, high) = (item.popularity.min(recency), item.popularity.max(recency));
            item.popularity = high + (1.0 + (low - high).exp2()).log2();
        }
        match (&self.method, snapshot) {
            (Method::Exact(_), Some(snapshot)) => {
                let count =
                    |strength: Option<f32>| usize::from(strength.is_some_and(|it| !it.is_nan()));
                item.pairs = item.pairs + count(after) - count(before);
                item.log.push(Logged { user, snapshot, before, after });
            }
            (Method::FoldIn(fold_in), Some(snapshot)) => {
                let current = item.folded.as_ref().map(|it| &it.0[..]).or(model.items.vector(row));
                let moved = after
                    .and_then(|it| fold_in.step(current, &snapshot, model.recipe.transformed(it)));
                item.folded = moved.map(|vector| (vector, true)).or(item.folded.take());
            }
            (_, None) => {}
        }
        self.touched.insert(row);
    }

    fn emit(&mut self, row: u32, moved: &mut MovedItems, output: &mut Output<ItemOutput>) {
        let (model, item) =
            (&self.model, self.items.get_mut(&row).expect("a touched item is kept"));
        let (id, due) = (model.items.ids.name(row), (milestone(item.log.len()), item.pairs > 0));
        let change = match (&self.method, &mut item.folded) {
            (Method::FoldIn(_), Some((vector, is_unsent))) => {
                std::mem::take(is_unsent).then(|| Some(vector.clone()))
            }
            (Method::Exact(solver), _) if item.sent.replace(due) != Some(due) => {
                Some(due.1.then(|| adjust(model, solver, row, &item.log[..due.0])))
            }
            _ => None,
        };
        if let Some(vector) = change {
            match &vector {
                Some(it) => output
                    .extend(self.encoding.vector(Side::Y, id, it, &[]).map(ItemOutput::Update)),
                None => output.push(ItemOutput::Update(messages::gone(Side::Y, id))),
            }
            moved.push((Id::of_row(&model.items.ids, row), vector));
        }
        if item.popularity.is_finite() {
            output.push(ItemOutput::Update(messages::popularity(id, item.popularity)));
        }
    }
}

/// The generation's vector after the changes in `log`. For a new item this is its exact solve, up
/// to the sampling of a long log.
fn adjust(model: &Checkpoint, solver: &Solver, row: u32, log: &[Logged]) -> Vec<f32> {
    let recipe = model.recipe;
    let transformed = |strength: Option<f32>| strength.map(|strength| recipe.transformed(strength));
    let changes = log.iter().map(|it| als::Change {
        other: &it.snapshot,
        before: transformed(it.before),
        after: transformed(it.after),
    });
    let mut changed = HashSet::with_capacity(log.len());
    let latest: Vec<_> = log
        .iter()
        .rev()
        .filter(|it| changed.insert(it.user))
        .filter_map(|it| Some((&*it.snapshot, transformed(it.after)?)))
        .collect();
    let stored = model.items.pairs.row(row);
    let kept = sample(stored.columns.len(), SAMPLE)
        .filter(|&(at, _)| !changed.contains(&stored.columns[at].into()));
    let user_vector = model.users.vector_lookup();
    let kept = kept.filter_map(|(at, count)| {
        Some((user_vector(stored.columns[at])?, recipe.transformed(stored.strengths[at]), count))
    });
    let curvature = kept
        .chain(sample(latest.len(), SAMPLE).map(|(at, count)| (latest[at].0, latest[at].1, count)));
    let zeros = vec![0.0; recipe.features];
    solver.adjust(model.items.vector(row).unwrap_or(&zeros), changes, curvature)
}
