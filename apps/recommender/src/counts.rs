//! What an event adds to the shared counts. A build and the speed layer both go by these rules.
//!
//! Counts are whole numbers, so that a retraction leaves exactly nothing.

use serde::{Deserialize, Serialize};

use crate::history::Event;

/// A build counts so many of a user's latest events, and the speed layer so many more.
pub const MAX_COUNTED: usize = 2000;
/// The count of an event of weight 1.
pub(crate) const UNIT: f32 = 60.0;
/// An item follows those up to so many events before it.
pub(crate) const REACH: usize = 6;
/// Items of one basket are paired if they are at most so many events apart.
pub(crate) const BASKET_REACH: usize = 32;

/// An event within this time is a repetition even beyond [`REACH`].
const REPEAT_MS: i64 = 3_600_000;

/// What is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CountKind {
    /// The other item came soon after this one.
    Follows,
    /// The other item came later in the same basket.
    Together,
    /// The item was liked at this time.
    Liked,
    /// The item was disliked at this time.
    Disliked,
}

/// One count's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Count {
    /// What is counted.
    pub kind: CountKind,
    /// The item that it is about.
    pub item: u32,
    /// The other item, or the time.
    pub other: i64,
}

fn units(weight: f32) -> i32 {
    (weight * UNIT).ceil() as i32
}

fn are_related(earlier: &Event, later: &Event) -> bool {
    earlier.is_liked() && later.is_liked() && earlier.item != later.item
}

/// A transition over `gap` steps.
#[inline]
pub(crate) fn follows(earlier: &Event, later: &Event, gap: usize) -> i32 {
    if are_related(earlier, later) { units(later.weight / gap as f32) } else { 0 }
}

#[inline]
pub(crate) fn together(a: &Event, b: &Event) -> i32 {
    if a.basket != 0 && a.basket == b.basket && are_related(a, b) { UNIT as i32 } else { 0 }
}

/// What the event at `place` adds to its item's likes, or as a negative number to its dislikes.
/// Doing the same again right away adds nothing, so one user cannot make a trend by reloading.
#[inline]
pub(crate) fn popularity(events: &[Event], place: usize) -> i32 {
    let Event { item, weight, time_ms, .. } = events[place];
    let earlier = (1..=BASKET_REACH).zip(events[..place].iter().rev());
    let near = earlier.take_while(|(gap, it)| *gap <= REACH || time_ms - it.time_ms < REPEAT_MS);
    let earlier = near.map(|(_, event)| event).filter(|event| event.item == item);
    let counted = earlier.map(|it| units(it.weight * weight.signum())).fold(0, i32::max);
    (units(weight.abs()) - counted).max(0) * weight.signum() as i32
}

/// Emits all that the event at `place` adds.
pub(crate) fn counts_of(events: &[Event], place: usize, mut emit: impl FnMut(Count, i32)) {
    let event = &events[place];
    let mut emit = |kind, item, other, units: i32| {
        if units > 0 {
            emit(Count { kind, item, other }, units);
        }
    };
    let units = popularity(events, place);
    emit(CountKind::Liked, event.item, event.time_ms, units);
    emit(CountKind::Disliked, event.item, event.time_ms, -units);
    for (gap, earlier) in (1..=BASKET_REACH).zip(events[..place].iter().rev()) {
        if gap <= REACH {
            emit(CountKind::Follows, earlier.item, event.item.into(), follows(earlier, event, gap));
        }
        emit(CountKind::Together, earlier.item, event.item.into(), together(earlier, event));
    }
}

/// Emits how the counts change when a user's events go from `before` to `after`.
pub fn count_changes(before: &[Event], after: &[Event], emit: &mut dyn FnMut(Count, i32)) {
    let start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    let ends = before[start..].iter().rev().zip(after[start..].iter().rev());
    let unchanged = ends.take_while(|(a, b)| a == b).count().saturating_sub(BASKET_REACH);
    for (events, sign) in [(before, -1), (after, 1)] {
        for place in start..events.len() - unchanged {
            counts_of(events, place, |count, units| emit(count, sign * units));
        }
    }
}
