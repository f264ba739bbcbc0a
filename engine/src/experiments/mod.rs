//! Starts and stops experiments, and reports on them.

mod lifecycle;
mod outcomes;
mod report;
mod statistics;

pub(crate) use self::lifecycle::{canary, delete, start, stop, stopped};
pub(crate) use self::report::{Report, Reporter};
pub(crate) use self::statistics::Verdict;
