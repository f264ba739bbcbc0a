//! The settings and the result of a fit.

use serde::{Deserialize, Serialize};

use super::DenseRows;

/// How the first centres are chosen. Either way they are distinct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seeding {
    /// Points drawn uniformly.
    Random,
    /// k-means||: a few times k candidates are drawn by distance, and clustered into k seeds.
    Parallel {
        /// How many times the candidates are clustered; the cheapest result is kept.
        runs: usize,
    },
}

/// What a fit is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The number of clusters wanted, at least 1.
    pub k: usize,
    /// The most of Lloyd's rounds to run, at least 1.
    pub iterations: usize,
    /// How the first centres are chosen.
    pub seeding: Seeding,
    /// What all draws derive from.
    pub seed: u64,
}

/// The result of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clustering {
    /// The mean of each cluster. There are fewer than k if there are fewer distinct points, or if a
    /// cluster lost all its points in the very last round.
    pub centres: DenseRows,
    /// How many points each centre is the mean of; never zero.
    pub sizes: Vec<u64>,
    /// How many of Lloyd's rounds ran.
    pub rounds: usize,
    /// Whether the last round moved no point.
    pub converged: bool,
}
