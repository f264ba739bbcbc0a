//! Finds the users who are like the asking one, by each item's latest users.

use std::borrow::Cow;
use std::cmp::Reverse;

use bytemuck::Zeroable;
use foldhash::HashMap;
use operators::team::Team;

use crate::array::RowsBuilder;
use crate::features::Source;
use crate::history::{Borrowed, Event, NOT_LIKED};
use crate::kernels::prefetch;
use crate::latest_users::shuffled;
use crate::model::Model;
use crate::occurrences::{Occurrence, around};
use crate::profile::{FADE, Profile, RECENT};

/// So many similar users count, each with the events within reach of a shared one.
const SIMILAR_USERS: usize = 40;
const REACH: usize = 16;

impl Model {
    /// The users who share most of a profile's recent items: each one's summed weight and one of
    /// the shared events, the most similar first.
    pub(crate) fn similar_users(&self, profile: &Profile) -> Vec<(f32, Occurrence)> {
        let recent = profile.faded(RECENT, FADE.sqrt());
        let mut similar =
            HashMap::<u32, (f32, u32)>::with_capacity_and_hasher(1024, Default::default());
        let mut seen = Vec::new();
        prefetch(recent.clone().map(|(item, _)| self.latest_users.row(item)));
        for (item, weight) in recent {
            if !seen.contains(&item) {
                seen.push(item);
                let weight = weight * self.selection.damping()(item).sqrt();
                for other in self.latest_users.row(item) {
                    similar.entry(other.user).or_insert((0.0, other.place)).0 += weight;
                }
            }
        }
        profile.user.map(|user| similar.remove(&user));
        let order = |(user, (sum, place)): (u32, (f32, u32))| {
            let key = u64::from(sum.to_bits()) << 32 | u64::from(shuffled(user));
            (Reverse(key), Occurrence { user, place })
        };
        let mut similar = Vec::from_iter(similar.into_iter().map(order));
        if similar.len() > SIMILAR_USERS {
            similar.select_nth_unstable_by_key(SIMILAR_USERS, |it| it.0);
            similar.truncate(SIMILAR_USERS);
        }
        similar.sort_unstable_by_key(|it| it.0);
        similar.into_iter().map(|(key, it)| (f32::from_bits((key.0 >> 32) as u32), it)).collect()
    }

    /// The stored events near a similar user's shared one, and its place among them. Those of
    /// another process's user say only which items were liked.
    #[inline]
    pub(crate) fn events_near(
        &self,
        Occurrence { user, place }: Occurrence,
    ) -> (Cow<'_, [Event]>, usize) {
        let events = match self.borrowed.keys.binary_search(&(user, place)) {
            Err(_) => around(self.histories.stored(user), place as usize, REACH).into(),
            Ok(at) => {
                let weight = |item| (item != NOT_LIKED).into();
                let event = |&item| Event { item, weight: weight(item), ..Event::zeroed() };
                self.borrowed.items.row(at as u32).iter().map(event).collect()
            }
        };
        (events, REACH.min(place as usize))
    }

    /// Fetches from the other processes what lists for some profiles need of their users. If there
    /// are any, `profiles` must show each profile to its argument. A collective.
    pub(crate) fn borrow_for(
        &self,
        team: &mut Team,
        profiles: impl FnOnce(&mut dyn FnMut(&Profile)),
    ) -> Borrowed {
        if !self.histories.is_divided() || !self.uses(Source::Neighbours) {
            return Borrowed::default();
        }
        let (own, mut keys) = (self.histories.users(), Vec::new());
        profiles(&mut |profile| {
            let similar = self.similar_users(profile).into_iter();
            keys.extend(
                similar.map(|it| (it.1.user, it.1.place)).filter(|it| !own.contains(&it.0)),
            );
        });
        keys.sort_unstable();
        keys.dedup();
        let (workers, mut asked) = (team.process_workers(), vec![Vec::new(); team.peers()]);
        for &key in &keys {
            let first = self.histories.process_of(key.0) * workers.len();
            asked[first + team.index_in_process()].push(key);
        }
        let answer = |keys: Vec<(u32, u32)>| {
            let mut rows = RowsBuilder::default();
            for (user, place) in keys {
                let events = around(self.histories.stored(user), place as usize, REACH);
                rows.push(events.iter().map(Event::liked_item));
            }
            rows
        };
        let answers = team.exchange(asked).into_iter().map(answer).collect();
        Borrowed { keys: keys.into(), items: RowsBuilder::concat(team.exchange(answers)).into() }
    }
}
