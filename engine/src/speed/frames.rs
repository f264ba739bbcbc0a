//! Joins the output of a run's epochs into frames.

use std::collections::VecDeque;
use std::time::Instant;

use super::driver::EpochOutput;
use crate::topic::{Block, Position};
use crate::updates::Commit;

/// This much of a frame is written without waiting for the rest.
const PART_BYTES: usize = 1 << 18;

/// An epoch whose output is not yet whole.
pub(super) struct InFlight {
    /// The end of its input.
    pub position: Position,
    /// The offset of the control topic up to which erasures have then been applied.
    pub erased_before: u64,
    /// Whether it applies any itself.
    pub erases: bool,
    pub ends_frame: bool,
    pub begun: Instant,
}

/// Messages that are ready to be appended.
pub(super) struct FramePart {
    pub blocks: Vec<Block>,
    /// If they end with the frame's commit: its last epoch, with `erases` set for any of its epochs.
    pub end: Option<InFlight>,
}

pub(super) struct Frames {
    in_flight: VecDeque<InFlight>,
    /// The open frame's messages that are not yet passed on.
    blocks: Vec<Block>,
    /// Whether an epoch has erased since the last one that ends a frame.
    erases: bool,
    commit: Commit,
    scores: (f64, u64),
}

impl Frames {
    /// `commit` is that of a first frame that covers no input.
    pub fn new(commit: Commit) -> Self {
        Self {
            in_flight: VecDeque::new(),
            blocks: Vec::new(),
            erases: false,
            commit,
            scores: (0.0, 0),
        }
    }

    /// The open frame's commit, as far as it is known. Its position is that of the last whole frame.
    pub fn commit(&self) -> &Commit {
        &self.commit
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// The sum and the number of the live scores since the last call.
    pub fn take_scores(&mut self) -> (f64, u64) {
        std::mem::take(&mut self.scores)
    }

    pub fn begin(&mut self, epoch: InFlight) {
        self.erases |= epoch.erases;
        let erases = if epoch.ends_frame { std::mem::take(&mut self.erases) } else { false };
        self.in_flight.push_back(InFlight { erases, ..epoch });
    }

    /// Takes output of the oldest epoch in flight.
    pub fn add(&mut self, EpochOutput { report, closes_epoch }: EpochOutput) -> Option<FramePart> {
        self.scores = (self.scores.0 + report.scores.0, self.scores.1 + report.scores.1);
        self.commit.tally.add(report.tally);
        // Each block costs every reader a query, so small ones are joined.
        for block in report.blocks {
            self.commit.messages += block.len();
            match self.blocks.last_mut() {
                Some(last) if last.size() + block.size() < PART_BYTES => last.extend(&block),
                _ => self.blocks.push(block),
            }
        }
        let closed = self.in_flight.pop_front_if(|_| closes_epoch);
        let Some(end) = closed.filter(|epoch| epoch.ends_frame) else {
            let is_long = self.blocks.iter().map(Block::size).sum::<usize>() >= PART_BYTES;
            let blocks = is_long.then(|| std::mem::take(&mut self.blocks))?;
            return Some(FramePart { blocks: self.commit.label(blocks), end: None });
        };
        (self.commit.position, self.commit.erased) = (end.position.clone(), end.erased_before);
        let blocks = self.commit.seal(std::mem::take(&mut self.blocks));
        (self.commit.frame, self.commit.messages) = (self.commit.frame.next(), 0);
        self.commit.tally.set_aside.clear();
        Some(FramePart { blocks, end: Some(end) })
    }
}
