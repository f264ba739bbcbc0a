//! What the speed layer learns from the update and control topics: new models, other speed layers
//! and erasures.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use super::base_model::BaseModel;
use crate::Generation;
use crate::app::Plugin;
use crate::control::{Commands, Erasure, erasures_among};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::models::Opening;
use crate::process::{spawn_vital, with_retries};
use crate::topic::epoch_of;
use crate::updates::{self, Base, Commit, Update};

/// What the threads that follow the topics have found.
pub(super) enum Notice {
    Activated(Box<BaseModel>),
    Adopting,
    Adopted(Base, Generation),
    /// An earlier speed layer opened a run with this commit.
    Resumable(Commit),
    /// All that preceded this layer's claim has been reported.
    CaughtUp,
    /// The topic has gone back, so this layer has claimed it again.
    Reclaimed(u64),
    /// The next erasures with their offsets, and the offset that the control topic is read up to.
    Erasures(Vec<(u64, Erasure)>, u64),
}

/// Each notice wakes the calling thread. All earlier erasures are among the first notices.
pub(super) fn start_watching(
    deployment: &Arc<Deployment>,
    plugin: &Arc<dyn Plugin>,
    claim: u64,
    opening: Opening,
) -> Result<Receiver<Notice>> {
    let ((sender, notices), worker) = (channel(), thread::current());
    let notify = move |notice| {
        _ = sender.send(notice);
        worker.unpark();
    };
    let (mut commands, mut erasures) = (Commands::new(deployment, false), Vec::new());
    with_retries(|| commands.catch_up(&mut |it| erasures.extend(erasures_among(it))))?;
    notify(Notice::Erasures(erasures, commands.offset));
    spawn_vital("updates", {
        let (deployment, plugin, notify) = (deployment.clone(), plugin.clone(), notify.clone());
        move || watch_updates(&deployment, &plugin, claim, opening, &notify)
    });
    spawn_vital("commands", move || watch_commands(commands, &notify));
    Ok(notices)
}

fn watch_commands(mut commands: Commands, notify: &dyn Fn(Notice)) -> Result<()> {
    loop {
        let (before, mut erasures) = (commands.offset, Vec::new());
        let wait = Duration::from_secs(1);
        with_retries(|| commands.poll(wait, &mut |it| erasures.extend(erasures_among(it))))?;
        if commands.offset > before || !erasures.is_empty() {
            notify(Notice::Erasures(erasures, commands.offset));
        }
    }
}

/// Follows the update topic. Generations are checked and mapped here, off the path of events.
fn watch_updates(
    deployment: &Deployment,
    plugin: &Arc<dyn Plugin>,
    mut claim: u64,
    opening: Opening,
    notify: &dyn Fn(Notice),
) -> Result<()> {
    let (mut activation, mut is_caught_up) = (0, false);
    let mut look = || {
        if let Some((newer, opened)) = deployment.models.open_later(activation, opening)? {
            activation = newer;
            notify(Notice::Activated(Box::new(BaseModel::of(newer, opened))));
        }
        Ok::<_, Error>(())
    };
    look()?;
    updates::follow(deployment, plugin, true, &mut |update| {
        let seen = match &update {
            Update::SpeedClaimed(offset) | Update::Reached(offset) => *offset,
            Update::Frame(commit, _) => commit.frame.0,
            _ => 0,
        };
        if epoch_of(seen) > epoch_of(claim) {
            claim = updates::claim(deployment, "speed")?;
            notify(Notice::Reclaimed(claim));
        }
        match update {
            Update::SpeedClaimed(other) if other > claim => return Err(Error::Fenced("speed")),
            Update::Frame(commit, _) if commit.frame.0 > claim => {
                return Err(Error::Fenced("speed"));
            }
            Update::Frame(commit, _) if commit.frame.0 < claim && commit.frame.opens_run() => {
                notify(Notice::Resumable(commit));
            }
            Update::Announced => look()?,
            Update::Adopting => notify(Notice::Adopting),
            Update::Adopted(base, generation) => notify(Notice::Adopted(base, generation)),
            Update::Reached(offset)
                if offset >= claim && !std::mem::replace(&mut is_caught_up, true) =>
            {
                notify(Notice::CaughtUp);
            }
            _ => {}
        }
        Ok(())
    })
}
