//! Generations, and the register that says which one is served.

mod announce;
mod foreign;

use object_store::PutMode;
use serde::{Deserialize, Serialize};

pub(crate) use self::announce::{announce, model_file, release, roll_back};
pub(crate) use self::foreign::{export, import, read_model};
use crate::app::SetAside;
use crate::clock::now_ms;
use crate::error::{Error, Result};
use crate::storage::{Files, Register, StorageError, Store, created_ms, unique_name};
use crate::topic::Position;
use crate::tuning::Candidate;
use crate::{Artifacts, Generation, Overlay, Params, Scores};

const MANIFEST: &str = "manifest.json";

#[derive(Clone)]
pub(crate) struct Models {
    pub folders: Store,
    register: Register<Releases>,
}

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

/// Written last into a generation's folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(flatten)]
    pub coverage: Coverage,
    pub seed: u64,
    pub settings: Overlay,
    pub params: Params,
    pub evaluation: Option<Scores>,
    pub candidates: Vec<Candidate>,
    pub warnings: Vec<String>,
    pub set_aside: Vec<SetAside>,
    pub files: Files,
}

/// A generation that was checked and mapped.
#[derive(Clone)]
pub(crate) struct Opened {
    pub entry: Entry,
    pub manifest: Manifest,
    pub generation: Generation,
}

impl Models {
    pub fn new(store: Store) -> Self {
        Self {
            folders: store.folder("generations"),
            register: Register::new(store.folder("register")),
        }
    }

    pub fn releases(&self) -> Result<Releases> {
        Ok(self.register.read()?)
    }

    pub fn update(&self, change: impl FnMut(&mut Releases) -> Result<()>) -> Result<Releases> {
        self.register.update(change)
    }

    /// A new folder, named with the `claim` of its writer.
    pub fn draft(&self, claim: u64) -> (String, Artifacts) {
        let folder = format!("{}-{claim}", unique_name());
        (folder.clone(), Artifacts::new(self.folders.folder(&folder)))
    }

    /// Completes a draft with its manifest. The entry has no id yet.
    pub fn seal(
        &self,
        (folder, mut out): (String, Artifacts),
        mut manifest: Manifest,
        control: u64,
    ) -> Result<Entry> {
        manifest.files = out.finish()?;
        manifest.warnings.extend(out.warnings);
        crate::fail::point("generation-written");
        out.folder.put_json(MANIFEST, &manifest, PutMode::Overwrite)?;
        crate::fail::point("manifest-written");
        let bytes = manifest.files.values().map(|file| file.bytes).sum();
        let Manifest { coverage, params, evaluation, .. } = manifest;
        Ok(Entry { id: 0, folder, control, damaged: None, bytes, coverage, params, evaluation })
    }

    pub fn manifest(&self, entry: &Entry) -> Result<Manifest, StorageError> {
        self.folders.folder(&entry.folder).get_json(MANIFEST)
    }

    pub fn open(&self, entry: &Entry) -> Result<Opened, StorageError> {
        let manifest = self.manifest(entry)?;
        let generation = Generation::open(&self.folders.folder(&entry.folder), &manifest.files)?;
        Ok(Opened { entry: entry.clone(), manifest, generation })
    }

    /// The generation to serve, and its activation. One that is damaged is marked so for all
    /// layers, and the one before it takes its place.
    pub fn open_active(&self) -> Result<Option<(u64, Opened)>> {
        let mut releases = self.releases()?;
        while let Some(entry) = releases.active().cloned() {
            let fault = match self.open(&entry) {
                Err(fault @ (StorageError::Damaged { .. } | StorageError::Missing { .. })) => fault,
                opened => return Ok(Some((releases.activation, opened?))),
            };
            tracing::error!("generation {} cannot be served: {fault}", entry.id);
            let condemn = |releases: &mut Releases| {
                releases.condemn(&entry.folder, &fault);
                Ok(())
            };
            // A replica that may not write still falls back by itself.
            match self.update(condemn) {
                Ok(stored) => releases = stored,
                Err(_) => condemn(&mut releases)?,
            }
        }
        Ok(None)
    }

    /// Deletes the folders that are not listed, except those that may still be being written.
    pub fn sweep(&self, own_claim: u64) -> Result<()> {
        let (folders, releases) = (self.folders.folders()?, self.releases()?);
        for folder in
            folders.iter().filter(|it| releases.entries.iter().all(|entry| entry.folder != **it))
        {
            let claim: Option<u64> = folder.rsplit('-').next().and_then(|claim| claim.parse().ok());
            let is_old = created_ms(folder).is_some_and(|it| it < now_ms() - crate::clock::HOUR_MS);
            if claim.is_some_and(|claim| claim <= own_claim && (claim > 0 || is_old)) {
                self.folders.folder(folder).delete_all()?;
            }
        }
        Ok(())
    }
}

impl Releases {
    pub fn entry(&self, id: u64) -> Result<&Entry> {
        let unknown = || {
            Error::Refused(format!("there is no generation {id}; `models list` shows those kept"))
        };
        self.entries.iter().find(|entry| entry.id == id).ok_or_else(unknown)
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
        self.last_id += 1;
        self.entries.push(Entry { id: self.last_id, ..entry });
        if !self.held {
            self.activate(Some(self.last_id));
        }
    }

    pub fn activate(&mut self, id: Option<u64>) {
        (self.active, self.announced_at) = (id, None);
        self.activation += 1;
    }

    fn condemn(&mut self, folder: &str, fault: &StorageError) {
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

    /// The same, with what only the manifest holds.
    pub fn describe_fully(&self, models: &Models, id: u64) -> Result<serde_json::Value> {
        let entry = self.entry(id)?;
        let (mut fields, manifest) = (self.describe(entry), models.manifest(entry)?);
        let settings =
            manifest.settings.iter().map(|(key, value)| (format!("oryx.{key}"), value.to_json()));
        fields["settings"] = settings.collect();
        fields["position"] = serde_json::json!(manifest.coverage.position);
        fields["candidates"] = serde_json::json!(manifest.candidates);
        fields["warnings"] = manifest.warnings.into();
        fields["files"] = serde_json::json!(manifest.files);
        Ok(fields)
    }
}
