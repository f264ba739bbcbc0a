//! The first stage: each source names its best items for a profile.

use foldhash::{HashMap, HashSet};

use crate::best::Scored;
use crate::features::Source;
use crate::item_stats::TRENDS;
use crate::kernels::{Vector, WIDTH, add_scaled, normalise};
use crate::model::{BIAS_SCALE, Model};
use crate::profile::{FADE, Profile, RECENT};
use crate::ranker::Question;
use crate::repeats::{Habit, habits};
use crate::sequence::MEMBERS;
use crate::signals::{Signal, Signals, WHOLE};
use crate::vectors::VectorIndex;

/// The events from which a user's factors are solved.
const FOLDED: usize = 100;
/// Content is searched by so many terms, among so many items of each.
const CONTENT_SEARCH: (usize, usize) = (10, 80);
/// The most of a user's own items that are ranked.
const OWN_ITEMS: usize = 128;
/// A trend is read so far for items that pass a filter. Tags have their own index.
const TREND_DEPTH: usize = 2000;
/// A second search for a list of this length names as many items as the first.
const FULL_LENGTH: usize = 30;

/// All that the sources have worked out for one profile.
pub(crate) struct Evidence<'a> {
    pub model: &'a Model,
    pub profile: &'a Profile,
    pub question: Question,
    pub signals: Signals<'a>,
    /// The user's factors, and the direction of the recent items'.
    pub factors: [Vector; 2],
    pub queries: [Vector; MEMBERS],
    /// Each term's weight in the last item, in the recent ones and in the whole history.
    pub terms: HashMap<u32, [f32; 3]>,
    /// Those terms in the order in which they were met, which is the same in every process.
    term_order: Vec<u32>,
    pub habits: HashMap<u32, Habit>,
}

impl<'a> Evidence<'a> {
    pub fn new(model: &'a Model, profile: &'a Profile, question: Question) -> Self {
        let mut recent = [0.0; WIDTH];
        for (item, weight) in profile.faded(RECENT, FADE) {
            add_scaled(&mut recent, weight, model.factors.vector(item));
        }
        normalise(&mut recent);
        let (mut terms, mut term_order) = (HashMap::<u32, [f32; 3]>::default(), Vec::new());
        let described = profile.faded(WHOLE, FADE).filter(|_| model.uses(Source::Content));
        for (age, (item, recent)) in described.enumerate() {
            for (term, weight) in model.content.vector(item) {
                let sums = terms.entry(term).or_insert_with(|| {
                    term_order.push(term);
                    [0.0; 3]
                });
                add_scaled(sums, weight, &[f32::from(age == 0), recent, 1.0]);
            }
        }
        Self {
            signals: Signals::gather(model, profile),
            factors: [model.factors.fold_in(profile.last(FOLDED)), recent],
            queries: model.networks.queries(&profile.events),
            habits: if question == Question::Again {
                habits(&profile.events)
            } else {
                HashMap::default()
            },
            model,
            profile,
            question,
            terms,
            term_order,
        }
    }

    /// A few hundred distinct items that pass `keep`.
    pub fn candidates(&self, keep: &dyn Fn(u32) -> bool) -> Vec<u32> {
        self.gather(&keep, None)
    }

    /// Enough for a list of `length`, where few of the usual ones have passed `keep`.
    pub fn further_candidates(&self, keep: &impl Fn(u32) -> bool, length: usize) -> Vec<u32> {
        self.gather(keep, Some(length))
    }

    fn gather<K: Fn(u32) -> bool>(&self, keep: &K, further: Option<usize>) -> Vec<u32> {
        let Self { model, signals, .. } = self;
        let share = |count: usize| {
            further.map_or(count, |it| count * it.clamp(10, FULL_LENGTH) / FULL_LENGTH)
        };
        let search = |index: &VectorIndex, vector: &[f32], count| match further {
            Some(_) => index.best_of_few(vector, count, keep),
            None => index.best(vector, count, keep),
        };
        if self.question == Question::Again {
            let score = |(&item, it): (&u32, &Habit)| Scored { item, score: it.shares[2] };
            let own =
                model.selection.tiebreaks.best(OWN_ITEMS, self.habits.iter().map(score), keep);
            return own.iter().map(|it| it.item).collect();
        }
        let counted = [
            (Signal::Near, 50),
            (Signal::TwoSteps, 30),
            (Signal::SharedWhole, 25),
            (Signal::SimilarNext, 25),
            (Signal::Basket, 50),
        ];
        let mut found = Vec::new();
        for (signal, count) in counted {
            found.extend(signals.best(signal, share(count), keep));
        }
        if self.queries != [[0.0; WIDTH]; MEMBERS] {
            let query = [&self.queries[0][..], &[BIAS_SCALE]].concat();
            found.extend(search(&model.network_index, &query, share(80)));
        }
        found.extend(search(&model.factor_index, &self.factors[0], share(20)));
        found.extend(self.by_content(share(25), keep));
        let mut items = Vec::from_iter(found.iter().map(|it| it.item));
        // Trends are all that there is for a stranger.
        let each = if items.is_empty() { 40 } else { share(20) };
        for trend in 0..=TRENDS {
            let (live, stored) = model.trends.leaders(trend);
            items.extend(live.take(TREND_DEPTH).filter(|&item| keep(item)).take(each));
            items.extend(stored.take(TREND_DEPTH).filter(|&item| keep(item)).take(each));
        }
        let mut seen = HashSet::default();
        items.retain(|&item| seen.insert(item));
        items
    }

    /// The items that share the most telling of the recent terms.
    pub fn by_content(&self, count: usize, keep: &dyn Fn(u32) -> bool) -> Vec<Scored> {
        let (content, (terms, items)) = (&self.model.content, CONTENT_SEARCH);
        let weigh = |&term: &u32| (term, self.terms[&term][1] * content.rarity()(term));
        let mut telling = Vec::from_iter(self.term_order.iter().map(weigh));
        telling.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut sums = HashMap::<u32, f32>::default();
        for &(term, weight) in telling.iter().take(terms) {
            // A term's items come by falling popularity, which settles ties.
            for (place, item) in content.items_of(term).take(items).enumerate() {
                *sums.entry(item).or_default() += weight * (1.0 - 0.002 * place as f32);
            }
        }
        let scored = sums.into_iter().map(|(item, score)| Scored { item, score });
        self.model.selection.tiebreaks.best(count, scored, keep)
    }
}
