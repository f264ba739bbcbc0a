//! The fitted networks, and how they score.

use super::state::{STATE, State};
use crate::array::Array;
use crate::history::Event;
use crate::kernels::{Vector, WIDTH, add_scaled, prefetch};

pub(crate) const MEMBERS: usize = 2;
/// Training compares a target with items that are drawn by this power of their popularity.
pub(super) const POPULARITY_POWER: f32 = 0.5;
/// The most events that a state is made of.
pub(super) const MAX_STEPS: usize = 48;

/// What to add to a score for the logarithm of an item's chance.
pub(crate) fn popularity_bias(likes: f32) -> f32 {
    POPULARITY_POWER * (likes.max(0.0) + 1.0).ln()
}

/// For one network after another: the rows of its matrix, and then each item's vector.
#[derive(Clone, Default)]
pub(crate) struct Networks(pub Array<Vector>);

impl Networks {
    /// One network's matrix and vectors.
    #[inline]
    fn member(&self, member: usize) -> (&[Vector], &[Vector]) {
        let length = self.0.len() / MEMBERS;
        self.0[member * length..][..length].split_at(STATE.min(length))
    }

    /// An item's vector in each network. One that came after the build has zeros.
    #[inline]
    pub fn vectors<'a>(&'a self) -> impl Fn(u32) -> [&'a Vector; MEMBERS] + Copy {
        let all: [_; MEMBERS] = std::array::from_fn(|member| self.member(member).1);
        move |item| all.map(|vectors| vectors.get(item as usize).unwrap_or(&[0.0; WIDTH]))
    }

    /// Each network's query after these events.
    pub fn queries(&self, events: &[Event]) -> [Vector; MEMBERS] {
        let latest = &events[events.len().saturating_sub(MAX_STEPS)..];
        prefetch(latest.iter().flat_map(|it| self.vectors()(it.item)).map(|vector| &vector[..]));
        std::array::from_fn(|member| {
            let ((matrix, vectors), mut state) = (self.member(member), State::EMPTY);
            latest
                .iter()
                .filter_map(|it| vectors.get(it.item as usize))
                .for_each(|it| state.push(it));
            let (mut values, mut query) = ([0.0; STATE], [0.0; WIDTH]);
            state.write(&mut values);
            matrix.iter().zip(values).for_each(|(row, value)| add_scaled(&mut query, value, row));
            query
        })
    }
}
