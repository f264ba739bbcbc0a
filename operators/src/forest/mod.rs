//! Random decision forests, for classification and regression. [`FitForest`] adds the trainer to
//! any timely program, and [`fit`] launches it on a team.
//!
//! Each worker keeps its rows, as codes of one or two bytes a value. Trees grow level by level in
//! a timely loop: workers sum their rows of each open node into histograms, an all-reduce adds
//! those up, each worker chooses the splits of some nodes, and the choices are broadcast. Once a
//! node's rows are few, they go to one worker instead, which finishes that subtree in its cache.
//! A last pass sends every row down every tree, so leaves hold true counts, not the bootstrap's.
//!
//! Every draw depends on the seed and on a row's id or a node's path. So a classifier is the same
//! for any number of workers, and a regression differs only by the order in which floats add up.

pub(crate) mod binning;
pub(crate) mod bins;
mod criterion;
pub(crate) mod encoding;
mod example;
mod explain;
mod grow;
mod histogram;
mod leaf_counts;
mod level;
mod model;
mod params;
mod prune;
mod search;
#[cfg(test)]
pub(crate) mod tests;
mod train;
mod weighted;

pub use self::example::Example;
pub use self::explain::{Explainer, Explanation};
pub use self::model::{Forest, Leaf, Node, Split, Test, Tree, importances, most_probable};
/// The former name of [`TrainingSet`].
#[deprecated(note = "renamed to `TrainingSet`")]
pub use self::params::TrainingSet as Rows;
pub use self::params::{Kind, MAX_CLASSES, Objective, Params, TrainingSet};
pub use self::train::{FitForest, fit, fit_pruned};
