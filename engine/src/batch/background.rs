//! The thread that does the routine upkeep, beside the builds.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use super::upkeep::Upkeep;
use crate::error::{Error, Result};
use crate::process::{is_stopping, spawn_vital};
use crate::status::{Batch, Reporter};
use crate::topic::{Position, Role};

const INTERVAL: Duration = Duration::from_secs(5);
/// How soon a round follows a build, and how often work that was put off is tried again.
const SOON: Duration = Duration::from_millis(200);
/// A round waits for the speed layer to catch up with a build, but not through more builds than this.
const MOST_BUILDS_WAITED: u32 = 3;
/// Input moves to history when so much has gathered or so long has passed, and after each build.
const ARCHIVE_RECORDS: u64 = 1_000_000;
const ARCHIVE_INTERVAL: Duration = Duration::from_secs(600);

/// What worker 0 tells the thread.
pub(super) enum Notice {
    /// A build of the input before this position has ended.
    Built(Position),
    /// All commands before this offset have been carried out.
    Settled(u64),
}

/// `built` is what the newest generation covers. With `after_build`, no work is done until a build
/// has ended. The thread has the priority of the one that starts it, and ends with the sender.
pub(super) fn start(
    upkeep: &Arc<Upkeep>,
    reporter: &Arc<Reporter<Batch>>,
    built: Position,
    after_build: bool,
) -> Sender<Notice> {
    let ((sender, notices), now) = (channel(), Instant::now());
    let background = Background {
        upkeep: upkeep.clone(),
        reporter: reporter.clone(),
        due: (!after_build).then_some(now + INTERVAL),
        is_expiry_due: false,
        archived_at: now,
        built,
        built_at: now,
        builds_waited: 0,
        settled: 0,
    };
    spawn_vital("upkeep", move || background.run(&notices));
    sender
}

struct Background {
    upkeep: Arc<Upkeep>,
    reporter: Arc<Reporter<Batch>>,
    /// When the next round is.
    due: Option<Instant>,
    is_expiry_due: bool,
    archived_at: Instant,
    built: Position,
    built_at: Instant,
    builds_waited: u32,
    settled: u64,
}

impl Background {
    fn run(mut self, notices: &Receiver<Notice>) -> Result<()> {
        loop {
            let wait =
                self.due.map_or(INTERVAL, |due| due.saturating_duration_since(Instant::now()));
            match notices.recv_timeout(if self.is_expiry_due { wait.min(SOON) } else { wait }) {
                Ok(Notice::Built(position)) => {
                    (self.built, self.built_at) = (position, Instant::now());
                    self.builds_waited += 1;
                    self.due = self.due.into_iter().chain([self.built_at + SOON]).min();
                }
                Ok(Notice::Settled(offset)) => self.settled = offset,
                Err(RecvTimeoutError::Timeout) => self.work()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    fn work(&mut self) -> Result<()> {
        let is_due = self.due.is_some_and(|due| due <= Instant::now());
        // A replay needs the cores and the topics more.
        if is_due
            && self.builds_waited < MOST_BUILDS_WAITED
            && self.upkeep.awaits_speed(self.built_at).unwrap_or(false)
        {
            self.due = Some(Instant::now() + SOON);
            return Ok(());
        }
        let upkeep = self.upkeep.clone();
        let _working = upkeep.working.lock();
        if is_stopping() {
            (self.due, self.is_expiry_due) = (None, false);
        } else if is_due {
            let outcome = self.archive().and(upkeep.trim()).and(self.expire());
            self.report(outcome.and(upkeep.checkpoint(self.settled)))?;
            (self.due, self.builds_waited) = (Some(Instant::now() + INTERVAL), 0);
        } else if self.is_expiry_due
            && let Err(error) = self.expire()
        {
            self.report(Err(error))?;
        }
        Ok(())
    }

    fn archive(&mut self) -> Result<()> {
        let deployment = &self.upkeep.deployment;
        let end = deployment.topic(Role::Input)?.bounds()?.end;
        let archived = deployment.history.index()?.end;
        let is_due = archived.distance_to(&end) >= ARCHIVE_RECORDS
            || self.archived_at.elapsed() >= ARCHIVE_INTERVAL;
        let mut until = if is_due { end } else { self.built.meet(&end) };
        if !archived.covers(&until) {
            self.archived_at = Instant::now();
        }
        until.advance_to(&archived);
        self.upkeep.archive(&until)
    }

    fn expire(&mut self) -> Result<()> {
        let outcome = self.upkeep.expire();
        self.is_expiry_due = matches!(outcome, Ok(false));
        outcome.map(drop)
    }

    /// A failure stops no build: it shows in the status, and the next round tries again.
    fn report(&self, outcome: Result<()>) -> Result<()> {
        let error = match outcome {
            Err(fenced @ Error::Fenced(_)) => return Err(fenced),
            Err(Error::Overtaken) => return Ok(()),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        let before =
            self.reporter.with(|status| std::mem::replace(&mut status.upkeep_error, error.clone()));
        if let Some(error) = error.filter(|error| before.as_ref() != Some(error)) {
            tracing::warn!("cannot archive or trim: {error}");
        }
        Ok(())
    }
}
