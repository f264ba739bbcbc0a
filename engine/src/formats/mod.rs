//! Brings users' text in: [`Lines`] decodes it, the app checks it, and a [`Spool`] holds the
//! messages until all are known to be good.

mod lines;
mod spool;

pub use lines::{Line, Lines};
pub(crate) use lines::{decoded, unzipped};
pub use spool::{NoteSpool, Spool};
