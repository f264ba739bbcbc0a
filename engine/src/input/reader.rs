//! The one way to read input: from any position, across history and topic, with repeats dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::history::{Index, Ledger};
use crate::storage::StorageError;
use crate::topic::{Block, Cursor, Position, Role, TopicError, distance, epoch_of};

/// How long a reader with an end waits for records that it knows to exist.
const PATIENCE: Duration = Duration::from_secs(30);

/// A reader without an end passes over earlier records for this long at a time, so that its caller
/// can attend to other things.
const SKIP_TIME: Duration = Duration::from_millis(2);

type Blocks = Box<dyn Iterator<Item = Result<Block, StorageError>> + Send>;

pub(crate) struct Reader {
    deployment: Arc<Deployment>,
    /// Everything before this was yielded, or was not asked for.
    position: Position,
    /// With an end, partitions are read one after another, so the order is always the same.
    until: Option<Position>,
    /// Its `end`, `lost` and `lineage` move on as the topic is scanned, and so does the ledger.
    index: Index,
    ledger: Ledger,
    /// The open segment, with its partition and end.
    segment: Option<(Blocks, u32, u64)>,
    /// The open cursor, and the one partition that it is for, if any.
    cursor: Option<(Box<dyn Cursor>, Option<u32>)>,
}

