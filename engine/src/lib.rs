//! The framework: an [`App`] plugs in, and gets three layers, a command line and the guarantees.
#![allow(dead_code, unused_imports)]

mod api;
mod app;
mod clock;
mod config;
mod http;
mod storage;
mod text;
mod topic;
mod tuning;
mod upload;

pub use api::{ApiError, Method, Param, Reply, Request, Route, Served, Shape};
pub use app::{
    App, AppError, AppInfo, BadRecord, Build, Event, Events, FirstInput, ForeignParts, Frame,
    Inferred, Model, Note, Notes, Progress, Quality, Rows, Speed, Summary, Trainer,
};
pub use config::{Config, ConfigError, Overlay, Setting};
pub use storage::{Array, Artifacts, Element, Generation};
pub use text::{java_number, path_segment, table};
pub use tuning::{Hyperparameter, Params, Scores};
pub use upload::{InputError, Line, Lines, MAX_LINE_BYTES, NoteSpool, Spool};
