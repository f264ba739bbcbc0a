//! Generations in storage: drafting, sealing, opening and sweeping them.

mod base;
mod foreign;
mod releases;

use std::sync::Arc;

use object_store::PutMode;
use operators::team::Team;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::base::Base;
pub(crate) use self::foreign::{export, import, read_model};
pub(crate) use self::releases::{Coverage, Entry, Releases, release, roll_back};
use crate::app::{Limits, SetAside};
use crate::clock::now_ms;
use crate::error::Result;
use crate::process::with_retries;
use crate::storage::{Files, Register, StorageError, Store, created_ms, unique_name};
use crate::tuning::Candidate;
use crate::{Artifacts, Generation, Overlay, Params, Scores};

pub(crate) const MANIFEST: &str = "manifest.json";

#[derive(Clone)]
pub(crate) struct Models {
    pub folders: Store,
    register: Register<Releases>,
    /// Keeps this process's threads apart, also on a store that ignores conditional writes.
    updating: Arc<Mutex<()>>,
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
    #[serde(default)]
    pub outlier_limits: Limits,
    pub files: Files,
}

/// A generation that was checked and mapped.
#[derive(Clone)]
pub(crate) struct Opened {
    pub entry: Entry,
    pub manifest: Manifest,
    pub generation: Generation,
}

/// When a generation's shards are checked and mapped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    Whole,
    /// For a process that needs only some of them.
    OnUse,
}

impl Opening {
    pub fn on(team: &Team) -> Self {
        if team.processes() == 1 { Self::Whole } else { Self::OnUse }
    }
}

impl Models {
    pub fn new(store: Store) -> Self {
        Self {
            folders: store.folder("generations"),
            register: Register::new(store.folder("register")),
            updating: Arc::default(),
        }
    }

    pub fn releases(&self) -> Result<Releases> {
        Ok(self.register.read()?)
    }

    pub fn update(&self, change: impl FnMut(&mut Releases) -> Result<()>) -> Result<Releases> {
        let _updating = self.updating.lock();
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

    /// The settings of the newest generation that was built here, if its manifest can be read.
    pub fn latest_settings(&self) -> Result<Option<Overlay>> {
        let releases = self.releases()?;
        for entry in releases.sound().filter(|entry| !entry.coverage.imported) {
            match self.manifest(entry) {
                Err(StorageError::Damaged { .. } | StorageError::Missing { .. }) => {}
                manifest => return Ok(Some(manifest?.settings)),
            }
        }
        Ok(None)
    }

    /// [`Releases::describe`], with what only the manifest holds.
    pub fn describe_fully(&self, releases: &Releases, id: u64) -> Result<serde_json::Value> {
        let entry = releases.entry(id)?;
        let (mut fields, manifest) = (releases.describe(entry), self.manifest(entry)?);
        let settings =
            manifest.settings.iter().map(|(key, value)| (format!("oryx.{key}"), value.to_json()));
        fields["settings"] = settings.collect();
        fields["position"] = serde_json::json!(manifest.coverage.position);
        fields["candidates"] = serde_json::json!(manifest.candidates);
        fields["warnings"] = manifest.warnings.into();
        fields["files"] = serde_json::json!(manifest.files);
        Ok(fields)
    }

    pub fn open(&self, entry: &Entry) -> Result<Opened, StorageError> {
        self.open_as(entry, Opening::Whole)
    }

    fn open_as(&self, entry: &Entry, opening: Opening) -> Result<Opened, StorageError> {
        let (manifest, generation) = self.open_folder(&entry.folder)?;
        if opening == Opening::Whole {
            generation.open_shards()?;
        }
        Ok(Opened { entry: entry.clone(), manifest, generation })
    }

    /// Its shards are opened on use.
    pub fn open_folder(&self, name: &str) -> Result<(Manifest, Generation), StorageError> {
        let folder = self.folders.folder(name);
        let manifest: Manifest = folder.get_json(MANIFEST)?;
        Generation::open(&folder, &manifest.files).map(|generation| (manifest, generation))
    }

    /// The generation to serve, and its activation. One that is damaged is marked so for all
    /// layers, and the one before it takes its place.
    pub fn open_active(&self, opening: Opening) -> Result<Option<(u64, Opened)>> {
        let mut releases = self.releases()?;
        while let Some(entry) = releases.active().cloned() {
            let fault = match self.open_as(&entry, opening) {
                Err(fault @ (StorageError::Damaged { .. } | StorageError::Missing { .. })) => fault,
                opened => return Ok(Some((releases.activation, opened?))),
            };
            tracing::error!("generation {} cannot be served: {fault}", entry.id);
            let mark_damaged = |releases: &mut Releases| {
                releases.mark_damaged(&entry.folder, &fault);
                Ok(())
            };
            // A replica that may not write still falls back by itself.
            match self.update(mark_damaged) {
                Ok(stored) => releases = stored,
                Err(_) => mark_damaged(&mut releases)?,
            }
        }
        Ok(None)
    }

    /// As [`Self::open_active`], if there was an activation after `known`. It waits out an outage.
    pub fn open_later(&self, known: u64, opening: Opening) -> Result<Option<(u64, Opened)>> {
        if with_retries(|| self.releases())?.activation <= known {
            return Ok(None);
        }
        crate::fail::point("opening-generation");
        with_retries(|| self.open_active(opening))
    }

    /// Deletes the folders that are not listed, except those that may still be being written.
    /// `own_draft` names the one that this process is writing.
    pub fn sweep(&self, own_claim: u64, own_draft: impl FnOnce() -> Option<String>) -> Result<()> {
        // In this order, a draft that is completed meanwhile is seen as a draft or as listed.
        let (mut folders, draft, releases) =
            (self.folders.folders()?, own_draft(), self.releases()?);
        folders.retain(|folder| Some(folder) != draft.as_ref());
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

/// The name and bytes of the file that stands for a model.
pub(crate) fn model_file(generation: &Generation) -> Option<(&'static str, &[u8])> {
    ["model.pmml", "model.json"]
        .into_iter()
        .find_map(|name| Some((name, generation.file(name).ok()?)))
}
