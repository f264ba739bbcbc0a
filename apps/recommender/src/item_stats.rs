//! What a build counts of each item alone: its popularity at several half-lives, its age and its
//! repeats.

use bytemuck::{Pod, Zeroable};

use crate::array::RowsBuilder;
use crate::counts::{UNIT, popularity};
use crate::history::{Attitude, Event};
use crate::occurrences::{Counter, Occurrences};
use crate::timeline::{HALF_LIVES, Timeline};

pub(crate) const TRENDS: usize = HALF_LIVES.len();

/// One item, as a build found it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ItemStats {
    pub likes: f32,
    pub dislikes: f32,
    /// Likes less dislikes, each faded by its age.
    pub trends: [f32; TRENDS],
    /// Likes, each faded by the number of its user's later events: a trend that needs no times.
    pub late_likes: f32,
    /// The number of events since its first.
    pub age: f32,
    /// The mean logarithm of how many events its users had before it.
    pub depth: f32,
    /// The users who like it, less those who dislike it.
    pub users: i32,
    /// The share of its events that were a return to it.
    pub repeat_rate: f32,
    /// The mean logarithm of the seconds until such a return.
    pub repeat_gap: f32,
}

impl ItemStats {
    /// The count of a trend; past the last, that of all time.
    pub fn count_in(&self, trend: usize) -> f32 {
        self.trends.get(trend).copied().unwrap_or(self.likes - self.dislikes)
    }
}

pub(crate) fn log_seconds(span_ms: i64) -> f32 {
    (span_ms.max(0) as f32 / 1000.0).ln_1p()
}

/// What some users' events add to an item's statistics.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Sums {
    events: u64,
    first_ms: i64,
    users: i64,
    /// Likes and dislikes, in units.
    votes: [i64; 2],
    trends: [f64; TRENDS],
    late: f64,
    depth: f64,
    repeats: f64,
    gaps: f64,
}

/// Counts one item's statistics after another.
pub(crate) struct StatsCounter {
    timeline: Timeline,
    sums: Sums,
}

impl StatsCounter {
    pub fn new(timeline: &Timeline) -> Self {
        Self { timeline: timeline.clone(), sums: Sums::zeroed() }
    }
}

impl Counter for StatsCounter {
    type Part = Sums;
    type Value = ItemStats;

    fn size(&self, _occurrences: u64) -> u64 {
        1
    }

    fn add_own(&mut self, occurrences: &Occurrences, item: u32) {
        let (mut users, all) = (0, occurrences.of(item));
        let (mut first_ms, mut trends, mut votes) = (i64::MAX, [0.0; TRENDS], [0_i64; 2]);
        let [mut late, mut depth, mut repeats, mut gaps] = [0.0_f64; 4];
        // The last occurrence, with what its user thinks of the item so far.
        let mut last: Option<(u32, Event, Attitude)> = None;
        occurrences.for_each(all.iter().copied(), |occurrence, events, place| {
            let (event, units) = (events[place], popularity(events, place));
            votes[usize::from(units < 0)] += i64::from(units.abs());
            let likes = f64::from(units) / f64::from(UNIT);
            for (trend, weight) in trends.iter_mut().zip(self.timeline.weights(event.time_ms)) {
                *trend += likes * weight;
            }
            late += likes / f64::from(1_u32 << (events.len() - 1 - place).min(30));
            depth += f64::from((1.0 + place as f32).ln());
            first_ms = first_ms.min(event.time_ms);
            let earlier = last.filter(|it| it.0 == occurrence.user);
            if let Some((_, earlier, _)) = earlier
                && (earlier.basket == 0 || earlier.basket != event.basket)
            {
                repeats += 1.0;
                gaps += f64::from(log_seconds(event.time_ms - earlier.time_ms));
            }
            let before = earlier.map_or(Attitude::Neutral, |it| it.2);
            let now = before.max(event.attitude());
            users += i64::from(now.vote() - before.vote());
            last = Some((occurrence.user, event, now));
        });
        let events = all.len() as u64;
        self.sums = Sums { events, first_ms, users, votes, trends, late, depth, repeats, gaps };
    }

    fn add_parts(&mut self, parts: &[Sums]) {
        for &more in parts {
            let own = self.sums;
            self.sums = Sums {
                events: own.events + more.events,
                first_ms: own.first_ms.min(more.first_ms),
                users: own.users + more.users,
                votes: std::array::from_fn(|at| own.votes[at] + more.votes[at]),
                trends: std::array::from_fn(|at| own.trends[at] + more.trends[at]),
                late: own.late + more.late,
                depth: own.depth + more.depth,
                repeats: own.repeats + more.repeats,
                gaps: own.gaps + more.gaps,
            };
        }
    }

    fn take_parts(&mut self, out: &mut RowsBuilder<Sums>) {
        out.push(Some(self.sums).filter(|it| it.events > 0));
    }

    fn take_row(&mut self, out: &mut RowsBuilder<ItemStats>) {
        let Sums { events, first_ms, users, votes, trends, late, depth, repeats, gaps } = self.sums;
        let [likes, dislikes] = votes.map(|units| units as f32 / UNIT);
        out.push([ItemStats {
            likes,
            dislikes,
            trends: trends.map(|it| it as f32),
            late_likes: late as f32,
            age: self.timeline.age(first_ms),
            depth: (depth / events.max(1) as f64) as f32,
            users: users.clamp(i32::MIN.into(), i32::MAX.into()) as i32,
            repeat_rate: (repeats / (events as f64 + 2.0)) as f32,
            repeat_gap: (gaps / repeats.max(1.0)) as f32,
        }]);
    }
}
