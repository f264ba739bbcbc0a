//! A worker's points, made ready for training or scoring.

use super::space::Moments;
use super::{DenseRows, Metric, Space, fill_missing};
use crate::team::Team;

/// This worker's share of a set of points, and what all workers know about the whole set.
pub struct Points {
    pub(super) rows: DenseRows,
    /// What the random draws for each row are derived from.
    pub(super) ids: Vec<u64>,
    pub(super) space: Space,
    total: u64,
}

impl Points {
    /// Measures the columns over all workers and fills each missing value (NaN) with its column's
    /// mean. Every worker must call it.
    ///
    /// `ids` names each row uniquely, so that draws do not depend on which worker holds it. With
    /// `standardize`, distances count in standard deviations of each column.
    pub fn prepare(team: &mut Team, mut rows: DenseRows, ids: Vec<u64>, standardize: bool) -> Self {
        assert_eq!(rows.len(), ids.len(), "each row needs an id");
        let local = (rows.len() as u64, Moments::of(&rows));
        let (total, columns) = team.all_reduce(local, |(total, columns), (count, others)| {
            *total += count;
            columns.iter_mut().zip(others).for_each(|(column, other)| column.merge(other));
        });
        let space = Space::new(&columns, standardize);
        if columns.iter().any(|column| column.present() < total) {
            rows.iter_mut().for_each(|row| fill_missing(row, space.means()));
        }
        Points { rows, ids, space, total }
    }

    /// The same points under another model's distance.
    #[must_use]
    pub fn measured_by(self, metric: Metric) -> Self {
        Points { space: self.space.measured_by(metric), ..self }
    }

    /// The space that the points of all workers span.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The number of points on all workers.
    pub fn total(&self) -> u64 {
        self.total
    }
}
