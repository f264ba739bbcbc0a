//! Worker 0's side of a run: one model, and the input after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::crew::{Crew, Order, Outcome};
use crate::Generation;
use crate::app::{EventBatch, Limits, Tally, WorkerPartitioner};
use crate::control::Erasures;
use crate::deployment::Deployment;
use crate::error::Result;
use crate::input::Reader;
use crate::models::{Coverage, Opened};
use crate::process::with_retries;
use crate::topic::{Block, Position, Role};
use crate::updates::{Base, Commit, FrameId};

/// A step takes in what is waiting, up to about this many bytes.
const STEP_BYTES: usize = 1 << 20;
/// A replay goes in smaller steps, between which the live run has its turn.
const REPLAY_BYTES: usize = 1 << 14;
/// A replay that gets no nearer to its end for this long has met records that cannot be read.
const STALL: Duration = Duration::from_secs(5);

/// A model that runs can start from.
#[derive(Clone)]
pub(super) struct Source {
    pub base: Base,
    pub generation: Generation,
    pub coverage: Coverage,
    /// It lacks the subjects that were erased before this offset of the control topic.
    pub erased: u64,
    pub limits: Limits,
}

impl Source {
    pub fn of(activation: u64, Opened { entry, generation, manifest }: Opened) -> Self {
        let base = Base::Generation { id: entry.id, activation };
        Self {
            base,
            generation,
            coverage: entry.coverage,
            erased: entry.control,
            limits: manifest.outlier_limits,
        }
    }
}

pub(super) struct Run {
    reader: Reader,
    partitioner: WorkerPartitioner,
    erasures: Erasures,
    /// The end of the input when it opened.
    pub input_end: Position,
    /// When the replay last came nearer to `input_end`.
    advanced: Instant,
    /// The next frame's commit, as far as it is known.
    pub commit: Commit,
}

impl Run {
    /// `erasures` are all that were requested before the control topic's offset `erased`.
    pub fn open(
        crew: &mut Crew,
        deployment: &Arc<Deployment>,
        source: &Source,
        erasures: &Erasures,
        frame: FrameId,
        erased: u64,
    ) -> Result<Self> {
        let Coverage { mut position, records, rejected, created_ms, .. } = source.coverage.clone();
        let input_end = with_retries(|| deployment.topic(Role::Input)?.bounds())?.end;
        if crate::fail::sabotaged("replay") {
            position = input_end.clone();
        }
        let reader = with_retries(|| Reader::open(deployment, position.clone(), None))?;
        let order = Order::Open {
            erased: erasures.within(source.erased..).subjects(),
            limits: source.limits.clone(),
        };
        crew.order_all(order, Some(source.generation.clone()))?;
        let tally = Tally { records, rejected, set_aside: Vec::new() };
        let (from, erased) = (position.clone(), erased.max(source.erased));
        let commit = Commit {
            base: source.base,
            created_ms: Some(created_ms),
            frame,
            messages: 0,
            from,
            position,
            erased,
            tally,
        };
        Ok(Self {
            reader,
            partitioner: WorkerPartitioner::new(crew.team.peers()),
            erasures: erasures.clone(),
            input_end,
            advanced: Instant::now(),
            commit,
        })
    }

    pub fn position(&self) -> &Position {
        self.reader.position()
    }

    /// Whether the input has gone back since it opened, so that it may have learnt what is gone.
    pub fn is_rewound(&self) -> bool {
        self.position().is_in_later_epoch(&self.input_end)
    }

    /// Whether the replay has read all that it can before `input_end`. One unreadable partition
    /// must not hold back the others, and servers keep a run aside while it is behind their answers.
    pub fn is_replayed(&self) -> bool {
        self.position().covers(&self.input_end) || self.advanced.elapsed() > STALL
    }

    /// Whether any event that was read since the last frame lies before `end`.
    pub fn has_read_before(&self, end: &Position) -> bool {
        self.position().meet(end) != self.commit.position.meet(end)
    }

    pub fn replay(&mut self, crew: &mut Crew) -> Result<()> {
        let before = self.position().meet(&self.input_end);
        let batches = self.read(Duration::from_millis(5), REPLAY_BYTES)?;
        let outcome = crew.order_each(batches.into_iter().map(Order::Replay).collect(), None)?;
        self.commit.tally.add(outcome.tally);
        if self.position().meet(&self.input_end) != before {
            self.advanced = Instant::now();
        }
        Ok(())
    }

    /// Writes as much of the first frame as `time` allows. Its commit comes with the last of it, and
    /// the run is then the live one.
    pub fn first_frame(
        &mut self,
        crew: &mut Crew,
        repeats: bool,
        time: Option<Duration>,
    ) -> Result<(Option<Commit>, Vec<Block>)> {
        let outcome = crew.order_all(Order::Draft { repeats, time }, None)?;
        if outcome.is_paused {
            self.commit.messages += outcome.blocks.iter().map(Block::len).sum::<usize>();
            return Ok((None, outcome.blocks));
        }
        crew.order_all(Order::Promote, None)?;
        let (commit, blocks) = self.frame(outcome);
        Ok((Some(commit), blocks))
    }

    /// The next events, unless the input stands still for `wait`.
    pub fn await_events(&mut self, wait: Duration) -> Result<Option<Vec<EventBatch>>> {
        let batches = self.read(wait, STEP_BYTES)?;
        Ok((*self.position() != self.commit.position).then_some(batches))
    }

    /// Ends the frame that `outcome` holds.
    pub fn frame(&mut self, Outcome { tally, blocks, .. }: Outcome) -> (Commit, Vec<Block>) {
        self.commit.tally.add(tally);
        self.commit.position = self.position().clone();
        self.commit.messages += blocks.iter().map(Block::len).sum::<usize>();
        let commit = self.commit.clone();
        (self.commit.frame, self.commit.messages) = (commit.frame.next(), 0);
        self.commit.tally.set_aside.clear();
        (commit, blocks)
    }

    fn read(&mut self, mut wait: Duration, most_bytes: usize) -> Result<Vec<EventBatch>> {
        while self.partitioner.bytes < most_bytes {
            let Some(block) = with_retries(|| self.reader.poll(wait))? else { break };
            self.erasures
                .without_erased(block, false)
                .iter()
                .for_each(|block| self.partitioner.push(block, 0));
            wait = Duration::ZERO;
        }
        Ok(self.partitioner.take())
    }
}
