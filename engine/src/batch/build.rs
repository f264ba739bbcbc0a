//! One build, as every worker goes through it.

use std::time::{Duration, Instant};

use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::feed::{HistoryFeed, Rounds};
use crate::app::{Plugin, Tally};
use crate::cluster::agree;
use crate::tuning::{Contest, Verdict};
use crate::{AppError, Artifacts, Build, Generation, Progress, Rows};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Order {
    pub seed: u64,
    pub clock_ms: i64,
}

/// What only worker 0 has.
pub(super) struct Lead<'a> {
    pub rounds: Rounds,
    pub previous: Option<Generation>,
    pub out: &'a mut Artifacts,
    /// Hears the name of each stage, and returns the meter for it.
    pub stage: &'a dyn Fn(String) -> Progress,
}

pub(super) struct Built {
    pub tally: Tally,
    pub verdict: Verdict,
    pub load: Duration,
    pub fit: Duration,
    pub publish: Duration,
}

pub(super) fn build(
    team: &mut Team,
    plugin: &dyn Plugin,
    contest: &Contest,
    Order { seed, clock_ms }: Order,
    lead: Option<Lead>,
) -> Result<Built, AppError> {
    let (rounds, previous, mut out, stage) = match lead {
        Some(lead) => (Some(lead.rounds), lead.previous, Some(lead.out), Some(lead.stage)),
        None => Default::default(),
    };
    let mut stage = |name: String| stage.map(|stage| stage(name)).unwrap_or_default();
    let build = Build { seed, clock_ms, test_fraction: contest.test_fraction, previous };
    let mut lap = {
        let mut last = Instant::now();
        move || std::mem::replace(&mut last, Instant::now()).elapsed()
    };

    stage("loading".into());
    let mut feed = HistoryFeed { rounds, tally: Tally::default() };
    let trainer = plugin.trainer(team, &build, &mut feed);
    let mut trainer = agree(team, trainer)?;
    let load = lap();
    crate::fail::point("loaded");

    let verdict = contest.hold(team, &mut *trainer, &build, &mut stage)?;
    let Some(winner) = &verdict.winner else {
        return Ok(Built { tally: feed.tally, verdict, load, fit: lap(), publish: Duration::ZERO });
    };
    let pending = trainer.fit(team, winner, Rows::All, &stage("fitting".into()));
    let pending = agree(team, pending)?;
    let fitted = team.wait(pending);
    let fit = lap();
    crate::fail::point("fitted");

    stage("publishing".into());
    let published = trainer.publish(team, fitted, out.as_deref_mut());
    // The time of this stage includes the wait for the disk.
    let published =
        published.and(out.map_or(Ok(()), |out| out.finish().map(drop).map_err(AppError::new)));
    agree(team, published)?;
    Ok(Built { tally: feed.tally, verdict, load, fit, publish: lap() })
}
