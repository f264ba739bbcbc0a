//! Each item's popularity at several half-lives, kept live.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::f64::consts::LN_2;
use std::sync::Arc;

use foldhash::HashMap;

use crate::array::Array;
use crate::best::{Scored, Tiebreaks};
use crate::counts::UNIT;
use crate::item_stats::{ItemStats, TRENDS};
use crate::timeline::{HALF_LIVES, Timeline};

/// A trend leans on the next slower one as much as on this share of its half-life in events.
const PRIOR: f64 = 0.1;

/// The events of an item, or of all items, that came or went after the build.
#[derive(Clone, Copy, Default)]
struct Live {
    /// Likes and dislikes, in units.
    votes: [i64; 2],
    /// Changes to the generation's trends: deleted events, and late ones.
    earlier: [f64; TRENDS],
    /// Later events, faded to `time_ms`.
    later: [f64; TRENDS],
    later_units: i64,
    time_ms: i64,
}

impl Live {
    fn add(&mut self, timeline: &Timeline, time_ms: i64, is_dislike: bool, units: i64) {
        self.votes[usize::from(is_dislike)] += units;
        let likes = units as f64 / f64::from(if is_dislike { -UNIT } else { UNIT });
        if time_ms <= timeline.end_ms() {
            let weights = timeline.weights(time_ms);
            self.earlier.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += likes * weight);
            return;
        }
        let now_ms = self.time_ms.max(time_ms);
        self.later_units += units;
        self.later = std::array::from_fn(|trend| {
            let added = likes * ((time_ms - now_ms) as f64 / timeline.half_life_ms(trend)).exp2();
            // What was all retracted leaves no rounding error behind.
            if self.later_units == 0 { 0.0 } else { self.later(timeline, trend, now_ms) + added }
        });
        self.time_ms = now_ms;
    }

    fn later(&self, timeline: &Timeline, trend: usize, now_ms: i64) -> f64 {
        let fade = ((self.time_ms - now_ms).min(0) as f64 / timeline.half_life_ms(trend)).exp2();
        self.later[trend] * fade
    }

    /// Orders items by their later events. All fade alike, so the order does not change with time.
    fn level(&self, timeline: &Timeline, trend: usize) -> Option<Reverse<i64>> {
        let since = (self.time_ms - timeline.end_ms()) as f64 / timeline.half_life_ms(trend);
        let level = (self.later[trend].log2() + since) * 1024.0;
        (self.later[trend] > 1e-9).then(|| Reverse(level.round() as i64))
    }
}

/// Every item's statistics, kept live.
#[derive(Clone, Default)]
pub(crate) struct Trends {
    pub timeline: Arc<Timeline>,
    pub stored: Array<ItemStats>,
    /// For each trend and then for all time: the sum of the stored counts, and the items in order.
    totals: [f64; TRENDS + 1],
    orders: [Array<u32>; TRENDS + 1],
    live: HashMap<u32, Live>,
    all_live: Live,
    has_dislikes: bool,
    live_orders: [BTreeSet<(Reverse<i64>, u64, u32)>; TRENDS],
    /// The time of the latest event, which stands for now.
    pub clock_ms: i64,
}

/// An item as it stands now.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub stats: ItemStats,
    /// Its share of the events, in each trend and then in all time.
    pub shares: [f32; TRENDS + 1],
}

impl Trends {
    pub fn new(timeline: Arc<Timeline>, stored: Array<ItemStats>, tiebreaks: &Tiebreaks) -> Self {
        let total = |trend| stored.iter().map(|it| f64::from(it.count_in(trend).max(0.0))).sum();
        let order = |trend| {
            let score = |(item, it): (u32, &ItemStats)| Scored { item, score: it.count_in(trend) };
            let mut all = Vec::from_iter((0..).zip(stored.iter()).map(score));
            all.retain(|it| it.score > 0.0);
            all.sort_unstable_by(|a, b| tiebreaks.order(a, b));
            Vec::from_iter(all.iter().map(|it| it.item)).into()
        };
        let (totals, orders) = (std::array::from_fn(total), std::array::from_fn(order));
        let (clock_ms, has_dislikes) =
            (timeline.end_ms(), stored.iter().any(|it| it.dislikes > 0.0));
        Self { clock_ms, has_dislikes, timeline, stored, totals, orders, ..Self::default() }
    }

