//! What a server answers from, and how far that has come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::BadRecord;
use crate::app::{AnyModel, AnyNotes, Plugin, Tally};
use crate::control::Command;
use crate::process::drop_in_background;
use crate::topic::{Block, Position};
use crate::updates::{self, Base, Commit, FrameId};

/// The keys of the notes that have changed since a standby model saw them.
type ChangedNotes = Mutex<BTreeSet<String>>;

/// A model with its generation, unless it is Oryx's.
type NumberedModel = (Box<dyn AnyModel>, Option<u64>);

/// The locks are taken in the order of the fields.
pub(super) struct ServedModel {
    /// One for each standby model. Held by whoever changes the notes, or brings a standby up to
    /// date with them, so that no waiting writer of the notes holds up queries during that.
    standbys: Mutex<Vec<Weak<ChangedNotes>>>,
    /// The frame that continues the served model, if a run is being served.
    due: Mutex<Option<FrameId>>,
    notes: RwLock<Box<dyn AnyNotes>>,
    model: RwLock<Option<NumberedModel>>,
    /// The generations that experiments serve.
    kept: RwLock<BTreeMap<u64, Box<dyn AnyModel>>>,
    pub view: watch::Sender<View>,
}

/// A model that is being made ready to be served.
pub(super) struct Standby {
    pub model: Box<dyn AnyModel>,
    pub version: ModelVersion,
    changed_notes: Arc<ChangedNotes>,
}

/// How far the answers have come. It changes after the model and the notes do, so it never
/// promises more than they hold.
#[derive(Clone, Default)]
pub(super) struct View {
    /// Whether the server has caught up with all that preceded its start.
    pub is_current: bool,
    pub served: Option<ModelVersion>,
    pub kept: BTreeMap<u64, ModelVersion>,
    /// Whether it has read the commands that preceded its start.
    pub has_commands: bool,
    /// The commands before this offset have been applied.
    pub control: u64,
    /// The offset after the latest erasure.
    pub last_erasure: u64,
}

/// What a model stands for.
#[derive(Clone)]
pub(super) struct ModelVersion {
    pub base: Base,
    pub position: Position,
    pub erased: u64,
    pub tally: Tally,
}

impl ModelVersion {
    /// Takes account of a frame that has been applied.
    pub fn advance(&mut self, commit: &Commit) {
        (self.position, self.erased) = (commit.position.clone(), commit.erased);
        (self.tally.records, self.tally.rejected) = (commit.tally.records, commit.tally.rejected);
        self.tally.show(commit.tally.set_aside.clone());
    }
}

impl ServedModel {
    pub fn new(plugin: &dyn Plugin) -> Self {
        Self {
            standbys: Mutex::default(),
            due: Mutex::default(),
            notes: RwLock::new(plugin.notes()),
            model: RwLock::default(),
            kept: RwLock::default(),
            view: watch::Sender::default(),
        }
    }

    /// Reads the `wanted` generation if that is kept, or else the served one, and says which it was.
    /// Neither the model nor the notes change while `read` runs.
    pub fn read<T>(
        &self,
        wanted: Option<u64>,
        read: impl FnOnce(Option<&dyn AnyModel>, &dyn AnyNotes) -> T,
    ) -> (T, Option<u64>) {
        let notes = self.notes.read();
        if let Some(id) = wanted
            && let Some(model) = self.kept.read().get(&id)
        {
            return (read(Some(&**model), &**notes), wanted);
        }
        let served = self.model.read();
        let (model, generation) = served.as_ref().map(|(model, id)| (&**model, *id)).unzip();
        (read(model, &**notes), generation.flatten())
    }

    pub fn version(&self) -> Option<ModelVersion> {
        self.view.borrow().served.clone()
    }

    /// Applies a frame if it is the next one of the served run, and says whether it was.
    pub fn continue_run(&self, commit: &Commit, blocks: &[Block]) -> bool {
        let mut due = self.due.lock();
        if *due != Some(commit.frame) {
            return false;
        }
        self.change(|model| apply_messages(model, blocks));
        self.view.send_modify(|view| view.served.iter_mut().for_each(|it| it.advance(commit)));
        *due = Some(commit.frame.next());
        true
    }

    /// Applies the `UP`s that Oryx wrote.
    pub fn apply_oryx(&self, payloads: &[String]) {
        self.change(|model| payloads.iter().for_each(|it| report(model.apply_oryx(it))));
    }

    /// Changes the served model, as one step for every query.
    fn change(&self, change: impl FnOnce(&mut dyn AnyModel)) {
        let notes = self.notes.read();
        if let Some((model, _)) = &mut *self.model.write() {
            change(&mut **model);
            model.settle(&**notes);
        }
    }

