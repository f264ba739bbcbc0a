//! Broadcast and all-gather through a team's broadcast variables. Only tickets travel on the
//! dataflow's edges; the bytes go by the team's transport.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange, Operator};
use timely::progress::Timestamp;

use super::basic::{Records, kernel, one_from_each, time_of};
use crate::broadcast::{Broadcasts, Dense, Payload, Ticket, Variable};
use crate::wire::Wire;

pub(super) fn broadcast<'s, T: Timestamp, D: Wire>(
    values: StreamVec<'s, T, D>,
    broadcasts: Broadcasts,
) -> StreamVec<'s, T, Arc<D>> {
    let (peers, source) = (values.scope().peers(), broadcasts.clone());
    let tickets = values.flat_map(move |value| {
        let ticket = source.create(Arc::new(value));
        (0..peers).map(move |to| (to, ticket.clone()))
    });
    let tickets = tickets.exchange(|(to, _)| *to as u64).map(|(_, ticket)| ticket);
    arrivals(tickets, broadcasts, "Broadcast", |_, _| {})
}

pub(super) fn all_gather<'s, T: Timestamp, P: Pod>(
    own: StreamVec<'s, T, Vec<P>>,
    broadcasts: Broadcasts,
) -> StreamVec<'s, T, Dense<P>> {
    let scope = own.scope();
    let (index, peers) = (scope.index(), scope.peers());
    // A part waits here until all lengths, and so its place, are known.
    let parts = Rc::new(RefCell::new(BTreeMap::new()));
    let offers = kernel(own, "Offer", {
        let (broadcasts, parts) = (broadcasts.clone(), Rc::clone(&parts));
        move |time, part| {
            let offer = broadcasts.offer(size_of_val(&part[..]));
            parts.borrow_mut().insert(time.clone(), part);
            offer
        }
    });
    let offers = offers.flat_map(move |offer| (0..peers).map(move |to| (to, index, offer)));
    arrivals(
        one_from_each(offers, "Layout").map(Ticket),
        broadcasts,
        "AllGather",
        move |time, whole| {
            let part = parts.borrow_mut().remove(time).expect("this worker made an offer");
            whole.contribute(index, bytemuck::cast_slice(&part));
        },
    )
}

/// Opens each ticket, shows the variable to `opened`, and yields its value once it has arrived.
fn arrivals<'s, T: Timestamp, V: Payload>(
    tickets: StreamVec<'s, T, Ticket>,
    broadcasts: Broadcasts,
    name: &str,
    mut opened: impl FnMut(&T, &Variable<V>) + 'static,
) -> StreamVec<'s, T, V> {
    let scope = tickets.scope();
    tickets.unary::<Records<V>, _, _, _>(Pipeline, name, |_, info| {
        let activator = scope.worker().sync_activator_for(info.address.to_vec());
        let mut coming = Vec::new();
        move |input, output| {
            input.for_each(|capability, tickets| {
                let time = time_of(&capability);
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
