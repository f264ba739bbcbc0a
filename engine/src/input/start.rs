//! Where in the input topic a new history begins.

use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::history::History;
use crate::topic::{Bounds, Lineage, Position, Role, Topic};
use crate::{Config, ConfigError};

const KEY: &str = "input-topic.start";
const FORMS: &str = "beginning, end, a time such as 2026-01-31T09:00:00Z, or an offset for each \
    partition, such as [120, 98]";

/// What the settings say of it.
#[derive(Clone)]
pub(crate) enum Start {
    /// With the consumer group of Oryx's batch layer, if that is named.
    Unstated(Option<String>),
    Beginning,
    End,
    Time(i64),
    Offsets(Vec<u64>),
}

impl Start {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let Some(words) = config.list(KEY) else {
            let id = config.optional::<String>("id")?;
            return Ok(Self::Unstated(id.map(|id| format!("OryxGroup-BatchLayer-{id}"))));
        };
        if config.get::<String>("input-topic.broker")? == "embedded" {
            return Err(config.invalid(KEY, "applies only to a topic on Kafka"));
        }
        let offsets = words.iter().map(|word| word.parse()).collect::<Result<Vec<_>, _>>();
        match (&words[..], offsets) {
            ([word], _) if word == "beginning" => Ok(Self::Beginning),
            ([word], _) if word == "end" => Ok(Self::End),
            ([word], _) if let Ok(time) = word.parse::<jiff::Timestamp>() => {
                Ok(Self::Time(time.as_millisecond().max(0)))
            }
            ([_, ..], Ok(offsets)) => Ok(Self::Offsets(offsets)),
            _ => Err(config.invalid(KEY, format_args!("must be {FORMS}"))),
        }
    }

    /// `None` if nothing says where.
    fn find(&self, topic: &dyn Topic, Bounds { start, end }: &Bounds) -> Result<Option<Position>> {
        Ok(match self {
            Self::Unstated(None) => None,
            Self::Unstated(Some(group)) => topic.group_position(group)?.filter(|it| end.covers(it)),
            Self::Beginning => Some(start.clone()),
            Self::End => Some(end.clone()),
            Self::Time(time_ms) => Some(topic.position_at(*time_ms)?),
            Self::Offsets(offsets) => {
                let position = Position::from_iter(offsets.iter().copied());
                if offsets.len() != end.iter().count() || !end.covers(&position) {
                    return Err(Error::usage(format_args!(
                        "oryx.{KEY} must give an offset for each partition, up to their ends at {}",
                        serde_json::json!(end)
                    )));
                }
                Some(position)
            }
        })
    }

    /// Sets where reading starts, unless history has begun.
    pub fn begin(&self, deployment: &Deployment) -> Result<()> {
        let index = deployment.history.index()?;
        if index.begun {
            return Ok(());
        }
        let (topic, is_kafka) =
            (deployment.topic(Role::Input)?, !deployment.address(Role::Input).is_embedded());
        let bounds = topic.bounds()?;
        let stated = self.find(topic, &bounds)?;
        let is_unstated = stated.is_none() && is_kafka;
        let began_by_default = is_unstated && index.imports.is_empty();
        if is_unstated && !index.imports.is_empty() && bounds.start != bounds.end {
            return Err(Error::usage(format_args!(
                "the input topic may still hold events that were imported, which would count \
                 twice; say where the imported ones end by setting oryx.{KEY} to {FORMS}. Oryx \
                 keeps its offsets in ZooKeeper, under /consumers/OryxGroup-BatchLayer-ID/offsets"
            )));
        }
        let (position, mut lineage) = (stated.unwrap_or(bounds.start.clone()), Lineage::default());
        for (partition, offset) in position.iter().filter(|&(at, it)| it > bounds.start.get(at)) {
            let before = topic.peek(partition, offset - 1)?;
            before.into_iter().for_each(|block| lineage.note(&block.clipped(0..offset)));
        }
        let partitioner = Some(deployment.partitioner()?);
        deployment.history.update(|index| {
            if !std::mem::replace(&mut index.begun, true) {
                (index.end, index.lineage.last) = (position.clone(), lineage.last.clone());
                (index.partitioner, index.began_by_default) = (partitioner, began_by_default);
            }
            Ok(())
        })
    }

    /// Refuses an import whose events history may have taken from the topic already.
    pub fn check_import(&self, history: &History) -> Result<()> {
        if history.index()?.began_by_default && !matches!(self, Self::Beginning) {
            return Err(Error::usage(format_args!(
                "history holds all that the input topic held, so imported events may count twice; \
                 import into an empty data-dir before the first batch layer starts or, if none of \
                 them was on the topic, say so with -D oryx.{KEY}=beginning"
            )));
        }
        Ok(())
    }
}
