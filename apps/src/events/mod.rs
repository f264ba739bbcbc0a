//! Events of users and items, whatever model learns from them: their files, messages and ids.

mod columns;
mod deletes;
mod event;
mod export;
mod file;
mod grouping;
mod guess;
mod header;
mod id;
mod id_column;
mod layout;
mod message;
mod roles;
pub(crate) mod time;
mod users;
mod usual;

pub(crate) use self::deletes::{Arrival, Arrivals, Deletes};
pub(crate) use self::event::Event;
pub(crate) use self::export::each_exported;
pub(crate) use self::file::{Remarks, read};
pub(crate) use self::grouping::{Collector, Grouped, require_events};
pub(crate) use self::guess::Uses;
pub(crate) use self::id::Id;
pub(crate) use self::layout::{Fields, FileSettings};
pub(crate) use self::message::{fields_of, pair_key, start_message, user_of, with_user};
pub(crate) use self::roles::{Fit, is_id_name, item_fit};
pub(crate) use self::users::user_column;
pub(crate) use self::usual::{DISLIKE, is_event_name, usual_strength};
