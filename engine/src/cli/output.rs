//! Standard output, where results go.

use std::io::Write;

use crate::error::{Error, Result};

/// Writes a result. Unlike `print!`, it does not panic on a closed pipe.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::io("write the result"))
}
