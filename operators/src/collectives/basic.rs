//! The two operators from which the collectives are built.

use std::collections::BTreeMap;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{InputCapability, Operator};
use timely::progress::Timestamp;

use crate::wire::Wire;

pub(crate) type Records<D> = CapacityContainerBuilder<Vec<D>>;

/// The timestamp of a batch of records.
pub(crate) fn time_of<T: Timestamp>(capability: &InputCapability<T>) -> &T {
    capability.stamp().iter().next().expect("a record has a time")
}

/// Maps each record, given its timestamp, in an operator called `name`.
pub(super) fn kernel<'s, T: Timestamp, D: 'static, R: 'static>(
    records: StreamVec<'s, T, D>,
    name: &str,
    mut logic: impl FnMut(&T, D) -> R + 'static,
) -> StreamVec<'s, T, R> {
    records.unary::<Records<R>, _, _, _>(Pipeline, name, |_, _| {
        move |input, output| {
            input.for_each(|capability, records| {
                let time = time_of(&capability);
                let mut results = records.drain(..).map(|record| logic(time, record)).collect();
                output.session(&capability).give_container(&mut results);
            });
        }
    })
}

/// Routes `(to, from, value)` records, and yields a timestamp's values, by sender, as soon as
/// every worker's has come.
pub(super) fn one_from_each<'s, T: Timestamp, D: Wire>(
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
