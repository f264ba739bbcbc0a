//! What each worker of the speed layer does on worker 0's orders.

use std::sync::Arc;
use std::time::{Duration, Instant};

use operators::team::Team;
use serde::{Deserialize, Serialize};

use crate::app::{AnySpeed, EventBatch, Feed, Limits, Plugin, Tally, Visit};
use crate::cluster::agree;
use crate::error::Result;
use crate::topic::Block;
use crate::{AppError, Frame, Generation, Quality};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Order {
    /// Starts the next run, from a generation that follows by broadcast.
    Open {
        erased: Vec<String>,
        limits: Limits,
    },
    /// The next run learns, and says nothing yet.
    Replay(EventBatch),
    /// The next run writes its first frame, or as much of it as it can in the time.
    Draft {
        repeats: bool,
        time: Option<Duration>,
    },
    /// The next run becomes the live one.
    Promote,
    /// The live run learns and writes a frame.
    Step {
        batch: EventBatch,
        sample_rate: f64,
        repeats: bool,
    },
    Stop,
}

/// What came of an order, on one worker or on all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub tally: Tally,
    pub blocks: Vec<Block>,
    pub is_paused: bool,
    /// The sum and the number of live scores.
    pub scores: (f64, u64),
}

/// One worker, with its part of the live run and of the next.
pub(super) struct Crew<'a> {
    pub team: &'a mut Team,
    pub plugin: &'a Arc<dyn Plugin>,
    live: Option<Box<dyn AnySpeed>>,
    next: Option<Box<dyn AnySpeed>>,
    quality: Quality,
}

impl<'a> Crew<'a> {
    pub fn new(team: &'a mut Team, plugin: &'a Arc<dyn Plugin>) -> Self {
        Self { team, plugin, live: None, next: None, quality: Quality::new() }
    }

    /// The life of any worker but the first.
    pub fn follow(&mut self) -> Result<()> {
        loop {
            match self.team.scatter(None) {
                Order::Stop => return Ok(()),
                // Worker 0 hears of a failure, and decides.
                order => _ = self.obey(order, None),
            }
        }
    }

    pub fn order_all(&mut self, order: Order, generation: Option<Generation>) -> Result<Outcome> {
        self.order_each(vec![order; self.team.peers()], generation)
    }

    pub fn order_each(
        &mut self,
        orders: Vec<Order>,
        generation: Option<Generation>,
    ) -> Result<Outcome> {
        match self.team.scatter(Some(orders)) {
            Order::Stop => Ok(Outcome::default()),
            order => Ok(self.obey(order, generation)?),
        }
    }

    fn obey(&mut self, order: Order, generation: Option<Generation>) -> Result<Outcome, AppError> {
        let own = self.work(order, generation);
        let mut all = Outcome::default();
        for outcome in self.team.gather(own).into_iter().flatten() {
            let Outcome { tally, blocks, is_paused, scores } = outcome?;
            all.is_paused |= is_paused;
            all.tally.add(tally);
            all.blocks.extend(blocks);
            all.scores = (all.scores.0 + scores.0, all.scores.1 + scores.1);
        }
        Ok(all)
    }

    fn work(&mut self, order: Order, generation: Option<Generation>) -> Result<Outcome, AppError> {
        const OPENED: &str = "worker 0 opened the run first";
        let (mut frame, mut feed) = (Frame::default(), BatchFeed::default());
        self.quality.sample_rate = 0.0;
        match order {
            Order::Open { erased, limits } => {
                self.next = None;
                let generation = self.team.share(generation).value().map_err(AppError::new)?;
                let opened = self.plugin.speed(self.team, &generation, &erased, &limits);
                self.next = Some(agree(self.team, opened)?);
            }
            Order::Replay(batch) => {
                feed.batch = batch;
                self.next.as_mut().expect(OPENED).learn(self.team, &mut feed, &mut self.quality)?;
            }
            Order::Draft { repeats, time } => {
                (frame.repeats, frame.deadline) = (repeats, time.map(|time| Instant::now() + time));
                self.next.as_mut().expect(OPENED).emit(self.team, &mut frame);
            }
            Order::Promote => self.live = self.next.take(),
            Order::Step { batch, sample_rate, repeats } => {
                (feed.batch, self.quality.sample_rate, frame.repeats) =
                    (batch, sample_rate, repeats);
                let live = self.live.as_mut().expect(OPENED);
                let learnt = live.learn(self.team, &mut feed, &mut self.quality);
                live.emit(self.team, &mut frame);
                learnt?;
            }
            Order::Stop => {}
        }
        let scores =
            (std::mem::take(&mut self.quality.sum), std::mem::take(&mut self.quality.count));
        Ok(Outcome { tally: feed.tally, blocks: frame.blocks, is_paused: frame.is_paused, scores })
    }
}

#[derive(Default)]
struct BatchFeed {
    batch: EventBatch,
    tally: Tally,
}

impl Feed for BatchFeed {
    fn deliver(&mut self, _team: &mut Team, visit: Visit) -> Result<(), AppError> {
        self.batch.decode(visit, &mut self.tally);
        Ok(())
    }
}
