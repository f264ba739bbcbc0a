//! Lets threads that wait for the same work have it done in one pass.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Jobs in one pass. Beyond this, a pass is bound by arithmetic, and only its first job waits longer.
const MOST_JOBS: usize = 32;
/// A pass waits for more jobs for at most this share of the time that the last one took.
const PATIENCE: f32 = 0.125;
/// It does not wait if the last took less than this for each job, since few callers would be back.
const QUICK_JOB: Duration = Duration::from_micros(500);

/// Runs at most so many passes at once, on the callers' own threads. A job that finds none free
/// waits, and joins the next pass; one that is alone is never delayed.
///
/// Callers that were just answered often ask again at once, and would narrowly miss the next pass.
/// So under load that pass waits a little, until it has its share of the jobs.
pub(super) struct Passes<Job, Out> {
    at_once: usize,
    state: Mutex<State<Job, Out>>,
    arrival: Condvar,
}

/// A clone has a queue of its own, since its passes do other work.
impl<Job, Out> Clone for Passes<Job, Out> {
    fn clone(&self) -> Self {
        Passes::new(self.at_once)
    }
}

type Reply<Job, Out> = SyncSender<Turn<Job, Out>>;

/// The jobs of a pass, whose first is the leader's own, and where the others' results go.
type Batch<Job, Out> = (Vec<Job>, Vec<Reply<Job, Out>>);

struct State<Job, Out> {
    free: usize,
    /// The jobs that have no answer yet.
    unanswered: usize,
    waiting: VecDeque<(Job, Reply<Job, Out>)>,
    /// How many jobs the next pass waits for, and until when.
    share: usize,
    deadline: Instant,
}

enum Turn<Job, Out> {
    Done(Out),
    Lead(Batch<Job, Out>),
}

impl<Job, Out> Passes<Job, Out> {
    pub fn new(at_once: usize) -> Self {
        let (waiting, deadline) = (VecDeque::new(), Instant::now());
        let state = State { free: at_once, unanswered: 0, waiting, share: 1, deadline };
        Passes { at_once, state: Mutex::new(state), arrival: Condvar::new() }
    }

    /// The result of `job`. Any caller's `pass` may be given it, so all must do the same thing:
    /// return a result for each job, in order.
    pub fn run(&self, job: Job, pass: impl FnOnce(Vec<Job>) -> Vec<Out>) -> Out {
        let turn = self.enter(job).unwrap_or_else(|wait| wait.recv().expect("its pass panicked"));
        let (jobs, followers) = match turn {
            Turn::Done(out) => return out,
            Turn::Lead(batch) => self.top_up(batch),
        };
        let _leading = Leading { passes: self, jobs: jobs.len(), started: Instant::now() };
        let mut results = pass(jobs).into_iter();
        let own = results.next().expect("a pass answers every job");
        for (follower, result) in followers.into_iter().zip(results) {
            follower.send(Turn::Done(result)).expect("a follower waits for its turn");
        }
        own
    }

    fn enter(&self, job: Job) -> Result<Turn<Job, Out>, Receiver<Turn<Job, Out>>> {
        let mut state = self.state.lock();
        state.unanswered += 1;
        if state.free > 0 {
            state.free -= 1;
            return Ok(Turn::Lead((vec![job], Vec::new())));
        }
        let (sender, receiver) = sync_channel(1);
        state.waiting.push_back((job, sender));
        self.arrival.notify_one();
        Err(receiver)
    }

    /// Adds the jobs that arrive before the deadline, until `batch` has its share.
    fn top_up(&self, mut batch: Batch<Job, Out>) -> Batch<Job, Out> {
        let mut state = self.state.lock();
        let (share, deadline) = (state.share, state.deadline);
        // While a pass is free, no job would wait for this one.
        while batch.0.len() < share && state.free == 0 && Instant::now() < deadline {
            match state.waiting.pop_front() {
                Some(job) => batch.extend([job]),
                None => _ = self.arrival.wait_until(&mut state, deadline),
            }
        }
        batch
    }
}

/// Hands the place on when a pass ends, also by a panic.
struct Leading<'a, Job, Out> {
    passes: &'a Passes<Job, Out>,
    jobs: usize,
    started: Instant,
}

impl<Job, Out> Drop for Leading<'_, Job, Out> {
    fn drop(&mut self) {
        let mut state = self.passes.state.lock();
        state.share = state.unanswered.div_ceil(self.passes.at_once).min(MOST_JOBS);
        let took = self.started.elapsed();
        let patience = if took < QUICK_JOB * self.jobs as u32 { 0.0 } else { PATIENCE };
        state.deadline = Instant::now() + took.mul_f32(patience);
        state.unanswered -= self.jobs;
        let taken = state.waiting.len().min(MOST_JOBS);
        if taken == 0 {
            state.free += 1;
            return;
        }
        let (jobs, mut followers): Batch<Job, Out> = state.waiting.drain(..taken).unzip();
        drop(state);
        // This cannot fail: the job's thread is blocked on the other end.
        let _ = followers.remove(0).send(Turn::Lead((jobs, followers)));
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

    #[test]
    fn a_pass_waits_for_its_share_and_no_longer() {
        let passes = &Passes::new(1);
        let with_pass_size = |jobs: Vec<usize>| jobs.iter().map(|&job| (job, jobs.len())).collect();
        let mut state = passes.state.lock();
        (state.share, state.deadline) = (3, Instant::now() + Duration::from_secs(3600));
        drop(state);
        thread::scope(|scope| {
            let callers = [1, 2, 3].map(|job| scope.spawn(move || passes.run(job, with_pass_size)));
            assert_eq!(callers.map(|it| it.join().unwrap()), [(1, 3), (2, 3), (3, 3)]);
        });
        assert_eq!(passes.run(4, with_pass_size), (4, 1));
    }
}
