//! Which members have ever shared a group, such as words that share a line.

use std::cell::RefCell;
use std::rc::Rc;

use differential_dataflow::VecCollection;
use differential_dataflow::difference::Present;
use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::ThresholdTotal;
use serde::{Deserialize, Serialize};
use timely::dataflow::ProbeHandle;

use crate::team::Team;

/// Two different members, in no order. Pairs sort by their lower member, then by their higher.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Pair(u64);

impl Pair {
    fn new(lower: u32, higher: u32) -> Self {
        Self(u64::from(lower) << 32 | u64::from(higher))
    }

    /// The lower member and the higher.
    pub fn members(self) -> [u32; 2] {
        [(self.0 >> 32) as u32, self.0 as u32]
    }
}

/// A set of members.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(Rc<[u32]>);

impl Group {
    fn pairs(self) -> impl Iterator<Item = Pair> {
        (1..self.0.len()).flat_map(move |higher| {
            let members = Rc::clone(&self.0);
            (0..higher).map(move |lower| Pair::new(members[lower], members[higher]))
        })
    }
}

impl FromIterator<u32> for Group {
    fn from_iter<I: IntoIterator<Item = u32>>(members: I) -> Self {
        let mut members = Vec::from_iter(members);
        members.sort_unstable();
        members.dedup();
        Self(members.into())
    }
}

/// The co-occurrence operator.
pub trait Cooccurrence<'s> {
    /// Yields a pair once, at the time of the first group that holds both members, unless it is
    /// `known` already.
    ///
    /// Groups cannot be retracted, which spares a count for each pair. A group of n members costs
    /// n²/2 updates, and every pair that was yielded stays in an arrangement.
    fn first_pairs(
        self,
        known: impl Fn(Pair) -> bool + 'static,
    ) -> VecCollection<'s, u64, Pair, Present>;
}

impl<'s> Cooccurrence<'s> for VecCollection<'s, u64, Group, Present> {
    fn first_pairs(
        self,
        known: impl Fn(Pair) -> bool + 'static,
    ) -> VecCollection<'s, u64, Pair, Present> {
        first_pairs(self, Box::new(known))
    }
}

/// Not generic, so that differential's operators are compiled once, here.
fn first_pairs<'s>(
    groups: VecCollection<'s, u64, Group, Present>,
    known: Box<dyn Fn(Pair) -> bool>,
) -> VecCollection<'s, u64, Pair, Present> {
    groups
        .flat_map(Group::pairs)
        .filter(move |&pair| !known(pair))
        .arrange_by_self_named("Pairs")
        .threshold_semigroup(|_, _, before| before.is_none().then_some(Present))
}

/// One worker's end of a running [`Cooccurrence`] dataflow. Dropping it ends the dataflow.
pub struct PairFinder {
    groups: InputSession<u64, Group, Present>,
    probe: ProbeHandle<u64>,
    found: Rc<RefCell<Vec<Pair>>>,
}

impl PairFinder {
    /// Repeats merge only once the worker steps, so it steps after about this many pairs.
    const PAIRS_A_STEP: usize = 1 << 16;

    /// Installs the dataflow. Pairs that are `known` are never found.
    pub fn install(team: &mut Team, known: Box<dyn Fn(Pair) -> bool>) -> Self {
        let found = Rc::new(RefCell::new(Vec::new()));
        team.worker().dataflow_named("Cooccurrence", |scope| {
            let (groups, collection) = scope.new_collection();
            let sink = Rc::clone(&found);
            let pairs = first_pairs(collection, known).inspect_batch(move |_, updates| {
                sink.borrow_mut().extend(updates.iter().map(|(pair, _, _)| pair));
            });
            Self { groups, probe: pairs.probe().0, found }
        })
    }

    /// Adds this worker's `groups`, and returns its share of the pairs that no earlier call found.
    /// A collective.
    pub fn advance(
        &mut self,
        team: &mut Team,
        groups: impl IntoIterator<Item = Group>,
    ) -> Vec<Pair> {
        let mut unmerged = 0;
        for group in groups {
            unmerged += group.0.len().pow(2) / 2;
            self.groups.update(group, Present);
            if unmerged >= Self::PAIRS_A_STEP {
                unmerged = 0;
                self.groups.flush();
                team.worker().step();
            }
        }
        let next = self.groups.time() + 1;
        self.groups.advance_to(next);
        self.groups.flush();
        team.worker().step_or_park_while(None, || self.probe.less_than(&next));
        self.found.take()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::team::{TeamConfig, execute};

    fn is_known(pair: Pair) -> bool {
        pair.members()[0] == 3
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_pair_is_found_once_in_its_first_step(
            steps in vec(vec(vec(0..25_u32, 0..6), 0..12), 1..6),
            workers in 1..4_usize,
        ) {
            let found = execute(TeamConfig::threads(workers), |team| {
                let mut finder = PairFinder::install(team, Box::new(is_known));
                let advance = |groups: &Vec<Vec<u32>>| {
                    let mine = groups.iter().skip(team.index()).step_by(workers);
                    finder.advance(team, mine.map(|members| members.iter().copied().collect()))
                };
                steps.iter().map(advance).collect::<Vec<_>>()
            })?;

            let mut seen = BTreeSet::new();
            for (step, groups) in steps.iter().enumerate() {
                let mut expected = Vec::new();
                for group in groups {
                    for (&a, &b) in group.iter().flat_map(|a| group.iter().map(move |b| (a, b))) {
                        if a < b && a != 3 && seen.insert([a, b]) {
                            expected.push([a, b]);
                        }
                    }
                }
                let mut actual: Vec<_> =
                    found.iter().flat_map(|worker| &worker[step]).map(|pair| pair.members()).collect();
                expected.sort_unstable();
                actual.sort_unstable();
                prop_assert_eq!(actual, expected);
            }
        }
    }
}
