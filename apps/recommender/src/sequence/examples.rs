//! What a network trains on: stretches of histories, and items to compare their steps with.

use operators::random::Random;

use super::network::POPULARITY_POWER;
use crate::array::RowsBuilder;
use crate::history::NOT_LIKED;

/// Draws from a table of about so many entries for each item.
const DRAW_RESOLUTION: f64 = 16.0;

/// The share of events that are left out at random, so that no history is learnt by heart.
const SKIPPED: f64 = 0.2;

/// Consecutive events of one user.
#[derive(Clone, Copy)]
struct Stretch {
    start: u32,
    end: u32,
}

/// Yields the items of stretches in shuffled order, without end.
pub(super) struct Examples {
    /// Those of all stretches, end to end.
    pub items: Vec<u32>,
    stretches: Vec<Stretch>,
    next: usize,
    rest: Option<Stretch>,
    /// Each item, about in proportion to its chance of being drawn.
    draws: Vec<u32>,
    pub random: Random,
}

impl Examples {
    pub fn new(rows: RowsBuilder<u32>, likes: &[f32], random: Random) -> Self {
        let stretch = |end: &mut u32, &length: &u32| {
            Some(Stretch { start: std::mem::replace(end, *end + length), end: *end })
        };
        let stretches = Vec::from_iter(rows.lengths.iter().scan(0, stretch));
        let chance = |likes: f32| f64::from((likes.max(0.0) + 1.0).powf(POPULARITY_POWER));
        let total: f64 = likes.iter().map(|&it| chance(it)).sum();
        let (mut draws, mut owed) = (Vec::new(), 0.0);
        for (item, &own) in (0..).zip(likes) {
            owed += chance(own) / total * likes.len() as f64 * DRAW_RESOLUTION;
            draws.resize(owed as usize, item);
        }
        Self { items: rows.values, next: stretches.len(), stretches, rest: None, draws, random }
    }

    /// Fills `items`, and says of each whether the next one continues its stretch.
    pub fn fill(&mut self, items: &mut [u32], continues: &mut [bool]) {
        let mut filled = 0;
        // Stretches of dislikes alone must not keep it going for ever.
        for _ in 0..4 * items.len() {
            let stretch = self.rest.take().unwrap_or_else(|| self.next_stretch());
            let first = filled;
            for place in stretch.start..stretch.end {
                let item = self.items[place as usize];
                if filled == items.len() {
                    self.rest =
                        Some(Stretch { start: place.max(stretch.start + 1) - 1, ..stretch });
                    break;
                } else if self.random.unit() >= SKIPPED
                    && item != NOT_LIKED
                    && items[first..filled].last() != Some(&item)
                {
                    (items[filled], continues[filled]) = (item, true);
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
