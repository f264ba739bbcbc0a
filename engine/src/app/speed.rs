//! An app's speed dataflow.

use std::time::{Duration, Instant};

use operators::team::Team;

use crate::topic::Block;
use crate::{App, AppError, Events, Generation};

/// One worker's part of a run: the changes to one generation that later events make.
///
/// Every worker gets the same calls in the same order. The state must depend only on the
/// generation and the events, never on how they were cut into steps: a restart replays them in
/// larger steps and has to arrive at the same answers. Two runs may be open at once; dropping one
/// must close its dataflows' inputs.
pub trait Speed<A: App>: Sized + 'static {
    /// Starts from `generation`, less the `erased` subjects. Their earlier events are left out
    /// of the replay, and the first frame must take them out of the answers.
    fn open(
        app: &A,
        team: &mut Team,
        generation: &Generation,
        erased: &[String],
    ) -> Result<Self, AppError>;

    /// Learns from the next events.
    fn learn(
        &mut self,
        team: &mut Team,
        events: Events<A>,
        quality: &mut Quality,
    ) -> Result<(), AppError>;

    /// Writes the present value of each key that was touched since it was last written, once.
    fn emit(&mut self, team: &mut Team, frame: &mut Frame);
}

/// Updates that a server applies together. Those of all workers are joined in worker order.
#[derive(Default)]
pub struct Frame {
    pub(crate) blocks: Vec<Block>,
    pub(crate) repeats: bool,
    pub(crate) deadline: Option<Instant>,
    pub(crate) is_paused: bool,
}

impl Frame {
    /// Adds an `UP` message in Oryx's form.
    pub fn up(&mut self, payload: &str) {
        self.message("UP", payload);
    }

    /// Adds a message under a key of the app's own, which Oryx's readers skip.
    /// A payload should stay well under 1 MB, the usual limit of a Kafka message.
    pub fn message(&mut self, key: &str, payload: &str) {
        match self.blocks.last_mut() {
            Some(block) if block.size() < Block::TARGET_BYTES => {
                block.push(key.as_bytes(), payload.as_bytes())
            }
            _ => self.blocks.push(Block::of(key, payload)),
        }
    }

    /// Whether an earlier run has already sent changes that this frame holds. An `UP` that adds to
    /// a value, rather than setting it, must then be left out.
    pub fn repeats(&self) -> bool {
        self.repeats
    }

    /// Whether to leave the remaining keys for another call, which then continues this frame.
    ///
    /// A run's first frame may be long, and the live run waits while it is written. An app whose
    /// values take time to compute asks this after each key.
    pub fn pause(&mut self) -> bool {
        self.is_paused |= self.deadline.is_some_and(|deadline| deadline < Instant::now());
        self.is_paused
    }
}

/// Scores a sample of live events before they are learnt from.
pub struct Quality {
    /// The share to score now: 0 during a replay.
    pub(crate) sample_rate: f64,
    owed: f64,
    /// Scoring rests until then, so that it takes a bounded share of the worker's time.
    resting_until: Instant,
    pub(crate) sum: f64,
    pub(crate) count: u64,
}

impl Quality {
    /// Scoring may take one part in this many of the time, after a burst of [`Self::BURST`].
    const TIME_SHARE: u32 = 30;
    const BURST: Duration = Duration::from_millis(100);

    pub(crate) fn new() -> Self {
        Self { sample_rate: 0.0, owed: 0.0, resting_until: Instant::now(), sum: 0.0, count: 0 }
    }

    /// Offers one event: `measure` runs only if it is sampled, and may return `None` for an event
    /// that cannot be scored.
    pub fn score(&mut self, measure: impl FnOnce() -> Option<f64>) {
        self.owed += self.sample_rate;
        if self.owed < 1.0 {
            return;
        }
        self.owed -= 1.0;
        let start = Instant::now();
        if self.resting_until > start + Self::BURST {
            return;
        }
        if let Some(value) = measure().filter(|value| value.is_finite()) {
            self.sum += value;
            self.count += 1;
        }
        self.resting_until = self.resting_until.max(start) + start.elapsed() * Self::TIME_SHARE;
    }
}
