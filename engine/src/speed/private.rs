//! Runs that write nothing to the update topic: for a command, and for a server's own use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use operators::team::{Team, TeamConfig};
use parking_lot::Mutex;

use super::base_model::BaseModel;
use super::command::Command;
use super::run::{Pace, Run};
use super::worker;
use crate::app::Plugin;
use crate::control::{Commands, Erasures, erasures_among};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::models::Opened;
use crate::topic::{Block, Role};
use crate::updates::TakeFrame;

/// How often a run looks for erasures, and whether it is still wanted.
const TICK: Duration = Duration::from_millis(50);

/// The one frame that brings `opened` up to the end of the input.
pub(crate) fn replay(
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    opened: &Opened,
    workers: usize,
) -> Result<Vec<Block>> {
    let (mut frame, is_wanted) = (Vec::new(), AtomicBool::new(true));
    run(deployment, plugin, opened, (workers, &is_wanted), &mut |_, blocks| {
        frame = blocks.to_vec();
        is_wanted.store(false, Ordering::Relaxed);
    })?;
    Ok(frame)
}

/// See [`FollowInput`](crate::updates::FollowInput).
pub(crate) fn follow_input(
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    opened: &Opened,
    is_wanted: &AtomicBool,
    take: TakeFrame,
) -> Result<()> {
    run(deployment, plugin, opened, (1, is_wanted), take)
}

fn run(
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    opened: &Opened,
    (workers, is_wanted): (usize, &AtomicBool),
    take: TakeFrame,
) -> Result<()> {
    let (mut commands, mut erasures) = (Commands::new(deployment, false), Erasures::new(plugin));
    commands
        .catch_up(&mut |it| erasures_among(it).for_each(|(offset, it)| erasures.add(offset, it)))?;
    // A run would wait for a broker that is away.
    deployment.topic(Role::Input)?.bounds()?;
    let (model, control) = (BaseModel::of(0, opened.clone()), commands.offset);
    let leaders = Mutex::new((commands, take));
    let outcomes = operators::team::execute(TeamConfig::threads(workers), |team| {
        if !team.is_leader() {
            worker::follow(team, &**plugin, deployment);
            return Ok(());
        }
        let ((commands, take), model) = (&mut *leaders.lock(), (&model, Default::default()));
        let run = Run::open(team, &**plugin, deployment, model, (&erasures, control), None);
        let outcome = run.and_then(|mut run| {
            let outcome = drive(team, &mut run, commands, is_wanted, *take);
            run.close(team);
            outcome
        });
        Command::Stop.send_to_all(team);
        outcome
    })?;
    outcomes.into_iter().collect()
}

/// It also ends at an erasure that only a fresh run can take.
fn drive(
    team: &mut Team,
    run: &mut Run,
    commands: &mut Commands,
    is_wanted: &AtomicBool,
    take: TakeFrame,
) -> Result<()> {
    let (mut frame, mut has_begun, mut looked) = (Vec::new(), false, Instant::now());
    while is_wanted.load(Ordering::Relaxed) {
        if has_begun && looked.elapsed() >= TICK {
            let mut erasures = Vec::new();
            commands.poll(Duration::ZERO, &mut |it| erasures.extend(erasures_among(it)))?;
            if !erasures.iter().all(|(offset, erasure)| run.erase(*offset, erasure)) {
                return Ok(());
            }
            looked = Instant::now();
        }
        let (has_fed, parts) = (run.feed(Pace::Alone { sample_rate: 0.0 })?, run.collect(team)?);
        let has_worked = has_fed || parts.is_some();
        for part in parts.into_iter().flatten() {
            frame.extend(part.blocks);
            if let Some(end) = part.end.filter(|_| is_wanted.load(Ordering::Relaxed)) {
                take((end.position, end.erased_before), &std::mem::take(&mut frame));
                has_begun = true;
            }
        }
        if run.is_rewound() {
            return Err(Error::Refused("the input topic went back meanwhile; try again".into()));
        }
        let due = run.next_epoch_due().and_then(|due| due.checked_duration_since(Instant::now()));
        team.worker().step_or_park(Some(if has_worked {
            Duration::ZERO
        } else {
            due.unwrap_or(TICK)
        }));
    }
    Ok(())
}
