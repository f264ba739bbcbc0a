//! What a delete covers in a build: its pair's events that are dated before it, and those that
//! arrived before it, whatever their dates. Each app's speed layer does the same for live events.

use foldhash::HashMap;
use operators::team::Team;
use serde::{Deserialize, Serialize};

use super::grouping::Event;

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

/// Consecutive events that arrived together, by their sequence numbers.
#[derive(Clone, Serialize, Deserialize)]
struct Run {
    first: u32,
    last: u32,
    arrival: Arrival,
}

/// The arrivals of a build's events and deletes.
#[derive(Default)]
pub(crate) struct Arrivals {
    runs: Vec<Run>,
    /// By sequence number.
    deletes: HashMap<u32, Arrival>,
    /// Whether any delete is dated before its own arrival.
    is_backdated: bool,
}

impl Arrivals {
    /// `delete_ms` is the event's time, if it is a delete.
    #[inline]
    pub fn note<R>(&mut self, event: &engine::Event<R>, delete_ms: Option<i64>) {
        let (sequence, arrival) = (event.sequence as u32, Arrival::of(event));
        match self.runs.last_mut() {
            Some(run) if run.last.wrapping_add(1) == sequence && run.arrival == arrival => {
                run.last = sequence
            }
            _ => self.runs.push(Run { first: sequence, last: sequence, arrival }),
        }
        if let Some(time_ms) = delete_ms.filter(|_| arrival.is_known()) {
            self.deletes.insert(sequence, arrival);
            self.is_backdated |= time_ms < arrival.latest_ms;
        }
    }

    /// Shares the runs whose order against a delete cannot be told from times alone. A collective.
    pub fn share(mut self, team: &mut Team) -> Self {
        let own = (Vec::from_iter(self.deletes), self.is_backdated);
        let (mut deletes, is_backdated) = team.all_reduce(own, |all, own| {
            all.0.extend(own.0);
            all.1 |= own.1;
        });
        if !is_backdated {
            deletes.sort_unstable_by_key(|(sequence, _)| *sequence);
            keep_overtaken(&mut self.runs, &deletes);
        }
        let mut runs = team.all_reduce(self.runs, |all, own| all.extend(own));
        runs.sort_unstable_by_key(|run| run.first);
        let deletes = deletes.into_iter().filter(|_| !runs.is_empty()).collect();
        Self { runs, deletes, is_backdated }
    }

    fn of(&self, sequence: u32) -> Option<Arrival> {
        let run = self.runs.get(self.runs.partition_point(|run| run.last < sequence))?;
        (run.first <= sequence).then_some(run.arrival)
    }

    /// Of one pair's events in the order of their times: the time of the last delete, and the
    /// events that no delete covers. It may reorder the others.
    #[inline]
    pub fn survivors<'a, X>(&self, events: &'a mut [Event<X>]) -> (Option<i64>, &'a [Event<X>]) {
        let Some(last) = events.iter().rposition(|event| event.strength.is_nan()) else {
            return (None, events);
        };
        let (earlier, later) = events.split_at_mut(last + 1);
        let deletes = || {
            earlier.iter().filter_map(|it| Some((it.sequence, *self.deletes.get(&it.sequence)?)))
        };
        let latest = [deletes().max_by_key(|it| it.0), deletes().max_by_key(|it| it.1.latest_ms)];
        let is_covered = |event: &Event<X>| {
            latest.iter().flatten().any(|&(sequence, delete)| {
                let own = self.of(event.sequence);
                own.is_some_and(|own| own.precedes(delete, event.sequence < sequence))
            })
        };
        later.sort_by_key(is_covered);
        (Some(earlier[last].stamp >> 1), &later[..later.partition_point(|it| !is_covered(it))])
    }
}

/// Keeps the runs that are read before a delete which has an earlier time of arrival.
fn keep_overtaken(runs: &mut Vec<Run>, mut deletes: &[(u32, Arrival)]) {
    // By partition, the earliest of the deletes that are read later.
    let mut earliest = HashMap::<Option<u32>, Arrival>::default();
    runs.sort_unstable_by_key(|run| std::cmp::Reverse(run.first));
    runs.retain(|run| {
        while let [rest @ .., (sequence, delete)] = deletes
            && *sequence > run.first
        {
            let known = earliest.entry(delete.partition).or_insert(*delete);
            known.latest_ms = known.latest_ms.min(delete.latest_ms);
            deletes = rest;
        }
        let own = run.arrival;
        earliest
            .values()
            .any(|&delete| own.latest_ms > delete.latest_ms && own.precedes(delete, true))
    });
}
