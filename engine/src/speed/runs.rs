//! The life of runs: one serves, and its successor is brought up beside it.

use std::time::{Duration, Instant};

use operators::team::Team;

use super::frames::{FramePart, InFlight};
use super::run::{Pace, Run};
use super::writer::{RunStart, Write, Writer};
use crate::error::Result;
use crate::topic::Block;

/// The next run takes over when it trails by no more events than this.
const TAKEOVER_LAG: u64 = 256;
/// It also does when it has come no nearer for this long, since the workers cannot feed both runs.
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(10);
/// The longest that the live run goes on only so that servers can load the next.
const LONGEST_LOAD: Duration = Duration::from_secs(5);
/// A run is replaced when its frames are this many times its first, and at least so many bytes.
const GROWTH: (usize, usize) = (8, 256 << 20);

/// A run, and what it has written.
pub(super) struct Writing {
    pub run: Run,
    pub start: RunStart,
    bytes: usize,
    /// The bytes of its first frame, once that is whole.
    first_frame: Option<usize>,
    /// When servers should have applied that frame. They apply it as it comes, but may fall behind.
    loaded_by: Instant,
}

impl Writing {
    fn new(run: Run) -> Self {
        Self {
            run,
            start: RunStart::default(),
            bytes: 0,
            first_frame: None,
            loaded_by: Instant::now(),
        }
    }

    /// Whether a server that starts now would be faster with a fresh run.
    pub fn is_overgrown(&self) -> bool {
        self.first_frame.is_some_and(|first| self.bytes > (GROWTH.0 * first).max(GROWTH.1))
    }

    /// Passes on what is ready. Returns whether the workers had yielded anything.
    fn write(&mut self, team: &mut Team, writer: &Writer, is_live: bool) -> Result<bool> {
        let Some(parts) = self.run.collect(team)? else { return Ok(false) };
        for FramePart { blocks, end } in parts {
            self.bytes += blocks.iter().map(Block::size).sum::<usize>();
            writer.send(Write::Blocks(blocks, self.start.clone()));
            if let Some(InFlight { position, erases, begun, .. }) = end {
                if self.first_frame.is_none() {
                    self.first_frame = Some(self.bytes);
                    self.loaded_by = Instant::now() + (begun.elapsed() / 2).min(LONGEST_LOAD);
                }
                if erases {
                    writer.send(Write::Erased);
                }
                if is_live {
                    writer.send(Write::Reached(position, begun));
                }
            }
        }
        Ok(true)
    }

    fn promote(self: Box<Self>, writer: &Writer) -> Runs {
        writer.send(Write::Reached(self.run.written().clone(), Instant::now()));
        writer.send(Write::Promoted(self.run.base(), self.start.clone()));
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
    /// Both write frames, while the next run learns the events that came during its first.
    /// It has not been nearer than `least_lag`, which it reached at `since`.
    CatchingUp { least_lag: u64, since: Instant },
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
                only.run.end_stalled_replay();
                only.write(team, writer, false)? | (may_feed && only.run.feed(alone)?)
            }
            Self::Live(live) => {
                live.write(team, writer, true)? | (may_feed && live.run.feed(alone)?)
            }
            Self::Replacing { live, next, stage } => {
                let may_feed_live = may_feed && !matches!(stage, Stage::Draining);
                let live_worked =
                    live.write(team, writer, true)? | (may_feed_live && live.run.feed(alone)?);
                if next.run.base() == live.run.base() {
                    next.run.repeats_before.advance_to(live.run.written());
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

    /// When there may be work although nothing has come.
    pub fn deadlines(&mut self) -> impl Iterator<Item = Instant> {
        let takeover =
            if let Self::Replacing { next, .. } = self { Some(next.loaded_by) } else { None };
        self.each().filter_map(|run| run.next_epoch_due()).chain(takeover)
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
        let lag = next.run.written().distance_to(live.run.written());
        let is_near = lag <= TAKEOVER_LAG && Instant::now() >= next.loaded_by;
        let later = match stage {
            Stage::Preparing if next.first_frame.is_some() => {
                Stage::CatchingUp { least_lag: lag, since: Instant::now() }
            }
            Stage::CatchingUp { least_lag, .. } if lag < least_lag => {
                Stage::CatchingUp { least_lag: lag, since: Instant::now() }
            }
            Stage::CatchingUp { since, .. } if is_near || since.elapsed() > TAKEOVER_PATIENCE => {
                live.run.end_frame();
                Stage::Draining
            }
            Stage::Draining if live.run.is_drained() => {
                live.run.close(team);
                return (next.promote(writer), true);
            }
            _ => return (Self::Replacing { live, next, stage }, false),
        };
        (Self::Replacing { live, next, stage: later }, true)
    }
}
