//! Which items a request may list, and how a ranking becomes a full list.

use foldhash::HashSet;
use operators::topn::{Mask, Slot};

use super::recommender::Recommender;
use crate::lists::{Filters, Inventory, List, Scored};

/// All items of a shop with up to so many are ranked, and so many of a narrow filter's besides
/// what the sources find.
const SMALL_SHOP: usize = 200;
const EXTRA: usize = 30;
/// A filter is narrow if fewer than one item in so many pass it.
const NARROW: usize = 20;
/// A range with less than one item in so many is looked up, and a wider one tested on each candidate.
const NARROW_RANGE: usize = 12;
/// So many popular items of the boosted tags are ranked too, and so many looked at to find them.
const BOOSTED: (usize, usize) = (40, 2000);

type Items<'a> = Box<dyn Iterator<Item = u32> + 'a>;

pub(super) struct Filter<'a, 'b> {
    own: &'a Recommender,
    list: &'b List<'a>,
    filters: &'b Filters<'a>,
    /// What passes the tags, a search and any narrow range, if there are some.
    pub mask: Option<Mask>,
    /// Tests the ranges, if they are wide.
    within: Option<Box<dyn Fn(Slot) -> bool + 'a>>,
    excluded: HashSet<u32>,
}

impl<'a, 'b> Filter<'a, 'b> {
    pub fn new(own: &'a Recommender, list: &'b List<'a>, filters: &'b Filters<'a>) -> Self {
        let Filters { tags, ranges, excluded, among } = filters;
        let has_tags =
            among.is_some() || [&tags.all, &tags.any, &tags.none].iter().any(|it| !it.is_empty());
        let is_narrow = own.index().is_narrow(ranges, NARROW_RANGE);
        let mask = match is_narrow {
            true => Some(own.allowed(own.every_row(), filters)),
            false => has_tags.then(|| own.allowed_but_for_ranges(own.every_row(), filters)),
        };
        Self {
            own,
            list,
            filters,
            mask,
            within: (!is_narrow && !ranges.is_empty())
                .then(|| Box::new(own.index().within(ranges)) as _),
            excluded: excluded.iter().filter_map(|id| own.items.find(id)).collect(),
        }
    }

    /// Whether an item may be recommended.
    #[inline]
    pub fn allows(&self, item: u32) -> bool {
        self.passes(item) && self.own.is_listed(item) && self.is_wanted(item)
    }

    /// As [`Self::allows`], for an item that the request names, which nobody need like.
    pub fn matches(&self, item: u32) -> bool {
        self.passes(item) && !self.own.is_hidden(item) && self.is_wanted(item)
    }

    #[inline]
    fn passes(&self, item: u32) -> bool {
        self.mask.as_ref().is_none_or(|mask| mask.contains(item.into()))
            && self.within.as_ref().is_none_or(|within| within(item.into()))
    }

    fn is_wanted(&self, item: u32) -> bool {
        let chain = &self.list.chain;
        !self.excluded.contains(&item)
            && (chain.is_empty() || !chain.excludes(self.own.items.name(item)))
    }

    /// Whether so few items pass that the sources would miss them.
    fn is_narrow(&self) -> bool {
        let is_few = |mask: &Mask| mask.count() * NARROW < self.own.model.items();
        self.filters.needs_metadata() && self.mask.as_ref().is_some_and(is_few)
    }

    /// Every allowed item and maybe others, the popular ones first. Some come twice.
    fn supply(&self) -> Items<'_> {
        let own = self.own;
        let by_users = std::iter::once_with(move || {
            let mask = self.mask.clone().unwrap_or_else(|| own.every_row());
            own.ranked(&own.items_by_users, mask).map(|(item, _)| item)
        });
        let content = own.model.content();
        let tagged = self.filters.tags.all.iter().filter_map(|tag| content.tag(tag));
        match tagged.map(|tag| content.tagged(tag)).min_by_key(ExactSizeIterator::len) {
            Some(items) if self.filters.ranges.is_empty() && self.filters.among.is_none() => {
                Box::new(items)
            }
            _ if self.filters.needs_metadata() => Box::new(by_users.flatten()),
            _ => Box::new(own.model.popular().chain(by_users.flatten())),
        }
    }

    /// Candidates that a narrow filter, a boost or a small shop adds to those of the sources.
    pub fn extra(&self) -> Vec<u32> {
        let (content, is_allowed) = (self.own.model.content(), |item: &u32| self.allows(*item));
        let mut extra = match self.own.model.items() <= SMALL_SHOP {
            true => Vec::from_iter(self.own.items.all().filter(is_allowed)),
            false if self.is_narrow() => self.supply().filter(is_allowed).take(EXTRA).collect(),
            false => Vec::new(),
        };
        let raised = self.list.boosts.raised().filter_map(|(tag, _)| content.tag(tag));
        let each = BOOSTED.0.div_ceil(raised.clone().count().max(1));
        extra.extend(
            raised
                .flat_map(|tag| content.tagged(tag).take(BOOSTED.1).filter(is_allowed).take(each)),
        );
        extra
    }

    /// The best of `ranked`, rescored and boosted. If those are fewer than `count`, popular items
    /// that `may_fill` follow them, with ever lower scores.
    pub fn filled(
        &self,
        ranked: &[recommender::Scored],
        count: usize,
        may_fill: Option<&dyn Fn(u32) -> bool>,
    ) -> Vec<Scored<'a>> {
        let chain = &self.list.chain;
        let rescored = |(item, score): (u32, f64)| {
            let score = if chain.is_empty() {
                score
            } else {
                chain.score(self.own.items.name(item), score)
            };
            (!score.is_nan()).then_some((item, score))
        };
        let scored = ranked.iter().map(|it| (it.item, f64::from(it.score)));
        let mut list = Vec::from_iter(scored.filter_map(rescored));
        let missing = count.saturating_sub(list.len());
        if let Some(may_fill) = may_fill.filter(|_| missing > 0) {
            let mut seen = HashSet::from_iter(ranked.iter().map(|it| it.item));
            let least = ranked.last().map_or(1.0, |it| f64::from(it.score));
            let is_new = |&item: &u32| self.allows(item) && may_fill(item) && seen.insert(item);
            let scored = self.supply().filter(is_new).zip(1..).map(|(item, place)| {
                (item, least - least.abs() * (1.0 - 1.0 / f64::from(place + 1)))
            });
            list.extend(scored.filter_map(rescored).take(missing));
        }
        self.list.boosted_best(list, count)
    }
}
