//! Worker 0's side of a run: it cuts the input into epochs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use operators::team::Team;

use super::base_model::BaseModel;
use super::command::OpenArguments;
use super::driver::{Driver, EpochInput};
use super::frames::{FramePart, Frames, InFlight};
use super::source::{CHUNK_BYTES, Source};
use super::worker::open_run;
use crate::app::{Epoch, EventBatch, Plugin, Tally, WorkerPartitioner};
use crate::control::{Erasure, Erasures};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::models::Coverage;
use crate::process::with_retries;
use crate::topic::{Block, Position, Role};
use crate::updates::{Base, Commit, FrameId};

const EPOCHS_IN_FLIGHT: usize = 3;
/// An epoch takes in what is waiting, up to about this many bytes.
const EPOCH_BYTES: usize = 1 << 18;
/// A backlog gets a frame after this much input. Longer frames compute a key fewer times, and hold
/// up a server's queries for longer.
const FRAME_INPUT_BYTES: usize = 8 << 20;
/// Under many concurrent writes, frames begin at least this far apart, since each has a fixed cost.
const FRAME_SPACING: Duration = Duration::from_millis(3);

/// A partition that gets no further for this long cannot be read. It must not hold back the others.
const STALL: Duration = Duration::from_secs(5);

/// How a run shares the workers.
#[derive(Clone, Copy)]
pub(super) enum Pace<'a> {
    /// It has them to itself, and scores this share of the events.
    Alone { sample_rate: f64 },
    /// It works in small steps, and reads only what this live run has written. So for any event,
    /// the later run's updates come later.
    Behind(&'a Run),
}

/// How far a run's source has come.
enum Phase {
    /// No frame ends before `target`. Once the source has begun, `advanced` is when it last came
    /// nearer to that.
    Replaying { target: Position, advanced: Option<Instant> },
    /// The latest epoch has ended a frame.
    BetweenFrames,
    /// A frame has taken in this much input, which all repeats or all does not.
    InFrame { bytes: usize, repeats: Option<bool> },
}

pub(super) struct Run {
    driver: Box<dyn Driver>,
    source: Source,
    phase: Phase,
    partitioner: WorkerPartitioner,
    erasures: Erasures,
    /// The subjects for the next epoch to erase, and the control topic's offset after them.
    to_erase: (Vec<String>, u64),
    /// The end of the input when it opened.
    pub input_end: Position,
    /// The end of what its epochs have taken in.
    pub position: Position,
    /// An earlier run has sent updates for the events before this.
    pub repeats_before: Position,
    /// By partition: where the live run stood when this one last waited for it, and since when.
    waits: HashMap<u32, (u64, Instant)>,
    next_epoch: u64,
    /// The size of its latest epoch, and when that began.
    epoch_events: usize,
    epoch_bytes: usize,
    epoch_begun: Instant,
    pub frames: Frames,
}

impl Run {
    /// Its first frame reaches `target`, or with `None` the present end of the input.
    pub fn open(
        team: &mut Team,
        plugin: &dyn Plugin,
        deployment: &Arc<Deployment>,
        (model, frame): (&BaseModel, FrameId),
        (erasures, erased_before): (&Erasures, u64),
        target: Option<Position>,
    ) -> Result<Self> {
        let Coverage { mut position, records, rejected, created_ms, .. } = model.coverage.clone();
        let input_end = with_retries(|| deployment.topic(Role::Input)?.bounds())?.end;
        if crate::fail::sabotaged("replay") {
            position = input_end.clone();
        }
        let subjects = erasures.within(model.erased..).subjects();
        let arguments = OpenArguments { erased: subjects.clone(), limits: model.limits.clone() };
        let erased = erased_before.max(model.erased);
        Ok(Self {
            source: Source::start(deployment, position.clone()),
            driver: open_run(team, plugin, frame.1, model.generation.clone(), arguments)?,
            phase: Phase::Replaying {
                target: target.unwrap_or_else(|| input_end.clone()),
                advanced: None,
            },
            partitioner: WorkerPartitioner::new(team.peers()),
            erasures: erasures.clone(),
            to_erase: (subjects, erased),
            input_end,
            position: position.clone(),
            repeats_before: Position::default(),
            waits: HashMap::new(),
            next_epoch: 0,
            epoch_events: 0,
            epoch_bytes: 0,
            epoch_begun: Instant::now(),
            frames: Frames::new(Commit {
                base: model.base,
                created_ms: Some(created_ms),
                frame,
                messages: 0,
                from: position.clone(),
                position,
                erased,
                tally: Tally { records, rejected, set_aside: Vec::new() },
            }),
        })
    }

