//! The control topic: build requests, erasures, an app's notes and the engine's own [`State`].
//! Oryx's layers would choke on these in the input. They are checkpointed apart from generations,
//! which they outlive.

mod checkpoint;
mod command;
mod commands;
mod erasures;
mod experiments;
mod exposures;
mod keys;
mod name;
mod presets;
mod state;

pub(crate) use self::checkpoint::{checkpoint, copy_commands};
pub(crate) use self::command::{BUILD, Change, Command, ERASE, erasures_among};
pub(crate) use self::commands::{Commands, MISSING_RETRY, read_notes, read_state, store};
pub(crate) use self::erasures::{Erasure, Erasures};
pub(crate) use self::experiments::{Arm, Design, Experiment, Moment};
pub(crate) use self::exposures::Shown;
pub(crate) use self::keys::{Keys, sign};
pub(crate) use self::name::check_name;
pub(crate) use self::presets::Preset;
pub(crate) use self::state::{Definitions, State};
