//! What an experiment is, and which arm a user is in.

use serde::{Deserialize, Serialize};

use super::presets::Preset;
use crate::topic::Position;

/// An experiment as its owner gives it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with arms")]
pub(crate) struct Design {
    /// The first is the control.
    pub arms: Vec<Arm>,
    /// The name of the event that is a conversion. Without one, any positive event is.
    pub goal: Option<String>,
    /// Each as its path's first segment.
    #[serde(default = "default_routes")]
    pub routes: Vec<String>,
    /// If set, only requests that name this preset take part.
    pub on_preset: Option<String>,
}

fn default_routes() -> Vec<String> {
    vec!["/recommend".into()]
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an arm, which is an object with a name")]
pub(crate) struct Arm {
    pub name: String,
    pub share: Option<f64>,
    pub preset: Option<String>,
    pub source: Option<String>,
    pub generation: Option<u64>,
}

/// A time, and where the input ended then.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub time_ms: i64,
    pub position: Position,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Experiment {
    pub design: Design,
    /// Each arm's parameters as they were at the start, so that no later change alters the arm.
    pub rules: Vec<Preset>,
    pub started: Moment,
    pub stopped: Option<Moment>,
    /// Whether the batch layer runs it, for a new generation.
    pub is_canary: bool,
}

impl Design {
    /// Each arm's share of the users. They sum to 1.
    pub fn shares(&self) -> impl Iterator<Item = f64> {
        let given = self.arms.iter().map(|arm| arm.share.unwrap_or(1.0));
        let sum: f64 = given.clone().sum();
        given.map(move |share| share / sum)
    }

    /// It depends only on the two names and the shares.
    pub fn arm_of(&self, experiment: &str, user: &str) -> usize {
        let seed = xxhash_rust::xxh3::xxh3_64(experiment.as_bytes());
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(user.as_bytes(), seed);
        let mut draw = (hash >> 11) as f64 / (1_u64 << 53) as f64;
        let is_within = |share| {
            draw -= share;
            draw < 0.0
        };
        self.shares().position(is_within).unwrap_or(0)
    }

    pub fn generations(&self) -> impl Iterator<Item = u64> {
        self.arms.iter().filter_map(|arm| arm.generation)
    }
}
