//! The timely loop of a fit.

use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely::dataflow::operators::vec::Filter;

use super::planner::Planner;
use super::shard::{Report, Shard, Step};
use super::{Clustering, Points, Settings};
use crate::random::Random;
use crate::team::{self, Collectives, Pending, Team};

/// What the leader broadcasts at the end of each turn.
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
    mut progress: impl FnMut(usize) + 'static,
) -> Pending<Clustering> {
    let is_leader = team.is_leader();
    let mut planner = Planner::new(settings, points.space().clone());
    let mut shard = Shard::new(points, Random::new(settings.seed).named("seeds"));
    let first = Arc::new(planner.first_step());
    let mut last = Arc::clone(&first);
    let decide = move |_: &u64, report: Report| {
        let next = planner.after(&last, &report);
        progress(planner.rounds());
        match next {
            Continue(step) => {
                last = Arc::new(step);
                Decision::Next(Arc::clone(&last))
            }
            Break(clustering) => Decision::Done(clustering),
        }
    };
    team.launch("KMeans", |scope| {
        team::repeat(scope, first, |steps| {
            steps
                .kernel("VisitPoints", move |_, step| shard.take(&step))
                .all_reduce(Report::merge)
                .filter(move |_| is_leader)
                .kernel("MoveCentres", decide)
                .broadcast_shared()
                .kernel("Follow", |_, decision| match Arc::unwrap_or_clone(decision) {
                    Decision::Next(step) => Continue(step),
                    Decision::Done(clustering) => Break(clustering),
                })
        })
    })
}
