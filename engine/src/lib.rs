//! The framework: an [`App`] plugs in, and gets three layers, a command line and the guarantees.
//!
//! `docs/writing-an-app.md` walks through a whole app, and `docs/architecture.md` through this crate.

mod api;
mod app;
mod batch;
mod cli;
mod clock;
mod cluster;
mod config;
mod continuity;
mod control;
mod deployment;
mod error;
mod fail;
mod faults;
mod history;
mod http;
mod latency;
mod models;
mod process;
mod serving;
mod speed;
mod status;
mod storage;
mod text;
mod topic;
mod tuning;
mod updates;
mod upload;

pub use api::{ApiError, Method, Param, Reply, Request, Route, Served, Shape};
pub use app::{
    App, AppError, AppInfo, BadRecord, Build, Event, Events, FirstInput, ForeignParts, Frame,
    Inferred, Model, Note, Notes, OutlierCheck, Progress, Quality, Rows, Speed, Summary, Trainer,
    WriteRow,
};
pub use cli::Cli;
pub use config::{Config, ConfigError, Overlay, Setting};
pub use storage::{Array, Artifacts, Element, Generation};
pub use text::{java_number, path_segment, table};
pub use tuning::{Hyperparameter, Params, Scores};
pub use upload::{InputError, Line, Lines, MAX_LINE_BYTES, NoteSpool, Spool};