impl Reader {
    pub fn open(
        deployment: &Arc<Deployment>,
        from: Position,
        until: Option<Position>,
    ) -> Result<Self> {
        let (deployment, (index, ledger)) = (deployment.clone(), deployment.history.open()?);
        Ok(Self { deployment, position: from, until, index, ledger, segment: None, cursor: None })
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// The index and the ledger as they stand after what was read.
    pub(super) fn finish(self) -> (Index, Ledger) {
        (self.index, self.ledger)
    }

    /// The writes in all of the input so far.
    pub fn ledger_now(deployment: &Arc<Deployment>) -> Result<Ledger> {
        let end = deployment.topic(Role::Input)?.bounds()?.end;
        let mut reader = Self::open(deployment, deployment.history.index()?.end, Some(end))?;
        while reader.next_until_end()?.is_some() {}
        Ok(reader.ledger)
    }

    /// The next records of a reader that has an end; `None` there.
    pub fn next_until_end(&mut self) -> Result<Option<Block>> {
        let started = Instant::now();
        while self.current_partition().is_some() {
            if let Some(block) = self.poll(Duration::from_millis(200))? {
                return Ok(Some(block));
            }
            if self.current_partition().is_some() && started.elapsed() > PATIENCE {
                let cause = format!("it gave no record for {} s", PATIENCE.as_secs());
                return Err(TopicError::Unavailable { topic: "input".into(), cause }.into());
            }
        }
        Ok(None)
    }

    /// The next records, unless none come within `wait`. The position may move on even so.
    pub fn poll(&mut self, mut wait: Duration) -> Result<Option<Block>> {
        let deadline = Instant::now() + wait + SKIP_TIME;
        while self.until.is_none() && Instant::now() < deadline
            || self.current_partition().is_some()
        {
            let block = match self.archived()? {
                Some(block) => block,
                None => match self.live(wait)? {
                    Some(block) => block,
                    None => break,
                },
            };
            let (partition, end) = (block.partition, block.end());
            let wanted = self.position.get(partition)..self.limit(partition);
            self.position.advance(partition, end.min(wanted.end));
            if end > wanted.start {
                wait = Duration::ZERO;
                if let Some(block) = Some(block.clipped(wanted)).filter(|block| !block.is_empty()) {
                    return Ok(Some(block));
                }
            }
        }
        Ok(None)
    }

    /// The first partition that has not been read to its end, for a reader that has one.
    fn current_partition(&self) -> Option<u32> {
        let mut ends = self.until.as_ref()?.iter();
        ends.find(|&(partition, end)| self.position.get(partition) < end)
            .map(|(partition, _)| partition)
    }

    fn limit(&self, partition: u32) -> u64 {
        self.until.as_ref().map_or(u64::MAX, |until| until.get(partition))
    }

    /// The next block from the segments, if the position is still among them.
    fn archived(&mut self) -> Result<Option<Block>> {
        let current = self.current_partition();
        let is_current = |partition| current.is_none_or(|current| current == partition);
        if let Some((blocks, partition, end)) =
            self.segment.as_mut().filter(|open| is_current(open.1))
        {
            let after = Block::at(*partition, *end);
            return match blocks.next() {
                Some(block) => Ok(Some(block.inspect_err(|_| self.segment = None)?)),
                None => Ok(self.segment.take().map(|_| after)),
            };
        }
        let behind =
            self.index.end.iter().find(|&(at, end)| is_current(at) && self.position.get(at) < end);
        let Some((partition, end)) = behind else { return Ok(None) };
        let mut segments = self.index.segments.iter();
        let next =
            segments.find(|it| it.partition == partition && it.end > self.position.get(partition));
        let Some(segment) = next.cloned() else { return Ok(Some(Block::at(partition, end))) };
        match segment.read(&self.deployment.history.segments) {
            Ok(blocks) => self.segment = Some((Box::new(blocks), partition, segment.end)),
            // It may have been merged or purged since the index was read.
            Err(missing @ StorageError::Missing { .. }) => {
                self.reload()?;
                if self.index.segments.contains(&segment) {
                    return Err(missing.into());
                }
            }
            Err(other) => return Err(other.into()),
        }
        Ok(Some(Block::at(partition, 0)))
    }

    /// The next block from the topic, less what the ledger has seen.
    fn live(&mut self, wait: Duration) -> Result<Option<Block>> {
        let current = self.current_partition();
        if self.cursor.as_ref().is_none_or(|(_, opened_for)| *opened_for != current) {
            let mut from = self.index.end.clone();
            let ends = self.until.iter().flat_map(Position::iter);
            ends.filter(|&(other, _)| Some(other) != current)
                .for_each(|(other, end)| from.advance(other, end));
            self.cursor = Some((self.deployment.topic(Role::Input)?.cursor(&from)?, current));
        }
        let (cursor, _) = self.cursor.as_mut().expect("it was just opened");
        let Some(block) = cursor.poll(wait)? else { return Ok(None) };
        let partition = block.partition;
        if current.is_some_and(|current| current != partition) {
            return Ok(Some(Block::at(partition, 0)));
        }
        if block.offset > self.index.end.get(partition) {
            let dropped_before = cursor.dropped_before(partition);
            // The block is read again after a failure here.
            let is_archived =
                self.explain_gap(&block, dropped_before).inspect_err(|_| self.cursor = None)?;
            if is_archived {
                return Ok(Some(Block::at(partition, 0)));
            }
        }
        let block = block.clipped(0..self.limit(partition));
        self.index.end.advance(partition, block.end());
        if !self.deployment.address(Role::Input).is_embedded() {
            self.index.lineage.note(&block);
        }
        Ok(Some(self.ledger.admit(block, self.index.lost > 0 || !self.index.begun)))
    }

    /// Whether the records before `block` have moved to history. Otherwise it counts those lost.
    fn explain_gap(&mut self, block: &Block, dropped_before: u64) -> Result<bool, Error> {
        let (partition, due) = (block.partition, self.index.end.get(block.partition));
        let lost = distance(due, dropped_before.min(block.offset).min(self.limit(partition)));
        let is_rewound = epoch_of(block.offset) > epoch_of(due);
        if (lost > 0 || is_rewound) && self.deployment.history.index()?.end.get(partition) > due {
            return self.reload().map(|()| true);
        }
        if lost > 0 && self.index.begun {
            tracing::warn!(
                "{lost} records of input partition {partition} were lost: the broker dropped them \
                 before they were read; raise the topic's retention"
            );
            self.index.lost += lost;
        }
        Ok(false)
    }

    fn reload(&mut self) -> Result<()> {
        ((self.index, self.ledger), self.cursor) = (self.deployment.history.open()?, None);
        Ok(())
    }
}
