//! Writes the arrays of a new generation from all workers.

use std::sync::Arc;

use operators::team::Team;
use serde_bytes::ByteBuf;

use super::{Artifacts, Element};
use crate::AppError;

/// One worker's way to store its part of a generation.
///
/// Where all processes share the generation's storage, each writes its own shard of an array.
/// Otherwise worker 0 writes the array whole. Readers see one array either way.
pub struct Shards<'a> {
    /// The first worker of each process that writes has it.
    out: Option<&'a mut Artifacts>,
    is_split: bool,
}

/// All goes through worker 0, which has the [`Artifacts`].
impl<'a> From<Option<&'a mut Artifacts>> for Shards<'a> {
    fn from(out: Option<&'a mut Artifacts>) -> Self {
        Self { out, is_split: false }
    }
}

impl<'a> Shards<'a> {
    pub(crate) fn split(out: Option<&'a mut Artifacts>) -> Self {
        Self { out, is_split: true }
    }

    /// Whether each process writes files of its own.
    pub fn is_split(&self) -> bool {
        self.is_split
    }

    /// Takes the files that are not in parts. Only worker 0 gets it.
    pub fn artifacts(&mut self, team: &Team) -> Option<&mut Artifacts> {
        self.out.as_deref_mut().filter(|_| team.is_leader())
    }

    /// Stores every worker's `part`, end to end in the order of the workers, as the array `name`.
    /// A collective: all get the same error.
    pub fn array<T: Element>(
        &mut self,
        team: &mut Team,
        name: &str,
        part: impl AsRef<[T]> + Send + Sync + 'static,
    ) -> Result<(), AppError> {
        let places = team.ranges(part.as_ref().len());
        let parts = team.all_gather_in_process(Arc::new(part));
        let parts = Vec::from_iter(parts.iter().map(|part| (**part).as_ref()));
        let (workers, total) = (team.process_workers(), places[team.peers() - 1].end);
        let stored = if self.is_split && total > 0 {
            let own = places[workers.start].start..places[workers.end - 1].end;
            let out = self.out.as_mut().filter(|_| !own.is_empty());
            out.map_or(Ok(()), |out| out.shard(name, own, &parts))
        } else {
            let sent = parts.iter().filter(|_| team.index_in_process() == 0 && !team.is_leader());
            let sent = Vec::from_iter(sent.map(|part| bytemuck::cast_slice::<T, u8>(part)));
            let others = team.gather(ByteBuf::from(sent.concat())).unwrap_or_default();
            let own = parts.iter().map(|part| bytemuck::cast_slice(part));
            let all = Vec::from_iter(own.chain(others.iter().map(|bytes| &bytes[..])));
            self.artifacts(team).map_or(Ok(()), |out| out.array_of_bytes::<T>(name, &all))
        };
        team.agree(stored)
    }
}
