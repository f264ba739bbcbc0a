//! Brings all of history to the workers of a build.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use operators::team::Team;

use super::schedule::Plan;
use crate::AppError;
use crate::app::{EventBatch, Feed, Tally, Visit, WorkerPartitioner};
use crate::control::Erasures;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::topic::{Block, Position};

/// The bytes that each worker gets in a round.
const ROUND_BYTES: usize = 1 << 20;

/// Rounds of batches; `None` after the last.
pub(super) type Rounds = Receiver<Result<Option<Vec<EventBatch>>, AppError>>;

/// Reads on a thread of its own, a little ahead of the workers. Input from `fresh_from` on is fresh.
pub(super) fn read_ahead(
    deployment: &Arc<Deployment>,
    plan: &Plan,
    fresh_from: Option<Position>,
    erasures: Erasures,
    workers: usize,
) -> Rounds {
    let (sender, rounds) = sync_channel(2);
    let (deployment, plan) = (deployment.clone(), plan.clone());
    crate::process::spawn_vital("history", move || {
        let read = read(&deployment, &plan, fresh_from, &erasures, workers, &sender);
        _ = sender.send(read.map(|()| None).map_err(AppError::new));
        Ok(())
    });
    rounds
}

fn read(
    deployment: &Arc<Deployment>,
    plan: &Plan,
    fresh_from: Option<Position>,
    erasures: &Erasures,
    workers: usize,
    rounds: &SyncSender<Result<Option<Vec<EventBatch>>, AppError>>,
) -> Result<()> {
    let mut partitioner = WorkerPartitioner::new(workers);
    let mut push = |block: Block, is_imported: bool| {
        let fresh_from = match &fresh_from {
            None => 0,
            Some(_) if is_imported => u64::MAX,
            Some(position) => position.get(block.partition),
        };
        erasures
            .without_erased(block, is_imported)
            .iter()
            .for_each(|block| partitioner.push(block, fresh_from));
        if partitioner.bytes >= workers * ROUND_BYTES {
            rounds
                .send(Ok(Some(partitioner.take())))
                .map_err(|_| AppError::new("the build has ended"))?;
        }
        Ok::<_, AppError>(())
    };
    let mut reader = Reader::open(deployment, Position::default(), Some(plan.position.clone()))?;
    crate::fail::point("history-opened");
    for segment in reader.index().imports.iter().take(plan.imports).flat_map(|it| &it.segments) {
        for block in segment.read(&deployment.history.segments)? {
            push(block?, true)?;
        }
    }
    while let Some(block) = reader.next_until_end()? {
        push(block, false)?;
    }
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
