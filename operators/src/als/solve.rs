//! Exact solves of a single user or item, for the speed layer and for queries.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::iterative::Spectrum;
use super::objective::{Feedback, Objective, Term};
use super::symmetric::{Factorised, Symmetric};
use crate::simd::Level;
use crate::vector::dot;

/// The features for which conjugate gradient is used. With fewer, a factorisation is as fast. With
/// more, finding the eigenvectors would hold up the first solve for too long.
const ITERATED: RangeInclusive<usize> = 24..=256;

/// `Σ v vᵀ` over `vectors`, row by row. Entries of a vector past `features` are ignored.
pub fn gram<'a>(features: usize, vectors: impl Iterator<Item = &'a [f32]>) -> Vec<f64> {
    let mut sum = Symmetric::zero(Level::current(), features);
    sum.add_outer(vectors.map(|vector| (vector, 1.0)));
    sum.to_full()
}

/// A pair whose strength changed, as seen from one of its ends.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// The vector of the other end.
    pub other: &'a [f32],
    /// The strength that the row was solved with, if the pair existed.
    pub before: Option<f32>,
    /// The strength now, unless the pair was deleted.
    pub after: Option<f32>,
}

/// Solves rows of one side against fixed vectors of the other side.
///
/// Results are always finite, and scale with the vectors: no fixed threshold calls them singular.
#[derive(Clone, Debug)]
pub struct Solver {
    objective: Objective,
    features: usize,
    /// What all rows' equations start from.
    common: Symmetric,
    /// Of `common`, for conjugate gradient. It is found at the first solve, and clones share it.
    spectrum: Arc<OnceLock<Option<Spectrum>>>,
    level: Level,
}

impl Solver {
    /// A solver against the side whose [`gram`] matrix is given.
    pub fn new(objective: Objective, features: usize, gram: &[f64]) -> Self {
        Solver::at_level(Level::current(), objective, features, gram)
    }

    pub(super) fn at_level(
        level: Level,
        objective: Objective,
        features: usize,
        gram: &[f64],
    ) -> Self {
        let common = match objective.feedback {
            Feedback::Implicit { .. } => Symmetric::from_full(level, features, gram),
            Feedback::Explicit => Symmetric::zero(level, features),
        };
        Solver { objective, features, common, spectrum: Arc::default(), level }
    }

