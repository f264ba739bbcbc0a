//! The terms in which an app says what tuning may vary, and how well a choice did.

mod scores;
mod space;

pub use scores::Scores;
pub(crate) use space::Search;
pub use space::{Hyperparameter, Params};
