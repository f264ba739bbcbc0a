//! Brings users' text in: [`Lines`] decodes it, the app checks it, and a [`Spool`] holds the
//! messages until all are known to be good.

mod append;
mod lines;
mod spool;

use std::fmt::{self, Display};

pub(crate) use append::{Write, append};
pub use lines::{Line, Lines, MAX_LINE_BYTES};
pub(crate) use lines::{decoded, unzipped};
pub use spool::{NoteSpool, Spool};

/// Why a file or a request body was refused.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub(crate) fault: Fault,
    name: Option<String>,
    line: Option<u64>,
    cause: String,
}

/// Whose fault a refusal is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Content,
    Size,
    Disk,
}

impl InputError {
    /// A fault of the input as a whole.
    pub fn new(cause: impl Display) -> Self {
        Self { fault: Fault::Content, name: None, line: None, cause: cause.to_string() }
    }

    /// A fault in one line, counted from 1.
    pub fn at(line: u64, cause: impl Display) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(crate) fn with_fault(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    pub(crate) fn in_file(self, name: impl Display) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    pub(crate) fn disk(error: impl Display) -> Self {
        Self::new(format_args!("cannot spool the upload: {error}; free some disk space"))
            .with_fault(Fault::Disk)
    }
}

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}: ")?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.cause)
    }
}