    /// The vector that minimises the objective over `pairs`: (the other end's vector, strength).
    ///
    /// With 24 to 256 features, an implicit row mostly takes a few steps of `2 * features * (features +
    /// pairs)` multiplications, to within 10⁻⁵. Any other takes `pairs * features² / 2 + features³ / 6`.
    pub fn solve<'a>(&self, pairs: impl IntoIterator<Item = (&'a [f32], f32)>) -> Vec<f32> {
        self.solve_sample(pairs.into_iter().map(|(other, strength)| (other, strength, 1.0)))
    }

    /// As [`solve`](Self::solve), from a sample in which each pair stands for a number of them:
    /// (vector, strength, count).
    pub fn solve_sample<'a>(
        &self,
        sample: impl IntoIterator<Item = (&'a [f32], f32, f32)>,
    ) -> Vec<f32> {
        let (pairs, ridge) = self.terms(sample);
        narrow(self.solve_terms(&pairs, ridge, vec![0.0; self.features]))
    }

    /// Moves `solved`, a row's vector before `changes`, to its vector after them.
    ///
    /// This is a Newton step. `sample` is drawn from the row's pairs as they are now, each with the
    /// number of pairs that it stands for: (vector, strength, count). Given all of them, the result
    /// is exact. Given a few hundred it is close, and a row of any length costs the same.
    pub fn adjust<'a>(
        &self,
        solved: &[f32],
        changes: impl IntoIterator<Item = Change<'a>>,
        sample: impl IntoIterator<Item = (&'a [f32], f32, f32)>,
    ) -> Vec<f32> {
        let term =
            |strength: Option<f32>| strength.map_or(Term::default(), |s| self.objective.term(s));
        let mut residual = vec![0.0; self.features];
        let mut ridge = 0.0;
        for Change { other, before, after } in changes {
            let (before, after) = (term(before), term(after));
            let pull = f64::from(after.weight - before.weight) * dot(other, solved);
            add_scaled(&mut residual, f64::from(after.target - before.target) - pull, other);
            ridge += f64::from(after.ridge - before.ridge);
        }
        add_scaled(&mut residual, -ridge, solved);
        let (mut pairs, ridge) = self.terms(sample);
        // The sample gives the curvature alone.
        pairs.iter_mut().for_each(|(_, term)| term.target = 0.0);
        let mut moved = self.solve_terms(&pairs, ridge, residual);
        add_scaled(&mut moved, 1.0, solved);
        narrow(moved)
    }

    /// Each pair's vector with its term, and the row's ridge.
    fn terms<'a>(
        &self,
        sample: impl IntoIterator<Item = (&'a [f32], f32, f32)>,
    ) -> (Vec<(&'a [f32], Term)>, f64) {
        let sample = sample.into_iter();
        let (mut pairs, mut ridge) =
            (Vec::with_capacity(sample.size_hint().1.unwrap_or(0).min(1 << 12)), 0.0);
        sample.for_each(|(other, strength, count)| {
            let term = self.objective.term(strength);
            ridge += f64::from(term.ridge * count);
            pairs.push((
                other,
                Term { weight: term.weight * count, target: term.target * count, ..term },
            ));
        });
        (pairs, ridge)
    }

    /// Solves a row's equations, with `right` added to their right side.
    fn solve_terms(&self, pairs: &[(&[f32], Term)], ridge: f64, mut right: Vec<f64>) -> Vec<f64> {
        let is_worthwhile = self.objective.is_implicit() && ITERATED.contains(&self.features);
        let spectrum =
            || is_worthwhile.then(|| Spectrum::of(self.features, &self.common.to_full()))?;
        let spectrum = self.spectrum.get_or_init(spectrum).as_ref();
        if let Some(solved) =
            spectrum.and_then(|it| it.solve(self.level, pairs, ridge as f32, &right))
        {
            return solved.into_iter().map(f64::from).collect();
        }
        pairs.iter().for_each(|(other, term)| add_scaled(&mut right, term.target.into(), other));
        let mut matrix = self.common.clone();
        matrix.add_outer(pairs.iter().map(|(other, term)| (*other, term.weight)));
        matrix.add_to_diagonal(ridge);
        matrix.factorise().solve(right)
    }
}

/// Oryx's fold-in, which moves a vector by one event and needs none of its history.
#[derive(Clone, Debug)]
pub struct FoldIn {
    implicit: bool,
    gram: Factorised,
}

impl FoldIn {
    /// A fold-in against the side whose [`gram`] matrix is given.
    pub fn new(implicit: bool, features: usize, gram: &[f64]) -> Self {
        FoldIn {
            implicit,
            gram: Symmetric::from_full(Level::current(), features, gram).factorise(),
        }
    }

    /// `current` after an event of `strength` with `other`, or `None` if the event asks for no move.
    pub fn step(&self, current: Option<&[f32]>, other: &[f32], strength: f32) -> Option<Vec<f32>> {
        let estimate = current.map(|current| dot(current, other));
        let (from, strength) = (estimate.unwrap_or(0.5), f64::from(strength));
        let share = strength.abs() / (1.0 + strength.abs());
        let target = if !self.implicit {
            strength
        } else if strength > 0.0 && from < 1.0 {
            from + share * (1.0 - from.max(0.0))
        } else if strength < 0.0 && from > 0.0 {
            from - share * from.min(1.0)
        } else {
            return None;
        };
        let gap = target - estimate.unwrap_or(0.0);
        let mut moved =
            self.gram.solve(other.iter().map(|&value| gap * f64::from(value)).collect());
        add_scaled(&mut moved, 1.0, current.unwrap_or_default());
        Some(narrow(moved))
    }
}

fn add_scaled(sum: &mut [f64], factor: f64, vector: &[f32]) {
    sum.iter_mut().zip(vector).for_each(|(sum, &value)| *sum += factor * f64::from(value));
}

/// Rounds to `f32`. A vector that does not fit says nothing useful, and becomes zero.
fn narrow(values: Vec<f64>) -> Vec<f32> {
    let fits = values.iter().all(|&value| (value as f32).is_finite());
    values.iter().map(|&value| if fits { value as f32 } else { 0.0 }).collect()
}
