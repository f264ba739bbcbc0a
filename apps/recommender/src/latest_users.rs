//! Each item's latest users, by which users like the asking one are found.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};

use crate::array::RowsBuilder;
use crate::occurrences::{Counter, Occurrence, Occurrences};

/// An item keeps so many of its latest events.
const LATEST_USERS: usize = 64;

/// A user's last event of an item.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Last(i64, Occurrence);

/// Keeps the latest users who like an item.
#[derive(Default)]
pub(crate) struct LatestUsers(Vec<Last>);

impl LatestUsers {
    fn take(&mut self) -> impl Iterator<Item = Last> {
        // Among equal times, the choice must not favour any ids.
        let order = |&Last(time_ms, it): &Last| Reverse((time_ms, shuffled(it.user)));
        if self.0.len() > LATEST_USERS {
            self.0.select_nth_unstable_by_key(LATEST_USERS, order);
            self.0.truncate(LATEST_USERS);
        }
        self.0.sort_unstable_by_key(order);
        self.0.drain(..)
    }
}

impl Counter for LatestUsers {
    type Part = Last;
    type Value = Occurrence;

    fn size(&self, occurrences: u64) -> u64 {
        occurrences.min(16 * LATEST_USERS as u64)
    }

    fn add_own(&mut self, occurrences: &Occurrences, item: u32) {
        let last =
            occurrences.of(item).chunk_by(|a, b| a.user == b.user).map(|it| it[it.len() - 1]);
        occurrences.for_each(last, |last, events, place| {
            self.0.extend(events[place].is_liked().then_some(Last(events[place].time_ms, last)));
        });
    }

    fn add_parts(&mut self, parts: &[Last]) {
        self.0.extend(parts);
    }

    fn take_parts(&mut self, out: &mut RowsBuilder<Last>) {
        out.push(self.take());
    }

    fn take_row(&mut self, out: &mut RowsBuilder<Occurrence>) {
        out.push(self.take().map(|Last(_, occurrence)| occurrence));
    }
}

/// Breaks ties among users.
pub(crate) fn shuffled(user: u32) -> u32 {
    user.wrapping_mul(0x9e37_79b9)
}
