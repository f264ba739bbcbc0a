//! k-means: seeding and Lloyd's rounds as one dataflow loop.
//!
//! Points stay with their worker. Each turn of the loop broadcasts a step, such as "assign your
//! points to these centres", and sums the workers' reports, from which the leader derives the next.
//!
//! Every assignment is the one that a plain `f64` scan with [`Metric::nearest`] would make. Vector
//! kernels and distance bounds only save work, so the instruction set does not change the model.

mod bounds;
mod course;
mod dataflow;
mod grid;
mod matching;
mod metric;
mod points;
mod pool;
mod reduce;
mod rows;
mod score;
mod search;
mod shard;
mod space;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use dataflow::fit;
pub use matching::match_centres;
pub use metric::Metric;
pub use points::Points;
pub use rows::Rows;
pub use score::{Scores, score};
pub use space::{MAX_MAGNITUDE, Space, fill_missing};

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
    pub centres: Rows,
    /// How many points each centre is the mean of; never zero.
    pub sizes: Vec<u64>,
    /// How many of Lloyd's rounds ran.
    pub rounds: usize,
    /// Whether the last round moved no point.
    pub converged: bool,
}
