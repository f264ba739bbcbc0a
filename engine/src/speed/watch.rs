//! What the speed layer learns from the update topic: new models, and other speed layers.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::run::Source;
use crate::Generation;
use crate::app::Plugin;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::topic::epoch_of;
use crate::updates::{self, Base, Commit, Update};

/// What the thread that follows the update topic has found.
pub(super) enum Notice {
    Activated(Box<Source>),
    Adopting,
    Adopted(Base, Generation),
    /// An earlier speed layer opened a run with this commit.
    Resumable(Commit),
    /// All that preceded this layer's claim has been reported.
    CaughtUp,
    /// The topic has gone back, so this layer has claimed it again.
    Reclaimed(u64),
}

/// Follows the update topic. Generations are checked and mapped here, off the path of events.
pub(super) fn watch(
    deployment: &Deployment,
    plugin: &Arc<dyn Plugin>,
    mut claim: u64,
    notices: &Sender<Notice>,
) -> Result<()> {
    let notify = |notice| _ = notices.send(notice);
    let (mut activation, mut is_caught_up) = (0, false);
    let mut look = || {
        if let Some((newer, opened)) = deployment.models.open_later(activation)? {
            activation = newer;
            notify(Notice::Activated(Box::new(Source::of(newer, opened))));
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
