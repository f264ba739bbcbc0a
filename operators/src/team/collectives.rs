//! The blocking collectives.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Dense, Team, Wire};
use crate::broadcast::{Layout, Offer};

impl Team {
    /// Sends `values[i]` to worker `i`, and returns what each worker sent here, by sender.
    pub fn exchange<T: Wire>(&mut self, values: Vec<T>) -> Vec<T> {
        self.post.next_epoch();
        self.send_each(values);
        self.receive_each()
    }

    /// [`exchange`](Self::exchange) for long vectors of plain numbers, which cross the network as
    /// raw bytes, a piece at a time.
    pub fn exchange_vectors<P: Pod + Wire>(&mut self, vectors: Vec<Vec<P>>) -> Vec<Vec<P>> {
        self.exchange(vectors)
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

    /// Gives all workers worker 0's `value`, one copy a process. The others pass `None`.
    pub fn broadcast<T: Wire>(&mut self, value: Option<T>) -> Arc<T> {
        let copies = value.map(Arc::new).map(|value| vec![value; self.peers()]);
        self.scatter(copies)
    }

    /// Gives all workers worker 0's `numbers`, one copy a process. The others pass `None`.
    pub fn broadcast_slice<P: Pod>(&mut self, numbers: Option<&[P]>) -> Dense<P> {
        let part = if self.is_leader() { numbers.expect("worker 0 supplies them") } else { &[] };
        self.all_gather(part)
    }

    /// Gives all workers every worker's `part`, joined in worker order, one copy a process.
    pub fn all_gather<P: Pod>(&mut self, part: &[P]) -> Dense<P> {
        let part: &[u8] = bytemuck::cast_slice(part);
        let offer: Offer = self.broadcasts.offer(part.len());
        let layout = Layout::of(&self.exchange(vec![offer; self.peers()]));
        let thread = std::thread::current();
        let assembly =
            self.broadcasts.assemble(layout, self.index(), part, move || thread.unpark());
        self.step_until(|_| assembly.finished())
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
