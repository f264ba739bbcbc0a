//! Decides, for each message of the update topic, what becomes of the served model.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::served_model::ModelVersion;
use super::service::Serving;
use crate::app::{AnyModel, Tally};
use crate::error::{Error, Result};
use crate::models::Opened;
use crate::process::with_retries;
use crate::topic::{Block, Position, Role};
use crate::updates::{self, Base, Commit, FrameId, Update};
use crate::{BadRecord, Generation};

/// How long a starting server waits to get as far as before: without a speed layer, and with one.
const PATIENCE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(120)];

/// A model as it was loaded. Each run starts from a copy.
struct Pristine {
    model: Box<dyn AnyModel>,
    version: ModelVersion,
    created_ms: i64,
}

impl Pristine {
    fn copy_for(&self, commit: &Commit) -> Option<(Box<dyn AnyModel>, ModelVersion)> {
        commit
            .began_on(self.version.base, self.created_ms, &self.version.position)
            .then(|| (self.model.duplicate(), self.version.clone()))
    }
}

/// The activation that the register names, if it is a later one, and its generation.
type Found = Result<Option<(u64, Opened)>>;

pub(super) struct Tracker<'a> {
    serving: &'a Arc<Serving>,
    /// Checking a generation's files takes a while, in which frames go on.
    opening: Option<JoinHandle<Found>>,
    pristine: Option<Pristine>,
    activation: u64,
    /// The frame that continues the served model.
    due: Option<FrameId>,
    /// A run that is not yet as far as the served model, and the frame that continues it.
    staged: Option<(Box<dyn AnyModel>, ModelVersion, FrameId)>,
    /// Until the server is current: the topic's end at its start, the position that earlier
    /// answers may have reached, and the time of its start.
    starting: Option<(u64, Position, Instant)>,
    /// The input's end at its start, which no earlier answer can have passed.
    input_end: Option<Position>,
}

impl<'a> Tracker<'a> {
    pub fn start(serving: &'a Arc<Serving>, has_speed: bool) -> Result<Self> {
        let end = |role| {
            with_retries(|| serving.deployment.topic(role)?.bounds()).map(|bounds| bounds.end)
        };
        // A read-only server may have no access to the input.
        let reads_input = has_speed || !serving.settings.http.read_only;
        let input_end = reads_input.then(|| end(Role::Input)).transpose()?;
        let floor = input_end.clone().filter(|_| has_speed).unwrap_or_default();
        let starting = Some((end(Role::Update)?.get(0), floor, Instant::now()));
        let mut tracker = Self {
            serving,
            opening: None,
            pristine: None,
            activation: 0,
            due: None,
            staged: None,
            starting,
            input_end,
        };
        tracker.look().map(|()| tracker)
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        let may_overtake = matches!(update, Update::Frame(..) | Update::Reached(_));
        if self.opening.as_ref().is_some_and(|thread| thread.is_finished() || !may_overtake) {
            self.await_opening()?;
        }
        match update {
            Update::Announced if self.starting.is_some() => self.look()?,
            Update::Announced => {
                let (serving, known) = (self.serving.clone(), self.activation);
                self.opening =
                    Some(thread::spawn(move || serving.deployment.models.open_later(known)));
            }
            Update::Frame(commit, blocks) => self.apply(commit, &blocks)?,
            Update::Adopted(base, generation) => {
                let Some(model) = self.load(&generation) else { return Ok(()) };
                let earlier = self.served().map(|version| (version.position, version.tally));
                let (position, tally) = earlier.unwrap_or_default();
                let version = ModelVersion { base, position, erased: 0, tally };
                self.serve(model.duplicate(), version.clone(), None);
                self.pristine = Some(Pristine { model, version, created_ms: 0 });
            }
            Update::Foreign(payloads) => self.serving.served.change(|model| {
                payloads.iter().for_each(|payload| report(model.apply_oryx(payload)));
            }),
            Update::Reached(offset) => self.check_start(offset),
            Update::SpeedClaimed(_) | Update::Adopting => {}
        }
        Ok(())
    }

    fn served(&self) -> Option<ModelVersion> {
        self.serving.served.view.borrow().served.clone()
    }

    fn look(&mut self) -> Result<()> {
        self.await_opening()?;
        self.take_up(self.serving.deployment.models.open_later(self.activation))
    }

    fn await_opening(&mut self) -> Result<()> {
        let Some(thread) = self.opening.take() else { return Ok(()) };
        self.take_up(thread.join().expect("opening does not panic"))
    }

    /// Loads the generation, and serves it if that is no step back.
    fn take_up(&mut self, found: Found) -> Result<()> {
        let Some((activation, opened)) = found? else { return Ok(()) };
        self.activation = activation;
        let Some(pristine) = self.prepare(activation, opened) else { return Ok(()) };
        // An erasure that it does not know of needs a run first.
        if pristine.version.erased >= self.serving.served.view.borrow().last_erasure
            && self.is_no_step_back(&pristine.version)
        {
            self.serve(pristine.model.duplicate(), pristine.version.clone(), None);
        }
        self.pristine = Some(pristine);
        Ok(())
    }

