//! Whole fits, against plain arithmetic.

use std::rc::Rc;

use super::planner::Planner;
use super::shard::{Shard, Step};
use super::*;
use crate::random::Random;
use crate::team::{self, Team, TeamConfig};

const SEEDINGS: [Seeding; 2] = [Seeding::Random, Seeding::Parallel { runs: 2 }];

fn settings(k: usize, seeding: Seeding) -> Settings {
    Settings { k, iterations: 50, seeding, seed: 7 }
}

/// Deals `rows` to `workers`, and returns what `work` gives on each, which must be the same.
fn on_workers<T: PartialEq + std::fmt::Debug + Send + 'static>(
    workers: usize,
    rows: &DenseRows,
    standardize: bool,
    work: impl Fn(&mut Team, Rc<Points>) -> T + Send + Sync + 'static,
) -> T {
    let rows = rows.clone();
    let results = team::execute(TeamConfig::threads(workers), move |team| {
        let mine = (team.index()..rows.len()).step_by(team.peers());
        let share = DenseRows::collect(rows.width(), mine.clone().map(|row| rows.row(row)));
        let points =
            Points::prepare(team, share, mine.map(|row| row as u64).collect(), standardize);
        work(team, Rc::new(points))
    });
    let mut results = results.unwrap();
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results.remove(0)
}

fn fitted(workers: usize, rows: &DenseRows, standardize: bool, settings: Settings) -> Clustering {
    on_workers(workers, rows, standardize, move |team, points| {
        let pending = fit(team, points, settings, |_| {});
        team.wait(pending)
    })
}

fn sorted(rows: &DenseRows) -> Vec<Vec<f64>> {
    let mut rows: Vec<_> = rows.iter().map(<[f64]>::to_vec).collect();
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
    rows
}

fn noise(width: usize, len: usize) -> DenseRows {
    let mut random = Random::new(1);
    DenseRows::new(width, (0..width * len).map(|_| random.normal()).collect())
}

#[test]
fn a_fit_ends_where_each_centre_is_the_mean_of_the_points_nearest_to_it() {
    let rows = noise(3, 300);
    for seeding in SEEDINGS {
        let Clustering { centres, sizes, converged, .. } =
            fitted(2, &rows, false, settings(6, seeding));
        assert!(converged && centres.len() == 6);
        for (cluster, centre) in centres.iter().enumerate() {
            let is_member =
                |row: &&[f64]| Metric::euclidean(3).nearest(row, centres.iter()).0 == cluster;
            let members: Vec<_> = rows.iter().filter(is_member).collect();
            assert_eq!(members.len() as u64, sizes[cluster]);
            for column in 0..3 {
                let mean =
                    members.iter().map(|row| row[column]).sum::<f64>() / members.len() as f64;
                assert!((mean - centre[column]).abs() < 1e-12);
            }
        }
    }
}

#[test]
fn runs_repeat_and_the_number_of_workers_changes_only_rounding() {
    let rows = noise(2, 200);
    for seeding in SEEDINGS {
        let [one, three, again] =
            [1, 3, 3].map(|workers| fitted(workers, &rows, false, settings(5, seeding)));
        assert_eq!(three, again);
        assert_eq!(one.sizes, three.sizes);
    }
}

#[test]
fn three_distinct_points_give_three_centres_when_five_are_asked_for() {
    let rows = DenseRows::new(1, [0.1, 0.7, 1e9].repeat(20));
    for seeding in SEEDINGS {
        let clustering = fitted(4, &rows, false, settings(5, seeding));
        assert_eq!(sorted(&clustering.centres), [[0.1], [0.7], [1e9]]);
        assert_eq!(clustering.sizes, [20; 3]);
    }
}

#[test]
fn no_points_give_no_centres_and_one_point_gives_one() {
    for (len, seeding) in [0, 1].into_iter().flat_map(|len| SEEDINGS.map(|seeding| (len, seeding)))
    {
        let rows = DenseRows::new(2, vec![4.0; 2 * len]);
        assert_eq!(fitted(2, &rows, true, settings(3, seeding)).centres, rows);
    }
}

#[test]
fn bursts_a_millisecond_apart_are_told_apart_across_a_decade_of_timestamps() {
    let bursts = [1.4e12, 1.7e12, 1.7e12 + 1.0];
    let times = bursts.iter().flat_map(|time| [time - 0.125, time + 0.125].repeat(10));
    let clustering =
        fitted(2, &DenseRows::new(1, times.collect()), false, settings(3, SEEDINGS[1]));
    assert_eq!(sorted(&clustering.centres), bursts.map(|time| [time]));
}

#[test]
fn standardising_lets_a_small_column_outweigh_a_large_one() {
    let mut random = Random::new(3);
    let values = (0..200).flat_map(|row| [1e6 * random.normal(), f64::from(row % 2), 5.0]);
    let rows = DenseRows::new(3, values.collect());
    let flags = |standardize| {
        let centres = fitted(2, &rows, standardize, settings(2, SEEDINGS[1])).centres;
        (centres.row(0)[1] - centres.row(1)[1]).abs()
    };
    assert!(flags(false) < 0.3 && flags(true) > 0.999);
}

#[test]
fn a_missing_value_counts_as_its_columns_mean() {
    let rows = DenseRows::new(2, vec![0.0, 2.0, 100.0, f64::NAN, 200.0, 4.0]);
    let centres = fitted(2, &rows, false, settings(3, Seeding::Random)).centres;
    assert_eq!(sorted(&centres), [[0.0, 2.0], [100.0, 3.0], [200.0, 4.0]]);
}

#[test]
fn an_empty_cluster_restarts_at_the_farthest_point() {
    let rows = DenseRows::new(1, vec![0.0, 1.0, 2.0, 30.0]);
    let clustering = on_workers(1, &rows, false, |_, points| {
        let mut planner = Planner::new(settings(2, Seeding::Random), points.space().clone());
        let mut shard = Shard::new(points, Random::new(0));
        let mut step = Step::Assign { centres: DenseRows::new(1, vec![1.0, -500.0]) };
        loop {
            match planner.after(&step, &shard.run(&step)) {
                std::ops::ControlFlow::Continue(next) => step = next,
                std::ops::ControlFlow::Break(clustering) => return clustering,
            }
        }
    });
    assert_eq!((clustering.centres.values(), &*clustering.sizes), (&[1.0, 30.0][..], &[3, 1][..]));
}

#[test]
fn scores_equal_those_worked_out_on_paper() {
    let rows = DenseRows::new(1, vec![0.0, 2.0, 8.0, 12.0]);
    let scored = |centres: &'static [f64]| {
        on_workers(3, &rows, false, |team, points| {
            score(team, &points, &DenseRows::new(1, centres.to_vec()), 0)
        })
    };
    let scores = scored(&[1.0, 10.0, 900.0]);
    assert_eq!(
        (scores.sse, scores.davies_bouldin, scores.dunn),
        (10.0, Some(3.0 / 9.0), Some(4.5))
    );
    let silhouette = (8.0 / 10.0 + 6.0 / 8.0 + 3.0 / 7.0 + 7.0 / 11.0) / 4.0;
    assert!((scores.silhouette.unwrap() - silhouette).abs() < 1e-12);

    let lone = scored(&[0.0]);
    assert_eq!(
        (lone.sse, lone.davies_bouldin, lone.dunn, lone.silhouette),
        (212.0, None, None, None)
    );
}
