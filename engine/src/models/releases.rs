//! The list of generations, and which of them is served.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::storage::StorageError;
use crate::topic::{Lineage, Position};
use crate::{Params, Scores};

/// The authority on generations. A folder counts from the moment that it is listed here.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Releases {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub last_id: u64,
    pub active: Option<u64>,
    /// Rises whenever another generation, or another copy of one, is to be served.
    pub activation: u64,
    /// Whether a rollback keeps new generations from being served.
    pub held: bool,
    /// Where in the update topic this activation was announced, once it has been.
    pub announced_at: Option<u64>,
    /// A reader of the update topic needs nothing before this offset.
    pub updates_from: u64,
    /// The claim of the one batch layer that may publish.
    pub claim: u64,
    /// All erasures before this offset of the control topic have been purged.
    pub purged: u64,
    /// Of the update topic.
    #[serde(default)]
    pub lineage: Lineage,
    /// The generations that did worse on a share of the users.
    #[serde(default)]
    pub rolled_back: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: u64,
    pub folder: String,
    /// It has taken account of the commands before this offset of the control topic.
    pub control: u64,
    pub damaged: Option<String>,
    pub bytes: u64,
    #[serde(flatten)]
    pub coverage: Coverage,
    pub params: Params,
    pub evaluation: Option<Scores>,
}

/// The input that a generation stands for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub created_ms: i64,
    pub position: Position,
    /// How many imports of another system's history it includes.
    pub imports: usize,
    pub records: u64,
    pub rejected: u64,
    /// Whether another program made the model.
    pub imported: bool,
}

impl Releases {
    pub fn entry(&self, id: u64) -> Result<&Entry> {
        let unknown = || {
            Error::Refused(format!("there is no generation {id}; `models list` shows those kept"))
        };
        self.entries.iter().find(|entry| entry.id == id).ok_or_else(unknown)
    }

    /// The offset that the update topic is known to have reached.
    pub fn updates_reached(&self) -> u64 {
        self.updates_from.max(self.announced_at.map_or(0, |at| at + 1))
    }

    pub fn active(&self) -> Option<&Entry> {
        self.entry(self.active?).ok()
    }

    /// The sound generations, newest first.
    pub fn sound(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().rev().filter(|entry| entry.damaged.is_none())
    }

    /// Lists a sealed generation, and has it served unless a rollback holds another.
    pub fn add(&mut self, entry: Entry) {
        self.add_waiting(entry);
        if !self.held && self.active != Some(self.last_id) {
            self.activate(Some(self.last_id));
        }
    }

    /// Lists a sealed generation, which is to be tried on some users first, if another is served.
    pub fn add_waiting(&mut self, entry: Entry) {
        self.last_id += 1;
        self.entries.push(Entry { id: self.last_id, ..entry });
        if self.active.is_none() {
            self.activate(Some(self.last_id));
        }
    }

    /// Whether this generation will be served once it has been tried.
    pub fn is_waiting(&self, id: u64) -> bool {
        !self.held
            && Some(id) > self.active
            && self.rolled_back.iter().all(|&other| other < id)
            && self.sound().any(|entry| entry.id == id)
    }

    /// The newest generation, if it is waiting.
    pub fn waiting(&self) -> Option<u64> {
        self.sound().next().map(|entry| entry.id).filter(|&id| self.is_waiting(id))
    }

    pub fn roll_back_canary(&mut self, id: u64) {
        self.rolled_back.retain(|&id| self.entries.iter().any(|entry| entry.id == id));
        self.rolled_back.push(id);
    }

    pub fn activate(&mut self, id: Option<u64>) {
        (self.active, self.announced_at) = (id, None);
        self.activation += 1;
    }

    pub(super) fn mark_damaged(&mut self, folder: &str, fault: &StorageError) {
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.folder == folder) else {
            return;
        };
        entry.damaged = Some(fault.to_string());
        let id = entry.id;
        if self.active == Some(id) {
            let other = self.sound().find(|entry| entry.id < id).or(self.sound().last());
            let other = other.map(|entry| entry.id);
            self.held &= other.is_some();
            self.activate(other);
        }
    }

    /// What `models list` and `/admin/models` show.
    pub fn describe(&self, entry: &Entry) -> serde_json::Value {
        let state = match &entry.damaged {
            Some(_) => "damaged",
            None if self.is_waiting(entry.id) => "waiting",
            None if self.active != Some(entry.id) && self.rolled_back.contains(&entry.id) => {
                "rolled back"
            }
            None if self.active != Some(entry.id) => "kept",
            None if self.held => "held",
            None => "served",
        };
        serde_json::json!({
            "id": entry.id,
            "state": state,
            "served": self.active == Some(entry.id),
            "created": crate::clock::shown(entry.coverage.created_ms),
            "records": entry.coverage.records,
            "bytes": entry.bytes,
            "imported": entry.coverage.imported,
            "params": entry.params,
            "evaluation": entry.evaluation,
            "damage": entry.damaged,
        })
    }
}

/// Holds generation `id`, or else the one before the served one, or before one that is being tried.
pub(crate) fn roll_back(releases: &mut Releases, id: Option<u64>) -> Result<()> {
    let earlier = || releases.sound().find(|entry| Some(entry.id) < releases.active);
    let entry = match id.or(releases.waiting().and(releases.active)) {
        Some(id) => releases.entry(id)?,
        None => earlier().ok_or_else(|| Error::Refused("no older generation is kept".into()))?,
    };
    if let Some(fault) = &entry.damaged {
        return Err(Error::Refused(format!("generation {} cannot be served: {fault}", entry.id)));
    }
    releases.activate(Some(entry.id));
    releases.held = true;
    Ok(())
}

/// Ends a hold or a trial, and serves the newest generation that no trial has rolled back.
pub(crate) fn release(releases: &mut Releases) -> Result<()> {
    let newest =
        releases.sound().map(|entry| entry.id).find(|id| !releases.rolled_back.contains(id));
    let is_asked = releases.waiting().is_some() | std::mem::take(&mut releases.held);
    if is_asked && newest.is_some() && newest != releases.active {
        releases.activate(newest);
    }
    Ok(())
}