    fn prepare(
        &self,
        activation: u64,
        Opened { entry, manifest, generation }: Opened,
    ) -> Option<Pristine> {
        let (base, coverage) = (Base::Generation { id: entry.id, activation }, entry.coverage);
        let tally = Tally {
            records: coverage.records,
            rejected: coverage.rejected,
            set_aside: manifest.set_aside,
        };
        let version =
            ModelVersion { base, position: coverage.position, erased: entry.control, tally };
        Some(Pristine { model: self.load(&generation)?, version, created_ms: coverage.created_ms })
    }

    fn load(&self, generation: &Generation) -> Option<Box<dyn AnyModel>> {
        self.serving
            .plugin
            .model(generation)
            .inspect_err(|error| tracing::error!("cannot load a model: {error}"))
            .ok()
    }

    fn is_no_step_back(&self, version: &ModelVersion) -> bool {
        let view = self.serving.served.view.borrow();
        view.served.as_ref().is_none_or(|served| {
            let is_outdated = version
                .base
                .activation()
                .zip(served.base.activation())
                .is_some_and(|(new, old)| new < old);
            // Before its first answer, a server passes through the runs of older generations.
            let is_behind = !version.position.covers(&served.position);
            !is_behind
                && version.erased >= served.erased.min(view.last_erasure)
                && !(is_outdated && view.is_current)
        })
    }

    fn serve(&mut self, model: Box<dyn AnyModel>, version: ModelVersion, due: Option<FrameId>) {
        let position = version.position.clone();
        self.serving.served.swap(model, version);
        self.serving.meters.reflect(&position);
        self.due = due;
    }

    fn apply(&mut self, commit: Commit, blocks: &[Block]) -> Result<()> {
        let apply = |model: &mut dyn AnyModel| {
            updates::messages(blocks).for_each(|(key, payload)| report(model.apply(key, payload)))
        };
        let advance = |version: &mut ModelVersion| {
            (version.position, version.erased) = (commit.position.clone(), commit.erased);
            (version.tally.records, version.tally.rejected) =
                (commit.tally.records, commit.tally.rejected);
            version.tally.show(commit.tally.set_aside.clone());
        };
        if let Some((_, floor, _)) = &mut self.starting {
            let input_end = self.input_end.as_ref().unwrap_or(&commit.position);
            floor.advance_to(&commit.position.meet(input_end));
        }
        if self.due == Some(commit.frame) {
            self.serving.served.change(apply);
            self.serving.served.view.send_modify(|view| view.served.iter_mut().for_each(advance));
            self.serving.meters.reflect(&commit.position);
            self.due = Some(commit.frame.next());
            return Ok(());
        }
        if commit.frame.opens_run() {
            self.staged =
                self.fresh_copy(&commit)?.map(|(model, version)| (model, version, commit.frame));
        }
        let Some((mut model, mut version, _)) =
            self.staged.take_if(|staged| staged.2 == commit.frame)
        else {
            return Ok(());
        };
        apply(&mut *model);
        advance(&mut version);
        if self.is_no_step_back(&version) {
            self.serve(model, version, Some(commit.frame.next()));
        } else {
            self.staged = Some((model, version, commit.frame.next()));
        }
        Ok(())
    }

    fn fresh_copy(&mut self, commit: &Commit) -> Result<Option<(Box<dyn AnyModel>, ModelVersion)>> {
        let base = commit.base;
        if base.activation() > Some(self.activation) {
            self.look()?;
        }
        if let Some(pristine) =
            self.pristine.as_ref().filter(|pristine| pristine.version.base == base)
        {
            return Ok(pristine.copy_for(commit));
        }
        let Base::Generation { id, activation } = base else { return Ok(None) };
        let models = &self.serving.deployment.models;
        match with_retries(|| Ok::<_, Error>(models.open(models.releases()?.entry(id)?)?)) {
            Ok(opened) => {
                Ok(self.prepare(activation, opened).and_then(|older| older.copy_for(commit)))
            }
            Err(error) => {
                tracing::warn!("skipped the updates to generation {id}: {error}");
                Ok(None)
            }
        }
    }

    fn check_start(&mut self, offset: u64) {
        let Some((_, floor, since)) = self.starting.as_ref().filter(|(end, ..)| offset >= *end)
        else {
            return;
        };
        let is_behind = match (self.served(), &self.pristine) {
            (Some(served), _) if served.base.activation().is_none() => false,
            (Some(served), _) => {
                !served.position.covers(floor) || served.base.activation() < Some(self.activation)
            }
            (None, pristine) => pristine.is_some(),
        };
        if is_behind && since.elapsed() < PATIENCE[usize::from(self.serving.speed_is_healthy())] {
            return;
        }
        if is_behind {
            tracing::warn!("no speed layer has caught up, so the answers lack the latest events");
        }
        self.starting = None;
        self.serving.served.view.send_modify(|view| view.is_current = true);
    }
}

fn report(applied: Result<(), BadRecord>) {
    applied.unwrap_or_else(|cause| tracing::warn!("skipped an update: {cause}"));
}
