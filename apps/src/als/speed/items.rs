//! One worker's items that have had events since the generation.

use std::collections::BTreeSet;
use std::sync::Arc;

use engine::Frame;
use foldhash::{HashMap, HashSet};
use operators::als::{self, Solver};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{GONE, Method, Model, POPULAR, milestone, sample};
use crate::als::oryx::{Side, Update};

/// At most so many of an item's old pairs, and of its changed ones, give the curvature of its step.
const SAMPLE: usize = 128;

/// One event, as its user's worker tells it to the item's.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub sequence: u64,
    pub item: String,
    pub user: u64,
    pub witness: Option<Arc<[f32]>>,
    pub before: Option<f32>,
    /// With fold-in, the event's own strength.
    pub after: Option<f32>,
    pub recency: Option<f64>,
}

struct Logged {
    user: u64,
    witness: Arc<[f32]>,
    before: Option<f32>,
    after: Option<f32>,
}

struct Item {
    log: Vec<Logged>,
    /// The pairs that say anything.
    pairs: usize,
    /// How much of the log the sent vector stands for, and whether there was a vector to send.
    sent: Option<(usize, bool)>,
    /// Set by fold-in, until it is sent.
    folded: Option<Vec<f32>>,
    popularity: f64,
}

pub(super) struct LiveItems {
    method: Method,
    items: HashMap<u32, Item>,
    touched: BTreeSet<u32>,
}

fn is_felt(strength: Option<f32>) -> bool {
    strength.is_some_and(|strength| !strength.is_nan())
}

impl LiveItems {
    pub fn new(method: Method) -> Self {
        Self { method, items: HashMap::default(), touched: BTreeSet::new() }
    }

    pub fn learn(&mut self, model: &mut Model, change: Change) {
        let Change { user, witness, before, after, recency, .. } = change;
        let row = model.checkpoint.item_row(&mut model.search, &change.item);
        let checkpoint = &model.checkpoint;
        let item = self.items.entry(row).or_insert_with(|| Item {
            log: Vec::new(),
            pairs: checkpoint
                .items
                .pairs
                .row(row)
                .strengths
                .iter()
                .filter(|it| !it.is_nan())
                .count(),
            sent: None,
            folded: None,
            popularity: checkpoint
                .popularity
                .get(row as usize)
                .copied()
                .unwrap_or(f64::NEG_INFINITY),
        });
        if let Some(recency) = recency {
            let (low, high) = (item.popularity.min(recency), item.popularity.max(recency));
            item.popularity = high + (1.0 + (low - high).exp2()).log2();
        }
        match (&self.method, witness) {
            (Method::Exact(_), Some(witness)) => {
                item.pairs =
                    item.pairs + usize::from(is_felt(after)) - usize::from(is_felt(before));
                item.log.push(Logged { user, witness, before, after });
            }
            (Method::FoldIn(fold_in), Some(witness)) => {
                let current = item.folded.as_deref().or(model.search.vector(row));
                let moved = after.and_then(|strength| {
                    fold_in.step(current, &witness, checkpoint.recipe.felt(strength))
                });
                item.folded = moved.or(item.folded.take());
            }
            (_, None) => {}
        }
        self.touched.insert(row);
    }

    /// Returns the items that moved, or that lost their vector.
    pub fn emit(&mut self, model: &Model, frame: &mut Frame) -> Vec<(String, Option<Vec<f32>>)> {
        let mut moved = Vec::new();
        while let Some(row) = self.touched.pop_first() {
            let (id, item) = (
                model.checkpoint.items.ids.name(row),
                self.items.get_mut(&row).expect("a touched item is kept"),
            );
            let due = (milestone(item.log.len()), item.pairs > 0);
            let vector = match &self.method {
                Method::FoldIn(_) => item.folded.take().map(Some),
                Method::Exact(solver) if item.sent.replace(due) != Some(due) => {
                    Some(due.1.then(|| adjust(model, solver, row, &item.log[..due.0])))
                }
                Method::Exact(_) => None,
            };
            match &vector {
                Some(Some(vector)) => Update::payloads(Side::Y, id, vector, &[])
                    .iter()
                    .for_each(|payload| frame.up(payload)),
                Some(None) => frame.message(GONE, &json!([Side::Y, id]).to_string()),
                None => {}
            }
            moved.extend(vector.map(|vector| (id.to_owned(), vector)));
            if item.popularity.is_finite() {
                frame.message(POPULAR, &json!([id, item.popularity]).to_string());
            }
            if !self.touched.is_empty() && frame.pause() {
                break;
            }
        }
        moved
    }
}

/// The generation's vector after the changes in `log`. For a new item this is its exact solve, up
/// to the sampling of a long log.
fn adjust(model: &Model, solver: &Solver, row: u32, log: &[Logged]) -> Vec<f32> {
    let (checkpoint, recipe) = (&model.checkpoint, model.checkpoint.recipe);
    let felt = |strength: Option<f32>| strength.map(|strength| recipe.felt(strength));
    let changes = log.iter().map(|it| als::Change {
        other: &it.witness,
        before: felt(it.before),
        after: felt(it.after),
    });
    let mut changed = HashSet::default();
    let latest: Vec<_> = log
        .iter()
        .rev()
        .filter(|it| changed.insert(it.user))
        .filter_map(|it| Some((&*it.witness, felt(it.after)?)))
        .collect();
    let stored = checkpoint.items.pairs.row(row);
    let kept = sample(stored.columns.len(), SAMPLE)
        .filter(|&(at, _)| !changed.contains(&stored.columns[at].into()));
    let kept = kept.filter_map(|(at, count)| {
        Some((
            checkpoint.users.vector(stored.columns[at])?,
            recipe.felt(stored.strengths[at]),
            count,
        ))
    });
    let curvature = kept
        .chain(sample(latest.len(), SAMPLE).map(|(at, count)| (latest[at].0, latest[at].1, count)));
    let zeros = vec![0.0; recipe.features];
    solver.adjust(checkpoint.items.vector(row).unwrap_or(&zeros), changes, curvature)
}