    pub fn close(self, team: &mut Team) {
        self.driver.close(team);
    }

    pub fn base(&self) -> Base {
        self.frames.commit().base
    }

    /// The end of the input that its whole frames cover.
    pub fn written(&self) -> &Position {
        &self.frames.commit().position
    }

    /// Whether the input has gone back since it opened, so that it may have learnt what is gone.
    pub fn is_rewound(&self) -> bool {
        self.position.is_in_later_epoch(&self.input_end)
    }

    /// Whether all that it has taken in is in whole frames.
    pub fn is_drained(&self) -> bool {
        self.frames.in_flight() == 0 && matches!(self.phase, Phase::BetweenFrames)
    }

    /// Ends a replay that gets no nearer to its target. Servers keep a run aside while it is behind.
    pub fn end_stalled_replay(&mut self) {
        if let Phase::Replaying { target, advanced } = &mut self.phase
            && advanced.is_some_and(|advanced| advanced.elapsed() > STALL)
            && self.frames.in_flight() == 0
        {
            *target = Position::default();
        }
    }

    /// Has the next epoch take out the subject of the erasure at `offset` of the control topic.
    /// Returns false if the app cannot do that in a run.
    pub fn erase(&mut self, offset: u64, erasure: &Erasure) -> bool {
        if self.driver.takes_erasures() && offset >= self.to_erase.1 {
            self.erasures.add(offset, erasure.clone());
            self.to_erase.0.push(erasure.subject.clone());
            self.to_erase.1 = offset + 1;
        }
        self.driver.takes_erasures()
    }

    /// Starts an epoch if there is room, and input or another reason. Returns whether it did.
    pub fn feed(&mut self, pace: Pace) -> Result<bool> {
        if self.frames.in_flight() >= EPOCHS_IN_FLIGHT
            || self.next_epoch_due() > Some(Instant::now())
        {
            return Ok(false);
        }
        let before = self.position.clone();
        let (is_caught_up, repeats) = self.read(pace)?;
        let has_moved = self.position != before;
        let erases = !self.to_erase.0.is_empty();
        let bytes = self.partitioner.bytes;
        if let (Phase::Replaying { target, .. }, Pace::Behind(live)) = (&mut self.phase, pace) {
            target.advance_to(live.written());
        }
        let is_full = |open_bytes| is_caught_up || open_bytes + bytes >= FRAME_INPUT_BYTES;
        let ends_frame = match &mut self.phase {
            Phase::Replaying { target, .. } if self.position.covers(target) => true,
            Phase::Replaying { target, advanced } => {
                if self.position.meet(target) != before.meet(target) {
                    *advanced = Some(Instant::now());
                }
                false
            }
            Phase::BetweenFrames => erases || has_moved && is_full(0),
            Phase::InFrame { bytes, .. } => erases || is_full(*bytes),
        };
        let is_due = (has_moved || ends_frame) && !self.is_rewound();
        if is_due {
            self.push(pace, ends_frame, repeats);
        }
        Ok(is_due)
    }

    /// When the next epoch may start, if it has to wait at all.
    pub fn next_epoch_due(&self) -> Option<Instant> {
        let Phase::BetweenFrames = self.phase else { return None };
        (self.epoch_events > 1).then(|| self.epoch_begun + FRAME_SPACING)
    }

    /// Ends the open frame without more input.
    pub fn end_frame(&mut self) {
        if let Phase::InFrame { repeats, .. } = self.phase {
            self.push(Pace::Alone { sample_rate: 0.0 }, true, repeats);
        }
    }

