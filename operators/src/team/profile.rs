//! Where the workers' time went, from timely's logging.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use timely::logging::{StartStop, TimelyEvent, TimelyEventBuilder};
use timely::worker::Worker;

/// What every worker did since the last profile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// One entry for each worker, in order.
    pub workers: Vec<WorkerProfile>,
}

/// One worker's share of a [`Profile`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerProfile {
    /// Operators of the same name are summed. The busiest comes first.
    pub operators: Vec<OperatorTime>,
    /// Time spent parked, waiting for other workers.
    pub waiting: Duration,
    /// Records sent to other workers on the edges of dataflows.
    pub records_sent: u64,
    /// On a process's first worker, the bytes that the process has ever sent over timely's
    /// connections. Inside a process, values move without a copy.
    pub dataflow_bytes: u64,
    /// The same for blocks of broadcast variables, whichever way they went.
    pub broadcast_bytes: u64,
}

/// The time that one worker spent in the operators of one name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OperatorTime {
    /// The name of an operator, or of a scope or dataflow.
    pub name: String,
    /// Time in the operator itself, without that of operators nested in it.
    pub time: Duration,
    /// How often it was scheduled.
    pub calls: u64,
}

pub(super) struct Recorder(Option<Rc<RefCell<Tally>>>);

impl Recorder {
    pub fn new(worker: &Worker, enabled: bool) -> Self {
        Self(worker.log_register().filter(|_| enabled).map(|mut register| {
            let tally = Rc::<RefCell<Tally>>::default();
            let shared = Rc::clone(&tally);
            register.insert::<TimelyEventBuilder, _>("timely", move |_, events| {
                for (at, event) in events.iter().flatten() {
                    shared.borrow_mut().record(*at, event);
                }
            });
            tally
        }))
    }

    pub fn take(&self, worker: &Worker) -> Option<WorkerProfile> {
        worker.log_register()?.flush();
        let mut tally = self.0.as_ref()?.borrow_mut();
        let mut profile = std::mem::take(&mut tally.profile);
        profile.operators = std::mem::take(&mut tally.by_name).into_values().collect();
        profile.operators.sort_by_key(|operator| std::cmp::Reverse(operator.time));
        Some(profile)
    }
}

#[derive(Default)]
struct Tally {
    names: HashMap<usize, String>,
    /// For each operator now running, outermost first: its start, and the time of those within it.
    running: Vec<(Duration, Duration)>,
    parked_at: Duration,
    by_name: BTreeMap<String, OperatorTime>,
    profile: WorkerProfile,
}

impl Tally {
    fn record(&mut self, at: Duration, event: &TimelyEvent) {
        match event {
            TimelyEvent::Operates(operator) => {
                self.names.insert(operator.id, operator.name.clone());
            }
            TimelyEvent::Schedule(call) if call.start_stop == StartStop::Start => {
                self.running.push((at, Duration::ZERO));
            }
            TimelyEvent::Schedule(call) => self.stop(call.id, at),
            TimelyEvent::Shutdown(operator) => _ = self.names.remove(&operator.id),
            TimelyEvent::Messages(batch) if batch.is_send && batch.source != batch.target => {
                self.profile.records_sent += batch.record_count.unsigned_abs();
            }
            TimelyEvent::Park(timely::logging::ParkEvent::Park(_)) => self.parked_at = at,
            TimelyEvent::Park(_) => self.profile.waiting += at - self.parked_at,
            _ => {}
        }
    }

    fn stop(&mut self, id: usize, at: Duration) {
        let Some((start, nested)) = self.running.pop() else { return };
        if let Some((_, nested_in_parent)) = self.running.last_mut() {
            *nested_in_parent += at - start;
        }
        let Some(name) = self.names.get(&id) else { return };
        let fresh = || OperatorTime { name: name.clone(), ..OperatorTime::default() };
        let operator = self.by_name.entry(name.clone()).or_insert_with(fresh);
        operator.time += (at - start).saturating_sub(nested);
        operator.calls += 1;
    }
}
