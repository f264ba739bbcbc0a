//! Which partition a keyed record goes to.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Topic, TopicError, distance};

/// How many of each partition's last records tell how its keys were placed.
const SAMPLE: u64 = 4;

/// A deployment keeps its partitioner, or one key's records would lose their order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Partitioner {
    /// As Kafka's Java client.
    Murmur2,
    /// As Gemsbok 0.1.
    Xxh3,
}

impl Partitioner {
    pub fn partition(self, key: &[u8], partitions: u32) -> u32 {
        match self {
            Self::Murmur2 => {
                (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
            }
            Self::Xxh3 => (xxh3_64(key) % u64::from(partitions)) as u32,
        }
    }

    /// The one that placed the topic's latest keys, where storage does not say.
    pub fn of(topic: &dyn Topic) -> Result<Self, TopicError> {
        let (bounds, partitions) = (topic.bounds()?, topic.partitions()?);
        let mut fits = [true; 2];
        let last = bounds.end.iter().filter(|_| partitions > 1).flat_map(|(partition, end)| {
            let count = distance(bounds.start.get(partition), end).min(SAMPLE);
            (end - count..end).map(move |offset| (partition, offset))
        });
        for (partition, offset) in last {
            let block = topic.peek(partition, offset)?;
            for (key, _) in block.iter().flat_map(|it| it.records()).filter(|it| !it.0.is_empty()) {
                for (fits, partitioner) in fits.iter_mut().zip([Self::Murmur2, Self::Xxh3]) {
                    *fits &= partitioner.partition(key, partitions) == partition;
                }
            }
        }
        Ok(if fits == [false, true] { Self::Xxh3 } else { Self::Murmur2 })
    }
}
