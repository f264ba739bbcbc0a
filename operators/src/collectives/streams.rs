//! The collectives as stream operators, and the loop that trainers put them in.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, ConnectLoop, Feedback, OkErr, Operator, ToStream};
use timely::dataflow::{Scope, StreamVec};
use timely::progress::Timestamp;

use crate::broadcast::{Broadcasts, Dense, Payload, Ticket, Variable};
use crate::wire::Wire;

type Records<D> = CapacityContainerBuilder<Vec<D>>;

/// A timely loop that starts from `first` on each worker. The timestamp counts rounds from 0.
///
/// `round` maps the stream of states to a stream of decisions: `Continue` enters the next round,
/// and `Break` leaves the loop.
pub fn repeat<'s, S: 'static, R: 'static>(
    scope: Scope<'s, u64>,
    first: S,
    round: impl FnOnce(StreamVec<'s, u64, S>) -> StreamVec<'s, u64, ControlFlow<R, S>>,
) -> StreamVec<'s, u64, R> {
    let (next_round, later) = scope.feedback(1);
    let states = [first].to_stream(scope).concat(later);
    let (again, done) = round(states).ok_err(|decision| match decision {
        ControlFlow::Continue(state) => Ok(state),
        ControlFlow::Break(result) => Err(result),
    });
    StreamVec::connect_loop(again, next_round);
    done
}

/// Operators for the dataflows of a [`Team`](crate::team::Team). All keep their input's timestamps and
/// work inside loops.
pub trait Collectives<'s, T: Timestamp, D: 'static> {
    /// Maps each record, given its timestamp, under a `name` that profiles show.
    fn kernel<R: 'static>(
        self,
        name: &str,
        logic: impl FnMut(&T, D) -> R + 'static,
    ) -> StreamVec<'s, T, R>;

    /// Yields each record, from whichever worker, on every worker: one copy a process.
    fn broadcast_shared(self) -> StreamVec<'s, T, Arc<D>>
    where
        D: Wire;

    /// Takes one record from every worker at a timestamp, folds them in worker order, and yields
    /// the result on every worker.
    fn all_reduce(self, combine: impl FnMut(&mut D, D) + 'static) -> StreamVec<'s, T, D>
    where
        D: Wire;
}

impl<'s, T: Timestamp, D: 'static> Collectives<'s, T, D> for StreamVec<'s, T, D> {
    fn kernel<R: 'static>(
        self,
        name: &str,
        mut logic: impl FnMut(&T, D) -> R + 'static,
    ) -> StreamVec<'s, T, R> {
        self.unary::<Records<R>, _, _, _>(Pipeline, name, |_, _| {
            move |input, output| {
                input.for_each(|capability, records| {
                    let time = capability.stamp().iter().next().expect("a record has a time");
                    let mut results = records.drain(..).map(|record| logic(time, record)).collect();
                    output.session(&capability).give_container(&mut results);
                });
            }
        })
    }

    fn broadcast_shared(self) -> StreamVec<'s, T, Arc<D>>
    where
        D: Wire,
    {
        let (peers, broadcasts) = (self.scope().peers(), Broadcasts::of(self.scope().worker()));
        let tickets = self.flat_map(move |value| {
            let ticket = broadcasts.create(Arc::new(value));
            (0..peers).map(move |to| (to, ticket.clone()))
        });
        let tickets =
            timely::dataflow::operators::Exchange::exchange(tickets, |(to, _)| *to as u64);
        arrivals(tickets.map(|(_, ticket)| ticket), "Broadcast", |_, _| {})
    }

    fn all_reduce(self, mut combine: impl FnMut(&mut D, D) + 'static) -> StreamVec<'s, T, D>
    where
        D: Wire,
    {
        let from = self.scope().index();
        one_from_each(self.map(move |part| (0, from, part)), "Gather")
            .kernel("Reduce", move |_, parts| fold(parts, &mut combine))
            .broadcast_shared()
            .map(Arc::unwrap_or_clone)
    }
}

/// The all-to-all operator.
pub trait AllToAll<'s, T: Timestamp, D: Wire> {
    /// Takes a value for each worker from every worker at a timestamp, and yields on each worker
    /// the values meant for it, by sender.
    fn all_to_all(self) -> StreamVec<'s, T, Vec<D>>;
}

impl<'s, T: Timestamp, D: Wire> AllToAll<'s, T, D> for StreamVec<'s, T, Vec<D>> {
    fn all_to_all(self) -> StreamVec<'s, T, Vec<D>> {
        let from = self.scope().index();
        let address = move |(to, value)| (to, from, value);
        one_from_each(
            self.flat_map(move |all| all.into_iter().enumerate().map(address)),
            "AllToAll",
        )
    }
}

