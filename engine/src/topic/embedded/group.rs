//! Group commit: work that arrives while the disk is busy shares the next sync.

use std::collections::HashMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) struct Group<Job, Outcome> {
    state: Mutex<State<Job, Outcome>>,
    finished: Condvar,
}

struct State<Job, Outcome> {
    next_ticket: u64,
    waiting: Vec<(u64, Job)>,
    running: bool,
    outcomes: HashMap<u64, Outcome>,
}

impl<Job, Outcome> Group<Job, Outcome> {
    pub fn new() -> Self {
        let state =
            State { next_ticket: 0, waiting: Vec::new(), running: false, outcomes: HashMap::new() };
        Self { state: Mutex::new(state), finished: Condvar::new() }
    }

    /// Returns the job's outcome. One of the waiting callers runs all their jobs, in order of
    /// arrival; `run` must give an outcome for each.
    pub fn submit(&self, job: Job, run: impl Fn(Vec<Job>) -> Vec<Outcome>) -> Outcome {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.push((ticket, job));
        loop {
            if let Some(outcome) = state.outcomes.remove(&ticket) {
                return outcome;
            }
            if state.running {
                self.finished.wait(&mut state);
                continue;
            }
            state.running = true;
            let (tickets, jobs): (Vec<_>, Vec<_>) = state.waiting.drain(..).unzip();
            let outcomes = MutexGuard::unlocked(&mut state, || run(jobs));
            state.outcomes.extend(tickets.into_iter().zip(outcomes));
            state.running = false;
            self.finished.notify_all();
        }
    }
}
