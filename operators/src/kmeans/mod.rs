//! k-means: seeding and Lloyd's rounds as one dataflow loop, which [`FitKMeans`] adds to any
//! timely program and [`fit`] launches on a team.
//!
//! Points stay with their worker. Each round of the loop broadcasts a step, such as "assign your
//! points to these centres", and sums the workers' reports, from which the leader derives the next.
//!
//! Every assignment is the one that a plain `f64` scan with [`Metric::nearest`] would make. Vector
//! kernels and distance bounds only save work, so the instruction set does not change the model.

mod bounds;
mod dataflow;
mod grid;
mod matching;
mod metric;
mod planner;
mod points;
mod pool;
mod reduce;
mod rows;
mod score;
mod search;
mod seeds;
mod settings;
mod shard;
mod space;
#[cfg(test)]
mod tests;

pub use dataflow::{FitKMeans, fit};
pub use matching::match_centres;
pub use metric::Metric;
pub use points::Points;
pub use rows::DenseRows;
pub use score::{Scores, score};
pub use settings::{Clustering, Seeding, Settings};
pub use space::{MAX_MAGNITUDE, Space, fill_missing};

/// The former name of [`DenseRows`].
#[deprecated(note = "renamed to `DenseRows`")]
pub type Rows = DenseRows;
