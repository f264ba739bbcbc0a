//! The source that learns to predict the next item from the order of a user's events.
//!
//! An item's vector is its own plus those of its terms, scaled to the length 1. A user's state is
//! the mean of the vectors so far, at three rates of fading. A matrix turns the state into a query,
//! whose dot product with an item's vector says how much likelier than usual that item is next.
//! Two such networks start from different draws, and their scores are averaged.

mod examples;
mod network;
mod state;
mod stretches;
mod train;

pub(crate) use self::network::{MEMBERS, Networks, popularity_bias};
pub(crate) use self::stretches::Stretches;
pub(crate) use self::train::Learner;
