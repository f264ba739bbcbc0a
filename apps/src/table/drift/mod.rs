//! How the latest live rows differ from a generation's, column by column.
//!
//! A build sorts each column's values into a few bins, and stores their counts as a [`Profile`].
//! The speed layer's [`Monitor`] counts the latest rows in the same bins, and sends the counts that
//! change. A server's [`Live`] compares the two when it is asked.

mod compare;
mod live;
mod monitor;
mod profile;
mod window;

pub(crate) use self::live::Live;
pub(crate) use self::monitor::{KEY, Monitor};
pub(crate) use self::profile::Profile;
