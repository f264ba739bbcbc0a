//! Chooses what each network trains on, and brings it to that network's worker.

use operators::random::Random;
use operators::team::Team;

use super::network::{MAX_STEPS, MEMBERS};
use crate::array::RowsBuilder;
use crate::history::{Event, Histories};
use crate::occurrences::first_counted;

/// One training sees a quarter of history, within these bounds.
const EVENTS: (usize, usize) = (2_400_000, 25_000_000);

/// The latest stretches of consecutive events, as their [liked items](Event::liked_item).
pub(crate) struct Stretches {
    pub(super) rows: RowsBuilder<u32>,
    /// The most events that one training may see.
    pub(super) most: usize,
}

impl Stretches {
    /// For each of this worker's so many `members`, up to a `share` of the usual bound. A collective.
    pub fn for_members(
        team: &mut Team,
        histories: &Histories,
        members: usize,
        share: f64,
        random: &Random,
    ) -> Vec<Self> {
        let events = histories.own_users().map(|user| histories.stored(user).len()).sum();
        let events: usize = team.all_sum(vec![events])[0];
        let most = ((events / 4).clamp(EVENTS.0, EVENTS.1) as f64 * share) as usize;
        let (members, mut own) = (team.ranges(members), Vec::new());
        for member in 0..MEMBERS {
            let random = random.named("stretches").at(member as u64).at(share.to_bits());
            let worker = members.partition_point(|it| it.end <= member);
            let mut outgoing = vec![RowsBuilder::default(); team.peers()];
            outgoing[worker] = latest(team, histories, most, &random);
            let rows = RowsBuilder::concat(team.exchange(outgoing));
            own.extend((worker == team.index()).then_some(Self { rows, most }));
        }
        own
    }
}

/// This worker's among the latest stretches with `most` events in all. A collective.
fn latest(
    team: &mut Team,
    histories: &Histories,
    most: usize,
    random: &Random,
) -> RowsBuilder<u32> {
    let of_user = |user: u32| {
        let (events, random) = (histories.stored(user), random.at(user.into()));
        let first = first_counted(events);
        (first + 2..=events.len()).rev().step_by(MAX_STEPS - 1).map(move |end| {
            let age = i64::MAX.abs_diff(events[end - 1].time_ms);
            let key = u128::from(age) << 64 | u128::from(random.at(end as u64).bits());
            (key, &events[end.saturating_sub(MAX_STEPS).max(first)..end])
        })
    };
    let all = histories.own_users().flat_map(of_user);
    // Each key, with the events of the stretches up to it.
    let mut keys = Vec::from_iter(all.clone().map(|(key, events)| (key, events.len() as u64)));
    keys.sort_unstable();
    (1..keys.len()).for_each(|at| keys[at].1 += keys[at - 1].1);
    let events_up_to =
        |key| keys[..keys.partition_point(|it| it.0 <= key)].last().map_or(0, |it| it.1);
    let (left_out, mut rows) =
        (team.select(&[most as u64], u128::MAX, events_up_to)[0], RowsBuilder::default());
    for (_, events) in all.filter(|&(key, _)| key < left_out) {
        rows.push(events.iter().map(Event::liked_item));
    }
    rows
}
