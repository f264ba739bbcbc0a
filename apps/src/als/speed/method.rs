//! How live vectors are found, and at what cost.

use operators::als::{FoldIn, Solver};

use crate::als::checkpoint::Side;
use crate::als::settings::Recipe;

#[derive(Clone)]
pub(super) enum Method {
    Exact(Solver),
    /// For a model that came without strengths.
    FoldIn(FoldIn),
}

impl Method {
    /// For the side that is solved against `other`.
    pub fn against(other: &Side, recipe: &Recipe) -> Self {
        let Recipe { objective, features, .. } = *recipe;
        match recipe.has_strengths {
            true => Self::Exact(Solver::new(objective, features, &other.gram)),
            false => Self::FoldIn(FoldIn::new(objective.is_implicit(), features, &other.gram)),
        }
    }
}

/// `count` rounded down to its three leading bits. Work that is done only when this changes has a
/// bounded cost for each event, however many there are.
pub(super) fn milestone(count: usize) -> usize {
    let dropped = (usize::BITS - count.leading_zeros()).saturating_sub(3);
    count >> dropped << dropped
}

/// At most `most` evenly spread places among `length`, each with the number that it stands for.
pub(super) fn sample(length: usize, most: usize) -> impl Iterator<Item = (usize, f32)> {
    let taken = length.min(most);
    (0..taken).map(move |nth| (nth * length / taken, length as f32 / taken as f32))
}
