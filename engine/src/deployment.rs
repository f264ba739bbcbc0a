//! The topics and the storage in which the layers of one deployment meet.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::Config;
use crate::error::{Error, Result};
use crate::history::History;
use crate::models::Models;
use crate::storage::Store;
use crate::topic::{Address, Role, Topic, TopicError};

pub(crate) struct Deployment {
    /// Where embedded state lives.
    pub dir: PathBuf,
    pub history: History,
    pub models: Models,
    /// The folder of generations, which also holds the plan, the statuses and the notes.
    pub store: Store,
    topics: [(Address, OnceLock<Arc<dyn Topic>>); 3],
}

impl Deployment {
    /// Checks the settings. Nothing is opened or created until it is used.
    pub fn new(config: &Config, dir: &Path) -> Result<Arc<Self>> {
        let options = config.section("batch.storage.options");
        let store = |key: &str, folder: &str| {
            let default = || dir.join(folder).to_string_lossy().into_owned();
            Ok::<_, Error>(Store::open(&config.optional(key)?.unwrap_or_else(default), &options)?)
        };
        let (data, store) =
            (store("batch.storage.data-dir", "data")?, store("batch.storage.model-dir", "model")?);
        let topic = |role| Address::read(config, dir, role).map(|at| (at, OnceLock::new()));
        Ok(Arc::new(Self {
            dir: dir.to_owned(),
            history: History::new(data),
            models: Models::new(store.clone()),
            store,
            topics: [topic(Role::Input)?, topic(Role::Update)?, topic(Role::Control)?],
        }))
    }

    pub fn address(&self, role: Role) -> &Address {
        &self.topics[role as usize].0
    }

    pub fn topic(&self, role: Role) -> Result<&dyn Topic, TopicError> {
        let (address, opened) = &self.topics[role as usize];
        match opened.get() {
            Some(topic) => Ok(&**topic),
            None => address.open().map(|topic| &**opened.get_or_init(|| topic)),
        }
    }

    /// Where uploads wait. The system's temporary folder may be memory.
    pub fn spool_folder(&self) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.dir).map_err(Error::file("create", &self.dir))?;
        Ok(self.dir.clone())
    }
}
