//! Exact top-N search by dot product or cosine.
//!
//! [`build_index`] sorts the items by length and rounds their directions to 8 bits. A search scans
//! those codes, which bound each score from above, and computes the true score only of the items
//! whose bound reaches the Nth best so far. It skips an item's last features where they cannot
//! make up the difference, and stops where the remaining items are too short to matter. The answer is
//! that of a plain scan in `f64`; only the time depends on the data.
//!
//! ```
//! use operators::topn::{Items, Metric, Query, build_index};
//!
//! let vectors = vec![1.0, 0.0, 0.0, 2.0, 3.0, 3.0];
//! let index = build_index(&vectors, 2);
//! let items = Items::new(2, vectors, index)?;
//!
//! let mut allowed = items.all();
//! allowed.remove(items.slot(2));
//! let best = items.search(Query { vector: vec![1.0, 1.0], metric: Metric::Dot, count: 1, allowed });
//! assert_eq!((best[0].row, best[0].score), (1, 2.0));
//! # Ok::<(), operators::topn::IndexMismatch>(())
//! ```

mod codes;
mod dispatch;
mod items;
mod kernel;
mod part;
mod passes;
mod query;
mod search;
mod sets;
#[cfg(test)]
mod tests;

pub use items::{IndexMismatch, Items, build_index};
pub use query::{Hit, Metric, Query, Rescore};
pub use sets::{Mask, Slot, SlotSet};
