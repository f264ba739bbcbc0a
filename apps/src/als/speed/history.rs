//! One user's pairs: the generation's, and the changes since.

use foldhash::HashMap;
use operators::als::Solver;

use super::method::sample;
use super::records::Vector;
use crate::als::checkpoint::Checkpoint;

/// A user with more pairs than this is solved from a sample, so that a robot holds nobody up.
const MOST_PAIRS: usize = 4096;
/// The sample holds so many of the latest pairs in full.
const LATEST_PAIRS: usize = 1024;

pub(super) struct History {
    pub row: u32,
    /// Items and strengths, `None` once deleted. They are in the order of their first events, so
    /// that sums repeat in a replay.
    changed: Vec<(u32, Option<f32>)>,
    places: HashMap<u32, usize>,
}

impl History {
    pub fn new(row: u32) -> Self {
        Self { row, changed: Vec::new(), places: HashMap::default() }
    }

    /// An item's place among the changed pairs, if it is one.
    pub fn place(&self, item: u32) -> Option<usize> {
        self.places.get(&item).copied()
    }

    /// Sets a pair's strength, and returns its place.
    pub fn set(&mut self, item: u32, strength: Option<f32>) -> usize {
        let place = *self.places.entry(item).or_insert(self.changed.len());
        match self.changed.get_mut(place) {
            Some(pair) => pair.1 = strength,
            None => self.changed.push((item, strength)),
        }
        place
    }

    /// Whether a changed pair exists now.
    pub fn has_changed_pair(&self, item: u32) -> bool {
        self.place(item).is_some_and(|place| self.changed[place].1.is_some())
    }

    /// All pairs as they stand: items and strengths.
    pub fn pairs<'a>(&'a self, model: &'a Checkpoint) -> impl Iterator<Item = (u32, f32)> + 'a {
        let stored = model.users.pairs.row(self.row).pairs();
        let kept = stored.filter(|(item, _)| !self.places.contains_key(item));
        kept.chain(self.changed.iter().filter_map(|&(item, strength)| Some((item, strength?))))
    }

    /// The user's best vector against the generation's items, and those that have a `later_vector`.
    pub fn solve<'a>(
        &'a self,
        model: &'a Checkpoint,
        solver: &Solver,
        later_vector: impl Fn(u32) -> Option<&'a [f32]>,
    ) -> Vector {
        let (stored_vector, recipe) = (model.items.vector_lookup(), model.recipe);
        let weigh = |(item, strength, count)| {
            Some((
                stored_vector(item).or_else(|| later_vector(item))?,
                recipe.transformed(strength),
                count,
            ))
        };
        let solved = if model.users.pairs.span(self.row).len() + self.changed.len() > MOST_PAIRS {
            solver.solve_sample(self.sample(model).filter_map(weigh))
        } else {
            solver.solve_sample(self.pairs(model).filter_map(|(item, it)| weigh((item, it, 1.0))))
        };
        solved.into()
    }

    /// A sample of very many pairs: items, strengths, and how many pairs each stands for.
    fn sample<'a>(&'a self, model: &'a Checkpoint) -> impl Iterator<Item = (u32, f32, f32)> + 'a {
        let stored = model.users.pairs.row(self.row);
        let most = (MOST_PAIRS - LATEST_PAIRS) / 2;
        let kept = sample(stored.columns.len(), most)
            .map(move |(at, count)| (stored.columns[at], stored.strengths[at], count))
            .filter(|(item, ..)| !self.places.contains_key(item));
        let earlier = self.changed.len().saturating_sub(LATEST_PAIRS);
        let changed =
            sample(earlier, most).chain((earlier..self.changed.len()).map(|at| (at, 1.0)));
        kept.chain(changed.filter_map(|(at, count)| {
            let (item, strength) = self.changed[at];
            Some((item, strength?, count))
        }))
    }
}
