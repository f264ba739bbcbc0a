//! From the settings to an open topic.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::embedded::Log;
use super::{Role, Topic, TopicError};
use crate::{Config, ConfigError};

/// Where one topic is, checked but not yet opened.
#[derive(Clone)]
pub(crate) enum Address {
    Embedded { file: PathBuf, max_message_bytes: usize },
}

impl Address {
    /// Embedded topics are files in `dir/topics`.
    pub fn read(config: &Config, dir: &Path, role: Role) -> Result<Self, ConfigError> {
        let name = match role {
            Role::Input => "input",
            Role::Update => "update",
            Role::Control => "control",
        };
        let max_message_bytes = config.checked(
            "update-topic.message.max-size",
            "must be from 1 to 500000000",
            |bytes| (1..=500_000_000).contains(bytes),
        )?;
        Ok(Self::Embedded { file: dir.join(format!("topics/{name}.db")), max_message_bytes })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self, Self::Embedded { .. })
    }

    /// Creates an embedded topic on first use. A Kafka topic must exist.
    pub fn open(&self) -> Result<Arc<dyn Topic>, TopicError> {
        match self {
            Self::Embedded { file, max_message_bytes } => {
                Ok(Arc::new(Log::open(file, *max_message_bytes)?))
            }
        }
    }

    /// Creates the topic if it is missing, and describes it in one line.
    pub fn set_up(&self) -> Result<String, TopicError> {
        match self {
            Self::Embedded { file, .. } => {
                let kept = self.open()?.bounds()?;
                let records = kept.start.distance_to(&kept.end);
                Ok(format!("{}: embedded, 1 partition, {records} records", file.display()))
            }
        }
    }
}
