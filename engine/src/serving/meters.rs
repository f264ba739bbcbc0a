//! What a server measures of itself.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::latency::{Buckets, Latency, Percentiles};
use crate::topic::Position;

/// Writes beyond this many unreflected ones go untimed.
const MOST_WAITING: usize = 100_000;
const WINDOW: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Meters {
    /// Answers, by endpoint and status.
    pub answers: Mutex<BTreeMap<(Option<usize>, u16), u64>>,
    pub requests: Timer,
    pub events: Timer,
    /// The end and the arrival of each write that the answers do not reflect yet.
    waiting: Mutex<VecDeque<(Position, Instant)>>,
}

impl Meters {
    pub fn await_reflection(&self, end: Position, arrived: Instant) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MOST_WAITING {
            waiting.push_back((end, arrived));
        }
    }

    pub fn reflect(&self, served: &Position) {
        let mut waiting = self.waiting.lock();
        while let Some((_, arrived)) = waiting.pop_front_if(|(end, _)| served.covers(end)) {
            self.events.record(arrived.elapsed());
        }
    }
}

/// Durations since the start, and those of the last few seconds.
#[derive(Default)]
pub(super) struct Timer(Mutex<Spans>);

#[derive(Default)]
struct Spans {
    all: Latency,
    open: Latency,
    opened: Option<Instant>,
    closed: Percentiles,
}

impl Spans {
    fn roll(&mut self) {
        let age = self.opened.get_or_insert_with(Instant::now).elapsed();
        if age > WINDOW {
            self.closed =
                if age > 2 * WINDOW { Percentiles::default() } else { self.open.percentiles() };
            self.open.0.reset();
            self.opened = Some(Instant::now());
        }
    }
}

impl Timer {
    pub fn record(&self, elapsed: Duration) {
        let mut spans = self.0.lock();
        spans.roll();
        spans.all.record(elapsed);
        spans.open.record(elapsed);
    }

    pub fn all(&self) -> (Percentiles, Buckets) {
        let spans = self.0.lock();
        (spans.all.percentiles(), spans.all.buckets())
    }

    pub fn recent(&self) -> Percentiles {
        let mut spans = self.0.lock();
        spans.roll();
        if spans.open.0.len() > spans.closed.count / 4 {
            spans.open.percentiles()
        } else {
            spans.closed
        }
    }
}
