//! Follows the update topic for a server. The served run's frames are applied at once, and all
//! else goes to the [`Loader`], so that no event waits for a model to be loaded.

use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use super::loader::Loader;
use super::service::Serving;
use crate::error::Result;
use crate::process::{spawn_vital, with_retries};
use crate::topic::{Position, Role};
use crate::updates::Update;

/// How long a starting server waits to get as far as before: without a speed layer, and with one.
const PATIENCE_ALONE: Duration = Duration::from_secs(5);
const PATIENCE_WITH_SPEED: Duration = Duration::from_secs(120);
/// The topic is not read further while so many updates wait for the loader.
const QUEUED_UPDATES: usize = 1024;

pub(super) struct Tracker<'a> {
    serving: &'a Arc<Serving>,
    phase: Phase,
}

enum Phase {
    /// No query is answered yet, so the loader runs on this thread.
    Starting(Startup, Box<Loader>),
    /// The loader has a thread of its own. It drops an update's sender when it is done with that.
    Current(SyncSender<(Update, Option<Sender<()>>)>),
}

/// What a server must catch up with before its first answer.
struct Startup {
    began: Instant,
    /// Where the update topic ended at the start.
    updates_end: u64,
    /// Where the input ended, if that is known. No earlier answer can have passed it.
    input_end: Option<Position>,
    /// How far in the input the answers of an earlier server may have been.
    answered: Position,
}

impl<'a> Tracker<'a> {
    pub fn start(serving: &'a Arc<Serving>, has_speed: bool) -> Result<Self> {
        let end = |role| {
            with_retries(|| serving.deployment.topic(role)?.bounds()).map(|bounds| bounds.end)
        };
        // A read-only server may have no access to the input.
        let reads_input = has_speed || !serving.settings.http.read_only;
        let input_end = reads_input.then(|| end(Role::Input)).transpose()?;
        let startup = Startup {
            updates_end: end(Role::Update)?.get(0),
            answered: input_end.clone().filter(|_| has_speed).unwrap_or_default(),
            input_end,
            began: Instant::now(),
        };
        Ok(Self { serving, phase: Phase::Starting(startup, Loader::start(serving)?.into()) })
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        match &mut self.phase {
            Phase::Starting(startup, loader) => match update {
                Update::Reached(offset) if startup.is_over(offset, self.serving, loader) => {
                    self.become_current();
                }
                Update::FirstFramePart(..) => {}
                Update::Frame(ref commit, _) => {
                    let input_end = startup.input_end.as_ref().unwrap_or(&commit.position);
                    startup.answered.advance_to(&commit.position.meet(input_end));
                    loader.take(update)?;
                }
                _ => loader.take(update)?,
            },
            // A loader that fails ends the process.
            Phase::Current(loader) => match update {
                Update::Frame(commit, blocks) if self.serving.continue_run(&commit, &blocks) => {}
                Update::Frame(..) | Update::FirstFramePart(..) | Update::Announced => {
                    _ = loader.send((update, None));
                }
                // Oryx's messages have no numbers, so no frame may overtake them.
                Update::Adopted(..) | Update::Foreign(_) => {
                    let (sender, done) = channel();
                    _ = loader.send((update, Some(sender)));
                    _ = done.recv();
                }
                Update::Reached(_) | Update::SpeedClaimed(_) | Update::Adopting => {}
            },
        }
        Ok(())
    }

    fn become_current(&mut self) {
        let (sender, queue) = sync_channel(QUEUED_UPDATES);
        if let Phase::Starting(_, mut loader) =
            std::mem::replace(&mut self.phase, Phase::Current(sender))
        {
            spawn_vital("loader", move || {
                queue.into_iter().try_for_each(|(update, _done)| loader.take(update))
            });
        }
        self.serving.served.view.send_modify(|view| view.is_current = true);
    }
}

impl Startup {
    /// Whether to start answering, now that the update topic has been read up to `offset`.
    fn is_over(&self, offset: u64, serving: &Serving, loader: &Loader) -> bool {
        if offset < self.updates_end {
            return false;
        }
        let is_behind = match serving.served.version() {
            None => loader.has_model(),
            // Oryx's models say nothing of their input.
            Some(served) => served.base.activation().is_some_and(|activation| {
                !served.position.covers(&self.answered) || activation < loader.activation()
            }),
        };
        if !is_behind {
            return true;
        }
        let patience =
            if serving.speed_is_healthy() { PATIENCE_WITH_SPEED } else { PATIENCE_ALONE };
        let is_late = self.began.elapsed() >= patience;
        if is_late {
            tracing::warn!("no speed layer has caught up, so the answers lack the latest events");
        }
        is_late
    }
}
