//! What a network trains on: stretches of histories, and items to compare their steps with.

use operators::random::Random;

use super::network::{MAX_STEPS, POPULARITY_POWER};
use crate::history::Histories;
use crate::pairs::first_counted;

/// Draws from a table of about so many entries for each item.
const DRAW_RESOLUTION: f64 = 16.0;

/// The share of events that are left out at random, so that no history is learnt by heart.
const SKIPPED: f64 = 0.2;

/// Consecutive events of one user.
#[derive(Clone, Copy)]
struct Stretch {
    user: u32,
    start: u32,
    end: u32,
}

/// Yields the items of stretches in shuffled order, without end.
pub(super) struct Examples<'a> {
    histories: &'a Histories,
    stretches: Vec<Stretch>,
    next: usize,
    rest: Option<Stretch>,
    /// The number of events in all stretches.
    pub events: usize,
    /// Each item, about in proportion to its chance of being drawn.
    draws: Vec<u32>,
    pub random: Random,
}

impl<'a> Examples<'a> {
    /// Keeps the latest stretches, up to `most` events.
    pub fn new(histories: &'a Histories, likes: &[f32], most: usize, mut random: Random) -> Self {
        let mut stretches = Vec::new();
        for user in 0..histories.stored_users() as u32 {
            let events = histories.stored(user);
            let first = first_counted(events);
            for end in (first + 2..=events.len()).rev().step_by(MAX_STEPS - 1) {
                let start = end.saturating_sub(MAX_STEPS).max(first) as u32;
                let order = (std::cmp::Reverse(events[end - 1].time_ms), random.bits());
                stretches.push((order, Stretch { user, start, end: end as u32 }));
            }
        }
        stretches.sort_unstable_by_key(|&(order, _)| order);
        let mut events = 0;
        let has_room = |it: &Stretch| {
            events += (it.end - it.start) as usize;
            events <= most
        };
        let stretches = Vec::from_iter(stretches.into_iter().map(|it| it.1).take_while(has_room));

        let chance = |likes: f32| f64::from((likes.max(0.0) + 1.0).powf(POPULARITY_POWER));
        let total: f64 = likes.iter().map(|&it| chance(it)).sum();
        let (mut draws, mut owed) = (Vec::new(), 0.0);
        for (item, &own) in (0..).zip(likes) {
            owed += chance(own) / total * likes.len() as f64 * DRAW_RESOLUTION;
            draws.resize(owed as usize, item);
        }
        let (next, events) = (stretches.len(), events.min(most));
        Self { histories, stretches, next, rest: None, events, draws, random }
    }

    /// Fills `items`, and says of each whether the next one continues its stretch.
    pub fn fill(&mut self, items: &mut [u32], continues: &mut [bool]) {
        let mut filled = 0;
        // Stretches of dislikes alone must not keep it going for ever.
        for _ in 0..4 * items.len() {
            let stretch = self.rest.take().unwrap_or_else(|| self.next_stretch());
            let (events, first) = (self.histories.stored(stretch.user), filled);
            for place in stretch.start..stretch.end {
                let event = &events[place as usize];
                if filled == items.len() {
                    self.rest =
                        Some(Stretch { start: place.max(stretch.start + 1) - 1, ..stretch });
                    break;
                } else if self.random.unit() >= SKIPPED
                    && event.is_liked()
                    && items[first..filled].last() != Some(&{ event.item })
                {
                    (items[filled], continues[filled]) = (event.item, true);
                    filled += 1;
                }
            }
            continues[filled.max(1) - 1] = false;
            if filled == items.len() {
                break;
            }
        }
        continues[filled..].fill(false);
    }

    fn next_stretch(&mut self) -> Stretch {
        if self.next == self.stretches.len() {
            for last in (1..self.stretches.len()).rev() {
                self.stretches.swap(last, self.random.below(last + 1));
            }
            self.next = 0;
        }
        self.next += 1;
        self.stretches[self.next - 1]
    }

    pub fn draw(&mut self) -> u32 {
        self.draws[self.random.below(self.draws.len())]
    }
}
