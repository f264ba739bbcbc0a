//! The life of runs: one serves, and its successor is brought up beside it.

use std::time::{Duration, Instant};

use operators::team::Team;

use super::run::{FramePart, Pace, Run};
use super::writer::{RunStart, Write, Writer};
use crate::error::Result;
use crate::topic::Block;

/// A replay that gets no nearer to its end for this long has met records that cannot be read. One
/// such partition must not hold back the others, and servers keep a run aside while it is behind.
const STALL: Duration = Duration::from_secs(5);
/// The successor takes over when it trails by no more events than this, or has tried for this long.
const TAKEOVER: (u64, Duration) = (256, Duration::from_secs(10));
/// A run is replaced when its frames are this many times its first, and at least so many bytes.
const GROWTH: (usize, usize) = (8, 256 << 20);

/// A run, and what it has written.
pub(super) struct Writing {
    pub run: Run,
    pub start: RunStart,
    bytes: usize,
    /// Once the first frame is whole: its bytes, and how long the workers took for it.
    first_frame: Option<(usize, Duration)>,
}

impl Writing {
    fn new(run: Run) -> Self {
        Self { run, start: RunStart::default(), bytes: 0, first_frame: None }
    }

    /// Whether a server that starts now would be faster with a fresh run.
    pub fn is_overgrown(&self) -> bool {
        self.first_frame.is_some_and(|(first, _)| self.bytes > (GROWTH.0 * first).max(GROWTH.1))
    }

    /// Passes on what is ready. Returns whether the workers had yielded anything.
    fn write(&mut self, team: &mut Team, writer: &Writer, is_live: bool) -> Result<bool> {
        let Some(parts) = self.run.collect(team)? else { return Ok(false) };
        for part in parts {
            let (blocks, end) = match part {
                FramePart::Early(blocks) => (blocks, None),
                FramePart::Last(blocks, commit, begun) => (blocks, Some((commit.position, begun))),
            };
            self.bytes += blocks.iter().map(Block::size).sum::<usize>();
            writer.send(Write::Blocks(blocks, self.start.clone()));
            if let Some((position, begun)) = end {
                self.first_frame.get_or_insert((self.bytes, begun.elapsed()));
                if is_live {
                    writer.send(Write::Reached(position, begun));
                }
            }
        }
        Ok(true)
    }

    fn promote(self: Box<Self>, writer: &Writer) -> Runs {
        writer.send(Write::Reached(self.run.commit.position.clone(), Instant::now()));
        writer.send(Write::Promoted(self.run.commit.base, self.start.clone()));
        Runs::Live(self)
    }
}

#[derive(Default)]
pub(super) enum Runs {
    #[default]
    None,
    /// The first run replays, and writes its first frame.
    Starting(Box<Writing>),
    Live(Box<Writing>),
    Replacing {
        live: Box<Writing>,
        next: Box<Writing>,
        stage: Stage,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// The next run replays, and writes its first frame.
    Preparing,
    /// Both write frames until then, so that servers have time to load the next run's first.
    Overlapping { until: Instant },
    /// The live run takes no more input, and finishes what it has.
    Draining,
}

impl Runs {
    /// The run that servers follow.
    pub fn live(&self) -> Option<&Writing> {
        match self {
            Self::Live(live) | Self::Replacing { live, .. } => Some(live),
            Self::None | Self::Starting(_) => None,
        }
    }

    /// The older run first.
    pub fn each(&mut self) -> impl Iterator<Item = &mut Run> {
        let (first, second) = match self {
            Self::None => (None, None),
            Self::Starting(only) | Self::Live(only) => (Some(only), None),
            Self::Replacing { live, next, .. } => (Some(live), Some(next)),
        };
        first.into_iter().chain(second).map(|it| &mut it.run)
    }

    pub fn has_room(&self) -> bool {
        matches!(self, Self::None | Self::Live(_))
    }

    /// Needs [room](Self::has_room).
    pub fn add(&mut self, run: Run) {
        let next = Box::new(Writing::new(run));
        *self = match std::mem::take(self) {
            Self::Live(live) => Self::Replacing { live, next, stage: Stage::Preparing },
            _ => Self::Starting(next),
        };
    }

    pub fn close(&mut self, team: &mut Team) {
        match std::mem::take(self) {
            Self::None => {}
            Self::Starting(only) | Self::Live(only) => only.run.close(team),
            Self::Replacing { live, next, .. } => {
                live.run.close(team);
                next.run.close(team);
            }
        }
    }

    /// Starts the epochs that are due and writes the output that is ready. Returns whether there
    /// was any of either.
    pub fn work(&mut self, team: &mut Team, writer: &Writer, sample_rate: f64) -> Result<bool> {
        let (alone, may_feed) = (Pace::Alone { sample_rate }, !writer.is_full());
        let has_worked = match self {
            Self::None => false,
            Self::Starting(only) => {
                only.run.end_stalled_replay(STALL);
                only.write(team, writer, false)? | (may_feed && only.run.feed(alone)?)
            }
            Self::Live(live) => {
                live.write(team, writer, true)? | (may_feed && live.run.feed(alone)?)
            }
            Self::Replacing { live, next, stage } => {
                let may_feed_live = may_feed && !matches!(stage, Stage::Draining);
                let live_worked =
                    live.write(team, writer, true)? | (may_feed_live && live.run.feed(alone)?);
                if next.run.commit.base == live.run.commit.base {
                    next.run.repeats_before.advance_to(&live.run.commit.position);
                }
                live_worked
                    | next.write(team, writer, false)?
                    | (may_feed && next.run.feed(Pace::Behind(&live.run))?)
            }
        };
        let has_changed;
        (*self, has_changed) = std::mem::take(self).advance(team, writer);
        Ok(has_worked || has_changed)
    }

    /// The next state, and whether it is another.
    fn advance(self, team: &mut Team, writer: &Writer) -> (Self, bool) {
        let (mut live, next, stage) = match self {
            Self::Starting(only) if only.first_frame.is_some() => {
                return (only.promote(writer), true);
            }
            Self::Replacing { live, next, stage } => (live, next, stage),
            unchanged => return (unchanged, false),
        };
        let later = match (stage, next.first_frame) {
            // A server loads a frame in less time than the workers take to compute it.
            (Stage::Preparing, Some((_, took))) => {
                Stage::Overlapping { until: Instant::now() + took }
            }
            (Stage::Overlapping { until }, _) if may_take_over(&next.run, &live.run, until) => {
                live.run.end_frame();
                Stage::Draining
            }
            (Stage::Draining, _) if live.run.is_drained() => {
                live.run.close(team);
                return (next.promote(writer), true);
            }
            _ => return (Self::Replacing { live, next, stage }, false),
        };
        (Self::Replacing { live, next, stage: later }, true)
    }

    /// When the state may change with no input.
    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Replacing { stage: Stage::Overlapping { until }, .. } => Some(*until),
            _ => None,
        }
    }
}

fn may_take_over(next: &Run, live: &Run, earliest: Instant) -> bool {
    let (now, lag) = (Instant::now(), next.commit.position.distance_to(&live.commit.position));
    now >= earliest && (lag <= TAKEOVER.0 || now >= earliest + TAKEOVER.1)
}