    /// Takes in chunks for one epoch. Returns whether they were all that it may read now, and
    /// whether they repeat.
    fn read(&mut self, pace: Pace) -> Result<(bool, Option<bool>)> {
        let most_bytes = match pace {
            Pace::Alone { .. } => EPOCH_BYTES,
            // It takes in more at a time than the live run, and so catches up.
            Pace::Behind(live) => CHUNK_BYTES / 2 + 2 * live.busy_bytes(),
        };
        let mut is_last = false;
        let mut repeats =
            if let Phase::InFrame { repeats, .. } = self.phase { repeats } else { None };
        while self.partitioner.bytes < most_bytes
            && let Some(chunk) = self.source.take()?
        {
            if let Phase::Replaying { advanced, .. } = &mut self.phase {
                advanced.get_or_insert_with(Instant::now);
            }
            let boundary = self.repeats_before.get(chunk.block.partition);
            let is_repeat = chunk.block.offset < boundary;
            if matches!(pace, Pace::Behind(live) if self.must_wait_for(live, &chunk.block))
                || !chunk.block.is_empty() && *repeats.get_or_insert(is_repeat) != is_repeat
            {
                self.source.give_back(chunk);
                return Ok((true, repeats));
            }
            let chunk = self.source.cut(chunk, boundary);
            for block in self.erasures.without_erased(chunk.block, false) {
                self.partitioner.push(&block, 0);
            }
            (self.position, is_last) = (chunk.position, chunk.is_last);
        }
        Ok((is_last, repeats))
    }

    /// Whether the live run has yet to write `block`, and is not stuck before it.
    fn must_wait_for(&mut self, live: &Self, block: &Block) -> bool {
        let written = live.written().get(block.partition);
        if block.end() <= written {
            return false;
        }
        let wait = self.waits.entry(block.partition).or_insert((written, Instant::now()));
        if wait.0 != written {
            *wait = (written, Instant::now());
        }
        wait.1.elapsed() < STALL
    }

    fn push(&mut self, pace: Pace, ends_frame: bool, repeats: Option<bool>) {
        let bytes = self.partitioner.bytes;
        let (sample_rate, time_slice) = match (pace, &self.phase) {
            (Pace::Behind(live), _) => (0.0, Some(live.slice_for_others())),
            (_, Phase::Replaying { .. }) => (0.0, None),
            (Pace::Alone { sample_rate }, _) => (sample_rate, None),
        };
        let (number, clock_ms) = (self.next_epoch, self.partitioner.clock_ms);
        let epoch = Epoch {
            number,
            clock_ms,
            ends_frame,
            repeats: repeats == Some(true),
            sample_rate,
            time_slice,
        };
        let (mut erased, batches) = (std::mem::take(&mut self.to_erase.0), self.partitioner.take());
        self.epoch_events = batches.iter().map(EventBatch::len).sum();
        self.epoch_begun = Instant::now();
        self.frames.begin(InFlight {
            position: self.position.clone(),
            erased_before: self.to_erase.1,
            erases: !erased.is_empty(),
            ends_frame,
            begun: self.epoch_begun,
        });
        let inputs = batches.into_iter().enumerate().map(|(worker, events)| EpochInput {
            worker,
            epoch,
            events,
            erased: std::mem::take(&mut erased),
        });
        self.driver.push(inputs.collect());
        (self.next_epoch, self.epoch_bytes) = (number + 1, bytes);
        self.phase = match self.phase {
            _ if ends_frame => Phase::BetweenFrames,
            Phase::Replaying { .. } => return,
            Phase::BetweenFrames => Phase::InFrame { bytes, repeats },
            Phase::InFrame { bytes: earlier, .. } => {
                Phase::InFrame { bytes: earlier + bytes, repeats }
            }
        };
    }

    /// The size of its latest epoch, unless that is long past.
    fn busy_bytes(&self) -> usize {
        let is_busy =
            self.frames.in_flight() > 0 || self.epoch_begun.elapsed() < 10 * FRAME_SPACING;
        if is_busy { self.epoch_bytes } else { 0 }
    }

    /// How long another run's operator may keep a worker from this run. Where the epochs are large,
    /// their events wait anyway, and the other run must not starve.
    fn slice_for_others(&self) -> Duration {
        Duration::from_micros(500 + self.busy_bytes() as u64 / 4)
    }

    /// What is ready to be written, or `None` if the workers have yielded nothing.
    pub fn collect(&mut self, team: &mut Team) -> Result<Option<Vec<FramePart>>> {
        let outputs = self.driver.collect(team)?;
        let has_output = !outputs.is_empty();
        let parts = outputs.into_iter().filter_map(|output| self.frames.add(output)).collect();
        Ok(has_output.then_some(parts))
    }
}
