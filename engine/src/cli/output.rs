//! Standard output, where results go.

use std::io::Write;

use crate::ApiError;
use crate::error::{Error, Result};

/// Writes a result. Unlike `print!`, it does not panic on a closed pipe.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::io("write the result"))
}

/// A route's refusal, as a command's.
pub(super) fn refused(error: ApiError) -> Error {
    if error.status == 400 { Error::usage(error) } else { Error::Refused(error.message) }
}
