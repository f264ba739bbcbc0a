//! The messages of the control topic.

use serde::{Deserialize, Serialize};

use super::erasures::Erasure;
use super::experiments::Experiment;
use super::exposures::Shown;
use super::keys::Key;
use super::presets::Preset;
use crate::Note;

pub(crate) const BUILD: &str = "BUILD";
pub(crate) const ERASE: &str = "ERASE";
pub(super) const CHANGE: &str = "CHANGE";
/// A change in a checkpoint, where together they make the whole state.
pub(super) const STATE: &str = "STATE";

pub(crate) enum Command {
    Build,
    Erase(Erasure),
    /// Merges fields into a note, or with `None` removes it.
    Note(String, Option<Note>),
    Change(Change),
}

/// A change to the [state](super::State). Each sets what has a name, or with `None` removes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Change {
    /// Begins a checkpoint.
    Clear,
    Key(String, Option<Box<Key>>),
    Preset(String, Option<Preset>),
    Experiment(String, Option<Box<Experiment>>),
    Merge {
        visitor: String,
        account: String,
    },
    Shown(Shown),
}

impl Change {
    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it is plain data")
    }
}

/// The erasures among some commands, each with its offset.
pub(crate) fn erasures_among(
    commands: Vec<(u64, Command)>,
) -> impl Iterator<Item = (u64, Erasure)> {
    commands.into_iter().filter_map(|(offset, command)| match command {
        Command::Erase(erasure) => Some((offset, erasure)),
        _ => None,
    })
}