    pub fn add(&mut self, item: u32, tiebreak: u64, time_ms: i64, is_dislike: bool, units: i64) {
        let (live, timeline) = (self.live.entry(item).or_default(), &*self.timeline);
        let before = *live;
        self.has_dislikes |= is_dislike;
        live.add(timeline, time_ms, is_dislike, units);
        self.all_live.add(timeline, time_ms, false, if is_dislike { 0 } else { units });
        for (trend, order) in self.live_orders.iter_mut().enumerate() {
            let entry = |live: &Live| Some((live.level(timeline, trend)?, tiebreak, item));
            entry(&before).map(|entry| order.remove(&entry));
            order.extend(entry(live));
        }
    }

    pub fn has_dislikes(&self) -> bool {
        self.has_dislikes
    }

    /// An item's likes in the generation; 0 for one that came later.
    pub fn stored_likes(&self, item: u32) -> f32 {
        self.stored.get(item as usize).map_or(0.0, |it| it.likes)
    }

    /// Whether anybody likes the item.
    pub fn is_liked(&self, item: u32) -> bool {
        let live = self.live.get(&item).map_or(0.0, |it| it.votes[0] as f32);
        self.stored_likes(item) * UNIT + live > 0.5
    }

    /// The items that lead a trend: those since the build, and those in it.
    pub fn leaders(&self, trend: usize) -> (impl Iterator<Item = u32>, impl Iterator<Item = u32>) {
        let live = self.live_orders[trend.min(TRENDS - 1)].iter().map(|&(.., item)| item);
        (live, self.orders[trend].iter().copied())
    }

    /// The number of events that each trend now rests on, and what a stored count weighs in it.
    fn masses(&self) -> [(f64, f64); TRENDS] {
        let (all, now_ms) = (&self.all_live, self.timeline.bucket(self.clock_ms));
        let later_events = all.later_units as f64 / f64::from(UNIT);
        std::array::from_fn(|trend| {
            // Events of one time do not fade, and must not outweigh the live ones for that.
            let scale = (HALF_LIVES[trend] / LN_2 / self.totals[trend]).min(1.0);
            let weight = scale * (-later_events / HALF_LIVES[trend]).exp2();
            let stored = (self.totals[trend] + all.earlier[trend]).max(0.0) * weight;
            (stored + all.later(&self.timeline, trend, now_ms).max(0.0), weight)
        })
    }

    pub fn standings(&self) -> impl Fn(u32) -> Standing {
        let (masses, stored) = (self.masses(), &*self.stored);
        let now_ms = self.timeline.bucket(self.clock_ms);
        let total = self.totals[TRENDS] + self.all_live.votes[0] as f64 / f64::from(UNIT);
        move |item| {
            let mut stats = stored.get(item as usize).copied().unwrap_or_default();
            let mut counts: [f64; TRENDS] =
                std::array::from_fn(|trend| f64::from(stats.trends[trend]) * masses[trend].1);
            if let Some(live) = self.live.get(&item) {
                stats.likes += live.votes[0] as f32 / UNIT;
                stats.dislikes += live.votes[1] as f32 / UNIT;
                for (trend, count) in counts.iter_mut().enumerate() {
                    let later = live.later(&self.timeline, trend, now_ms);
                    *count += live.earlier[trend] * masses[trend].1 + later;
                }
            }
            let likes = f64::from(stats.count_in(TRENDS).max(0.0));
            let mut shares = [(likes + 0.1) / (total.max(0.0) + 1.0); TRENDS + 1];
            for trend in (0..TRENDS).rev() {
                let prior = (PRIOR * HALF_LIVES[trend]).min(PRIOR * total).max(1.0);
                let count = counts[trend].max(0.0) + prior * shares[trend + 1];
                shares[trend] = count / (masses[trend].0 + prior);
            }
            Standing { stats, shares: shares.map(|it| it as f32) }
        }
    }

    /// How unlikely an item's recent events are, given its share of the earlier ones: the greatest
    /// Poisson deviance of a trend against one 64 times slower.
    pub fn rises(&self) -> impl Fn(&Standing) -> f32 {
        let masses = self.masses();
        move |Standing { shares, .. }| {
            let rise = |trend: usize| {
                let count = |of: usize| shares[of.min(TRENDS)] * masses[trend].0 as f32;
                let (seen, expected) = (count(trend) + 0.5, count(trend + 2) + 0.5);
                if seen > expected { seen * (seen / expected).ln() - seen + expected } else { 0.0 }
            };
            (0..TRENDS - 1).map(rise).fold(0.0, f32::max)
        }
    }
}
