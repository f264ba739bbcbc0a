//! From the settings to an open topic.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::embedded::Log;
use super::kafka::{self, Kafka};
use super::{Role, Topic, TopicError};
use crate::{Config, ConfigError};

/// Where one topic is, checked but not yet opened.
#[derive(Clone)]
pub(crate) enum Address {
    Embedded { file: PathBuf, max_message_bytes: usize },
    Kafka(kafka::Settings),
}

impl Address {
    /// Embedded topics are files in `dir/topics`.
    pub fn read(config: &Config, dir: &Path, role: Role) -> Result<Self, ConfigError> {
        let rule = "must be from 1 to 500000000";
        let max_message_bytes = config.checked("update-topic.message.max-size", rule, |bytes| {
            (1..=500_000_000).contains(bytes)
        })?;
        let section = if role == Role::Input { "input-topic" } else { "update-topic" };
        Ok(match config.get::<String>(&format!("{section}.broker"))?.as_str() {
            "embedded" => Self::Embedded {
                file: dir.join(format!("topics/{}.db", role.name())),
                max_message_bytes,
            },
            brokers => Self::Kafka(kafka::Settings::read(
                config,
                section,
                brokers,
                role,
                max_message_bytes,
            )?),
        })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self, Self::Embedded { .. })
    }

    /// Creates an embedded topic on first use. A Kafka topic must exist.
    pub fn open(&self) -> Result<Arc<dyn Topic>, TopicError> {
        Ok(match self {
            Self::Embedded { file, max_message_bytes } => {
                Arc::new(Log::open(file, *max_message_bytes)?)
            }
            Self::Kafka(settings) => Arc::new(Kafka::open(settings)?),
        })
    }

    /// Creates the topic if it is missing, and describes it in one line.
    pub fn set_up(&self) -> Result<String, TopicError> {
        let place = match self {
            Self::Embedded { file, .. } => format!("{}: embedded", file.display()),
            Self::Kafka(settings) => kafka::create_if_missing(settings)?,
        };
        let topic = self.open()?;
        let kept = topic.bounds()?;
        Ok(format!(
            "{place}, {} partition(s), {} records",
            topic.partitions()?,
            kept.start.distance_to(&kept.end)
        ))
    }

    /// Writes a consistent copy of an embedded topic under another `dir`, and returns its first offset.
    pub fn copy_into(&self, dir: &Path) -> Result<Option<u64>, TopicError> {
        let Self::Embedded { file, .. } = self else { return Ok(None) };
        let copy = dir.join("topics").join(file.file_name().unwrap_or_default());
        super::embedded::copy(file, &copy).map(Some)
    }
}
