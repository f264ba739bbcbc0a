//! What a server answers from, and how far that has come.

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::app::{AnyModel, AnyNotes, Plugin, Tally};
use crate::control::Command;
use crate::topic::Position;
use crate::updates::Base;

pub(super) struct ServedModel {
    contents: RwLock<Contents>,
    /// Held by whoever changes the notes or prepares a model against them.
    editing: Mutex<()>,
    pub view: watch::Sender<View>,
}

pub(super) struct Contents {
    pub model: Option<Box<dyn AnyModel>>,
    pub notes: Box<dyn AnyNotes>,
}

/// It changes after the contents do, so it never promises more than they hold.
#[derive(Clone, Default)]
pub(super) struct View {
    /// Whether the server has caught up with all that preceded its start.
    pub is_current: bool,
    pub served: Option<ModelVersion>,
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

impl ServedModel {
    pub fn new(plugin: &dyn Plugin) -> Self {
        let contents = RwLock::new(Contents { model: None, notes: plugin.notes() });
        Self { contents, editing: Mutex::new(()), view: watch::Sender::default() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.contents.read()
    }

    /// Prepares `model` while queries go on, and then puts it in the served one's place.
    pub fn swap(&self, mut model: Box<dyn AnyModel>, version: ModelVersion) {
        let _editing = self.editing.lock();
        let contents = self.contents.read();
        model.apply_notes(&*contents.notes, None);
        model.settle(&*contents.notes);
        drop(contents);
        crate::fail::point("before-swap");
        let _freed_outside_the_lock = self.contents.write().model.replace(model);
        self.view.send_modify(|view| view.served = Some(version));
    }

    /// Changes the served model, as one step for every query.
    pub fn change(&self, change: impl FnOnce(&mut dyn AnyModel)) {
        if let Contents { model: Some(model), notes } = &mut *self.contents.write() {
            change(&mut **model);
            model.settle(&**notes);
        }
    }

    pub fn obey(&self, commands: Vec<(u64, Command)>) {
        let _editing = self.editing.lock();
        let (mut changed, mut last_erasure) = (Vec::new(), 0);
        let mut contents = self.contents.write();
        for (offset, command) in commands {
            match command {
                Command::Note(key, fields) => {
                    contents.notes.patch(changed.push_mut(key), fields.as_ref())
                }
                Command::Erase(_) => last_erasure = offset + 1,
                Command::Build => {}
            }
        }
        if let Contents { model: Some(model), notes } = &mut *contents {
            model.apply_notes(&**notes, Some(&changed));
        }
        drop(contents);
        self.view.send_modify(|view| view.last_erasure = view.last_erasure.max(last_erasure));
    }

    pub fn reach_command(&self, offset: u64) {
        self.view.send_if_modified(|view| std::mem::replace(&mut view.control, offset) != offset);
    }
}
