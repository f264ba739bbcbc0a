//! The blocking collectives.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use super::{Profile, Team};
use crate::broadcast::{Payload, Variable};
use crate::collectives::fold;
use crate::vector::add_each;
use crate::wire::Wire;

/// In a cluster each worker sums a part of so many values or more, so that none gets all of them.
const LONG: usize = 1 << 12;

impl Team {
    /// Sends `values[i]` to worker `i`, and returns what each worker sent here, by sender.
    pub fn exchange<T: Wire>(&mut self, values: Vec<T>) -> Vec<T> {
        self.messenger.next_epoch();
        self.send_each(values);
        self.receive_each()
    }

    /// Gives each worker its entry of worker 0's `values`. The other workers pass `None`.
    pub fn scatter<T: Wire>(&mut self, values: Option<Vec<T>>) -> T {
        self.messenger.next_epoch();
        if self.is_leader() {
            self.send_each(values.expect("worker 0 supplies the values"));
        }
        self.receive(0)
    }

    /// Gives worker 0 every worker's `value`, in worker order. The others get `None` at once.
    pub fn gather<T: Wire>(&mut self, value: T) -> Option<Vec<T>> {
        self.messenger.next_epoch();
        self.messenger.send(0, value);
        self.is_leader().then(|| self.receive_each())
    }

    /// Gives this worker the `value` of each worker of its own process, in order. Nothing leaves
    /// the process, so the value need not be [`Wire`].
    pub fn all_gather_in_process<T: Clone + Send + 'static>(&mut self, value: T) -> Vec<T> {
        self.messenger.next_epoch();
        self.process_workers().for_each(|to| self.messenger.send_in_process(to, value.clone()));
        let workers = self.process_workers();
        let receive = |from| self.step_until(|team| team.messenger.try_receive_in_process(from));
        workers.map(receive).collect()
    }

    /// Lays the workers' `length`s end to end from 0, and gives all workers each one's range.
    pub fn ranges(&mut self, length: usize) -> Vec<Range<usize>> {
        let lengths = self.all_reduce(vec![length], Vec::extend);
        let range = |end: &mut usize, length| Some(std::mem::replace(end, *end + length)..*end);
        lengths.into_iter().scan(0, range).collect()
    }

    /// Folds every worker's `value` in worker order, so that sums of floats repeat exactly, and
    /// gives all workers the result.
    pub fn all_reduce<T: Wire>(&mut self, value: T, combine: impl FnMut(&mut T, T)) -> T {
        let total = self.gather(value).map(|values| fold(values, combine));
        Arc::unwrap_or_clone(self.broadcast(total))
    }

    /// Gives all workers the error of the first worker that has one, or else each its own value.
    pub fn agree<T, E: Wire>(&mut self, outcome: Result<T, E>) -> Result<T, E> {
        let errors = self.exchange(vec![outcome.as_ref().err().cloned(); self.peers()]);
        errors.into_iter().flatten().next().map_or(outcome, Err)
    }

    /// Adds up all workers' `values`, place by place.
    pub fn all_sum<T: Wire + Copy + AddAssign>(&mut self, values: Vec<T>) -> Vec<T> {
        let add = |totals: &mut Vec<T>, more: Vec<T>| add_each(totals, &more);
        let (peers, length) = (self.peers(), values.len());
        let length = match self.processes() {
            1 => 0,
            _ => self.scatter(self.is_leader().then(|| vec![length; peers])),
        };
        if length < LONG {
            return self.all_reduce(values, add);
        }
        let start = |worker: usize| (length * worker / peers).min(values.len());
        let parts = (0..peers).map(|worker| values[start(worker)..start(worker + 1)].to_vec());
        let own = fold(self.exchange(parts.collect()), add);
        self.all_reduce(own, Vec::extend)
    }

    /// Gives all workers worker 0's `value`, one copy a process. The others pass `None`.
    pub fn broadcast<T: Wire>(&mut self, value: Option<T>) -> Arc<T> {
        self.share(value.map(Arc::new)).value().expect("nobody else has a handle to destroy it")
    }

    /// Makes a broadcast variable of worker 0's `value`. The others pass `None`. It returns once
    /// the value has reached this process.
    pub fn share<T: Payload>(&mut self, value: Option<T>) -> Variable<T> {
        let tickets = value.map(|value| vec![self.broadcasts.create(value); self.peers()]);
        let ticket = self.scatter(tickets);
        let variable = self.broadcasts.open(ticket);
        let thread = std::thread::current();
        variable.on_arrival(move || thread.unpark());
        self.step_until(|_| variable.poll().map(drop));
        variable
    }

    /// A collective that gives worker 0 what all workers did since the last call. It is `None` on
    /// the other workers, and unless [`TeamConfig::profile`](super::TeamConfig::profile) is set.
    pub fn profile(&mut self) -> Option<Profile> {
        let mut own = self.recorder.take(&self.worker);
        if let Some(own) = own.as_mut().filter(|_| self.index_in_process() == 0) {
            own.dataflow_bytes = self.dataflow_bytes_sent();
            own.broadcast_bytes = self.broadcasts.stats().bytes_sent();
        }
        let workers = self.gather(own)?.into_iter().flatten().collect::<Vec<_>>();
        (!workers.is_empty()).then_some(Profile { workers })
    }

    fn send_each<T: Wire>(&mut self, values: Vec<T>) {
        assert_eq!(values.len(), self.peers(), "one value for each worker");
        for (to, value) in values.into_iter().enumerate() {
            self.messenger.send(to, value);
        }
    }

    fn receive<T: Wire>(&mut self, from: usize) -> T {
        self.step_until(|team| team.messenger.try_receive(from))
    }

    fn receive_each<T: Wire>(&mut self) -> Vec<T> {
        (0..self.peers()).map(|from| self.receive(from)).collect()
    }
}
