//! Gradient-boosted trees, for regression, classification and ranking. [`FitBoost`] adds the
//! trainer to any timely program, and [`fit`] launches it on a team.
//!
//! Each worker keeps its rows, in the [forest](crate::forest)'s bins. A round samples rows by the
//! size of their gradients, rounds those to integers, and grows a tree for each output, best leaves
//! first. Workers sum the smaller child of each split into a histogram, and send each feature's
//! part to the worker that owns the feature. That one gets the sibling by subtraction, and offers
//! its best splits to all.
//!
//! All sums are exact, and draws hash a row's id. So the model is the same for any number of workers.

mod gradients;
mod histogram;
mod lists;
mod loss;
mod matrix;
mod model;
mod params;
mod round;
mod routing;
mod search;
mod stopping;
mod sums;
mod targets;
#[cfg(test)]
mod tests;
mod train;
mod tree;

pub use self::loss::Loss;
pub use self::model::Booster;
pub use self::params::{BoostSet, MAX_CLASSES, Params, Rounds};
pub use self::train::{FitBoost, fit};
