//! Computes the candidates' features.

use operators::SimdLevel;

use crate::candidates::Evidence;
use crate::features::Feature::*;
use crate::features::{Feature, Row};
use crate::item_stats::{TRENDS, log_seconds};
use crate::kernels::{Vector, dot, prefetch};
use crate::pairs::damping;
use crate::profile::{FADE, RECENT};
use crate::sequence::{MEMBERS, popularity_bias};
use crate::signals::{Signal, Values};
use crate::trends::Standing;

/// Each ratio, and the feature that it is of.
const RATIOS: [(Feature, Feature); 14] = [
    (AfterLastRatio, AfterLast),
    (NearRatio, Near),
    (TwoStepsRatio, TwoSteps),
    (SharedRecentRatio, SharedRecent),
    (SharedWholeRatio, SharedWhole),
    (SimilarNextRatio, SimilarNext),
    (BasketRatio, Basket),
    (FactorsRatio, Factors),
    (SequenceRatio, Sequence),
    (SequenceTrendRatio, SequenceTrend),
    (TrendRatio, Trend1),
    (ContentRatio, ContentRecent),
    (HabitRatio, Habit2),
    (RateRatio, Rate1),
];

/// The fixed blend, which ranks where there is too little to learn from. Counts come first, since
/// vectors need far more events to mean anything.
const BLEND: [(Feature, f32); 9] = [
    (NearRatio, 2.0),
    (TwoStepsRatio, 0.5),
    (SharedWholeRatio, 1.0),
    (SimilarNextRatio, 0.5),
    (BasketRatio, 1.0),
    (SequenceRatio, 1.0),
    (TrendRatio, 1.5),
    (ContentRatio, 1.0),
    (RateRatio, 6.0),
];

/// The candidates are compared with so many of the latest items, one by one.
const COMPARED: usize = 3;

/// The greatest value of each of the [`RATIOS`]' features.
pub(crate) struct Greatest([f32; RATIOS.len()]);

impl Greatest {
    pub fn among(rows: &[Row]) -> Self {
        Self(RATIOS.map(|(_, of)| rows.iter().map(|row| row[of]).fold(1e-20, f32::max)))
    }

    /// Adds the features that compare a candidate with the others.
    pub fn complete(&self, row: &mut Row) {
        for (&(ratio, of), greatest) in RATIOS.iter().zip(self.0) {
            row[ratio] = (row[of] / greatest).clamp(-2.0, 2.0);
        }
        set_blend(row);
    }
}

pub(crate) fn set_blend(row: &mut Row) {
    row[Blend] = BLEND.iter().map(|&(feature, weight)| weight * row[feature]).sum();
}

/// What the recent items have in common, for comparison with a candidate.
#[derive(Default)]
struct Taste {
    likes: f32,
    age: f32,
    depth: f32,
}

