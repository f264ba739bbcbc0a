//! Loads generations, prepares the next run beside the served one, and swaps when it has caught up.

use std::sync::Arc;

use super::served_model::{ModelVersion, Standby, View, apply_messages};
use super::service::Serving;
use crate::Generation;
use crate::app::{AnyModel, Tally};
use crate::error::{Error, Result};
use crate::models::{Opened, Opening};
use crate::process::{drop_in_background, with_retries};
use crate::topic::Block;
use crate::updates::{self, Base, Commit, FrameId, Update};

pub(super) struct Loader {
    serving: Arc<Serving>,
    /// The latest one that the register has named.
    activation: u64,
    /// The latest model that could be loaded.
    newest: Option<BaseModel>,
    incoming: Incoming,
    staged: Option<StagedRun>,
}

/// A model as it was loaded. Each run starts from a copy.
struct BaseModel {
    model: Box<dyn AnyModel>,
    version: ModelVersion,
    created_ms: i64,
}

/// A run's first frame, which may take seconds to arrive. The speed layer ends the served run soon
/// after its commit, so it is applied as it comes. Only the commit names its model, and until then
/// the newest is assumed.
#[derive(Default)]
enum Incoming {
    /// None is arriving, or it will be applied when it is whole.
    #[default]
    Unapplied,
    /// So many blocks have been applied to a copy of the model of this time.
    Applying { frame: FrameId, blocks: usize, standby: Box<Standby>, created_ms: i64 },
}

/// A run whose first frame is whole, but which is not yet as far as the served model.
struct StagedRun {
    standby: Standby,
    /// The frame that continues it.
    due: FrameId,
}

impl Loader {
    pub fn start(serving: &Arc<Serving>) -> Result<Self> {
        let mut loader = Self {
            serving: serving.clone(),
            activation: 0,
            newest: None,
            incoming: Incoming::Unapplied,
            staged: None,
        };
        loader.load_active().map(|()| loader)
    }

    pub fn activation(&self) -> u64 {
        self.activation
    }

    pub fn has_model(&self) -> bool {
        self.newest.is_some()
    }

