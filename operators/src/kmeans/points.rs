//! A worker's points, made ready for training or scoring.

use timely::dataflow::StreamVec;
use timely::dataflow::operators::ToStream;
use timely::progress::Timestamp;

use super::search::Search;
use super::space::Moments;
use super::{DenseRows, Metric, Space, fill_missing};
use crate::collectives::{Collectives, KeepState};
use crate::team::Team;

/// This worker's share of a set of points, and what all workers know about the whole set.
pub struct Points {
    pub(super) rows: DenseRows,
    /// What the random draws for each row are derived from.
    pub(super) ids: Vec<u64>,
    pub(super) space: Space,
    pub(super) total: u64,
}

impl Points {
    /// Measures the columns over all workers and fills each missing value (NaN) with its column's
    /// mean. Every worker must call it.
    ///
    /// `ids` names each row uniquely, so that draws do not depend on which worker holds it. With
    /// `standardize`, distances count in standard deviations of each column.
    pub fn prepare(team: &mut Team, rows: DenseRows, ids: Vec<u64>, standardize: bool) -> Self {
        assert_eq!(rows.len(), ids.len(), "each row needs an id");
        let points =
            team.launch("Points", |scope| prepare([(rows, ids)].to_stream(scope), standardize));
        team.wait(points)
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

    /// How far each of this worker's points is from the nearest of `centres`, of which there is at
    /// least one.
    pub fn distances(&self, centres: &DenseRows) -> Vec<f64> {
        let (metric, mut distances) = (self.space.metric(), vec![0.0; self.rows.len()]);
        Search::new(&self.space, centres).all(&self.rows, |row, nearest| {
            let centre = centres.row(nearest.centre as usize);
            distances[row] = metric.squared(self.rows.row(row), centre).sqrt();
        });
        distances
    }
}

/// The operator behind [`Points::prepare`]. Each worker gives its rows and their ids.
pub(super) fn prepare<'s, T: Timestamp>(
    shares: StreamVec<'s, T, (DenseRows, Vec<u64>)>,
    standardize: bool,
) -> StreamVec<'s, T, Points> {
    shares
        .kernel("MeasureColumns", |_, (rows, ids)| {
            let measures = (rows.len() as u64, Moments::of(&rows));
            ((rows, ids), measures)
        })
        .keep_state(|measures| {
            measures.all_reduce(|(total, columns), (count, others)| {
                *total += count;
                columns.iter_mut().zip(others).for_each(|(column, other)| column.merge(other));
            })
        })
        .kernel("FillMissing", move |_, ((mut rows, ids), (total, columns))| {
            let space = Space::new(&columns, standardize);
            if columns.iter().any(|column| column.present() < total) {
                rows.iter_mut().for_each(|row| fill_missing(row, space.means()));
            }
            Points { rows, ids, space, total }
        })
}
