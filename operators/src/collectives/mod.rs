//! Broadcast, all-reduce, all-gather and all-to-all as stream operators, for any timely program.
//!
//! They work in any scope, with several timestamps in flight, and yield a result as soon as its
//! parts have come, without waiting for the frontier. All but broadcast take exactly one record
//! from every worker at a timestamp, or none from any; anything else is a bug, and panics.
//!
//! By default values travel on timely's channels. On the workers of a [`Team`](crate::team::Team)
//! they travel between processes as [broadcast variables](crate::broadcast).

mod basic;
mod channels;
mod loops;
mod streams;
mod variables;

pub(crate) use self::basic::{Records, fold, time_of};
pub use self::loops::repeat;
pub(crate) use self::loops::{KeepState, repeat_from};
pub use self::streams::{AllGather, AllToAll, Collectives};