impl Evidence<'_> {
    /// The features of some distinct `items`, less those that [`Greatest::complete`] adds.
    pub fn rows(&self, items: &[u32]) -> Vec<Row> {
        let (standing, vectors) = (self.model.trends.standings(), self.model.networks.vectors());
        let (shared, taste) = self.of_profile(&standing);
        let latest = self.profile.faded(COMPARED, 1.0);
        let latest = Vec::from_iter(latest.map(|(item, _)| vectors(item)));
        let (mut rows, signals) = (vec![shared; items.len()], self.signals.of(items));
        let stats = &*self.model.trends.stored;
        prefetch(
            items.iter().filter_map(|&item| stats.get(item as usize)).map(std::slice::from_ref),
        );
        prefetch(items.iter().flat_map(|&item| vectors(item)).map(|vector| &vector[..]));
        prefetch(items.iter().map(|&item| &self.model.factors.vector(item)[..]));
        SimdLevel::current().vectorise(
            #[inline(always)]
            || {
                for ((row, &item), signals) in rows.iter_mut().zip(items).zip(&signals) {
                    let standing = standing(item);
                    add_trends(row, &standing, &taste);
                    add_counts(row, signals, &standing);
                    self.add_vectors(row, item, vectors(item), &latest);
                    self.add_content(row, item);
                    self.add_repeats(row, item, &standing);
                }
            },
        );
        rows
    }

    fn of_profile(&self, standing: &dyn Fn(u32) -> Standing) -> (Row, Taste) {
        let (Self { model, profile, .. }, mut row, mut taste) = (self, Row::ZERO, Taste::default());
        row[Events] = profile.events.len() as f32;
        row[BasketSize] = profile.basket().len() as f32;
        if let [.., last] = profile.events[..] {
            row[Idle] = log_seconds(model.clock_ms() - last.time_ms);
            row[LastLikes] = standing(last.item).stats.likes;
        }
        if let [.., second, last] = profile.events[..] {
            let vectors = model.networks.vectors();
            row[LastGap] = log_seconds(last.time_ms - second.time_ms);
            row[Coherence] = cosine(vectors(last.item), vectors(second.item));
            row[ContentCoherence] = model.content.similarity(last.item, second.item).unwrap_or(0.0);
        }
        let total: f32 = profile.faded(RECENT, FADE).map(|(_, weight)| weight).sum();
        for (item, weight) in profile.faded(RECENT, FADE) {
            let (Standing { stats, shares }, share) = (standing(item), weight / total);
            taste.likes += share * stats.likes.max(0.0).ln_1p();
            taste.age += share * stats.age.ln_1p();
            taste.depth += share * stats.depth;
            row[OwnRise] += share * (shares[1] / shares[TRENDS]).ln();
        }
        (taste.likes, taste.age) = (taste.likes.exp(), taste.age.exp());
        (row, taste)
    }

    #[inline(always)]
    fn add_vectors(
        &self,
        row: &mut Row,
        item: u32,
        own: [&Vector; MEMBERS],
        latest: &[[&Vector; MEMBERS]],
    ) {
        let factors = self.model.factors.vector(item);
        row[Factors] = dot(factors, &self.factors[0]);
        row[FactorsRecent] =
            dot(factors, &self.factors[1]) / dot(factors, factors).sqrt().max(1e-12);
        if self.queries[0][0] == 0.0 && self.queries[0].iter().all(|&value| value == 0.0) {
            return;
        }
        row[SequenceLift] = cosine(own, self.queries.each_ref());
        row[Sequence] = (row[SequenceLift] + popularity_bias(row[Likes])).min(40.0).exp();
        row[SequenceTrend] = row[Sequence] * row[Trend1] / (row[Likes].max(0.0) + 1.0);
        for (age, &other) in latest.iter().enumerate() {
            let feature = if age == 0 { LikeLast } else { LikeRecent };
            row[feature] = row[feature].max(cosine(own, other));
        }
    }

    #[inline(always)]
    fn add_content(&self, row: &mut Row, item: u32) {
        let (content, mut squares) = (&self.model.content, 0.0);
        if self.terms.is_empty() {
            return;
        }
        let rarity = content.rarity();
        for &term in content.terms(item) {
            let rarity = rarity(term);
            squares += rarity * rarity;
            let Some(&[last, recent, whole]) = self.terms.get(&term) else { continue };
            row[ContentLast] += rarity * last;
            row[ContentRecent] += rarity * recent;
            row[ContentWhole] += rarity * whole;
            row[RarestLast] = row[RarestLast].max(if last > 0.0 { rarity } else { 0.0 });
            row[RarestRecent] = row[RarestRecent].max(rarity * recent);
        }
        let length = f32::sqrt(squares).max(1e-12);
        [ContentLast, ContentRecent, ContentWhole].into_iter().for_each(|it| row[it] /= length);
    }

    #[inline(always)]
    fn add_repeats(&self, row: &mut Row, item: u32, standing: &Standing) {
        let Some(habit) = self.habits.get(&item) else { return };
        let (last_ms, first_ms) = habit.times_ms;
        [row[Habit0], row[Habit1], row[Habit2]] = habit.shares;
        [row[Rate0], row[Rate1]] = habit.rates;
        (row[Times], row[VisitsSince]) = (habit.times, habit.visits_ago.0 as f32);
        row[SecondsSince] = log_seconds(self.model.clock_ms() - last_ms);
        if habit.times > 1.0 {
            let gap_ms = (last_ms - first_ms) / (habit.times as i64 - 1);
            row[Due] = row[SecondsSince] - log_seconds(gap_ms);
        }
        row[DueForOthers] = row[SecondsSince] - standing.stats.repeat_gap;
        (row[OwnWeight], row[RepeatRate]) = (habit.weight, standing.stats.repeat_rate);
    }
}

#[inline(always)]
fn add_counts(row: &mut Row, signals: &Values, standing: &Standing) {
    let damping = damping(standing.stats.likes);
    let damped = [
        (AfterLast, Signal::AfterLast),
        (BeforeLast, Signal::BeforeLast),
        (AfterSecond, Signal::AfterSecond),
        (AfterRecent, Signal::AfterRecent),
        (BeforeRecent, Signal::BeforeRecent),
        (Near, Signal::Near),
        (TwoSteps, Signal::TwoSteps),
        (SharedRecent, Signal::SharedRecent),
        (SharedWhole, Signal::SharedWhole),
    ];
    damped.into_iter().for_each(|(to, from)| row[to] = signals[from as usize] * damping);
    let plain = [
        (NearChance, Signal::Near),
        (Links, Signal::Links),
        (SimilarNext, Signal::SimilarNext),
        (SimilarAll, Signal::SimilarAll),
        (Basket, Signal::Basket),
        (BasketLinks, Signal::BasketLinks),
    ];
    plain.into_iter().for_each(|(to, from)| row[to] = signals[from as usize]);
    row[BasketLift] = row[Basket] / standing.shares[TRENDS];
}

#[inline(always)]
fn add_trends(row: &mut Row, Standing { stats, shares }: &Standing, taste: &Taste) {
    [row[Trend0], row[Trend1], row[Trend2], row[Trend3], _] = *shares;
    row[Rise0] = shares[0] / shares[1];
    row[Rise1] = shares[1] / shares[2];
    row[Rise2] = shares[2] / shares[TRENDS];
    (row[Likes], row[Age], row[Depth]) = (stats.likes, stats.age, stats.depth);
    row[LateShare] = (stats.late_likes + 0.5) / (stats.likes.max(0.0) + 3.0);
    row[LikesOverOwn] = (1.0 + stats.likes) / taste.likes;
    row[AgeOverOwn] = (1.0 + stats.age) / taste.age;
    row[DepthOverOwn] = stats.depth - taste.depth;
}

/// The mean of the networks' dot products.
#[inline(always)]
pub(crate) fn cosine(a: [&Vector; MEMBERS], b: [&Vector; MEMBERS]) -> f32 {
    let mut sum = 0.0;
    for member in 0..MEMBERS {
        sum += dot(a[member], b[member]);
    }
    sum / MEMBERS as f32
}
