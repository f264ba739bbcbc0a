//! Keeps storage and topics from growing: archives, trims, expires and purges.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::schedule::{Plan, Settings};
use crate::announce::announce;
use crate::app::Plugin;
use crate::clock::{HOUR_MS, now_ms};
use crate::control::{self, Erasures};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::input;
use crate::models::{Entry, Releases};
use crate::status::{Batch, Reporter, Speed, Status};
use crate::topic::{Position, Role};

const INTERVAL: Duration = Duration::from_secs(5);
/// Upkeep waits for a pause between builds, but for no more of them than this.
const MOST_BUILDS_IN_A_ROW: u32 = 3;
/// Input moves to history when so much has gathered or so long has passed, and after each build.
const ARCHIVE_RECORDS: u64 = 1_000_000;
const ARCHIVE_INTERVAL: Duration = Duration::from_secs(600);
/// Notes are checkpointed when the commands since the last time outnumber them, and these.
const CHECKPOINT_COMMANDS: u64 = 1_000;
/// How long upkeep waits for the speed layer to take up a generation.
const SPEED_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Upkeep<'a> {
    deployment: Arc<Deployment>,
    settings: &'a Settings,
    plugin: &'a Arc<dyn Plugin>,
    pub claim: u64,
    due: Instant,
    archived: Instant,
    /// What the last build covered.
    built: Position,
    built_at: Instant,
    builds_in_a_row: u32,
}

impl<'a> Upkeep<'a> {
    pub fn new(
        deployment: &Arc<Deployment>,
        settings: &'a Settings,
        plugin: &'a Arc<dyn Plugin>,
        claim: u64,
    ) -> Self {
        let (deployment, now) = (deployment.clone(), Instant::now());
        Self {
            deployment,
            settings,
            plugin,
            claim,
            due: now + INTERVAL,
            archived: now,
            built: Position::default(),
            built_at: now,
            builds_in_a_row: 0,
        }
    }

    pub fn check_claim(&self, releases: &Releases) -> Result<()> {
        if releases.claim == self.claim { Ok(()) } else { Err(Error::Fenced("batch")) }
    }

    /// Reports the records that were lost, and returns the number of imports.
    pub fn survey(&self, reporter: &Reporter<Batch>) -> Result<usize> {
        let index = self.deployment.history.index()?;
        reporter.with(|status| status.lost_records = index.lost);
        Ok(index.imports.len())
    }

    pub fn after_build(&mut self, position: &Position) {
        (self.built, self.built_at) = (position.clone(), Instant::now());
        self.builds_in_a_row += 1;
        self.due = Instant::now() + Duration::from_millis(200);
    }

    pub fn is_overdue(&self) -> bool {
        self.builds_in_a_row >= MOST_BUILDS_IN_A_ROW
    }

    /// Does the routine work, if it is due. All commands before `settled` have been carried out.
    pub fn tidy(&mut self, releases: &Releases, settled: Option<u64>) -> Option<Result<()>> {
        // A replay needs the cores and the topics more.
        if self.due <= Instant::now() && self.awaits_speed(releases.activation, self.built_at) {
            self.due = Instant::now() + Duration::from_millis(200);
        }
        (self.due <= Instant::now() || self.is_overdue()).then(|| {
            self.builds_in_a_row = 0;
            let outcome = self.archive().and(self.trim()).and(self.checkpoint(settled));
            self.due = Instant::now() + INTERVAL;
            outcome
        })
    }

    /// Whether a live speed layer has yet to reach `activation`, and deserves more time.
    fn awaits_speed(&self, activation: u64, since: Instant) -> bool {
        let is_behind = |speed: Status<Speed>| {
            speed.is_healthy(&self.deployment.store)
                && speed.layer.run.is_some_and(|(base, _)| base.activation() < Some(activation))
        };
        since.elapsed() < SPEED_PATIENCE && is_behind(Status::read(&self.deployment.store))
    }

    fn archive(&mut self) -> Result<()> {
        let end = self.deployment.topic(Role::Input)?.bounds()?.end;
        let archived = self.deployment.history.index()?.end;
        let is_due = archived.distance_to(&end) >= ARCHIVE_RECORDS
            || self.archived.elapsed() >= ARCHIVE_INTERVAL;
        let mut until = if is_due { end } else { self.built.clone() };
        if !archived.covers(&until) {
            self.archived = Instant::now();
        }
        until.advance_to(&archived);
        input::archive(&self.deployment, &until, self.settings.merge_since_ms())
    }

