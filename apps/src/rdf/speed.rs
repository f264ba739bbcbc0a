//! Adds each new row to the leaves that it reaches. Splits stay as they were built.
//!
//! ```text
//! rows ─► Route ─sums, by tree─► Leaves ─► updates
//! ```

use std::collections::BTreeMap;

use engine::{Epochs, PerEpoch, Update};
use foldhash::HashMap;
use operators::forest::{Forest, Node, Tree};
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::Exchange;

use super::targets::Targets;
use crate::predictor::{LiveRow, Predictor, leaf_update};

/// A tree and one of its leaves.
type LeafId = (u32, u32);

/// One worker's rows in one leaf, and whether Oryx needs no message about them.
type LeafSum = ((LeafId, bool), Targets);

pub(super) fn correct<'s>(
    model: Predictor<Forest>,
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
    tells_oryx: bool,
) -> StreamVec<'s, u64, Update> {
    let sums = route(rows, epochs, model.clone(), tells_oryx);
    leaves(sums.exchange(|(((tree, _), _), _)| u64::from(*tree)), epochs, model)
}

/// Sends each worker's own rows down the trees, and yields their sums once a frame.
fn route<'s>(
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
    model: Predictor<Forest>,
    tells_oryx: bool,
) -> StreamVec<'s, u64, LeafSum> {
    let (classifies, mut sums) = (!model.classes().is_empty(), HashMap::default());
    rows.per_epoch(epochs, "Route", move |epoch, rows, output| {
        // Tree by tree, so that one stays in the cache.
        for (number, tree) in (0..).zip(&model.ensemble.trees) {
            for row in &rows {
                let key =
                    ((number, tree.leaf_of(&row.values) as u32), epoch.repeats || !tells_oryx);
                sums.entry(key)
                    .or_insert_with(|| Targets::none(classifies))
                    .add(row.target(), row.weight);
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
        for ((id, skips_oryx), more) in sums {
            totals.entry(id).and_modify(|it| it.merge(&more)).or_insert_with(|| more.clone());
            match changed.entry(id).or_default() {
                _ if skips_oryx => {}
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
