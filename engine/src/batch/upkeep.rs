//! Keeps storage and topics from growing: archives, trims, expires and purges.
//!
//! All but a purge may run during a build. The build's reader follows input that moves from the
//! topic to a segment, or from one segment to another, so only expiry and its draft need a guard.

use std::sync::Arc;
use std::time::{Duration, Instant};

use operators::team::Team;
use parking_lot::Mutex;

use super::schedule::{Plan, Settings};
use super::task::{self, Task};
use crate::announce::announce;
use crate::app::Plugin;
use crate::clock::{HOUR_MS, now_ms};
use crate::control::{self, Erasures, State};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::input;
use crate::models::{Entry, Releases};
use crate::status::{Speed, Status};
use crate::topic::{Position, Role};

/// Notes are checkpointed when the commands since the last time outnumber them, and these.
const CHECKPOINT_COMMANDS: u64 = 1_000;
/// How long upkeep waits for the speed layer to switch to a generation.
const SPEED_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Upkeep {
    pub deployment: Arc<Deployment>,
    settings: Settings,
    plugin: Arc<dyn Plugin>,
    pub claim: u64,
    /// Says which generations experiments need.
    pub state: Arc<State>,
    /// Held for a round of routine work, and for a purge.
    pub working: Mutex<()>,
    /// Held while a build reads history, which it may do more than once. Nothing expires meanwhile.
    pub reading: Mutex<()>,
    /// The folder that a build is writing. It is not listed yet, and must not be swept.
    pub draft: Mutex<Option<String>>,
}

impl Upkeep {
    pub fn new(
        deployment: &Arc<Deployment>,
        settings: &Settings,
        plugin: &Arc<dyn Plugin>,
        claim: u64,
    ) -> Self {
        Self {
            deployment: deployment.clone(),
            settings: settings.clone(),
            plugin: plugin.clone(),
            claim,
            state: Arc::default(),
            working: Mutex::default(),
            reading: Mutex::default(),
            draft: Mutex::default(),
        }
    }

    pub fn check_claim(&self, releases: &Releases) -> Result<()> {
        if releases.claim == self.claim { Ok(()) } else { Err(Error::Fenced("batch")) }
    }

    /// Whether a running speed layer has yet to reach the served generation, and is still in time.
    pub fn awaits_speed(&self, since: Instant) -> Result<bool> {
        if since.elapsed() >= SPEED_PATIENCE {
            return Ok(false);
        }
        let Deployment { models, store, .. } = &*self.deployment;
        let (activation, speed) = (models.releases()?.activation, Status::<Speed>::read(store));
        let is_behind =
            speed.layer.run.is_some_and(|(base, _)| base.activation() < Some(activation));
        Ok(is_behind && speed.is_healthy(store))
    }

    pub fn archive(&self, until: &Position) -> Result<()> {
        input::archive(&self.deployment, until, self.settings.merge_since_ms())
    }

