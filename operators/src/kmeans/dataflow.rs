//! The timely loop of a fit.

use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::{Filter, Map};
use timely::dataflow::operators::{Concat, ToStream};
use timely::progress::Timestamp;

use super::planner::Planner;
use super::shard::{Report, Shard, Step};
use super::{Clustering, DenseRows, MAX_MAGNITUDE, Points, Settings, points};
use crate::collectives::{Collectives, KeepState, repeat_from};
use crate::input::{self, InvalidRow};
use crate::random::Random;
use crate::team::{Pending, Team};

/// What the leader broadcasts at the end of each round.
#[derive(Clone, Serialize, Deserialize)]
enum Decision {
    Next(Arc<Step>),
    Done(Clustering),
}

/// Launches the dataflow that clusters `points`. Every worker must call it, and gets the same result.
///
/// On the leader, `progress` is told after each step how many of Lloyd's rounds are done.
pub fn fit(
    team: &mut Team,
    points: Rc<Points>,
    settings: Settings,
    progress: impl FnMut(usize) + 'static,
) -> Pending<Clustering> {
    team.launch("KMeans", |scope| cluster([points].to_stream(scope), settings, progress))
}

/// The k-means trainer as a stream operator.
pub trait FitKMeans<'s, T: Timestamp> {
    /// Clusters each timestamp's `(id, point)` records, from all workers, by Euclidean distance,
    /// and yields the result on every worker. Points stay on the worker that has them.
    ///
    /// Ids are unique, and decide the random draws. A point has `width` numbers, each at most
    /// [`MAX_MAGNITUDE`] in size, or NaN for its column's mean. Any other point gives an error.
    ///
    /// ```
    /// use operators::kmeans::{FitKMeans, Seeding, Settings};
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    ///
    /// let settings = Settings { k: 2, iterations: 10, seeding: Seeding::Random, seed: 7 };
    /// operators::timely::example(move |scope| {
    ///     let points = (0..).zip([vec![0.0], vec![2.0], vec![10.0], vec![12.0]]);
    ///     points.to_stream(scope).container::<Vec<_>>().fit_kmeans(1, settings).inspect(|fit| {
    ///         let centres = fit.as_ref().unwrap().centres.values();
    ///         assert!(centres == [1.0, 11.0] || centres == [11.0, 1.0]);
    ///     });
    /// });
    /// ```
    ///
    /// # Panics
    /// If `width`, `settings.k` or `settings.iterations` is 0.
    fn fit_kmeans(
        self,
        width: usize,
        settings: Settings,
    ) -> StreamVec<'s, T, Result<Clustering, InvalidRow>>;
}

impl<'s, T: Timestamp> FitKMeans<'s, T> for StreamVec<'s, T, (u64, Vec<f64>)> {
    fn fit_kmeans(
        self,
        width: usize,
        settings: Settings,
    ) -> StreamVec<'s, T, Result<Clustering, InvalidRow>> {
        assert!(width > 0, "a point needs a column");
        assert!(settings.k > 0 && settings.iterations > 0, "{settings:?} fits nothing");
        let (shares, invalid) =
            input::collect_checked(self, |row| row.0, move |row| fault(&row.1, width));
        let shares = shares.map(move |rows| {
            let ids = rows.iter().map(|row| row.0).collect();
            (DenseRows::collect(width, rows.iter().map(|row| &row.1[..])), ids)
        });
        let points = points::prepare(shares, false).map(Rc::new);
        cluster(points, settings, |_| {}).map(Ok).concat(invalid.map(Err))
    }
}

fn fault(point: &[f64], width: usize) -> Option<String> {
    if point.len() != width {
        return Some(format!("has {} values, not {width}", point.len()));
    }
    let huge = point.iter().find(|value| value.abs() > MAX_MAGNITUDE)?;
    Some(format!("has the value {huge:e}, whose size is above {MAX_MAGNITUDE:e}"))
}

/// One worker's state in a fit.
struct Fit {
    shard: Shard,
    planner: Rc<RefCell<Planner>>,
    step: Arc<Step>,
}

/// The training loop, from each worker's points.
fn cluster<'s, T: Timestamp>(
    points: StreamVec<'s, T, Rc<Points>>,
    settings: Settings,
    mut progress: impl FnMut(usize) + 'static,
) -> StreamVec<'s, T, Clustering> {
    let is_leader = points.scope().index() == 0;
    let fits = points.map(move |points| {
        let planner = Planner::new(settings, points.space().clone());
        let shard = Shard::new(points, Random::new(settings.seed).named("seeds"));
        Fit { shard, step: Arc::new(planner.first_step()), planner: Rc::new(planner.into()) }
    });
    let mut decide = move |planner: &mut Planner, step: &Step, report: Report| {
        let next = planner.after(step, &report);
        progress(planner.rounds());
        match next {
            Continue(step) => Decision::Next(Arc::new(step)),
            Break(clustering) => Decision::Done(clustering),
        }
    };
    repeat_from(fits, |fits| {
        fits.kernel("VisitPoints", |_, mut fit| {
            let (plan, report) =
                ((fit.planner.clone(), fit.step.clone()), fit.shard.run(&fit.step));
            (fit, (plan, report))
        })
        .keep_state(|reports| {
            reports
                .keep_state(|reports| reports.all_reduce(Report::merge))
                .filter(move |_| is_leader)
                .kernel("MoveCentres", move |_, ((planner, step), report)| {
                    decide(&mut planner.borrow_mut(), &step, report)
                })
                .broadcast_shared()
        })
        .kernel("Follow", |_, (fit, decision)| match Arc::unwrap_or_clone(decision) {
            Decision::Next(step) => Continue(Fit { step, ..fit }),
            Decision::Done(clustering) => Break(clustering),
        })
    })
}
