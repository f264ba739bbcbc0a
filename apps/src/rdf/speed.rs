//! Adds each new row to the leaves that it reaches. Splits stay as they were built.
//!
//! ```text
//! rows ─► Route ─sums, by tree─► Leaves ─► updates
//! ```

use std::collections::BTreeMap;

use engine::{Epochs, PerEpoch, Update};
use foldhash::HashMap;
use operators::forest::{Forest, Leaf, Node, Tree};
use operators::sum::ReproducibleSum;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::Exchange;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::predictor::{LiveRow, Predictor, leaf_update};

/// A tree and one of its leaves.
type LeafId = (u32, u32);

/// The targets of some live rows.
#[derive(Clone, Serialize, Deserialize)]
enum Targets {
    Classes(BTreeMap<u32, u64>),
    Numbers { count: u64, sum: ReproducibleSum },
}

impl Targets {
    fn none(classifies: bool) -> Self {
        match classifies {
            true => Self::Classes(BTreeMap::new()),
            false => Self::Numbers { count: 0, sum: ReproducibleSum::default() },
        }
    }

    fn add(&mut self, target: f64) {
        match self {
            Self::Classes(counts) => *counts.entry(target as u32).or_default() += 1,
            Self::Numbers { count, sum } => {
                *count += 1;
                sum.add(target);
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Classes(counts), Self::Classes(more)) => {
                more.iter().for_each(|(class, count)| *counts.entry(*class).or_default() += count);
            }
            (Self::Numbers { count, sum }, Self::Numbers { count: more, sum: other }) => {
                *count += more;
                sum.merge(other);
            }
            _ => unreachable!("the leaves of one forest are of one kind"),
        }
    }

    fn to_leaf(&self) -> Leaf {
        match self {
            Self::Classes(counts) => {
                Leaf::Classes(counts.iter().map(|(&class, &count)| (class, count as f64)).collect())
            }
            Self::Numbers { count, sum } => {
                Leaf::Mean { mean: sum.value() / *count as f64, count: *count as f64 }
            }
        }
    }

    /// Oryx's message, which adds these rows to the leaf at `path`.
    fn to_increment(&self, tree: u32, path: &str) -> Value {
        match self {
            Self::Classes(counts) => json!([tree, path, counts]),
            Self::Numbers { count, sum } => json!([tree, path, sum.value() / *count as f64, count]),
        }
    }
}

/// One worker's rows in one leaf, and whether an earlier run has sent them to Oryx.
type LeafSum = ((LeafId, bool), Targets);

pub(super) fn correct<'s>(
    model: Predictor<Forest>,
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
) -> StreamVec<'s, u64, Update> {
    let sums = route(rows, epochs, model.clone());
    leaves(sums.exchange(|(((tree, _), _), _)| u64::from(*tree)), epochs, model)
}

/// Sends each worker's own rows down the trees, and yields their sums once a frame.
fn route<'s>(
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
    model: Predictor<Forest>,
) -> StreamVec<'s, u64, LeafSum> {
    let (classifies, mut sums) = (!model.classes().is_empty(), HashMap::default());
    rows.per_epoch(epochs, "Route", move |epoch, rows, output| {
        // Tree by tree, so that one stays in the cache.
        for (number, tree) in (0..).zip(&model.ensemble.trees) {
            for row in &rows {
                let key = ((number, tree.leaf_of(&row.values) as u32), epoch.repeats);
                sums.entry(key).or_insert_with(|| Targets::none(classifies)).add(row.target());
            }
        }
        if epoch.ends_frame {
            output.extend(std::mem::take(&mut sums));
        }
    })
}

fn leaves<'s>(
    sums: StreamVec<'s, u64, LeafSum>,
    epochs: &Epochs<'s>,
    model: Predictor<Forest>,
) -> StreamVec<'s, u64, Update> {
    let mut totals = HashMap::<LeafId, Targets>::default();
    // The leaves that changed, each with the rows that Oryx lacks.
    let mut changed = BTreeMap::<LeafId, Option<Targets>>::new();
    let mut paths = HashMap::<u32, Vec<String>>::default();
    sums.per_epoch(epochs, "Leaves", move |_, sums, output| {
        for ((id, repeats), more) in sums {
            totals.entry(id).and_modify(|it| it.merge(&more)).or_insert_with(|| more.clone());
            match changed.entry(id).or_default() {
                _ if repeats => {}
                Some(unsent) => unsent.merge(&more),
                unsent => *unsent = Some(more),
            }
        }
        while let Some((id @ (number, leaf), unsent)) = changed.pop_first() {
            let tree = &model.ensemble.trees[number as usize];
            let mut whole = tree.leaves[leaf as usize].clone();
            whole.merge(&totals[&id].to_leaf());
            output.push(leaf_update(number, leaf, &whole));
            if let Some(unsent) = unsent {
                let path = &paths.entry(number).or_insert_with(|| leaf_paths(tree))[leaf as usize];
                output.push(Update::up(unsent.to_increment(number, path).to_string()));
            }
            if !changed.is_empty() && output.pause() {
                break;
            }
        }
    })
}

/// Oryx's ids of the leaves. The root is `r`, and a child adds `+` if it passed the test, otherwise `-`.
fn leaf_paths(tree: &Tree) -> Vec<String> {
    let (mut paths, mut open) =
        (vec![String::new(); tree.leaves.len()], vec![(tree.root(), "r".to_owned())]);
    while let Some((node, path)) = open.pop() {
        match node {
            Node::Leaf(leaf) => paths[leaf as usize] = path,
            Node::Split(split) => open.extend(
                tree.splits[split as usize]
                    .children
                    .into_iter()
                    .zip([path.clone() + "-", path + "+"]),
            ),
        }
    }
    paths
}
