//! From a stream of rows to the one record for each worker that a trainer starts from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{OkErr, Operator};
use timely::progress::Timestamp;

use crate::collectives::{Collectives, KeepState, Records, time_of};

/// A row that a trainer cannot use. Of several, it is the one with the lowest id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("row {id} {fault}; correct it or leave it out")]
#[non_exhaustive]
pub struct InvalidRow {
    /// The row's id.
    pub id: u64,
    fault: String,
}

/// Yields each worker's rows of a timestamp as one record, once the frontier has passed it. If any
/// worker has rows, all yield a record.
pub(crate) fn collect<'s, T: Timestamp, D: 'static>(
    rows: StreamVec<'s, T, D>,
) -> StreamVec<'s, T, Vec<D>> {
    let peers = rows.scope().peers() as u64;
    let held = Rc::new(RefCell::new(BTreeMap::<T, Vec<D>>::new()));
    let notices = rows.unary::<Records<u64>, _, _, _>(Pipeline, "HoldRows", |_, _| {
        let held = Rc::clone(&held);
        move |input, output| {
            input.for_each(|capability, rows| {
                let notify_all = || {
                    output.session(&capability).give_iterator(0..peers);
                    Vec::new()
                };
                let time = time_of(&capability).clone();
                held.borrow_mut().entry(time).or_insert_with(notify_all).append(rows);
            });
        }
    });
    let pact = Exchange::new(|to: &u64| *to);
    notices.unary_frontier::<Records<Vec<D>>, _, _, _>(pact, "CollectRows", |_, _| {
        let mut open = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|capability, _| {
                let time = time_of(&capability);
                open.insert(time.clone(), capability.delayed(time, 0));
            });
            open.retain(|time, capability| {
                let is_open = frontier.less_equal(time);
                if !is_open {
                    let rows = held.borrow_mut().remove(time).unwrap_or_default();
                    output.session(&*capability).give(rows);
                }
                is_open
            });
        }
    })
}

/// Like [`collect`], with the rows in order of `id`, so that their order of arrival changes no sum.
/// If a row of any worker has a `fault`, all workers yield that instead.
pub(crate) fn collect_checked<'s, T: Timestamp, D: 'static>(
    rows: StreamVec<'s, T, D>,
    id: fn(&D) -> u64,
    fault: impl Fn(&D) -> Option<String> + 'static,
) -> (StreamVec<'s, T, Vec<D>>, StreamVec<'s, T, InvalidRow>) {
    let check = move |_: &T, mut rows: Vec<D>| {
        rows.sort_by_key(id);
        let invalid =
            rows.iter().find_map(|row| Some(InvalidRow { id: id(row), fault: fault(row)? }));
        (rows, invalid)
    };
    let keep_first = |first: &mut Option<InvalidRow>, other| {
        *first = first.take().into_iter().chain(other).min_by_key(|row| row.id);
    };
    collect(rows)
        .kernel("CheckRows", check)
        .keep_state(|invalid| invalid.all_reduce(keep_first))
        .ok_err(|(rows, invalid)| invalid.map_or(Ok(rows), Err))
}
