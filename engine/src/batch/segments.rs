//! Has every worker of a cluster read some of history's segments from shared storage.
//!
//! In a round each worker reads one segment, and deals its records out in the usual stripes. So a
//! worker gets the same events in the same order as if process 0 had read them all. A topic
//! of several partitions is archived before a build, so none of its records come after the segments.

use std::sync::Arc;

use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::history::HistoryEnd;
use super::merged::Merged;
use crate::AppError;
use crate::app::{EventBatch, Plugin, WorkerPartitioner};
use crate::control::{Erasure, Erasures};
use crate::history::Index;
use crate::history::segment::Segment;
use crate::shared_storage::is_shared;
use crate::storage::{StorageError, Store};
use crate::topic::{Block, Position};

/// What worker 0 tells the others of history.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SegmentPlan {
    /// In the order of a build, each with whether it was imported.
    segments: Vec<(Segment, bool)>,
    /// The segments hold the input before this.
    pub until: Position,
    fresh_from: Option<Position>,
    erasures: Vec<(u64, Erasure)>,
    merges: Vec<(String, String)>,
}

impl SegmentPlan {
    pub fn new(index: &Index, end: &HistoryEnd, fresh_from: Option<Position>) -> Self {
        let until = end.position.meet(&index.end);
        let imported = index.imports.iter().take(end.imports).flat_map(|it| &it.segments);
        let mut segments = Vec::from_iter(imported.map(|segment| (segment.clone(), true)));
        for (partition, limit) in until.iter() {
            let mut reached = 0;
            let own = index.segments.iter().filter(|it| it.partition == partition);
            let begun = own.take_while(|it| std::mem::replace(&mut reached, it.end) < limit);
            segments.extend(begun.map(|segment| (segment.clone(), false)));
        }
        Self {
            segments,
            until,
            fresh_from,
            erasures: end.erasures.list(),
            merges: end.merged.list(),
        }
    }

    /// Whether there are segments, and every process has them in its own `store`. A collective.
    pub fn is_readable(&self, team: &mut Team, store: &Store) -> bool {
        !self.segments.is_empty()
            && is_shared(team, "data-dir", || {
                let names = store.list()?;
                let lacking =
                    self.segments.iter().find(|it| names.binary_search(&it.0.name).is_err());
                lacking.map_or(Ok(()), |it| {
                    Err(StorageError::Missing { path: store.shown(&it.0.name) })
                })
            })
    }

    /// Passes on this worker's batches of each round, and returns the next sequence number.
    /// A collective.
    pub fn read(
        &self,
        team: &mut Team,
        store: &Store,
        plugin: &Arc<dyn Plugin>,
        take: &mut dyn FnMut(&mut Team, Vec<EventBatch>),
    ) -> Result<u64, AppError> {
        let workers = team.process_workers();
        let end = (team.index_in_process() == 0).then(|| Arc::new(self.end(plugin)));
        let end = team.all_gather_in_process(end).swap_remove(0).expect("the first worker has it");
        // Neighbouring segments go to different processes, so that a short round is even too.
        let processes = team.processes();
        let turn = |worker: usize| worker % workers.len() * processes + worker / workers.len();
        let (own_turn, mut sequence) = (turn(team.index()), crate::fail::first_sequence());
        for round in self.segments.chunks(team.peers()) {
            let (segment, is_imported) = round.get(own_turn).map(|(it, is)| (it, *is)).unzip();
            let is_imported = is_imported == Some(true);
            let blocks = segment.map_or(Ok(Vec::new()), |it| read(it, is_imported, store, &end));
            let records =
                |blocks: &Vec<Block>| blocks.iter().map(|it| it.len() as u64).sum::<u64>();
            let counted = (own_turn, blocks.as_ref().map(records).map_err(AppError::new));
            let mut partitioner = WorkerPartitioner::new(team.peers());
            partitioner.sequence = sequence;
            for (turn, records) in team.all_reduce(vec![counted], Vec::extend) {
                let records = records?;
                sequence += records;
                partitioner.sequence += if turn < own_turn { records } else { 0 };
            }
            for block in blocks.into_iter().flatten() {
                partitioner.push(&block, fresh_offset(&self.fresh_from, &block, is_imported));
            }
            let mut batches =
                Vec::from_iter(team.exchange(partitioner.take()).into_iter().enumerate());
            batches.sort_by_key(|(sender, _)| turn(*sender));
            take(team, batches.into_iter().map(|(_, batch)| batch).collect());
        }
        Ok(sequence)
    }

    fn end(&self, plugin: &Arc<dyn Plugin>) -> HistoryEnd {
        let mut erasures = Erasures::new(plugin);
        self.erasures.iter().for_each(|(offset, erasure)| erasures.add(*offset, erasure.clone()));
        let merged = Merged::of(plugin, &self.merges);
        HistoryEnd { position: self.until.clone(), imports: 0, erasures, merged }
    }
}

/// The offset from which a block's records are fresh.
pub(super) fn fresh_offset(fresh_from: &Option<Position>, block: &Block, is_imported: bool) -> u64 {
    match fresh_from {
        None => 0,
        Some(_) if is_imported => u64::MAX,
        Some(position) => position.get(block.partition),
    }
}

fn read(
    segment: &Segment,
    is_imported: bool,
    store: &Store,
    end: &HistoryEnd,
) -> Result<Vec<Block>, StorageError> {
    let limit = if is_imported { u64::MAX } else { end.position.get(segment.partition) };
    let mut blocks = Vec::new();
    for block in segment.read(store)? {
        blocks.extend(end.kept(block?.clipped(0..limit), is_imported));
    }
    crate::fail::point("segment-read");
    Ok(blocks)
}
