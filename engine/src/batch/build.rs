//! One build, as every worker goes through it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use operators::team::Team;
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};

use super::feed::{Extent, HistoryFeed};
use crate::app::{Finding, Limits, NoteReader, Plugin, Screen, Tally};
use crate::deployment::Deployment;
use crate::tuning::{ModelSelection, Selected};
use crate::{AppError, Artifacts, Build, Generation, Progress, Rows, shared_storage};

/// What worker 0 sends every worker to start a build.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct BuildStart {
    pub seed: u64,
    pub clock_ms: i64,
}

/// What only worker 0 has.
pub(super) struct LeaderParts<'a> {
    /// Until the guard is dropped, none of that history expires.
    pub history: (Extent, MutexGuard<'a, ()>),
    pub read_notes: NoteReader,
    pub previous: Option<Generation>,
    /// The previous generation's outlier limits. If they still hold, history is read only once.
    pub limits: Limits,
    pub out: &'a mut Artifacts,
    /// Called with the name of each stage as it begins; returns where its progress goes.
    pub stage: &'a dyn Fn(String) -> Progress,
}

pub(super) struct Built {
    pub tally: Tally,
    pub outliers: Finding,
    pub selected: Selected,
    pub load: Duration,
    pub fit: Duration,
    pub publish: Duration,
}

pub(super) fn build(
    team: &mut Team,
    plugin: &Arc<dyn Plugin>,
    deployment: &Arc<Deployment>,
    selection: &ModelSelection,
    BuildStart { seed, clock_ms }: BuildStart,
    leader: Option<LeaderParts>,
) -> Result<Built, AppError> {
    let (history, read_notes, previous, limits, out, stage) = match leader {
        Some(leader) => (
            Some(leader.history),
            Some(leader.read_notes),
            leader.previous,
            Some(leader.limits),
            Some(leader.out),
            Some(leader.stage),
        ),
        None => Default::default(),
    };
    let mut stage = |name: String| stage.map(|stage| stage(name)).unwrap_or_default();
    let test_fraction = selection.test_fraction;
    let mut build =
        Build { seed, clock_ms, test_fraction, previous, holds_out_old: false, read_notes };
    let mut lap = {
        let mut last = Instant::now();
        move || std::mem::replace(&mut last, Instant::now()).elapsed()
    };

    let mut limits = team.scatter(limits.map(|limits| vec![limits; team.peers()]));
    let (mut load, mut are_limits_found, mut admissions) = (Duration::ZERO, false, Vec::new());
    // History is read again only if its outliers have changed, or if the gate needs older rows.
    let (mut trainer, tally, outliers, selected) = loop {
        stage("loading".into());
        let mut feed = HistoryFeed::new(deployment, plugin, history.as_ref().map(|it| &it.0));
        let mut screen = Screen::new(plugin.outlier_checks(), &limits);
        let trainer = plugin.trainer(team, &build, &mut feed, &mut screen);
        let (trainer, mut outliers) = (team.agree(trainer), screen.conclude(team));
        limits = outliers.limits.clone();
        admissions.append(&mut outliers.admissions);
        outliers.warnings.extend(admissions.clone());
        if !std::mem::replace(&mut are_limits_found, true) && !outliers.was_applied {
            continue;
        }
        let mut trainer = trainer?;
        load += lap();
        crate::fail::point("loaded");
        let share =
            |team: &mut Team| shared_storage::share(team, Some(deployment), build.previous.clone());
        let selected = selection.run(team, &mut *trainer, &build, &share, &mut stage)?;
        if !selected.needs_older_rows {
            break (trainer, feed.tally, outliers, selected);
        }
        build.holds_out_old = true;
    };
    drop(history);
    let Some(winner) = &selected.winner else {
        return Ok(Built { tally, outliers, selected, load, fit: lap(), publish: Duration::ZERO });
    };
    let pending = trainer.fit(team, winner, Rows::All, &stage("fitting".into()));
    let pending = team.agree(pending)?;
    let fitted = team.wait(pending);
    let fit = lap();
    crate::fail::point("fitted");

    stage("publishing".into());
    shared_storage::write(team, deployment, out, |team, shards| {
        trainer.publish(team, fitted, shards)
    })?;
    Ok(Built { tally, outliers, selected, load, fit, publish: lap() })
}
