//! The loops that trainers put the collectives in, and a way to carry state past a collective.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use timely::dataflow::operators::{Concat, ConnectLoop, Enter, Feedback, Leave, OkErr, ToStream};
use timely::dataflow::{Scope, StreamVec};
use timely::order::Product;
use timely::progress::Timestamp;

use super::basic::kernel;

/// A timely loop that starts from `first` on each worker. The timestamp counts rounds from 0.
///
/// `round` maps the stream of states to a stream of decisions: `Continue` enters the next round,
/// and `Break` leaves the loop.
pub fn repeat<'s, S: 'static, R: 'static>(
    scope: Scope<'s, u64>,
    first: S,
    round: impl FnOnce(StreamVec<'s, u64, S>) -> StreamVec<'s, u64, ControlFlow<R, S>>,
) -> StreamVec<'s, u64, R> {
    feed_back([first].to_stream(scope), 1, round)
}

/// A timestamp of the outer scope, and a round of the loop within it.
pub(crate) type Round<T> = Product<T, u64>;

/// Like [`repeat`], but in a nested scope: each record of `firsts` starts a loop, whose result has
/// that record's timestamp.
pub(crate) fn repeat_from<'s, T: Timestamp, S: 'static, R: 'static>(
    firsts: StreamVec<'s, T, S>,
    round: impl for<'i> FnOnce(StreamVec<'i, Round<T>, S>) -> StreamVec<'i, Round<T>, ControlFlow<R, S>>,
) -> StreamVec<'s, T, R> {
    let outer = firsts.scope();
    outer.scoped::<Round<T>, _, _>("Rounds", |inner| {
        feed_back(firsts.enter(inner), Product::new(Default::default(), 1), round).leave(outer)
    })
}

fn feed_back<'s, T: Timestamp, S: 'static, R: 'static>(
    firsts: StreamVec<'s, T, S>,
    step: T::Summary,
    round: impl FnOnce(StreamVec<'s, T, S>) -> StreamVec<'s, T, ControlFlow<R, S>>,
) -> StreamVec<'s, T, R> {
    let (next_round, later) = firsts.scope().feedback(step);
    let (again, done) = round(firsts.concat(later)).ok_err(|decision| match decision {
        ControlFlow::Continue(state) => Ok(state),
        ControlFlow::Break(result) => Err(result),
    });
    StreamVec::connect_loop(again, next_round);
    done
}

/// Lets a worker's state travel with its record, so that each timestamp has its own.
pub(crate) trait KeepState<'s, T: Timestamp, S, D> {
    /// Takes one `(state, value)` at a timestamp, passes the value through `collective`, and yields
    /// the state with the one record that comes back, which must depend on that value. The state
    /// stays on its worker.
    fn keep_state<R: 'static>(
        self,
        collective: impl FnOnce(StreamVec<'s, T, D>) -> StreamVec<'s, T, R>,
    ) -> StreamVec<'s, T, (S, R)>;
}

impl<'s, T: Timestamp, S: 'static, D: 'static> KeepState<'s, T, S, D> for StreamVec<'s, T, (S, D)> {
    fn keep_state<R: 'static>(
        self,
        collective: impl FnOnce(StreamVec<'s, T, D>) -> StreamVec<'s, T, R>,
    ) -> StreamVec<'s, T, (S, R)> {
        let states = Rc::new(RefCell::new(BTreeMap::new()));
        let kept = Rc::clone(&states);
        let values = kernel(self, "KeepState", move |time, (state, value)| {
            kept.borrow_mut().insert(time.clone(), state);
            value
        });
        kernel(collective(values), "KeepState", move |time, result| {
            (states.borrow_mut().remove(time).expect("the result needed this value"), result)
        })
    }
}