    /// Applies all the notes to a freshly loaded model, while queries and frames go on.
    pub fn standby(&self, mut model: Box<dyn AnyModel>, version: ModelVersion) -> Standby {
        let (mut standbys, changed_notes) = (self.standbys.lock(), Arc::default());
        standbys.retain(|it| it.strong_count() > 0);
        standbys.push(Arc::downgrade(&changed_notes));
        model.apply_notes(&**self.notes.read(), None);
        Standby { model, version, changed_notes }
    }

    /// Serves `standby` if `is_wanted` says so, and otherwise gives it back. `next` is the frame
    /// that continues it.
    pub fn swap(
        &self,
        mut standby: Standby,
        next: Option<FrameId>,
        is_wanted: impl Fn(&ModelVersion, &View) -> bool,
    ) -> Option<Standby> {
        if !is_wanted(&standby.version, &self.view.borrow()) {
            return Some(standby);
        }
        let _notes_stay = self.standbys.lock();
        standby.catch_up(&**self.notes.read());
        crate::fail::point("before-swap");
        let mut due = self.due.lock();
        // The served run may have moved on meanwhile.
        if !is_wanted(&standby.version, &self.view.borrow()) {
            return Some(standby);
        }
        let old = self.model.write().replace((standby.model, standby.version.base.generation()));
        self.view.send_modify(|view| view.served = Some(standby.version));
        *due = next;
        drop(due);
        drop_in_background(old);
        None
    }

    /// Has `standby` answer for generation `id`, beside the served model.
    pub fn keep(&self, id: u64, mut standby: Standby) {
        let _notes_stay = self.standbys.lock();
        standby.catch_up(&**self.notes.read());
        self.kept.write().insert(id, standby.model);
        self.view.send_modify(|view| _ = view.kept.insert(id, standby.version));
    }

    /// Applies a frame that has come up to this input and these erasures.
    pub fn continue_kept(&self, id: u64, reached: (Position, u64), blocks: &[Block]) {
        let notes = self.notes.read();
        if let Some(model) = self.kept.write().get_mut(&id) {
            apply_messages(&mut **model, blocks);
            model.settle(&**notes);
        }
        drop(notes);
        self.view.send_modify(|view| {
            if let Some(version) = view.kept.get_mut(&id) {
                (version.position, version.erased) = reached;
            }
        });
    }

    pub fn drop_kept(&self, id: u64) {
        self.view.send_modify(|view| _ = view.kept.remove(&id));
        let _dropped_after_the_lock = self.kept.write().remove(&id);
    }

    /// Applies the notes among the commands, and records the latest erasure.
    pub fn apply_commands(&self, commands: Vec<(u64, Command)>) {
        if commands.iter().all(|(_, command)| matches!(command, Command::Change(_))) {
            return;
        }
        let standbys = self.standbys.lock();
        let (mut changed, mut last_erasure) = (Vec::new(), 0);
        let mut notes = self.notes.write();
        for (offset, command) in commands {
            match command {
                Command::Note(key, fields) => notes.patch(changed.push_mut(key), fields.as_ref()),
                Command::Erase(_) => last_erasure = offset + 1,
                Command::Build | Command::Change(_) => {}
            }
        }
        if let Some((model, _)) = &mut *self.model.write() {
            model.apply_notes(&**notes, Some(&changed));
        }
        self.kept
            .write()
            .values_mut()
            .for_each(|model| model.apply_notes(&**notes, Some(&changed)));
        drop(notes);
        for standby in standbys.iter().filter_map(Weak::upgrade) {
            standby.lock().extend(changed.iter().cloned());
        }
        self.view.send_modify(|view| view.last_erasure = view.last_erasure.max(last_erasure));
    }

    pub fn reach_command(&self, offset: u64) {
        self.view.send_if_modified(|view| {
            let before = (view.has_commands, view.control);
            (view.has_commands, view.control) = (true, offset);
            before != (true, offset)
        });
    }
}

impl Standby {
    /// Makes the calls that a served model would have had: its frames settle, then notes change.
    fn catch_up(&mut self, notes: &dyn AnyNotes) {
        self.model.settle(notes);
        let changed = Vec::from_iter(std::mem::take(&mut *self.changed_notes.lock()));
        if !changed.is_empty() {
            self.model.apply_notes(notes, Some(&changed));
            self.model.settle(notes);
        }
    }
}

/// Applies a frame's messages. A bad one is logged and skipped.
pub(super) fn apply_messages(model: &mut dyn AnyModel, blocks: &[Block]) {
    updates::messages(blocks).for_each(|(key, payload)| report(model.apply(key, payload)));
}

fn report(applied: Result<(), BadRecord>) {
    applied.unwrap_or_else(|cause| tracing::warn!("skipped an update: {cause}"));
}
