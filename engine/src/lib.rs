//! The framework: an [`App`] plugs in, and gets three layers, a command line and the guarantees.
//!
//! `docs/writing-an-app.md` walks through a whole app, and `docs/architecture.md` through this crate.

mod announce;
mod api;
mod app;
mod app_info;
mod batch;
mod block;
mod checkpoints;
mod cli;
mod clock;
mod cluster;
mod config;
mod continuity;
mod control;
mod deployment;
mod error;
mod experiments;
mod fail;
mod faults;
mod formats;
mod history;
mod http;
mod hyperparameters;
mod input;
mod latency;
mod limits;
mod memory;
mod merges;
mod models;
mod note;
mod position;
mod process;
mod restarts;
mod serving;
mod shared_storage;
mod speed;
mod status;
mod storage;
mod text;
mod tls;
mod topic;
mod tuning;
mod updates;
mod upload;

pub use api::{ApiError, Method, Param, Reply, Request, Shape};
pub use app::{
    App, Build, ColumnDrift, Drift, Epoch, Epochs, Event, EventStream, Events, FirstInput,
    ForeignParts, Frame, History, Inferred, Model, OutlierCheck, Output, PerEpoch, PredictOptions,
    Progress, Quality, Revision, Route, Rows, Served, Speed, SpeedDataflow, SpeedInput, Streaming,
    Summary, Trainer, Update, WriteRow,
};
pub use app_info::AppInfo;
pub use cli::Cli;
#[doc(hidden)]
pub use cli::Trial;
pub use config::{Config, Overlay, Setting};
pub use error::{AppError, BadRecord, ConfigError, InputError};
pub use formats::{Cell, CellKind, ColumnPreview, Export, Format, Line, Lines, NoteSpool, Spool};
pub use hyperparameters::{Hyperparameter, Params, Scores};
pub use limits::MAX_LINE_BYTES;
pub use note::{Note, Notes};
pub use storage::{Array, Artifacts, Element, Generation, Placement, Shards};
pub use text::{csv_rows, java_number, path_segment, shell_word, table};
