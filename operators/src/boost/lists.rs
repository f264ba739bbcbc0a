//! Training rows that come from a stream.

use super::{BoostSet, Loss};
use crate::forest::{Example, Kind, Objective, TrainingSet};

/// Each row with the id of its list.
pub(super) struct Lists(Vec<(u64, Example)>);

impl Lists {
    pub fn new(lists: Vec<Vec<Example>>) -> Self {
        let rows = |list: Vec<Example>| {
            let id = first_id(&list);
            list.into_iter().map(move |row| (id, row))
        };
        Lists(lists.into_iter().flat_map(rows).collect())
    }
}

/// A list goes by the id of its first row.
pub(super) fn first_id(list: &[Example]) -> u64 {
    list.first().map_or(0, |row| row.id)
}

/// What keeps a booster from learning `list`, if anything does.
pub(super) fn fault(list: &[Example], features: &[Kind], loss: Loss) -> Option<String> {
    let objective = match loss {
        Loss::Logistic => Objective::Entropy(2),
        Loss::Softmax(classes) => Objective::Entropy(classes),
        Loss::Squared | Loss::Listwise => Objective::Variance,
    };
    list.iter().enumerate().find_map(|(place, row)| {
        let is_unfit = loss == Loss::Listwise && !(0.0..=1e6).contains(&row.target);
        let unfit = || format!("has {} for the target, which takes 0 to 1e6", row.target);
        let fault = row.fault(features, objective).or_else(|| is_unfit.then(unfit))?;
        Some(if place == 0 { fault } else { format!("starts a list whose row {} {fault}", row.id) })
    })
}

impl TrainingSet for Lists {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn id(&self, row: usize) -> u64 {
        self.0[row].1.id
    }

    fn value(&self, row: usize, feature: usize) -> f64 {
        self.0[row].1.values[feature]
    }

    fn target(&self, row: usize) -> f64 {
        self.0[row].1.target
    }
}

impl BoostSet for Lists {
    fn list(&self, row: usize) -> u64 {
        self.0[row].0
    }
}