    /// Drops old generations, the updates that nobody needs, and the files that a crash left.
    pub fn trim(&self) -> Result<()> {
        let Deployment { models, history, store, .. } = &*self.deployment;
        let run = Status::<Speed>::read(store).layer.run;
        let oldest_ms = self.settings.max_model_age_ms.map_or(0, |age| now_ms() - age);
        let in_experiments = self.state.definitions.read().generations();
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
                    || in_experiments.contains(&entry.id)
                    || newer < self.settings.max_generations
                        && entry.coverage.created_ms >= oldest_ms
            });
            // An announcement that is still being written must not be trimmed.
            if let Some(((base, start), announced_at)) = run.zip(releases.announced_at)
                && base.activation() == Some(releases.activation)
            {
                // The announcement stays until a later run than the one that followed it.
                let announcement = Some(announced_at)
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
        models.sweep(self.claim, || self.draft.lock().clone())?;
        self.deployment.topic(Role::Update)?.trim(&Position::single(releases.updates_from))?;
        // An import that is under way has files that are not yet listed.
        history.sweep(now_ms() - 24 * HOUR_MS)
    }

    /// Drops old history. Returns false if that has to wait, since a build is reading it.
    pub fn expire(&self) -> Result<bool> {
        let Some(age) = self.settings.max_data_age_ms else { return Ok(true) };
        let Some(_unread) = self.reading.try_lock() else { return Ok(false) };
        let entries = self.deployment.models.releases()?.entries;
        let covered = entries.into_iter().map(|entry| entry.coverage.position);
        if let Some(oldest) = covered.reduce(|a, b| a.meet(&b)) {
            self.deployment.history.expire(now_ms() - age, &oldest)?;
        }
        Ok(true)
    }

    /// All commands before `settled` have been carried out.
    pub fn checkpoint(&self, settled: u64) -> Result<()> {
        let last = self.deployment.checkpoints.read()?;
        let notes: u64 =
            last.segments.iter().chain(&last.state).map(|segment| segment.records).sum();
        if settled > last.offset + notes.max(CHECKPOINT_COMMANDS) {
            control::checkpoint(&self.deployment, &*self.plugin, settled)?;
        }
        Ok(())
    }

    /// Takes the erased subjects out of history, generations and topics. Each step may be repeated.
    pub fn purge(
        &self,
        team: &mut Team,
        plan: &Plan,
        erasures: &Erasures,
        for_oryx: bool,
    ) -> Result<()> {
        let _working = self.working.lock();
        let Deployment { models, history, .. } = &*self.deployment;
        self.archive(&plan.position)?;
        history.purge(|block, is_imported| erasures.without_erased(block, is_imported))?;
        history.sweep(now_ms())?;
        crate::fail::point("history-purged");
        for entry in models.releases()?.entries.iter().filter(|entry| entry.control < plan.control)
        {
            self.redact(team, entry, &erasures.within(entry.control..), plan.control)?;
        }
        self.announce_to_speed(for_oryx)?;
        // The topic is trimmed up to the announcement, so that must follow every frame with the id.
        let erasures_end = Status::<Speed>::read(&self.deployment.store).layer.erasures_end;
        if models.releases()?.announced_at.is_some_and(|announced_at| announced_at < erasures_end) {
            models.update(|releases| {
                releases.activate(releases.active);
                self.check_claim(releases)
            })?;
            self.announce_to_speed(for_oryx)?;
        }
        let updates = self.deployment.topic(Role::Update)?;
        let end = updates.bounds()?.end.get(0);
        let releases = models.update(|releases| {
            releases.updates_from = releases.updates_from.max(releases.announced_at.unwrap_or(end));
            self.check_claim(releases)
        })?;
        updates.trim(&Position::single(releases.updates_from))?;
        models.sweep(self.claim, || self.draft.lock().clone())?;
        control::checkpoint(&self.deployment, &*self.plugin, plan.control)?;
        Role::ALL.into_iter().try_for_each(|role| self.deployment.topic(role)?.scrub())?;
        let finish = |releases: &mut Releases| {
            releases.purged = plan.control;
            Ok(())
        };
        models.update(finish).map(drop)
    }

    /// Announces the served generation if need be, and waits for a running speed layer to be on it.
    fn announce_to_speed(&self, for_oryx: bool) -> Result<()> {
        announce(&self.deployment, &*self.plugin, for_oryx)?;
        let started = Instant::now();
        while self.awaits_speed(started)? {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Replaces a generation by a copy without the subjects. A damaged one can only be dropped.
    fn redact(
        &self,
        team: &mut Team,
        entry: &Entry,
        erasures: &Erasures,
        control: u64,
    ) -> Result<()> {
        let models = &self.deployment.models;
        let copy = match self.copy_without(team, entry, erasures, control) {
            Ok(copy) => Some(copy),
            Err(error) => match models.open(entry).map_err(Error::from) {
                Err(fault) if !fault.is_transient() => None,
                _ => return Err(error),
            },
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

    fn copy_without(
        &self,
        team: &mut Team,
        entry: &Entry,
        erasures: &Erasures,
        control: u64,
    ) -> Result<Entry> {
        let models = &self.deployment.models;
        let (mut manifest, generation) = models.open_folder(&entry.folder)?;
        let (mut draft, subjects) = (models.draft(self.claim), erasures.subjects());
        Task::Redact(subjects.clone()).send_to_all(team);
        let own = Some((generation, &mut draft.1));
        task::redact(team, &*self.plugin, &self.deployment, &subjects, own)?;
        manifest.set_aside.retain(|it| erasures.of(it.message.as_bytes()).is_none());
        Ok(Entry { id: entry.id, ..models.seal(draft, manifest, control)? })
    }
}
