//! Moves leaves by a damped Newton step on the live rows. Splits stay as they were built.
//!
//! Every row's derivatives are taken at the generation's own prediction, so their order does not
//! matter. Each corrected tree could fit them by itself, so the trees share the step equally.
//!
//! ```text
//! rows ─► Route ─sums, by tree─► Leaves ─► updates
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use engine::{Epochs, PerEpoch, Update};
use foldhash::HashMap;
use operators::boost::{Booster, Loss};
use operators::forest::Leaf;
use operators::sum::ReproducibleSum;
use operators::timely::dataflow::StreamVec;
use operators::timely::dataflow::operators::Exchange;
use serde::{Deserialize, Serialize};

use crate::predictor::{LiveRow, leaf_update};

/// Only the first rounds are corrected. Their trees make the splits that matter most.
const MOST_ROUNDS: usize = 32;
/// With many classes fewer rounds are corrected, so that a row makes few updates.
const MOST_TREES: usize = 256;
/// A leaf takes half its step once its rows' hessians add up to this: 40 rows of a number, or as
/// many with even odds. So noise moves it little.
const PRIOR_HESSIAN_OF_NUMBERS: f64 = 40.0;
const PRIOR_HESSIAN_OF_CLASSES: f64 = 10.0;
/// Log-odds move by less than this. Where the model was sure, a plain step would go much too far.
const LONGEST_LOG_STEP: f64 = 4.0;

/// A tree and one of its leaves.
type LeafId = (u32, u32);

/// The weighted derivatives of some rows.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Sums {
    gradient: ReproducibleSum,
    hessian: ReproducibleSum,
}

impl Sums {
    fn merge(&mut self, more: &Self) {
        self.gradient.merge(&more.gradient);
        self.hessian.merge(&more.hessian);
    }

    fn step(&self, loss: Loss) -> f64 {
        let (gradient, hessian) = (self.gradient.value(), self.hessian.value());
        let damping = match loss {
            Loss::Squared => PRIOR_HESSIAN_OF_NUMBERS,
            _ => PRIOR_HESSIAN_OF_CLASSES + gradient.abs() / LONGEST_LOG_STEP,
        };
        -gradient / (hessian + damping)
    }
}

pub(super) fn correct<'s>(
    booster: Arc<Booster>,
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
) -> StreamVec<'s, u64, Update> {
    let sums = route(rows, epochs, booster.clone());
    leaves(sums.exchange(|((tree, _), _)| u64::from(*tree)), epochs, booster)
}

fn corrected_rounds(booster: &Booster) -> usize {
    (MOST_TREES / booster.base.len()).clamp(1, MOST_ROUNDS).min(booster.rounds())
}

/// Sends each worker's own rows down the trees, and yields their sums once a frame.
fn route<'s>(
    rows: StreamVec<'s, u64, LiveRow>,
    epochs: &Epochs<'s>,
    booster: Arc<Booster>,
) -> StreamVec<'s, u64, (LeafId, Sums)> {
    let trees = corrected_rounds(&booster) * booster.base.len();
    let (mut waiting, mut sums) = (Vec::new(), HashMap::<LeafId, Sums>::default());
    rows.per_epoch(epochs, "Route", move |epoch, rows, output| {
        waiting.extend(rows);
        while let Some(row) = waiting.pop() {
            let derivatives = booster.loss.derivatives(booster.margins(&row.values), row.target());
            let trees = (0..).zip(&booster.trees[..trees]);
            for ((number, tree), (gradient, hessian)) in trees.zip(derivatives.iter().cycle()) {
                let sums = sums.entry((number, tree.leaf_of(&row.values) as u32)).or_default();
                sums.gradient.add(row.weight * gradient);
                sums.hessian.add(row.weight * hessian);
            }
            if !waiting.is_empty() && output.pause() {
                return;
            }
        }
        if epoch.ends_frame {
            output.extend(sums.drain());
        }
    })
}

fn leaves<'s>(
    sums: StreamVec<'s, u64, (LeafId, Sums)>,
    epochs: &Epochs<'s>,
    booster: Arc<Booster>,
) -> StreamVec<'s, u64, Update> {
    let (rounds, mut totals) = (corrected_rounds(&booster), HashMap::<LeafId, Sums>::default());
    sums.per_epoch(epochs, "Leaves", move |_, sums, output| {
        let changed = BTreeSet::from_iter(sums.iter().map(|(id, _)| *id));
        sums.iter().for_each(|(id, more)| totals.entry(*id).or_default().merge(more));
        for id @ (tree, leaf) in changed {
            let mut moved = booster.trees[tree as usize].leaves[leaf as usize].clone();
            if let Leaf::Mean { mean, .. } = &mut moved {
                *mean += totals[&id].step(booster.loss) / rounds as f64;
            }
            output.push(leaf_update(tree, leaf, &moved));
        }
    })
}
