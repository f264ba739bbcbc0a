//! What storage holds of each topic. A topic's lineage lives in the register that lists its copy,
//! so that a rewind and a copy of the same records cannot both be stored.

use crate::checkpoints::Checkpoints;
use crate::error::{Error, Result};
use crate::history::History;
use crate::history::segment::Segment;
use crate::models::Models;
use crate::status::{Batch, Speed, Status};
use crate::storage::{StorageError, Store};
use crate::topic::{Block, Lineage, Position, Rewind, Role, Topic, TopicError, distance};

#[derive(Clone)]
pub(crate) struct StoredLog {
    pub role: Role,
    pub history: History,
    pub models: Models,
    pub checkpoints: Checkpoints,
    /// Holds the statuses.
    pub store: Store,
}

pub(crate) struct State {
    pub lineage: Lineage,
    /// Storage stands for the records before this.
    pub(super) end: Position,
    /// The latest of those records.
    pub(super) segments: Vec<Segment>,
    pub(super) files: Store,
}

impl StoredLog {
    pub fn read(&self) -> Result<State> {
        let (lineage, end, segments, files) = match self.role {
            Role::Input => {
                let index = self.history.index()?;
                (index.lineage, index.end, index.segments, &self.history.segments)
            }
            Role::Update => {
                let releases = self.models.releases()?;
                let end = Position::single(releases.updates_reached());
                (releases.lineage, end, Vec::new(), &self.store)
            }
            Role::Control => {
                let checkpoint = self.checkpoints.read()?;
                let end = Position::single(checkpoint.end());
                (checkpoint.lineage, end, checkpoint.commands, &self.checkpoints.files)
            }
        };
        Ok(State { lineage, end, segments, files: files.clone() })
    }

    /// The furthest that any layer is known to have read.
    pub(super) fn reached(&self) -> Result<Position> {
        let (mut reached, releases) = (self.read()?.end, self.models.releases()?);
        let entries = releases.entries.iter();
        match self.role {
            Role::Input => {
                entries.for_each(|entry| reached.advance_to(&entry.coverage.position));
                reached.advance_to(&Status::<Speed>::read(&self.store).layer.position);
            }
            Role::Update => {}
            Role::Control => {
                let last_build = Status::<Batch>::read(&self.store).layer.last_build;
                let offsets = entries.map(|it| it.control).chain(last_build.map(|it| it.control));
                offsets.chain([releases.purged]).for_each(|offset| reached.advance(0, offset));
            }
        }
        Ok(reached)
    }

    /// Stores a rewind, unless storage has moved on from the state that it was found against.
    /// `lasts` end in the records by which the log is known from now on.
    pub(super) fn record(&self, found: &State, rewind: Rewind, lasts: &[Block]) -> Result<()> {
        let add = |lineage: &mut Lineage, end: Position| {
            let is_same = *lineage == found.lineage && end == found.end;
            lineage.rewinds.push(rewind.clone());
            lasts.iter().for_each(|block| lineage.note(block));
            if is_same { Ok(()) } else { Err(Error::Overtaken) }
        };
        let recorded = match self.role {
            Role::Input => self.history.update(|index| {
                index.lost += rewind.lost;
                add(&mut index.lineage, index.end.clone())
            }),
            Role::Update => {
                let updated = self.models.update(|releases| {
                    let end = Position::single(releases.updates_reached());
                    releases.announced_at = None;
                    add(&mut releases.lineage, end)
                });
                updated.map(drop)
            }
            Role::Control => self.checkpoints.update(|checkpoint| {
                let end = Position::single(checkpoint.end());
                add(&mut checkpoint.lineage, end)
            }),
        };
        match recorded {
            Err(Error::Overtaken) => return Ok(()),
            recorded => recorded?,
        }
        tracing::warn!("{}", rewind.describe(self.role.name()));
        Ok(())
    }

    /// Has an embedded log go on after all that was read, if its file was deleted or is an old copy.
    pub fn resume(&self, log: &dyn Topic) -> Result<()> {
        // A backup leaves the update topic out, and its layers write it anew.
        if self.role == Role::Update {
            return Ok(());
        }
        let reached = self.reached()?.get(0);
        let Some(end) = log.skip_to(reached)? else { return Ok(()) };
        let state = self.read()?;
        let lost = distance(end.max(state.end.get(0)), reached);
        self.record(
            &state,
            Rewind { noticed_ms: crate::clock::now_ms(), restarts: Vec::new(), lost },
            &[],
        )
    }

    /// A check reads storage once in so many rounds, since a bucket charges for each request.
    pub(super) fn rounds_between_reads(&self) -> u64 {
        if self.store.local_path().is_some() { 1 } else { 10 }
    }

    /// Any error, as one of the topic that could not be checked.
    pub fn failure(&self, error: Error) -> TopicError {
        let (topic, cause) = (self.role.name().to_owned(), error.to_string());
        match error {
            Error::Topic(error) => error,
            Error::Storage(StorageError::Newer { .. }) => TopicError::Unusable { topic, cause },
            _ => TopicError::Unavailable { topic, cause },
        }
    }
}
