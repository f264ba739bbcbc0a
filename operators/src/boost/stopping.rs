//! Decides which rows are held out, and when a pass over the rounds ends.

use super::{Loss, Params, Rounds};

/// Early stopping never goes further.
const MAX_ROUNDS: usize = 3000;
/// With fewer rows than this, a fifth is held out and not a tenth.
const FEW_ROWS: usize = 20_000;
/// Further fifths take their turn until this many rows have been held out.
const ENOUGH_HELD_OUT: usize = 2000;
/// With fewer rows than this, a held-out part says too little, so none is held out.
const TOO_FEW_ROWS: usize = 50;
/// With too few rows to hold any out, the learning rates of all rounds add up to this.
const UNTESTED_STEPS: f64 = 5.0;
/// A pass ends once the learning rates since its last progress add up to this.
const PATIENCE_STEPS: f64 = 2.5;

/// A gain is progress if it is this share of the loss, over the root of the held-out rows. Chance
/// moves their loss by several times that.
const PROGRESS: f64 = 0.2;

/// What follows a round.
#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Round,
    /// Start again from no tree, with other rows held out.
    Pass,
    /// The model is the first so many rounds.
    Finish(usize),
}

pub(super) struct Stopping {
    /// Each trial holds out one of this many parts, or else the marked rows.
    parts: Option<usize>,
    trials: usize,
    refits: bool,
    patience: usize,
    /// The least share of the loss that counts as progress.
    tolerance: f64,
    /// Progress must also exceed this share of the first loss, since the loss of classes that can
    /// be told apart would creep towards 0 for ever.
    floor: f64,
    /// The best number of rounds in each trial so far.
    found: Vec<usize>,
    pass: Pass,
}

enum Pass {
    /// The held-out loss after each round, and the last round that lowered it by enough.
    Trial {
        losses: Vec<f64>,
        progressed: usize,
    },
    Last {
        done: usize,
        rounds: usize,
    },
}

impl Stopping {
    pub fn new(params: &Params, rows: usize) -> Self {
        let steps = |sum: f64| ((sum / params.learning_rate).ceil() as usize).min(MAX_ROUNDS);
        let pass = match params.rounds {
            Rounds::Exactly(rounds) => Pass::Last { done: 0, rounds },
            _ if rows < TOO_FEW_ROWS => Pass::Last { done: 0, rounds: steps(UNTESTED_STEPS) },
            _ => Pass::Trial { losses: Vec::new(), progressed: 0 },
        };
        let parts = if rows < FEW_ROWS { 5 } else { 10 };
        let parts = (params.rounds == Rounds::StopEarly).then_some(parts);
        let trials = parts.map_or(1, |n| (ENOUGH_HELD_OUT * n).div_ceil(rows.max(1)).min(n));
        let (refits, patience) = (params.refits || trials > 1, steps(PATIENCE_STEPS).max(10));
        let tolerance = PROGRESS / (rows as f64 / parts.unwrap_or(10) as f64).sqrt();
        let floor = if params.loss == Loss::Squared { 0.0 } else { 2e-5 };
        Stopping { parts, trials, refits, patience, tolerance, floor, found: Vec::new(), pass }
    }

    /// Whether this pass holds out a row, given uniform bits.
    pub fn holds_out(&self, bits: u8, is_marked: bool) -> bool {
        let is_in_part = |parts| usize::from(bits) * parts / 256 == self.found.len();
        matches!(self.pass, Pass::Trial { .. }) && self.parts.map_or(is_marked, is_in_part)
    }

    /// Ends a round, after which the held-out rows have `loss`.
    pub fn next(&mut self, loss: f64) -> Next {
        let best = match &mut self.pass {
            Pass::Last { done, rounds } => {
                *done += 1;
                return if done < rounds { Next::Round } else { Next::Finish(*rounds) };
            }
            Pass::Trial { losses, progressed } => {
                losses.push(loss);
                if loss < losses[*progressed] - self.tolerance * loss - self.floor * losses[0] {
                    *progressed = losses.len() - 1;
                }
                let patience = self.patience.max(*progressed / 10);
                if losses.len() <= *progressed + patience && losses.len() < MAX_ROUNDS {
                    return Next::Round;
                }
                1 + (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap_or(0)
            }
        };
        self.found.push(best);
        self.pass = if self.found.len() < self.trials {
            Pass::Trial { losses: Vec::new(), progressed: 0 }
        } else if self.refits {
            self.found.sort_unstable();
            let middle = self.found[self.trials / 2].midpoint(self.found[(self.trials - 1) / 2]);
            // All rows can take more rounds than a part of them could.
            Pass::Last { done: 0, rounds: middle + middle / (self.parts.unwrap_or(10) - 1) }
        } else {
            return Next::Finish(best);
        };
        Next::Pass
    }

    /// The share of the work that is done: a guess, while the number of rounds is unknown.
    pub fn progress(&self) -> f64 {
        let (within, later) = match &self.pass {
            Pass::Last { done, rounds } => (*done as f64 / *rounds as f64, 0),
            Pass::Trial { losses, .. } => (
                losses.len() as f64 / (losses.len() + 4 * self.patience) as f64,
                self.trials - 1 - self.found.len() + usize::from(self.refits),
            ),
        };
        (self.found.len() as f64 + within) / (self.found.len() + 1 + later) as f64
    }
}
