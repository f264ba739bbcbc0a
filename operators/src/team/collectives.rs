//! The blocking collectives.

use std::ops::AddAssign;
use std::sync::Arc;

use super::{Team, Wire};
use crate::broadcast::{Payload, Variable};
use crate::vector::add_each;

impl Team {
    /// Sends `values[i]` to worker `i`, and returns what each worker sent here, by sender.
    pub fn exchange<T: Wire>(&mut self, values: Vec<T>) -> Vec<T> {
        self.post.next_epoch();
        self.send_each(values);
        self.receive_each()
    }

    /// Gives each worker its entry of worker 0's `values`. The other workers pass `None`.
    pub fn scatter<T: Wire>(&mut self, values: Option<Vec<T>>) -> T {
        self.post.next_epoch();
        if self.is_leader() {
            self.send_each(values.expect("worker 0 supplies the values"));
        }
        self.receive(0)
    }

    /// Gives worker 0 every worker's `value`, in worker order. The others get `None` at once.
    pub fn gather<T: Wire>(&mut self, value: T) -> Option<Vec<T>> {
        self.post.next_epoch();
        self.post.send(0, value);
        self.is_leader().then(|| self.receive_each())
    }

    /// Folds every worker's `value` in worker order, so that sums of floats repeat exactly, and
    /// gives all workers the result.
    pub fn all_reduce<T: Wire>(&mut self, value: T, combine: impl FnMut(&mut T, T)) -> T {
        let total = self.gather(value).map(|values| fold(values, combine));
        Arc::unwrap_or_clone(self.broadcast(total))
    }

    /// Adds up all workers' `values`, place by place.
    pub fn all_sum<T: Wire + Copy + AddAssign>(&mut self, values: Vec<T>) -> Vec<T> {
        self.all_reduce(values, |totals, more| add_each(totals, &more))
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

    fn send_each<T: Wire>(&mut self, values: Vec<T>) {
        assert_eq!(values.len(), self.peers(), "one value for each worker");
        for (to, value) in values.into_iter().enumerate() {
            self.post.send(to, value);
        }
    }

    fn receive<T: Wire>(&mut self, from: usize) -> T {
        self.step_until(|team| team.post.try_receive(from))
    }

    fn receive_each<T: Wire>(&mut self) -> Vec<T> {
        (0..self.peers()).map(|from| self.receive(from)).collect()
    }
}

/// Combines the workers' values from first to last.
pub(super) fn fold<T>(values: Vec<T>, mut combine: impl FnMut(&mut T, T)) -> T {
    let mut values = values.into_iter();
    let mut total = values.next().expect("a team has a worker");
    values.for_each(|value| combine(&mut total, value));
    total
}
