//! Adds each new row to the leaves that it reaches. Splits stay as they were built.

use std::collections::BTreeMap;

use engine::{AppError, Events, Frame, Generation, Quality, Speed};
use foldhash::HashMap;
use operators::forest::{Leaf, Node, Tree};
use operators::team::Team;
use serde_json::{Value, json};

use super::Rdf;
use super::model::Predictor;

/// The key of the message that sets a leaf. Oryx's `UP` only adds to one, so a repeat would count twice.
pub(super) const LEAF: &str = "LEAF";

/// All workers send rows down the trees; worker 0 keeps the leaves.
pub(crate) struct LiveLeaves {
    model: Predictor,
    /// By tree, the ids that Oryx knows the leaves by. Only worker 0 has them.
    paths: Vec<Vec<String>>,
    /// By tree and leaf: all its rows, and those since the last frame.
    totals: HashMap<(usize, usize), Leaf>,
    added: BTreeMap<(usize, usize), Leaf>,
}

impl Speed<Rdf> for LiveLeaves {
    fn open(
        app: &Rdf,
        team: &mut Team,
        generation: &Generation,
        _erased: &[String],
    ) -> Result<Self, AppError> {
        let model = Predictor::open(generation, app)?;
        let paths =
            model.forest.trees.iter().filter(|_| team.is_leader()).map(leaf_paths).collect();
        Ok(Self { model, paths, totals: HashMap::default(), added: BTreeMap::new() })
    }

    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<Rdf>,
        quality: &mut Quality,
    ) -> Result<(), AppError> {
        let (model, mut reached) = (&self.model, Vec::new());
        let classifies = !model.classes().is_empty();
        events.for_each(team, |event| {
            let values = model.encode(event.record);
            // A class that the generation lacks has no place in a leaf until the next build.
            let Some(&target) = values.last().filter(|target| !target.is_nan()) else { return };
            let error = || (model.estimate(&values) - target).abs();
            quality.score(|| Some(if classifies { f64::from(error() == 0.0) } else { error() }));
            reached.push((
                event.sequence,
                target,
                Vec::from_iter(model.forest.trees.iter().map(|tree| tree.leaf_of(&values))),
            ));
        })?;
        let mut reached: Vec<_> = team.gather(reached).into_iter().flatten().flatten().collect();
        reached.sort_by_key(|&(sequence, ..)| sequence);
        for (_, target, leaves) in reached {
            let row = if classifies {
                Leaf::Classes(vec![(target as u32, 1.0)])
            } else {
                Leaf::Mean { mean: target, count: 1.0 }
            };
            for (tree, leaf) in leaves.into_iter().enumerate() {
                self.totals
                    .entry((tree, leaf))
                    .or_insert_with(|| model.forest.trees[tree].leaves[leaf].clone())
                    .merge(&row);
                self.added
                    .entry((tree, leaf))
                    .and_modify(|added| added.merge(&row))
                    .or_insert_with(|| row.clone());
            }
        }
        Ok(())
    }

    fn emit(&mut self, _team: &mut Team, frame: &mut Frame) {
        for ((tree, leaf), added) in std::mem::take(&mut self.added) {
            frame.message(LEAF, &json!([tree, leaf, self.totals[&(tree, leaf)]]).to_string());
            let path = &self.paths[tree][leaf];
            let update = match added {
                _ if frame.repeats() => continue,
                Leaf::Mean { mean, count } => json!([tree, path, mean, count as u64]),
                Leaf::Classes(counts) => json!([
                    tree,
                    path,
                    Value::from_iter(
                        counts.iter().map(|&(class, count)| (class.to_string(), count as u64))
                    )
                ]),
            };
            frame.up(&update.to_string());
        }
    }
}

/// The root is `r`, and a child adds `+` if it passed the test, otherwise `-`.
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
