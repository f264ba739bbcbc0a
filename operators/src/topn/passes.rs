//! Lets threads that wait for the same work have it done in one pass.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use parking_lot::Mutex;

/// Jobs in one pass. Beyond this, a pass is bound by arithmetic, and only its first job waits longer.
const MOST_JOBS: usize = 32;

/// Runs at most so many passes at once, on the callers' own threads. A job that finds none free
/// waits, and joins the next pass; one that is alone is never delayed.
pub(super) struct Passes<Job, Out> {
    at_once: usize,
    state: Mutex<State<Job, Out>>,
}

/// A clone has a queue of its own, since its passes do other work.
impl<Job, Out> Clone for Passes<Job, Out> {
    fn clone(&self) -> Self {
        Passes::new(self.at_once)
    }
}

struct State<Job, Out> {
    free: usize,
    waiting: VecDeque<(Job, SyncSender<Turn<Job, Out>>)>,
}

enum Turn<Job, Out> {
    Done(Out),
    /// Run these jobs. The first is the receiver's own; the senders stand for the others.
    Lead(Vec<Job>, Vec<SyncSender<Turn<Job, Out>>>),
}

impl<Job, Out> Passes<Job, Out> {
    pub fn new(at_once: usize) -> Self {
        Passes { at_once, state: Mutex::new(State { free: at_once, waiting: VecDeque::new() }) }
    }

    /// The result of `job`. Any caller's `pass` may be given it, so all must do the same thing:
    /// return a result for each job, in order.
    pub fn run(&self, job: Job, pass: impl FnOnce(Vec<Job>) -> Vec<Out>) -> Out {
        let turn = self.enter(job).unwrap_or_else(|wait| wait.recv().expect("its pass panicked"));
        let (jobs, followers) = match turn {
            Turn::Done(out) => return out,
            Turn::Lead(jobs, followers) => (jobs, followers),
        };
        let _leading = Leading(self);
        let mut results = pass(jobs).into_iter();
        let own = results.next().expect("a pass answers every job");
        for (follower, result) in followers.into_iter().zip(results) {
            follower.send(Turn::Done(result)).expect("a follower waits for its turn");
        }
        own
    }

    fn enter(&self, job: Job) -> Result<Turn<Job, Out>, Receiver<Turn<Job, Out>>> {
        let mut state = self.state.lock();
        if state.free > 0 {
            state.free -= 1;
            return Ok(Turn::Lead(vec![job], Vec::new()));
        }
        let (sender, receiver) = sync_channel(1);
        state.waiting.push_back((job, sender));
        Err(receiver)
    }
}

/// Hands the place on when a pass ends, also by a panic.
struct Leading<'a, Job, Out>(&'a Passes<Job, Out>);

impl<Job, Out> Drop for Leading<'_, Job, Out> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let taken = state.waiting.len().min(MOST_JOBS);
        if taken == 0 {
            state.free += 1;
            return;
        }
        let (jobs, mut followers): (Vec<_>, Vec<_>) = state.waiting.drain(..taken).unzip();
        drop(state);
        // This cannot fail: the job's thread is blocked on the other end.
        let _ = followers.remove(0).send(Turn::Lead(jobs, followers));
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn jobs_that_wait_share_the_next_pass_even_after_a_panic() {
        let passes = &Passes::new(1);
        let with_pass_size = |jobs: Vec<usize>| jobs.iter().map(|&job| (job, jobs.len())).collect();
        thread::scope(|scope| {
            let first = scope.spawn(|| {
                passes.run(0, |_| {
                    while passes.state.lock().waiting.len() < 5 {
                        thread::yield_now();
                    }
                    panic!("a pass that fails");
                })
            });
            while passes.state.lock().free > 0 {
                thread::yield_now();
            }
            let start = |job| scope.spawn(move || passes.run(job, with_pass_size));
            let others: Vec<_> = (1..=5).map(start).collect();
            assert!(first.join().is_err());
            for (job, other) in (1..).zip(others) {
                assert_eq!(other.join().unwrap(), (job, 5));
            }
        });
        assert_eq!(passes.run(9, with_pass_size), (9, 1));
    }
}