    pub fn take(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Announced => self.load_active()?,
            Update::FirstFramePart(frame, index, block) => self.apply_part(frame, index, block),
            // It was queued before its run was swapped in, or the server is starting.
            Update::Frame(commit, blocks) if self.serving.continue_run(&commit, &blocks) => {}
            Update::Frame(commit, blocks) => self.apply_frame(&commit, blocks)?,
            Update::Adopted(base, generation) => self.adopt(base, &generation),
            Update::Foreign(payloads) => self.serving.served.apply_oryx(&payloads),
            Update::Reached(_) | Update::SpeedClaimed(_) | Update::Adopting => {}
        }
        Ok(())
    }

    /// Loads the generation that the register names, if that has changed. It is served at once if that
    /// is no step back.
    fn load_active(&mut self) -> Result<()> {
        let models = &self.serving.deployment.models;
        let Some((activation, opened)) = models.open_later(self.activation, Opening::Whole)? else {
            return Ok(());
        };
        self.activation = activation;
        let Some(loaded) = self.load_generation(activation, opened) else { return Ok(()) };
        // An erasure that it does not know of needs a run first.
        let is_wanted = |version: &ModelVersion, view: &View| {
            version.erased >= view.last_erasure && is_no_step_back(version, view)
        };
        if is_wanted(&loaded.version, &self.serving.served.view.borrow()) {
            self.swap(self.copy(&loaded), None, is_wanted);
        }
        drop_in_background(self.newest.replace(loaded));
        Ok(())
    }

    /// Serves one of Oryx's models, which is taken to cover what the served one does.
    fn adopt(&mut self, base: Base, generation: &Generation) {
        let Some(model) = self.load(generation) else { return };
        let served = self.serving.served.version();
        let (position, tally) = served.map(|it| (it.position, it.tally)).unwrap_or_default();
        let version = ModelVersion { base, position, erased: 0, tally };
        let loaded = BaseModel { model, version, created_ms: 0 };
        self.swap(self.copy(&loaded), None, |_, _| true);
        drop_in_background(self.newest.replace(loaded));
    }

    fn apply_part(&mut self, id: FrameId, index: usize, block: Block) {
        if let Some(newest) = self.newest.as_ref().filter(|_| index == 0) {
            let (standby, created_ms) = (self.copy(newest).into(), newest.created_ms);
            self.incoming = Incoming::Applying { frame: id, blocks: 0, standby, created_ms };
            crate::fail::point("first-frame-begun");
        }
        let Incoming::Applying { frame, blocks, standby, .. } = &mut self.incoming else { return };
        // A bad message may be a good one for another model, so it is not reported here.
        if (*frame, *blocks) == (id, index)
            && updates::messages(&[block]).all(|(key, it)| standby.model.apply(key, it).is_ok())
        {
            *blocks += 1;
        } else {
            self.incoming = Incoming::Unapplied;
        }
    }

    /// Applies a frame of a run that is not served, and serves that run if it has caught up.
    fn apply_frame(&mut self, commit: &Commit, blocks: Vec<Block>) -> Result<()> {
        let run = match commit.frame.opens_run() {
            true => self.open_run(commit)?,
            false => self.staged.take_if(|run| run.due == commit.frame).map(|run| (run.standby, 0)),
        };
        let Some((mut standby, applied)) = run else { return Ok(()) };
        apply_messages(&mut *standby.model, &blocks[applied..]);
        standby.version.advance(commit);
        let due = commit.frame.next();
        let unwanted = self.swap(standby, Some(due), is_no_step_back);
        self.staged = unwanted.map(|standby| StagedRun { standby, due });
        if commit.frame.opens_run() {
            drop_in_background(blocks);
        }
        Ok(())
    }

    /// A copy of the model that a run began on, and how many blocks of its first frame that has had.
    fn open_run(&mut self, commit: &Commit) -> Result<Option<(Standby, usize)>> {
        drop_in_background(self.staged.take());
        if commit.base.activation() > Some(self.activation) {
            self.load_active()?;
        }
        let began_on = |version: &ModelVersion, created_ms| {
            commit.began_on(version.base, created_ms, &version.position)
        };
        match std::mem::take(&mut self.incoming) {
            Incoming::Applying { frame, blocks, standby, created_ms }
                if frame == commit.frame && began_on(&standby.version, created_ms) =>
            {
                return Ok(Some((*standby, blocks)));
            }
            mistaken @ Incoming::Applying { .. } => drop_in_background(mistaken),
            Incoming::Unapplied => {}
        }
        let copy = |base: &BaseModel| {
            began_on(&base.version, base.created_ms).then(|| (self.copy(base), 0))
        };
        Ok(match self.newest.as_ref().filter(|newest| newest.version.base == commit.base) {
            Some(newest) => copy(newest),
            None => self.load_older(commit.base).as_ref().and_then(copy),
        })
    }

    fn load_older(&self, base: Base) -> Option<BaseModel> {
        let Base::Generation { id, activation } = base else { return None };
        let models = &self.serving.deployment.models;
        let opened = with_retries(|| Ok::<_, Error>(models.open(models.releases()?.entry(id)?)?))
            .inspect_err(|error| tracing::warn!("skipped the updates to generation {id}: {error}"));
        self.load_generation(activation, opened.ok()?)
    }

    fn load_generation(&self, activation: u64, opened: Opened) -> Option<BaseModel> {
        let Opened { entry, manifest, generation } = opened;
        let (base, coverage) = (Base::Generation { id: entry.id, activation }, entry.coverage);
        let tally = Tally {
            records: coverage.records,
            rejected: coverage.rejected,
            set_aside: manifest.set_aside,
        };
        let version =
            ModelVersion { base, position: coverage.position, erased: entry.control, tally };
        Some(BaseModel { model: self.load(&generation)?, version, created_ms: coverage.created_ms })
    }

    fn load(&self, generation: &Generation) -> Option<Box<dyn AnyModel>> {
        crate::fail::point("loading-model");
        let model = self.serving.plugin.model(generation);
        model.inspect_err(|error| tracing::error!("cannot load a model: {error}")).ok()
    }

    fn copy(&self, base: &BaseModel) -> Standby {
        self.serving.served.standby(base.model.duplicate(), base.version.clone())
    }

    /// Serves `standby` if it is wanted, and otherwise gives it back.
    fn swap(
        &self,
        standby: Standby,
        due: Option<FrameId>,
        is_wanted: impl Fn(&ModelVersion, &View) -> bool,
    ) -> Option<Standby> {
        let position = standby.version.position.clone();
        let unwanted = self.serving.served.swap(standby, due, is_wanted);
        if unwanted.is_none() {
            self.serving.reflect(&position);
        }
        unwanted
    }
}

/// Whether serving `version` keeps the answers from going back in time.
fn is_no_step_back(version: &ModelVersion, view: &View) -> bool {
    view.served.as_ref().is_none_or(|served| {
        let activations = version.base.activation().zip(served.base.activation());
        // Before its first answer, a server passes through the runs of older generations.
        let is_outdated = view.is_current && activations.is_some_and(|(new, old)| new < old);
        version.position.covers(&served.position)
            && version.erased >= served.erased.min(view.last_erasure)
            && !is_outdated
    })
}