/// The all-gather operator.
pub trait AllGather<'s, T: Timestamp, P: Pod> {
    /// Takes one part from every worker at a timestamp, and yields them joined in worker order on
    /// every worker: one copy a process. A part may be empty.
    fn all_gather(self) -> StreamVec<'s, T, Dense<P>>;
}

impl<'s, T: Timestamp, P: Pod> AllGather<'s, T, P> for StreamVec<'s, T, Vec<P>> {
    fn all_gather(self) -> StreamVec<'s, T, Dense<P>> {
        let scope = self.scope();
        let (index, peers) = (scope.index(), scope.peers());
        let broadcasts = Broadcasts::of(scope.worker());
        // Only lengths travel on the dataflow's edges; a part waits here until its place is known.
        let parts = Rc::new(RefCell::new(BTreeMap::new()));
        let offers = self.kernel("Offer", {
            let (broadcasts, parts) = (broadcasts.clone(), Rc::clone(&parts));
            move |time, part| {
                let offer = broadcasts.offer(size_of_val(&part[..]));
                parts.borrow_mut().insert(time.clone(), part);
                offer
            }
        });
        let offers = offers.flat_map(move |offer| (0..peers).map(move |to| (to, index, offer)));
        arrivals(one_from_each(offers, "Layout").map(Ticket), "AllGather", move |time, whole| {
            let part = parts.borrow_mut().remove(time).expect("this worker made an offer");
            whole.contribute(index, bytemuck::cast_slice(&part));
        })
    }
}

/// Opens each ticket, shows the variable to `opened`, and yields its value once it has arrived.
fn arrivals<'s, T: Timestamp, V: Payload>(
    tickets: StreamVec<'s, T, Ticket>,
    name: &str,
    mut opened: impl FnMut(&T, &Variable<V>) + 'static,
) -> StreamVec<'s, T, V> {
    let scope = tickets.scope();
    let broadcasts = Broadcasts::of(scope.worker());
    tickets.unary::<Records<V>, _, _, _>(Pipeline, name, |_, info| {
        let activator = scope.worker().sync_activator_for(info.address.to_vec());
        let mut coming = Vec::new();
        move |input, output| {
            input.for_each(|capability, tickets| {
                let time = capability.stamp().iter().next().expect("a record has a time");
                for ticket in tickets.drain(..) {
                    let (variable, activator) = (broadcasts.open(ticket), activator.clone());
                    opened(time, &variable);
                    variable.on_arrival(move || _ = activator.activate());
                    coming.push((capability.retain_stamp(0), variable));
                }
            });
            coming.retain(|(capability, variable)| {
                let value = variable.poll().and_then(Result::ok);
                value.map(|value| output.session(capability).give(value)).is_none()
            });
        }
    })
}

/// Routes `(to, from, value)` records, and yields a timestamp's values, by sender, as soon as
/// every worker's has come.
fn one_from_each<'s, T: Timestamp, D: Wire>(
    records: StreamVec<'s, T, (usize, usize, D)>,
    name: &str,
) -> StreamVec<'s, T, Vec<D>> {
    const CONTRACT: &str = "every worker gives a collective one record at each timestamp";
    let peers = records.scope().peers();
    let pact = Exchange::new(|(to, _, _): &(usize, usize, D)| *to as u64);
    records.unary_frontier::<Records<Vec<D>>, _, _, _>(pact, name, |_, _| {
        let mut open = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|capability, records| {
                let values: &mut BTreeMap<_, _> =
                    open.entry(capability.stamp().clone()).or_default();
                for (_, from, value) in records.drain(..) {
                    assert!(values.insert(from, value).is_none(), "{CONTRACT}");
                }
                if values.len() == peers {
                    let values = open.remove(capability.stamp()).into_iter().flatten();
                    output
                        .session(&capability)
                        .give(values.map(|(_, value)| value).collect::<Vec<_>>());
                }
            });
            let mut waiting = open.keys().flat_map(|stamp| stamp.iter());
            assert!(waiting.all(|time| frontier.less_equal(time)), "{CONTRACT}");
        }
    })
}

/// Combines the workers' values from first to last.
pub(crate) fn fold<T>(values: Vec<T>, mut combine: impl FnMut(&mut T, T)) -> T {
    let mut values = values.into_iter();
    let mut total = values.next().expect("there is a worker");
    values.for_each(|value| combine(&mut total, value));
    total
}
