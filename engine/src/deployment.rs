//! The topics and the storage in which the layers of one deployment meet.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::Config;
use crate::checkpoints::Checkpoints;
use crate::continuity::{CheckedTopic, StoredLog};
use crate::error::{Error, Result};
use crate::history::History;
use crate::models::Models;
use crate::storage::Store;
use crate::topic::{Address, Partitioner, Role, Topic, TopicError};

pub(crate) struct Deployment {
    /// Where embedded state lives.
    pub dir: PathBuf,
    pub history: History,
    pub models: Models,
    pub checkpoints: Checkpoints,
    /// The folder of generations, which also holds the plan, the statuses and the notes.
    pub store: Store,
    topics: [(Address, OnceLock<Arc<dyn Topic>>); 3],
    partitioner: OnceLock<Partitioner>,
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
        let partitioners = [
            ("auto", None),
            ("murmur2", Some(Partitioner::Murmur2)),
            ("xxh3", Some(Partitioner::Xxh3)),
        ];
        let partitioner = config.choice("input-topic.partitioner", &partitioners)?;
        Ok(Arc::new(Self {
            dir: dir.to_owned(),
            history: History::new(data),
            models: Models::new(store.clone()),
            checkpoints: Checkpoints::new(&store),
            partitioner: partitioner.map_or_else(OnceLock::new, OnceLock::from),
            store,
            topics: [topic(Role::Input)?, topic(Role::Update)?, topic(Role::Control)?],
        }))
    }

    pub fn address(&self, role: Role) -> &Address {
        &self.topics[role as usize].0
    }

    pub fn topic(&self, role: Role) -> Result<&dyn Topic, TopicError> {
        let opened = &self.topics[role as usize].1;
        match opened.get() {
            Some(topic) => Ok(&**topic),
            None => self.open(role).map(|topic| &**opened.get_or_init(|| topic)),
        }
    }

    fn open(&self, role: Role) -> Result<Arc<dyn Topic>, TopicError> {
        let (address, stored) = (self.address(role), self.stored(role));
        // A broker that has just started may deny a topic that it has. The control topic is optional.
        let mut tries = if role == Role::Control { 0..2 } else { 0..15 };
        let log = loop {
            match address.open() {
                Err(TopicError::Missing { .. }) if tries.next().is_some() => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                Err(error)
                    if role != Role::Control && self.history.index().is_ok_and(|it| it.begun) =>
                {
                    return Err(error.into_transient());
                }
                log => break log?,
            }
        };
        if address.is_embedded() {
            return stored.resume(&*log).map(|()| log).map_err(|error| stored.failure(error));
        }
        Ok(Arc::new(CheckedTopic::open(log, stored)?))
    }

    /// What storage holds of a topic.
    pub fn stored(&self, role: Role) -> StoredLog {
        let Self { history, models, checkpoints, store, .. } = self;
        let (history, models) = (history.clone(), models.clone());
        StoredLog { role, history, models, checkpoints: checkpoints.clone(), store: store.clone() }
    }

    /// The partitioner that places the input's keys.
    pub fn partitioner(&self) -> Result<Partitioner> {
        if let Some(&known) = self.partitioner.get() {
            return Ok(known);
        }
        let index = self.history.index()?;
        let found = match index.partitioner {
            Some(stored) => stored,
            None if index.begun => Partitioner::Xxh3,
            None => Partitioner::of(self.topic(Role::Input)?)?,
        };
        Ok(*self.partitioner.get_or_init(|| found))
    }

    /// The folders that hold state, each with the name of its option or setting.
    pub fn folders(&self) -> impl Iterator<Item = (&'static str, Store)> {
        let own = Store::open(&self.dir.to_string_lossy(), &[]).ok().map(|it| ("dir", it));
        let (models, data) = (self.store.clone(), self.history.segments.clone());
        own.into_iter().chain([("model-dir", models), ("data-dir", data)])
    }

    /// Where uploads wait. The system's temporary folder may be memory.
    pub fn spool_folder(&self) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.dir).map_err(Error::file("create", &self.dir))?;
        Ok(self.dir.clone())
    }
}
