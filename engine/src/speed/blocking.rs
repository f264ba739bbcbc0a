//! Runs an app's blocking [`Speed`](crate::Speed), which calls collectives and so cannot be an
//! operator. All workers handle one epoch together, and the next waits.

use std::collections::VecDeque;
use std::time::Instant;

use operators::team::Team;

use super::command::Command;
use super::driver::{Driver, EpochInput, EpochOutput};
use crate::AppError;
use crate::app::{AnySpeed, EventBatch, Feed, Frame, Quality, Report, Tally, Visit};
use crate::error::Result;

/// One worker's part of a run.
pub(super) struct BlockingRun {
    speed: Box<dyn AnySpeed>,
    quality: Quality,
    /// Whether any epoch of the open frame repeats.
    repeats: bool,
}

impl BlockingRun {
    pub fn new(speed: Box<dyn AnySpeed>) -> Self {
        Self { speed, quality: Quality::new(), repeats: false }
    }

    /// A collective, which gives worker 0 the output of all.
    pub fn step(&mut self, team: &mut Team, input: EpochInput) -> Result<EpochOutput, AppError> {
        let own = self.learn_and_emit(team, input);
        let mut all = EpochOutput { report: Report::default(), closes_epoch: true };
        for output in team.gather(own).into_iter().flatten() {
            let (report, is_paused) = output?;
            all.report.add(report);
            all.closes_epoch &= !is_paused;
        }
        Ok(all)
    }

    fn learn_and_emit(
        &mut self,
        team: &mut Team,
        EpochInput { epoch, events, .. }: EpochInput,
    ) -> Result<(Report, bool), AppError> {
        let mut feed = BatchFeed { events, tally: Tally::default() };
        self.quality.sample_rate = epoch.sample_rate;
        let learnt = self.speed.learn(team, &mut feed, &mut self.quality);
        self.repeats |= epoch.repeats;
        let deadline = epoch.time_slice.map(|slice| Instant::now() + slice);
        let mut frame = Frame { repeats: self.repeats, deadline, ..Frame::default() };
        if epoch.ends_frame {
            self.speed.emit(team, &mut frame);
            self.repeats = false;
        }
        let report =
            Report { blocks: frame.blocks, tally: feed.tally, scores: self.quality.take() };
        learnt.map(|()| (report, frame.is_paused))
    }
}

struct BatchFeed {
    events: EventBatch,
    tally: Tally,
}

impl Feed for BatchFeed {
    fn deliver(&mut self, _team: &mut Team, visit: Visit) -> Result<(), AppError> {
        self.events.decode(visit, &mut self.tally);
        Ok(())
    }
}

pub(super) struct BlockingDriver {
    id: u64,
    run: BlockingRun,
    waiting: VecDeque<Vec<EpochInput>>,
}

impl BlockingDriver {
    pub fn new(id: u64, run: BlockingRun) -> Self {
        Self { id, run, waiting: VecDeque::new() }
    }
}

impl Driver for BlockingDriver {
    fn takes_erasures(&self) -> bool {
        false
    }

    fn push(&mut self, inputs: Vec<EpochInput>) {
        self.waiting.push_back(inputs);
    }

    /// Takes one step, so that another run has its turn before the next.
    fn collect(&mut self, team: &mut Team) -> Result<Vec<EpochOutput>> {
        let Some(inputs) = self.waiting.front_mut() else { return Ok(Vec::new()) };
        // If the app pauses, it gets the same epoch again without the events.
        let step = |input: &mut EpochInput| {
            input.epoch.repeats |= self.run.repeats;
            let events = std::mem::take(&mut input.events);
            Command::Step(self.id, Box::new(EpochInput { events, ..input.clone() }))
        };
        let Command::Step(_, own) = team.scatter(Some(inputs.iter_mut().map(step).collect()))
        else {
            unreachable!("it was just sent")
        };
        let output = self.run.step(team, *own)?;
        if output.closes_epoch {
            self.waiting.pop_front();
        }
        Ok(vec![output])
    }

    fn close(self: Box<Self>, team: &mut Team) {
        Command::Close(self.id).send_to_all(team);
    }
}
