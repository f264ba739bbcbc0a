//! Which items a request may list, and how a ranking becomes its page.

use foldhash::HashSet;
use recommender::{Scored, Tag};

use super::recommender::Recommender;
use crate::lists::{Chain, ListParams};

/// So many of a tag's items, or of a small shop's, are ranked besides what the sources find.
const EXTRA: usize = 200;

pub(super) struct Filter<'a> {
    recommender: &'a Recommender,
    params: &'a ListParams<'a>,
    chain: &'a Chain<'a>,
    /// `None` stands for a tag that no item has.
    all: Vec<Option<Tag>>,
    any: Vec<Option<Tag>>,
    none: Vec<Option<Tag>>,
    excluded: HashSet<u32>,
}

impl<'a> Filter<'a> {
    pub fn new(recommender: &'a Recommender, params: &'a ListParams, chain: &'a Chain) -> Self {
        let content = recommender.model.content();
        let [all, any, none] = [&params.tags.all, &params.tags.any, &params.tags.none]
            .map(|tags| tags.iter().map(|tag| content.tag(tag)).collect());
        let excluded = params
            .excluded(&recommender.items)
            .filter_map(|id| recommender.items.find(id))
            .collect();
        Self { recommender, params, chain, all, any, none, excluded }
    }

    /// Whether an item may be recommended.
    pub fn allows(&self, item: u32) -> bool {
        self.recommender.is_listed(item) && self.matches(item)
    }

    /// As [`Self::allows`], for an item that the user knows or names, which nobody need like.
    pub fn matches(&self, item: u32) -> bool {
        let Recommender { model, items, .. } = self.recommender;
        let has = |tag: &Option<Tag>| tag.is_some_and(|tag| model.content().has_tag(item, tag));
        !self.recommender.is_hidden(item)
            && self.all.iter().all(has)
            && (self.any.is_empty() || self.any.iter().any(has))
            && !self.none.iter().any(has)
            && !self.excluded.contains(&item)
            && (self.chain.is_empty() || !self.chain.excludes(items.name(item)))
    }

    /// Whether an item must have some tag.
    pub fn needs_tags(&self) -> bool {
        !self.all.is_empty() || !self.any.is_empty()
    }

    /// Lists that between them hold every allowed item, the popular ones first.
    fn supplies(&self) -> Vec<Box<dyn Iterator<Item = u32> + '_>> {
        let Recommender { model, items, .. } = self.recommender;
        let tagged = |tag: &Option<Tag>| tag.map(|tag| model.content().tagged(tag));
        let rarest = self.all.iter().min_by_key(|tag| tagged(tag).map(|items| items.len()));
        let tags = rarest.map_or(&self.any[..], std::slice::from_ref);
        if tags.is_empty() {
            let later = std::iter::once_with(move || {
                let mut later = Vec::from_iter(items.stored()..items.all().end);
                later.sort_unstable_by_key(|&item| items.name(item));
                later
            });
            return vec![Box::new(model.popular().chain(0..items.stored()).chain(later.flatten()))];
        }
        tags.iter().filter_map(tagged).map(|items| Box::new(items) as _).collect()
    }

    /// Candidates that a narrow filter or a small shop adds to those of the sources.
    pub fn extra(&self) -> Vec<u32> {
        if !self.needs_tags() && self.recommender.model.items() > EXTRA {
            return Vec::new();
        }
        let supplies = self.supplies();
        let each = if self.needs_tags() { EXTRA / supplies.len().max(1) } else { usize::MAX };
        let allowed = |items: Box<dyn Iterator<Item = u32>>| {
            Vec::from_iter(items.filter(|&item| self.allows(item)).take(each))
        };
        supplies.into_iter().flat_map(allowed).collect()
    }

    /// The page of `ranked`. If that is too short, popular items that `may_fill` follow it, with
    /// ever lower scores.
    pub fn page(
        &self,
        ranked: &[Scored],
        may_fill: Option<&dyn Fn(u32) -> bool>,
    ) -> Vec<(u32, f64)> {
        let Self { recommender, params, chain, .. } = self;
        let rescored = |(item, score): (u32, f64)| {
            let score = if chain.is_empty() {
                score
            } else {
                chain.score(recommender.items.name(item), score)
            };
            (!score.is_nan()).then_some((item, score))
        };
        let scored = ranked.iter().map(|it| (it.item, f64::from(it.score)));
        let mut list = Vec::from_iter(scored.filter_map(rescored));
        let missing = params.offset.saturating_add(params.count).saturating_sub(list.len());
        if let Some(may_fill) = may_fill.filter(|_| missing > 0) {
            let mut seen = HashSet::from_iter(ranked.iter().map(|it| it.item));
            let least = ranked.last().map_or(1.0, |it| f64::from(it.score));
            let is_new = |&item: &u32| self.allows(item) && may_fill(item) && seen.insert(item);
            let more = self.supplies().into_iter().flatten().filter(is_new).zip(1..);
            let scored = more.map(|(item, place)| {
                (item, least - least.abs() * (1.0 - 1.0 / f64::from(place + 1)))
            });
            list.extend(scored.filter_map(rescored).take(missing));
        }
        list.sort_by(|a, b| b.1.total_cmp(&a.1));
        params.page(list).collect()
    }
}
