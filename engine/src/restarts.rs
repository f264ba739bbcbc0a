//! How often a supervisor has restarted each layer, and why. Its server shows that in the status.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::clock::{now_ms, shown};

const FILE: &str = "restarts.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Restarts {
    /// The supervisor's process id.
    pid: u32,
    layers: BTreeMap<String, LayerRestarts>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LayerRestarts {
    pub restarts: u64,
    last_restart: Option<Restart>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Restart {
    time: String,
    cause: String,
}

impl Restarts {
    /// For a supervisor, which forgets those of an earlier one.
    pub fn begin(dir: &Path) -> Self {
        _ = std::fs::remove_file(dir.join(FILE));
        Self { pid: std::process::id(), layers: BTreeMap::new() }
    }

    /// For a layer. There are none unless its own supervisor has noted some.
    pub fn read(dir: &Path) -> Self {
        let stored = std::fs::read(dir.join(FILE)).ok();
        let stored = stored.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        stored.filter(|it| it.pid == std::os::unix::process::parent_id()).unwrap_or_default()
    }

    pub fn of(&self, layer: &str) -> LayerRestarts {
        self.layers.get(layer).cloned().unwrap_or_default()
    }

    /// A full disk must not keep a layer from starting, so a failure is only logged.
    pub fn note(&mut self, dir: &Path, layer: &str, cause: String) {
        let own = self.layers.entry(layer.to_owned()).or_default();
        own.restarts += 1;
        own.last_restart = Some(Restart { time: shown(now_ms()), cause });
        if let Err(error) = self.write(dir) {
            tracing::warn!("the status will not show this restart: {error}");
        }
    }

    fn write(&self, dir: &Path) -> std::io::Result<()> {
        let draft = dir.join(FILE).with_extension("draft");
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        std::fs::rename(draft, dir.join(FILE))
    }
}
