//! Chooses the next step of a fit from the workers' summed reports.

use std::ops::ControlFlow::{self, Break, Continue};

use super::reduce::Candidates;
use super::shard::{Report, Step};
use super::{Clustering, DenseRows, Seeding, Settings, Space};
use crate::random::Random;

/// The rounds of k-means|| that draw by distance, after a uniform first draw.
const OVERSAMPLING_ROUNDS: u64 = 3;
/// The fewest candidates that such a round draws; for a small k more than 2k cost next to nothing.
const MIN_OVERSAMPLING: usize = 100;

/// Decides the steps of a fit. Only the leader's is consulted.
pub(super) struct Planner {
    settings: Settings,
    space: Space,
    candidates: DenseRows,
    /// Lloyd's rounds completed.
    rounds: usize,
    /// The centres of the next round, while those of its empty clusters await replacement.
    waiting: Option<(DenseRows, Vec<usize>)>,
}

impl Planner {
    pub(super) fn new(settings: Settings, space: Space) -> Self {
        let candidates = DenseRows::zeros(space.means().len(), 0);
        Planner { settings, space, candidates, rounds: 0, waiting: None }
    }

    pub(super) fn first_step(&self) -> Step {
        let count = match self.settings.seeding {
            Seeding::Random => self.settings.k,
            Seeding::Parallel { .. } => 1,
        };
        Step::Draw { candidates: self.candidates.clone(), count, round: 0 }
    }

    pub(super) fn rounds(&self) -> usize {
        self.rounds
    }

    /// What follows `step`, about which the workers reported `report`.
    pub(super) fn after(&mut self, step: &Step, report: &Report) -> ControlFlow<Clustering, Step> {
        let offered = report.pool.rows(self.candidates.width());
        match step {
            Step::Draw { round: 0, .. } if offered.is_empty() => Break(Clustering {
                centres: offered,
                sizes: Vec::new(),
                rounds: 0,
                converged: true,
            }),
            Step::Draw { round, .. } => Continue(self.seed(offered, *round)),
            Step::Weigh { .. } => Continue(self.lloyd(self.reduce(&report.sizes))),
            Step::Assign { centres } => Continue(self.improve(centres, report)),
            Step::Outliers { .. } => {
                let (mut centres, empty) =
                    self.waiting.take().expect("outliers fill empty clusters");
                for (&cluster, outlier) in empty.iter().zip(offered.iter()) {
                    centres.row_mut(cluster).copy_from_slice(outlier);
                }
                Continue(self.lloyd(centres))
            }
            Step::Settle { centres } => Break(self.finish(centres, report)),
        }
    }

    fn seed(&mut self, drawn: DenseRows, round: u64) -> Step {
        let Settings { k, seeding, .. } = self.settings;
        self.candidates.append(&drawn);
        let candidates = self.candidates.clone();
        if seeding != Seeding::Random && !drawn.is_empty() && round < OVERSAMPLING_ROUNDS {
            Step::Draw { candidates, count: MIN_OVERSAMPLING.max(2 * k), round: round + 1 }
        } else if candidates.len() > k {
            Step::Weigh { candidates }
        } else {
            self.lloyd(candidates)
        }
    }

    /// The seeds that stand best for the candidates, given how many points are nearest to each.
    fn reduce(&self, sizes: &[u64]) -> DenseRows {
        let Settings { k, seeding, seed, .. } = self.settings;
        let runs = if let Seeding::Parallel { runs } = seeding { runs } else { 1 };
        // A candidate is itself a point, though a sample may miss it.
        let weights = sizes.iter().map(|&size| size.max(1) as f64).collect();
        let candidates = Candidates { space: &self.space, points: &self.candidates, weights };
        candidates.reduce(k, runs, Random::new(seed).named("reduce"))
    }

    /// The next of Lloyd's rounds.
    fn lloyd(&self, centres: DenseRows) -> Step {
        if self.rounds + 1 < self.settings.iterations {
            Step::Assign { centres }
        } else {
            Step::Settle { centres }
        }
    }

    fn improve(&mut self, centres: &DenseRows, report: &Report) -> Step {
        if report.moved == 0 {
            return Step::Settle { centres: centres.clone() };
        }
        self.rounds += 1;
        let means = means(centres, report, |_| self.space.means());
        let empty: Vec<usize> =
            (0..means.len()).filter(|&cluster| report.sizes[cluster] == 0).collect();
        if empty.is_empty() {
            return self.lloyd(means);
        }
        let step = Step::Outliers { centres: means.clone(), count: empty.len() };
        self.waiting = Some((means, empty));
        step
    }

    fn finish(&mut self, centres: &DenseRows, report: &Report) -> Clustering {
        self.rounds += 1;
        let means = means(centres, report, |cluster| centres.row(cluster));
        let filled = means.iter().zip(&report.sizes).filter(|&(_, &size)| size > 0);
        Clustering {
            centres: DenseRows::collect(means.width(), filled.map(|(centre, _)| centre)),
            sizes: report.sizes.iter().copied().filter(|&size| size > 0).collect(),
            rounds: self.rounds,
            converged: report.moved == 0,
        }
    }
}

/// The mean of each cluster whose sum is one of offsets from `origin`. An empty one stays put.
fn means<'a>(
    centres: &DenseRows,
    report: &Report,
    origin: impl Fn(usize) -> &'a [f64],
) -> DenseRows {
    let mut means = centres.clone();
    let sums = report.sums.chunks_exact(centres.width());
    for (cluster, (sum, &size)) in
        sums.zip(&report.sizes).enumerate().filter(|(_, (_, size))| **size > 0)
    {
        for ((mean, sum), origin) in means.row_mut(cluster).iter_mut().zip(sum).zip(origin(cluster))
        {
            *mean = origin + sum / size as f64;
        }
    }
    means
}
