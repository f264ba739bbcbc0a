//! A file or a request body that cannot be used.

use std::fmt::{self, Display};

/// Why a file or a request body was refused.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub(crate) fault: InputFault,
    name: Option<String>,
    line: Option<u64>,
    cause: String,
}

/// Whose fault a refusal is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputFault {
    Content,
    Size,
    Disk,
    /// Nobody's: the preview was all that was wanted.
    DryRun,
}

impl InputError {
    /// A fault of the input as a whole.
    pub fn new(cause: impl Display) -> Self {
        Self { fault: InputFault::Content, name: None, line: None, cause: cause.to_string() }
    }

    /// A fault in one line, counted from 1.
    pub fn at(line: u64, cause: impl Display) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(crate) fn with_fault(self, fault: InputFault) -> Self {
        Self { fault, ..self }
    }

    /// Each container around a file adds its own name in front.
    pub(crate) fn in_file(self, name: impl Display) -> Self {
        let inner = self.name.map(|inner| format!(": {inner}")).unwrap_or_default();
        Self { name: Some(crate::text::printable(&name.to_string()) + &inner), ..self }
    }

    pub(crate) fn advising(self, advice: impl Display) -> Self {
        Self { cause: format!("{} ({advice})", self.cause), ..self }
    }

    pub(crate) fn disk(error: impl Display) -> Self {
        Self::new(format_args!("cannot spool the upload: {error}; free some disk space"))
            .with_fault(InputFault::Disk)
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
