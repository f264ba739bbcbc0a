//! Brings all of history to the workers of a build.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use operators::team::Team;

use super::history::{HistoryEnd, read_from};
use super::segments::{SegmentPlan, fresh_offset};
use crate::AppError;
use crate::app::{EventBatch, Feed, Plugin, Tally, Visit, WorkerPartitioner};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::topic::Position;

/// The bytes that each worker gets in a round.
const ROUND_BYTES: usize = 1 << 20;

/// A batch for each worker; `None` after the last.
type Round = Result<Option<Vec<EventBatch>>, AppError>;

/// What a build reads. Only worker 0 knows it.
#[derive(Clone)]
pub(super) struct Extent {
    pub end: HistoryEnd,
    /// Input from here on is fresh; with `None`, all is.
    pub fresh_from: Option<Position>,
}

/// One worker's end. Worker 0 has the whole tally in the end.
pub(super) struct HistoryFeed<'a> {
    deployment: &'a Arc<Deployment>,
    plugin: &'a Arc<dyn Plugin>,
    extent: Option<&'a Extent>,
    pub tally: Tally,
}

impl<'a> HistoryFeed<'a> {
    pub fn new(
        deployment: &'a Arc<Deployment>,
        plugin: &'a Arc<dyn Plugin>,
        extent: Option<&'a Extent>,
    ) -> Self {
        Self { deployment, plugin, extent, tally: Tally::default() }
    }

    /// Has all processes read the segments, if they can. It then returns where those end, and the
    /// sequence number of the next record.
    fn deliver_segments(
        &mut self,
        team: &mut Team,
        visit: Visit,
    ) -> Result<Option<(Position, u64)>, AppError> {
        if team.processes() == 1 {
            return Ok(None);
        }
        let (history, plugin) = (&self.deployment.history, self.plugin);
        // Archiving would merge the last segments away under their readers.
        let _unchanged = self.extent.map(|_| history.writing.lock());
        let plan = team.broadcast(self.extent.map(|Extent { end, fresh_from }| {
            let index = history.index().map_err(AppError::new)?;
            Ok::<_, AppError>(SegmentPlan::new(&index, end, fresh_from.clone()))
        }));
        let plan = plan.as_ref().as_ref().map_err(Clone::clone)?;
        if !plan.is_readable(team, &history.segments) {
            return Ok(None);
        }
        let mut take = |team: &mut Team, batches| self.decode(team, batches, visit);
        let records = plan.read(team, &history.segments, plugin, &mut take)?;
        Ok(Some((plan.until.clone(), records)))
    }

    fn decode(&mut self, team: &mut Team, batches: Vec<EventBatch>, visit: Visit) {
        let mut tally = Tally::default();
        batches.into_iter().for_each(|batch| batch.decode(visit, &mut tally));
        // Waiting for the tallies also keeps worker 0 from flooding a slower one.
        team.gather(tally).into_iter().flatten().for_each(|tally| self.tally.add(tally));
    }
}

impl Feed for HistoryFeed<'_> {
    fn deliver(&mut self, team: &mut Team, visit: Visit) -> Result<(), AppError> {
        let start = self.deliver_segments(team, visit)?;
        let rounds =
            self.extent.map(|it| read_ahead(self.deployment, it.clone(), start, team.peers()));
        loop {
            let batches = rounds.as_ref().map(|rounds| match rounds.recv().unwrap_or(Ok(None)) {
                Ok(Some(batches)) => batches.into_iter().map(|batch| Ok(Some(batch))).collect(),
                end => vec![end.map(|_| None); team.peers()],
            });
            let Some(batch): Option<EventBatch> = team.scatter(batches)? else { return Ok(()) };
            self.decode(team, vec![batch], visit);
        }
    }
}

/// Reads what follows the segments, or all, on a thread of its own, a little ahead of the workers.
fn read_ahead(
    deployment: &Arc<Deployment>,
    extent: Extent,
    start: Option<(Position, u64)>,
    workers: usize,
) -> Receiver<Round> {
    let (sender, rounds) = sync_channel(2);
    let deployment = deployment.clone();
    crate::process::spawn_vital("history", move || {
        let read = read(&deployment, &extent, start, workers, &sender);
        _ = sender.send(read.map(|()| None).map_err(AppError::new));
        Ok(())
    });
    rounds
}

fn read(
    deployment: &Arc<Deployment>,
    Extent { end, fresh_from }: &Extent,
    start: Option<(Position, u64)>,
    workers: usize,
    rounds: &SyncSender<Round>,
) -> Result<()> {
    let (mut partitioner, (start, sequence)) = (WorkerPartitioner::new(workers), start.unzip());
    partitioner.sequence = sequence.unwrap_or_else(crate::fail::first_sequence);
    read_from(deployment, start, end, &mut |block, is_imported| {
        partitioner.push(block, fresh_offset(fresh_from, block, is_imported));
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
