//! How many trees and leaves a forest gets.

use engine::{Config, ConfigError};

use crate::predictor::count_or_auto;

/// With `auto`, tables of up to this many rows get the most trees.
const SMALL_ROWS: f64 = 50_000.0;
const MOST_TREES: f64 = 100.0;
const FEWEST_TREES: f64 = 30.0;
/// With `auto`, the trees share this many leaves, which take about 100 MB in a server.
const ALL_LEAVES: usize = 1_000_000;

/// The settings `num-trees` and `max-leaves`. `None` stands for `auto`.
#[derive(Clone, Copy)]
pub(super) struct Size {
    trees: Option<usize>,
    max_leaves: Option<usize>,
}

impl Size {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        const MAX_LEAVES: &str = "rdf.max-leaves";
        Ok(Self {
            trees: count_or_auto(config, "rdf.num-trees", 1..=10_000)?,
            max_leaves: match config.optional::<String>(MAX_LEAVES)? {
                Some(_) => count_or_auto(config, MAX_LEAVES, 2..=1_000_000_000)?,
                None => Some(usize::MAX),
            },
        })
    }

    /// The number of trees for so many rows, and the most leaves of each. On a large table, a few
    /// deep trees do better than many shallow ones.
    pub fn for_rows(self, rows: usize) -> (usize, usize) {
        let fitting = MOST_TREES * (SMALL_ROWS / rows as f64).sqrt();
        let trees = self.trees.unwrap_or(fitting.clamp(FEWEST_TREES, MOST_TREES).round() as usize);
        (trees, self.max_leaves.unwrap_or(ALL_LEAVES / trees))
    }
}
