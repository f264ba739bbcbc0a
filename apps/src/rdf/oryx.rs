//! Applies the updates of Oryx's speed layer.

use std::collections::BTreeMap;

use engine::BadRecord;
use operators::forest::{Forest, Leaf};

use crate::predictor::Predictor;

pub(super) fn apply(model: &mut Predictor<Forest>, payload: &str) -> Result<(), BadRecord> {
    let classes = model.classes().len() as u32;
    let (tree, path, added) = if classes == 0 {
        let (tree, path, mean, count): (usize, String, f64, u32) =
            serde_json::from_str(payload).map_err(BadRecord::new)?;
        (tree, path, Some(Leaf::Mean { mean, count: count.into() }).filter(|_| mean.abs() < 1e100))
    } else {
        let (tree, path, counts): (usize, String, BTreeMap<u32, u32>) =
            serde_json::from_str(payload).map_err(BadRecord::new)?;
        let are_known = counts.keys().all(|&class| class < classes);
        (
            tree,
            path,
            are_known.then(|| {
                Leaf::Classes(
                    counts.into_iter().map(|(class, count)| (class, count.into())).collect(),
                )
            }),
        )
    };
    let (mut steps, mut walked) = (path.chars().skip(1), String::from("r"));
    let leaf = model.ensemble.trees.get(tree).map(|tree| {
        tree.descend(|_| {
            let passes = steps.next() == Some('+');
            walked.push(if passes { '+' } else { '-' });
            passes
        })
    });
    let found = leaf.filter(|_| walked == path).and_then(|leaf| model.leaf(tree, leaf)).zip(added);
    found
        .map(|(leaf, added)| leaf.merge(&added))
        .ok_or_else(|| BadRecord::new("an update must name a leaf and classes of the model"))
}
