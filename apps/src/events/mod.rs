//! Events of users and items, whatever model learns from them: their files, messages and ids.

mod deletes;
mod grouping;
mod header;
mod id;
mod message;
pub(crate) mod time;

pub(crate) use self::deletes::{Arrival, Arrivals};
pub(crate) use self::grouping::{Collector, Event, Grouped};
pub(crate) use self::header::{Fields, Layout};
pub(crate) use self::id::Id;
pub(crate) use self::message::{fields_of, pair_key, start_message, user_of};
