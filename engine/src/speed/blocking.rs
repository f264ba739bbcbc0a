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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use operators::team::{TeamConfig, execute};

    use super::*;
    use crate::app::{Epoch, WorkerPartitioner};
    use crate::topic::Block;
    use crate::updates::messages;

    /// Sends back each message that it has learnt, and asks after each whether to pause.
    #[derive(Default)]
    struct Echo(VecDeque<String>);

    impl AnySpeed for Echo {
        fn learn(
            &mut self,
            team: &mut Team,
            feed: &mut dyn Feed,
            _: &mut Quality,
        ) -> Result<(), AppError> {
            feed.deliver(team, &mut |_, message| {
                self.0.push_back(message.into());
                Ok(())
            })
        }

        fn emit(&mut self, _: &mut Team, frame: &mut Frame) {
            while let Some(message) = self.0.pop_front() {
                frame.message(if frame.repeats() { "AGAIN" } else { "NEW" }, &message);
                if !self.0.is_empty() && frame.pause() {
                    break;
                }
            }
        }
    }

    #[test]
    fn an_app_that_pauses_learns_each_event_once_and_its_frame_goes_on() {
        let results = execute(TeamConfig::threads(2), |team| {
            let mut run = BlockingRun::new(Box::new(Echo::default()));
            if !team.is_leader() {
                while let Command::Step(_, input) = team.scatter(None) {
                    run.step(team, *input).unwrap();
                }
                return Vec::new();
            }
            let (mut driver, mut partitioner) =
                (BlockingDriver::new(1, run), WorkerPartitioner::new(2));
            for (number, (ends_frame, repeats)) in
                (0..).zip([(false, true), (true, false), (true, false)])
            {
                let mut block = Block::default();
                (0..200).for_each(|n| block.push(b"", format!("{number}.{n}").as_bytes()));
                partitioner.push(&block, 0);
                let time_slice = Some(Duration::ZERO);
                let epoch = Epoch {
                    number,
                    clock_ms: None,
                    ends_frame,
                    repeats,
                    sample_rate: 0.0,
                    time_slice,
                };
                let input =
                    |(worker, events)| EpochInput { worker, epoch, events, erased: Vec::new() };
                driver.push(partitioner.take().into_iter().enumerate().map(input).collect());
            }
            // For each epoch: its steps, and its output.
            let (mut epochs, mut open) = (Vec::new(), (0, Report::default()));
            while let Some(output) = driver.collect(team).unwrap().pop() {
                open.0 += 1;
                open.1.add(output.report);
                epochs.extend(output.closes_epoch.then(|| std::mem::take(&mut open)));
            }
            Box::new(driver).close(team);
            epochs
        });
        let epochs = results.unwrap().remove(0);
        let count =
            |report: &Report, key| messages(&report.blocks).filter(|it| it.0 == key).count();
        let counts =
            epochs.iter().map(|(_, it)| (it.tally.records, count(it, "AGAIN"), count(it, "NEW")));
        assert_eq!(Vec::from_iter(counts), [(200, 0, 0), (200, 400, 0), (200, 0, 200)]);
        assert!(epochs[0].0 == 1 && epochs[1].0 > 1);
    }
}
