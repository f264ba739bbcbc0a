//! Dataflows that yield one value on each worker.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};

use super::Team;

/// The result of a dataflow that may still be running. [`Team::wait`] redeems it.
#[must_use = "a dataflow runs only while its worker waits"]
pub struct Pending<T> {
    finished: Rc<Cell<bool>>,
    take: Box<dyn FnOnce() -> T>,
}

impl<T: 'static> Pending<T> {
    /// A result that needs no dataflow.
    pub fn ready(value: T) -> Self {
        Self { finished: Rc::new(Cell::new(true)), take: Box::new(|| value) }
    }

    /// Applies `convert` to the result, when [`Team::wait`] returns it.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + 'static) -> Pending<U> {
        Pending { finished: self.finished, take: Box::new(|| convert((self.take)())) }
    }
}

impl Team {
    /// Installs a dataflow whose stream yields exactly one record on each worker.
    ///
    /// Several may be pending at once: all of them advance while the worker waits for any.
    pub fn launch<T: 'static>(
        &mut self,
        name: &str,
        build: impl for<'s> FnOnce(Scope<'s, u64>) -> StreamVec<'s, u64, T>,
    ) -> Pending<T> {
        let finished = Rc::new(Cell::new(false));
        let results = Rc::new(RefCell::new(Vec::new()));
        self.worker.dataflow_named(name, |scope| {
            let (finished, results) = (Rc::clone(&finished), Rc::clone(&results));
            build(scope).sink(Pipeline, "Result", move |(input, frontier)| {
                input.for_each(|_, records| results.borrow_mut().append(records));
                // Once the frontier is empty, no peer needs this worker to step the dataflow.
                finished.set(frontier.is_empty());
            });
        });
        let take = move || {
            let mut results = results.take();
            assert_eq!(results.len(), 1, "a launched dataflow yields one record on each worker");
            results.remove(0)
        };
        Pending { finished, take: Box::new(take) }
    }

    /// Steps the worker until `pending` has its result.
    pub fn wait<T>(&mut self, pending: Pending<T>) -> T {
        self.step_until(|_| pending.finished.get().then_some(()));
        // Retires the dataflow, and with it the rows that its operators hold.
        self.worker.step();
        (pending.take)()
    }
}
