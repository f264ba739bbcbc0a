//! What the apps that predict a column with trees share: loading and scoring rows, the served
//! model and its routes. An app supplies an [`Ensemble`], and implements [`Learner`].

mod batch;
mod ensemble;
mod examples;
mod learner;
mod metrics;
mod model;
mod pmml_nodes;
mod problem;
mod reasons;
mod routes;
mod scores;
mod serving;
mod speed;
mod stored;
mod summary;
mod weights;

pub(crate) use self::batch::{Fitter, export};
pub(crate) use self::ensemble::Ensemble;
pub(crate) use self::examples::{Purpose, TrainingRows};
pub(crate) use self::learner::Learner;
pub(crate) use self::model::{LiveRow, Predictor, leaf_update};
pub(crate) use self::pmml_nodes::write_nodes;
pub(crate) use self::problem::{Problem, count_or_auto};
pub(crate) use self::speed::Live;

/// For an app's `AppInfo::console`.
pub(crate) const CONSOLE: &str = include_str!("panel.js");
