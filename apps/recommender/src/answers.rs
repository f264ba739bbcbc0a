//! Ranks the candidates of one request.

use foldhash::{HashMap, HashSet};
use operators::topn::Mask;

use crate::best::Scored;
use crate::candidates::Evidence;
use crate::columns::Greatest;
use crate::features::{Feature, Row, Source};
use crate::history::Attitude;
use crate::item_stats::TRENDS;
use crate::model::Model;
use crate::profile::Profile;
use crate::ranker::Question;
use crate::trends::Standing;

/// An item just like one that the user dislikes has its odds divided by e to this power.
const DISLIKE_PENALTY: f32 = 4.0;

/// The weight of content for a user whose items are all newer than the generation. The trees have
/// seen few such users, and the other sources have little to say of them.
const NEW_ITEMS_CONTENT: f32 = 4.0;

/// What to rank.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The user, visitor or basket that the list is for.
    pub profile: &'a Profile,
    /// The kind of list.
    pub question: Question,
    /// Whether an item may be listed.
    pub is_allowed: &'a dyn Fn(u32) -> bool,
    /// If there is one, it holds every allowed item, and is faster to ask.
    pub among: Option<&'a Mask>,
    /// Further candidates, which are ranked if they are allowed.
    pub extra: &'a [u32],
    /// The length of the list. If a filter leaves less than twice that, the sources search again.
    pub count: usize,
}

/// The logarithms of some items' odds, from their features.
type Margins<'a> = &'a dyn Fn(&Shortlist, &[u32], &[Row]) -> Vec<f32>;

/// Candidates with their features.
pub(crate) struct Shortlist<'a> {
    pub evidence: Evidence<'a>,
    pub items: Vec<u32>,
    pub rows: Vec<Row>,
    greatest: Greatest,
}

impl<'a> Shortlist<'a> {
    /// The candidates with no filter.
    pub fn new(model: &'a Model, profile: &'a Profile, question: Question) -> Self {
        Self::wanted(model, profile, question, |_| true).expect("any are wanted")
    }

    /// The same, if the candidates are wanted. Their features cost as much as finding them.
    pub fn wanted(
        model: &'a Model,
        profile: &'a Profile,
        question: Question,
        are_wanted: impl FnOnce(&[u32]) -> bool,
    ) -> Option<Self> {
        let evidence = Evidence::new(model, profile, question);
        let items = Some(evidence.candidates(&suits(model, profile, question)))
            .filter(|it| are_wanted(it))?;
        let mut rows = evidence.rows(&items);
        let greatest = Greatest::among(&rows);
        rows.iter_mut().for_each(|row| greatest.complete(row));
        Some(Self { evidence, items, rows, greatest })
    }

    /// The features of any items, measured against these candidates.
    pub fn rows_of(&self, items: &[u32]) -> Vec<Row> {
        let mut rows = self.evidence.rows(items);
        rows.iter_mut().for_each(|row| self.greatest.complete(row));
        rows
    }

    pub fn margins(&self, items: &[u32], rows: &[Row]) -> Vec<f32> {
        let Evidence { model, profile, question, .. } = self.evidence;
        let lately =
            |row: &Row| (row[Feature::Trend0] + row[Feature::Trend1] + row[Feature::Trend2]).ln();
        let mut margins = match profile.is_empty() {
            true => rows.iter().map(lately).collect(),
            false => model.rankers.margins(question, rows),
        };
        let standing = model.trends.standings();
        let is_new = |item| model.trends.stored_likes(item) == 0.0;
        let content = if profile.items().all(is_new) { NEW_ITEMS_CONTENT } else { 0.0 };
        for ((margin, &item), row) in margins.iter_mut().zip(items).zip(rows) {
            *margin += content * row[Feature::ContentRatio];
            // These hold whether or not history had dislikes to learn them from.
            if model.trends.has_dislikes() {
                *margin += approval(&standing(item)).ln();
            }
            let alike = profile.disliked.iter().map(|&other| model.similarity(item, other));
            *margin -= DISLIKE_PENALTY * alike.fold(0.0, f32::max);
        }
        margins
    }
}

/// The square of the share of an item's events that are likes.
fn approval(Standing { stats, .. }: &Standing) -> f32 {
    let likes = stats.likes.max(0.0) + 1.0;
    (likes / (likes + stats.dislikes.max(0.0))).powi(2)
}

/// Whether an item is an answer to the question at all.
fn suits<'a>(
    model: &'a Model,
    profile: &'a Profile,
    question: Question,
) -> impl Fn(u32) -> bool + 'a {
    let (attitude, wanted) = (profile.attitudes(model), question == Question::Again);
    move |item| match attitude(item) {
        None => !wanted,
        Some(attitude) => wanted && attitude != Attitude::Dislikes,
    }
}

impl Model {
    /// Ranks what the sources find, best first. A score is the item's estimated chance, which no
    /// filter changes.
    pub fn rank(&self, request: Request) -> Vec<Scored> {
        self.rank_by(request, &|shortlist, items, rows| shortlist.margins(items, rows))
    }

