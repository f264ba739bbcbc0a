//! Chooses hyperparameters: which sets to try, and how each one scored.

mod selection;
mod table;

use serde::{Deserialize, Serialize};

pub(crate) use selection::{ModelSelection, Selected};
pub(crate) use table::{cell, table};

use crate::{Params, Scores};

/// The key of the served generation's figures in the winner's scores.
const SERVED: &str = "served";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub params: Params,
    pub scores: Option<Scores>,
    pub chosen: bool,
}