    /// Drops old generations, the updates that nobody needs, and old history.
    fn trim(&self) -> Result<()> {
        let Deployment { models, history, store, .. } = &*self.deployment;
        let run = Status::<Speed>::read(store).layer.run;
        let oldest_ms = self.settings.max_model_age_ms.map_or(0, |age| now_ms() - age);
        let trim = |releases: &mut Releases| {
            let in_use = [
                releases.active,
                Some(releases.last_id),
                run.and_then(|(base, _)| base.generation()),
            ];
            let mut newer = releases.entries.len();
            releases.entries.retain(|entry| {
                newer -= 1;
                in_use.contains(&Some(entry.id))
                    || newer < self.settings.max_generations
                        && entry.coverage.created_ms >= oldest_ms
            });
            if let Some((_, start)) =
                run.filter(|(base, _)| base.activation() == Some(releases.activation))
            {
                // The announcement stays until a later run than the one that followed it.
                let announcement = releases
                    .announced_at
                    .filter(|&at| at >= releases.updates_from && start - at.min(start) < 10_000);
                releases.updates_from =
                    releases.updates_from.max(start.min(announcement.unwrap_or(start)));
            }
            self.check_claim(releases)
        };
        let before = models.releases()?;
        let mut releases = before.clone();
        trim(&mut releases)?;
        if (releases.entries.len(), releases.updates_from)
            != (before.entries.len(), before.updates_from)
        {
            releases = models.update(trim)?;
        }
        crate::fail::point("trimming");
        models.sweep(self.claim)?;
        self.deployment.topic(Role::Update)?.trim(&Position::single(releases.updates_from))?;
        let oldest = releases
            .entries
            .iter()
            .map(|it| it.coverage.position.clone())
            .reduce(|a, b| a.meet(&b));
        if let Some((age, oldest)) = self.settings.max_data_age_ms.zip(oldest) {
            history.expire(now_ms() - age, &oldest)?;
        }
        // An import that is under way has files that are not yet listed.
        history.sweep(now_ms() - 24 * HOUR_MS)
    }

    fn checkpoint(&self, settled: Option<u64>) -> Result<()> {
        let last = self.deployment.checkpoints.read()?;
        let notes: u64 = last.segments.iter().map(|segment| segment.records).sum();
        match settled.filter(|&offset| offset > last.offset + notes.max(CHECKPOINT_COMMANDS)) {
            Some(offset) => control::checkpoint(&self.deployment, offset),
            None => Ok(()),
        }
    }

    /// Takes the erased subjects out of history, generations and topics. Each step may be repeated.
    pub fn purge(&self, plan: &Plan, erasures: &Erasures, for_oryx: bool) -> Result<()> {
        let Deployment { models, history, .. } = &*self.deployment;
        input::archive(&self.deployment, &plan.position, self.settings.merge_since_ms())?;
        history.purge(|block, is_imported| erasures.sift(block, is_imported))?;
        history.sweep(now_ms())?;
        crate::fail::point("history-purged");
        for entry in models.releases()?.entries.iter().filter(|entry| entry.control < plan.control)
        {
            self.redact(entry, &erasures.within(entry.control..), plan.control)?;
        }
        announce(&self.deployment, &**self.plugin, for_oryx)?;

        let (activation, started) = (models.releases()?.activation, Instant::now());
        while self.awaits_speed(activation, started) {
            std::thread::sleep(Duration::from_millis(20));
        }
        let updates = self.deployment.topic(Role::Update)?;
        let end = updates.bounds()?.end.get(0);
        let releases = models.update(|releases| {
            releases.updates_from = releases.updates_from.max(releases.announced_at.unwrap_or(end));
            self.check_claim(releases)
        })?;
        updates.trim(&Position::single(releases.updates_from))?;
        models.sweep(self.claim)?;
        control::checkpoint(&self.deployment, plan.control)?;
        Role::ALL.into_iter().try_for_each(|role| self.deployment.topic(role)?.scrub())?;
        let finish = |releases: &mut Releases| {
            releases.purged = plan.control;
            Ok(())
        };
        models.update(finish).map(drop)
    }

    /// Replaces a generation by a copy without the subjects. A damaged one can only be dropped.
    fn redact(&self, entry: &Entry, erasures: &Erasures, control: u64) -> Result<()> {
        let models = &self.deployment.models;
        let copy = match models.open(entry).map_err(Error::from) {
            Err(error) if error.is_transient() => return Err(error),
            Err(_) => None,
            Ok(mut opened) => {
                let mut draft = models.draft(self.claim);
                self.plugin.redact(&opened.generation, &erasures.subjects(), &mut draft.1)?;
                opened.manifest.set_aside.retain(|it| erasures.of(it.message.as_bytes()).is_none());
                Some(Entry { id: entry.id, ..models.seal(draft, opened.manifest, control)? })
            }
        };
        models.update(|releases| {
            let place = releases.entries.iter().position(|it| it.id == entry.id);
            place
                .into_iter()
                .for_each(|place| drop(releases.entries.splice(place..=place, copy.clone())));
            if releases.active == Some(entry.id) {
                let id = copy.as_ref().or(releases.sound().next()).map(|entry| entry.id);
                releases.activate(id);
            }
            self.check_claim(releases)
        })?;
        Ok(models.folders.folder(&entry.folder).delete_all()?)
    }
}
