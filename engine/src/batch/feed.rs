//! Brings all of history to the workers of a build.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use operators::team::Team;

use super::merged::Merged;
use crate::AppError;
use crate::app::{EventBatch, Feed, NoteReader, Plugin, Tally, Visit, WorkerPartitioner};
use crate::control::{self, Command, Commands, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::topic::{Block, Position, Role};

/// The bytes that each worker gets in a round.
const ROUND_BYTES: usize = 1 << 20;

/// Rounds of batches; `None` after the last.
pub(super) type Rounds = Receiver<Result<Option<Vec<EventBatch>>, AppError>>;

/// How far history is read, and what is left out of it.
#[derive(Clone)]
pub(crate) struct HistoryEnd {
    pub(super) position: Position,
    /// The number of imports.
    pub(super) imports: usize,
    pub(super) erasures: Erasures,
    pub(super) merged: Merged,
}

impl HistoryEnd {
    pub fn now(deployment: &Arc<Deployment>, plugin: &Arc<dyn Plugin>) -> Result<Self> {
        let mut erasures = Erasures::new(plugin);
        Commands::new(deployment, false).catch_up(&mut |commands| {
            for (offset, command) in commands {
                if let Command::Erase(erasure) = command {
                    erasures.add(offset, erasure);
                }
            }
        })?;
        let position = deployment.topic(Role::Input)?.bounds()?.end;
        let merged = Merged::read(deployment, plugin, u64::MAX)?;
        Ok(Self { position, imports: deployment.history.index()?.imports.len(), erasures, merged })
    }
}

/// Visits each block of history, and says whether it was imported.
pub(crate) fn read_history(
    deployment: &Arc<Deployment>,
    end: &HistoryEnd,
    visit: &mut dyn FnMut(&Block, bool) -> Result<()>,
) -> Result<()> {
    let mut visit = |block: Block, is_imported: bool| {
        let kept = end.erasures.without_erased(block, is_imported);
        kept.into_iter().try_for_each(|block| visit(&end.merged.renamed(block), is_imported))
    };
    let mut reader = Reader::open(deployment, Position::default(), Some(end.position.clone()))?;
    crate::fail::point("history-opened");
    for segment in reader.index().imports.iter().take(end.imports).flat_map(|it| &it.segments) {
        for block in segment.read(&deployment.history.segments)? {
            visit(block?, true)?;
        }
    }
    while let Some(block) = reader.next_until_end()? {
        visit(block, false)?;
    }
    Ok(())
}

pub(super) fn note_reader(deployment: &Arc<Deployment>) -> NoteReader {
    let deployment = deployment.clone();
    Arc::new(move |patch| control::read_notes(&deployment, patch).map_err(AppError::new))
}

/// Reads on a thread of its own, a little ahead of the workers. Input from `fresh_from` on is fresh.
pub(super) fn read_ahead(
    deployment: &Arc<Deployment>,
    end: HistoryEnd,
    fresh_from: Option<Position>,
    workers: usize,
) -> Rounds {
    let (sender, rounds) = sync_channel(2);
    let deployment = deployment.clone();
    crate::process::spawn_vital("history", move || {
        let read = read(&deployment, &end, fresh_from, workers, &sender);
        _ = sender.send(read.map(|()| None).map_err(AppError::new));
        Ok(())
    });
    rounds
}

fn read(
    deployment: &Arc<Deployment>,
    end: &HistoryEnd,
    fresh_from: Option<Position>,
    workers: usize,
    rounds: &SyncSender<Result<Option<Vec<EventBatch>>, AppError>>,
) -> Result<()> {
    let mut partitioner = WorkerPartitioner::new(workers);
    read_history(deployment, end, &mut |block, is_imported| {
        let fresh_from = match &fresh_from {
            None => 0,
            Some(_) if is_imported => u64::MAX,
            Some(position) => position.get(block.partition),
        };
        partitioner.push(block, fresh_from);
        if partitioner.bytes >= workers * ROUND_BYTES {
            rounds
                .send(Ok(Some(partitioner.take())))
                .map_err(|_| AppError::new("the build has ended"))?;
        }
        Ok(())
    })?;
    _ = rounds.send(Ok(Some(partitioner.take())));
    Ok(())
}

/// One worker's end. Only worker 0 has the rounds, and in the end the whole tally.
pub(super) struct HistoryFeed {
    pub rounds: Option<Rounds>,
    pub tally: Tally,
}

impl Feed for HistoryFeed {
    fn deliver(&mut self, team: &mut Team, visit: Visit) -> Result<(), AppError> {
        loop {
            let batches =
                self.rounds.as_ref().map(|rounds| match rounds.recv().unwrap_or(Ok(None)) {
                    Ok(Some(batches)) => batches.into_iter().map(|batch| Ok(Some(batch))).collect(),
                    end => vec![end.map(|_| None); team.peers()],
                });
            let Some(batch): Option<EventBatch> = team.scatter(batches)? else { return Ok(()) };
            let mut tally = Tally::default();
            batch.decode(visit, &mut tally);
            // Waiting for the tallies also keeps worker 0 from flooding a slower one.
            team.gather(tally).into_iter().flatten().for_each(|tally| self.tally.add(tally));
        }
    }
}
