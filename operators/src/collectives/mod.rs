//! Broadcast, all-reduce, all-gather and all-to-all as stream operators.

mod streams;

pub(crate) use self::streams::fold;
pub use self::streams::{AllGather, AllToAll, Collectives, repeat};
