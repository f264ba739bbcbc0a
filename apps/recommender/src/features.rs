//! The names of the sources, and of the features that each gives the ranker.

use serde::{Deserialize, Serialize};

/// A way of finding and judging candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// What follows an item within a few steps.
    Transitions,
    /// Items that share users or baskets, and what similar users took.
    Neighbours,
    /// ALS of the whole history.
    Factors,
    /// A learnt model of the order of events.
    Sequence,
    /// Popularity at several half-lives.
    Trends,
    /// Shared tags and title words.
    Content,
    /// How often and how lately the user took the item.
    Repeats,
}

impl Source {
    /// Each source with its name.
    pub const ALL: [(&str, Self); 7] = [
        ("transitions", Self::Transitions),
        ("neighbours", Self::Neighbours),
        ("factors", Self::Factors),
        ("sequence", Self::Sequence),
        ("trends", Self::Trends),
        ("content", Self::Content),
        ("repeats", Self::Repeats),
    ];

    /// As settings and answers spell it.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

macro_rules! features {
    ($($source:expr => [$($feature:ident),* $(,)?]),* $(,)?) => {
        /// A generation's trees name their features, so these names must stay.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub(crate) enum Feature { $($($feature),*),* }

        /// Each feature with its source, if it has one.
        pub(crate) const FEATURES: &[(Feature, Option<Source>)] =
            &[$($((Feature::$feature, $source)),*),*];
    };
}

// A name that ends in `Ratio` is the feature over its greatest value among the candidates.
features! {
    Some(Source::Transitions) => [
        AfterLast, BeforeLast, AfterSecond, AfterRecent, BeforeRecent, Near, Links, TwoSteps,
        AfterLastRatio, NearRatio, TwoStepsRatio, NearChance,
    ],
    Some(Source::Neighbours) => [
        SharedRecent, SharedWhole, SimilarNext, SimilarAll, Basket, BasketLinks,
        BasketLift, SharedRecentRatio, SharedWholeRatio, SimilarNextRatio, BasketRatio,
    ],
    Some(Source::Factors) => [Factors, FactorsRecent, FactorsRatio],
    Some(Source::Sequence) => [
        Sequence, SequenceLift, SequenceRatio, SequenceTrend, SequenceTrendRatio, LikeLast, LikeRecent,
    ],
    Some(Source::Trends) => [
        Trend0, Trend1, Trend2, Trend3, Likes, Rise0, Rise1, Rise2, LateShare, Age, Depth,
        TrendRatio, LikesOverOwn, AgeOverOwn, DepthOverOwn,
    ],
    Some(Source::Content) => [
        ContentLast, ContentRecent, ContentWhole, RarestLast, RarestRecent, ContentRatio,
    ],
    Some(Source::Repeats) => [
        Times, Habit0, Habit1, Habit2, HabitRatio, Rate0, Rate1, RateRatio, VisitsSince, SecondsSince, Due, DueForOthers,
        OwnWeight, RepeatRate,
    ],
    None => [Events, Idle, LastGap, BasketSize, LastLikes, OwnRise, Coherence, ContentCoherence, Blend],
}

/// The features of one candidate.
#[derive(Clone, Copy)]
pub(crate) struct Row(pub [f32; FEATURES.len()]);

impl Row {
    pub const ZERO: Self = Self([0.0; FEATURES.len()]);
}

impl std::ops::Index<Feature> for Row {
    type Output = f32;

    #[inline(always)]
    fn index(&self, feature: Feature) -> &f32 {
        &self.0[feature as usize]
    }
}

impl std::ops::IndexMut<Feature> for Row {
    #[inline(always)]
    fn index_mut(&mut self, feature: Feature) -> &mut f32 {
        &mut self.0[feature as usize]
    }
}
