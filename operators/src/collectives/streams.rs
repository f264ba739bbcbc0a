//! The collectives' traits. Each operator picks a team's broadcast variables or timely's channels.

use std::sync::Arc;

use bytemuck::Pod;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;
use timely::progress::Timestamp;

use super::basic::{self, fold, one_from_each};
use super::{channels, variables};
use crate::broadcast::{Broadcasts, Dense};
use crate::wire::Wire;

/// Broadcast and all-reduce, in any scope. Results keep their input's timestamps.
pub trait Collectives<'s, T: Timestamp, D: 'static> {
    /// Maps each record, given its timestamp, under a `name` that profiles show.
    fn kernel<R: 'static>(
        self,
        name: &str,
        logic: impl FnMut(&T, D) -> R + 'static,
    ) -> StreamVec<'s, T, R>;

    /// Yields each record, from whichever worker, on every worker: one copy a process.
    ///
    /// ```
    /// use operators::collectives::Collectives;
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    /// use operators::timely::{self, Config};
    ///
    /// timely::execute(Config::process(3), |worker| {
    ///     worker.dataflow::<u64, _, _>(|scope| {
    ///         let model = (scope.index() == 0).then(|| vec![0.5, 1.5]);
    ///         model
    ///             .to_stream(scope)
    ///             .container::<Vec<_>>()
    ///             .broadcast_shared()
    ///             .inspect(|model| assert_eq!(**model, [0.5, 1.5]));
    ///     });
    /// })?;
    /// # Ok::<(), String>(())
    /// ```
    fn broadcast_shared(self) -> StreamVec<'s, T, Arc<D>>
    where
        D: Wire;

    /// Takes one record from every worker at a timestamp, folds them in worker order, and yields
    /// the result on every worker.
    ///
    /// ```
    /// use operators::collectives::Collectives;
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    /// use operators::timely::{self, Config};
    ///
    /// timely::execute(Config::process(3), |worker| {
    ///     worker.dataflow::<u64, _, _>(|scope| {
    ///         [scope.index() + 1]
    ///             .to_stream(scope)
    ///             .container::<Vec<_>>()
    ///             .all_reduce(|sum, part| *sum += part)
    ///             .inspect(|sum| assert_eq!(*sum, 1 + 2 + 3));
    ///     });
    /// })?;
    /// # Ok::<(), String>(())
    /// ```
    fn all_reduce(self, combine: impl FnMut(&mut D, D) + 'static) -> StreamVec<'s, T, D>
    where
        D: Wire;
}

impl<'s, T: Timestamp, D: 'static> Collectives<'s, T, D> for StreamVec<'s, T, D> {
    fn kernel<R: 'static>(
        self,
        name: &str,
        logic: impl FnMut(&T, D) -> R + 'static,
    ) -> StreamVec<'s, T, R> {
        basic::kernel(self, name, logic)
    }

    fn broadcast_shared(self) -> StreamVec<'s, T, Arc<D>>
    where
        D: Wire,
    {
        match Broadcasts::try_of(self.scope().worker()) {
            // Within one process a pointer is all that has to travel.
            Some(manager) if manager.shape().processes > 1 => variables::broadcast(self, manager),
            _ => channels::broadcast(self),
        }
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
    ///
    /// ```
    /// use operators::collectives::AllToAll;
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    /// use operators::timely::{self, Config};
    ///
    /// timely::execute(Config::process(3), |worker| {
    ///     worker.dataflow::<u64, _, _>(|scope| {
    ///         let me = scope.index();
    ///         [Vec::from_iter((0..3).map(|to| (me, to)))]
    ///             .to_stream(scope)
    ///             .container::<Vec<_>>()
    ///             .all_to_all()
    ///             .inspect(move |got| assert_eq!(*got, [(0, me), (1, me), (2, me)]));
    ///     });
    /// })?;
    /// # Ok::<(), String>(())
    /// ```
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
    ///
    /// ```
    /// use operators::collectives::AllGather;
    /// use operators::timely::dataflow::operators::{Inspect, ToStream};
    /// use operators::timely::{self, Config};
    ///
    /// timely::execute(Config::process(3), |worker| {
    ///     worker.dataflow::<u64, _, _>(|scope| {
    ///         [vec![scope.index(); scope.index()]]
    ///             .to_stream(scope)
    ///             .container::<Vec<_>>()
    ///             .all_gather()
    ///             .inspect(|whole| assert_eq!(whole[..], [1, 2, 2]));
    ///     });
    /// })?;
    /// # Ok::<(), String>(())
    /// ```
    fn all_gather(self) -> StreamVec<'s, T, Dense<P>>;
}

impl<'s, T: Timestamp, P: Pod> AllGather<'s, T, P> for StreamVec<'s, T, Vec<P>> {
    fn all_gather(self) -> StreamVec<'s, T, Dense<P>> {
        match Broadcasts::try_of(self.scope().worker()) {
            Some(manager) => variables::all_gather(self, manager),
            None => channels::all_gather(self),
        }
    }
}
