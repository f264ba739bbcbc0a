//! What a worker does with its points in each step of a fit.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::bounds::Assignment;
use super::grid::Grid;
use super::pool::Pool;
use super::rows::add_offset;
use super::seeds::{Sampler, weigh};
use super::{DenseRows, Points};
use crate::random::Random;
use crate::simd::Level;
use crate::vector::add_each;

/// One step of a fit, broadcast to all workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Step {
    /// Draw `count` more candidates for seeds, each point in proportion to its squared distance
    /// from the `candidates` (uniformly, while there are none).
    Draw { candidates: DenseRows, count: usize, round: u64 },
    /// Count the points that are nearest to each of the `candidates`.
    Weigh { candidates: DenseRows },
    /// Assign the points to `centres` and sum each cluster. The sums are offsets from the columns'
    /// means, kept up to date by the points that moved.
    Assign { centres: DenseRows },
    /// Offer the `count` points that lie farthest from their centre among `centres`.
    Outliers { centres: DenseRows, count: usize },
    /// Assign the points to `centres` and sum each cluster afresh, as offsets from its own centre,
    /// so that the result holds no rounding error of earlier rounds.
    Settle { centres: DenseRows },
}

/// What the workers found in a step. Reports add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Report {
    /// How many points are nearest to each centre or candidate.
    pub sizes: Vec<u64>,
    /// The sum of each cluster, row after row.
    pub sums: Vec<f64>,
    /// How many points changed cluster.
    pub moved: u64,
    /// The points that were drawn or offered.
    pub pool: Pool,
}

impl Report {
    pub(super) fn merge(&mut self, other: Report) {
        add_each(&mut self.sizes, &other.sizes);
        add_each(&mut self.sums, &other.sums);
        self.moved += other.moved;
        self.pool.merge(&other.pool);
    }
}

/// One worker's points, and what it remembers about them between steps.
pub(super) struct Shard {
    points: Rc<Points>,
    random: Random,
    sampler: Sampler,
    assignment: Option<Assignment>,
}

impl Shard {
    pub(super) fn new(points: Rc<Points>, random: Random) -> Self {
        Shard { points, random, sampler: Sampler::default(), assignment: None }
    }

    pub(super) fn run(&mut self, step: &Step) -> Report {
        match step {
            Step::Draw { candidates, count, round } => {
                let pool =
                    self.sampler.draw(&self.points, candidates, *count, self.random.at(*round));
                Report { pool, ..Report::default() }
            }
            Step::Weigh { candidates } => {
                let sizes = weigh(&self.points, candidates, self.random.named("weights"));
                Report { sizes, ..Report::default() }
            }
            Step::Assign { centres } => self.assign(centres),
            Step::Outliers { centres, count } => {
                Report { pool: self.outliers(centres, *count), ..Report::default() }
            }
            Step::Settle { centres } => {
                let report = self.assign(centres);
                let mut sums = DenseRows::zeros(centres.width(), centres.len());
                Level::current().vectorise(
                    #[inline(always)]
                    || {
                        for (point, cluster) in self.members() {
                            add_offset(sums.row_mut(cluster), 1.0, point, centres.row(cluster));
                        }
                    },
                );
                Report { sums: sums.values().to_vec(), ..report }
            }
        }
    }

    fn assign(&mut self, centres: &DenseRows) -> Report {
        let Points { rows, space, .. } = &*self.points;
        self.sampler = Sampler::default();
        let start =
            || Assignment::new(rows, Grid::new(space, rows, self.points.total()), centres.len());
        let assignment = self.assignment.get_or_insert_with(start);
        let moved = assignment.update(space, rows, centres);
        let (sizes, sums) = (assignment.sizes.clone(), assignment.sums.values().to_vec());
        Report { sizes, sums, moved, pool: Pool::default() }
    }

    fn outliers(&self, centres: &DenseRows, count: usize) -> Pool {
        let mut pool = Pool::new(count);
        for (point, cluster) in self.members() {
            let squared = self.points.space.metric().squared(point, centres.row(cluster));
            if squared > 0.0 {
                pool.offer(-squared, point);
            }
        }
        pool
    }

    /// Each point with the cluster that it was last assigned to.
    fn members(&self) -> impl Iterator<Item = (&[f64], usize)> {
        self.points.rows.iter().zip(self.assignment.iter().flat_map(Assignment::clusters))
    }
}