    /// As [`Self::rank`], in the order that one source alone gives.
    pub fn rank_by_source(&self, request: Request, source: Source) -> Vec<Scored> {
        let feature = match source {
            Source::Transitions => Feature::NearRatio,
            Source::Neighbours => Feature::SharedWholeRatio,
            Source::Factors => Feature::FactorsRatio,
            Source::Sequence => Feature::SequenceRatio,
            Source::Trends => Feature::TrendRatio,
            Source::Content => Feature::ContentRatio,
            Source::Repeats => Feature::HabitRatio,
        };
        let margin = |row: &Row| row[feature].max(1e-9).ln();
        self.rank_by(request, &|_, _, rows| rows.iter().map(margin).collect())
    }

    fn rank_by(&self, request: Request, margins_of: Margins) -> Vec<Scored> {
        let Request { profile, question, is_allowed, among, extra, count } = request;
        let shortlist = Shortlist::new(self, profile, question);
        let margins = margins_of(&shortlist, &shortlist.items, &shortlist.rows);
        let top = margins.iter().copied().reduce(f32::max).unwrap_or(0.0);
        let total = margins.iter().map(|margin| (margin - top).exp()).sum::<f32>().max(1.0);
        let scored = |(&item, margin): (&u32, f32)| Scored {
            item,
            score: ((margin - top).exp() / total).clamp(1e-30, 1.0),
        };
        let mut list = Vec::from_iter(shortlist.items.iter().zip(margins).map(scored));
        list.retain(|it| is_allowed(it.item));

        let suits = suits(self, profile, question);
        let keep = |item: u32| {
            among.is_none_or(|it| it.contains(item.into())) && is_allowed(item) && suits(item)
        };
        let mut more = Vec::from_iter(extra.iter().copied().filter(|&item| keep(item)));
        if 4 * list.len() < 3 * shortlist.items.len() && list.len() / 2 < count {
            more.extend(shortlist.evidence.further_candidates(&keep, count));
        }
        if !more.is_empty() {
            let mut seen = HashSet::from_iter(shortlist.items.iter().copied());
            more.retain(|&item| seen.insert(item));
            let margins = margins_of(&shortlist, &more, &shortlist.rows_of(&more));
            list.extend(more.iter().zip(margins).map(scored));
        }
        self.sorted(list)
    }

    /// Ranks new items and the user's own together, each side by its share of all events. The own
    /// ones get at least `least_share`.
    pub fn rank_with_known(&self, request: Request, least_share: f32) -> Vec<Scored> {
        let share = self.rankers.repeat_share.max(least_share).clamp(1e-3, 0.9);
        let mut list = Vec::new();
        for (question, share) in [(Question::Next, 1.0 - share), (Question::Again, share)] {
            let own = self.rank(Request { question, ..request });
            list.extend(own.iter().map(|it| Scored { score: it.score * share, ..*it }));
        }
        self.sorted(list)
    }

    /// The score that [`Self::rank_with_known`] gives each of `items`; 0 for a disliked one.
    pub fn estimate(&self, profile: &Profile, items: &[u32], least_share: f32) -> Vec<f32> {
        let request = Request {
            profile,
            question: Question::Next,
            is_allowed: &|_| true,
            among: None,
            extra: items,
            count: items.len(),
        };
        let ranked = self.rank_with_known(request, least_share);
        let scores = HashMap::from_iter(ranked.iter().map(|it| (it.item, it.score)));
        items.iter().map(|item| scores.get(item).copied().unwrap_or(0.0)).collect()
    }

    /// Puts the highest score first.
    pub fn sorted(&self, mut list: Vec<Scored>) -> Vec<Scored> {
        list.sort_unstable_by(|a, b| self.selection.tiebreaks.order(a, b));
        list
    }

    /// All items that anybody likes, roughly by falling popularity, and some of them twice.
    pub fn popular(&self) -> impl Iterator<Item = u32> {
        let (live, stored) = self.trends.leaders(TRENDS);
        stored.chain(live)
    }

    /// The items whose events have risen most, and after those the most popular ones of late.
    /// `users` gives an item's number of them, since one or two make no trend.
    pub fn trending(
        &self,
        is_allowed: &dyn Fn(u32) -> bool,
        extra: &[u32],
        users: &dyn Fn(u32) -> f32,
    ) -> Vec<Scored> {
        const EACH: usize = 200;
        let mut items = extra.to_vec();
        for trend in 0..=TRENDS {
            let (live, stored) = self.trends.leaders(trend);
            items.extend(live.take(20 * EACH).filter(|&item| is_allowed(item)).take(EACH));
            items.extend(stored.take(20 * EACH).filter(|&item| is_allowed(item)).take(EACH));
        }
        items.sort_unstable();
        items.dedup();
        let (standing, rise) = (self.trends.standings(), self.trends.rises());
        let scored = items.into_iter().filter(|&item| is_allowed(item)).map(|item| {
            let (standing, others) = (standing(item), (users(item) - 1.0).max(0.1).powi(2));
            let support = approval(&standing) * others / (others + 9.0);
            Scored { item, score: (rise(&standing) + standing.shares[1]) * support }
        });
        let list = Vec::from_iter(scored);
        self.sorted(list)
    }
}
