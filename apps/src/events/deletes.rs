//! What a delete covers in a build: its pair's events that are dated before it, and those that
//! arrived before it, whatever their dates. Each app's speed layer does the same for live events.

use foldhash::HashMap;
use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::event::{Event, Extra};
use super::grouping::Grouped;

/// When and where an event arrived.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    /// It had arrived by this time.
    pub latest_ms: i64,
    /// `None` for old history, whose arrival is not known.
    partition: Option<u32>,
}

impl Arrival {
    #[inline]
    pub fn of<R>(event: &engine::Event<R>) -> Self {
        let partition = event.arrived_ms.map(|_| event.partition);
        Self { latest_ms: event.capped(i64::MAX), partition }
    }

    pub fn is_known(self) -> bool {
        self.partition.is_some()
    }

    /// Whether it came in an earlier write than `delete`. A writer's clock may be ahead, so within
    /// a partition the order of reading counts too.
    pub fn precedes(self, delete: Self, is_read_first: bool) -> bool {
        let is_in_order = self.partition.is_none() || self.partition == delete.partition;
        delete.is_known()
            && (self.latest_ms < delete.latest_ms
                || self.latest_ms > delete.latest_ms && is_read_first && is_in_order)
    }
}

/// A worker's events since the previous run that arrived together, up to a sequence number.
struct Run {
    last: u64,
    arrival: Arrival,
}

/// The arrivals of the events that one worker has read.
#[derive(Default)]
pub(crate) struct Arrivals {
    runs: Vec<Run>,
    has_deletes: bool,
}

/// By sequence number, the arrivals of the events of one worker's pairs that have a delete.
#[derive(Default)]
pub(crate) struct Deletes(HashMap<u64, Arrival>);

impl Arrivals {
    #[inline]
    pub fn note<R>(&mut self, event: &engine::Event<R>, is_delete: bool) {
        let (sequence, arrival) = (event.sequence, Arrival::of(event));
        match self.runs.last_mut() {
            Some(run) if run.arrival == arrival => run.last = sequence,
            _ => self.runs.push(Run { last: sequence, arrival }),
        }
        self.has_deletes |= is_delete && arrival.is_known();
    }

    /// Has each worker ask the readers of its deleted pairs when their events arrived. A collective.
    pub fn of_deletes<X: Extra>(self, team: &mut Team, grouped: &Grouped<X>) -> Deletes {
        if !team.all_reduce(self.has_deletes, |any, own| *any |= own) {
            return Deletes::default();
        }
        let asked = grouped.events_of_deleted_pairs(team.peers());
        let arrival = |sequence: u64| {
            (sequence, self.runs[self.runs.partition_point(|run| run.last < sequence)].arrival)
        };
        let answer = |sequences: Vec<u64>| Vec::from_iter(sequences.into_iter().map(arrival));
        let answers = team.exchange(asked).into_iter().map(answer).collect();
        Deletes(team.exchange(answers).into_iter().flatten().collect())
    }
}

impl Deletes {
    /// Of one pair's events in the order of their times: the time of the last delete, and the
    /// events that no delete covers. It may reorder the others.
    #[inline]
    pub fn survivors<'a, X>(&self, events: &'a mut [Event<X>]) -> (Option<i64>, &'a [Event<X>]) {
        let Some(last) = events.iter().rposition(|event| event.strength.is_nan()) else {
            return (None, events);
        };
        let (earlier, later) = events.split_at_mut(last + 1);
        let deletes = || {
            let sequences = earlier.iter().filter(|it| it.strength.is_nan()).map(Event::sequence);
            sequences.filter_map(|it| Some((it, *self.0.get(&it).filter(|it| it.is_known())?)))
        };
        let latest = [deletes().max_by_key(|it| it.0), deletes().max_by_key(|it| it.1.latest_ms)];
        let is_covered = |event: &Event<X>| {
            latest.iter().flatten().any(|&(sequence, delete)| {
                let own = self.0.get(&event.sequence());
                own.is_some_and(|own| own.precedes(delete, event.sequence() < sequence))
            })
        };
        later.sort_by_key(is_covered);
        (Some(earlier[last].time_ms()), &later[..later.partition_point(|it| !is_covered(it))])
    }
}
