//! The best items that pass a list's filters: by vector, by popularity and by content.

use operators::topn::{Hit, Mask, Metric, Query, Rescore};

use super::Recommender;
use crate::catalogue::{Catalogue, Meta, alike};
use crate::lists::{Filters, Inventory, List, Scored};

/// Boosted tags with less than one item in so many are searched apart. Otherwise the search would have to
/// score many items only to find that they lack them.
const RARE: usize = 32;
/// A range with less than one item in so many is looked up before the search.
const NARROW: usize = 100;
/// Content and vectors have different scales, so only so many new items compete with the others.
const NEW_AMONG_SIMILAR: usize = 3;

/// One list's search.
pub(super) struct Ranker<'a, 'b> {
    pub model: &'a Recommender,
    pub list: &'b List<'a>,
    /// The rows to leave out.
    pub seen: &'b [u32],
}

impl<'a> Ranker<'a, '_> {
    fn unseen(&self, mut items: Mask) -> Mask {
        self.seen.iter().for_each(|&row| items.remove(self.model.slot(row)));
        items
    }

    fn allowed(&self, items: Mask, filters: &Filters) -> Mask {
        self.model.allowed(self.unseen(items), filters)
    }

    /// The items that suit `vector` best, and after them those that have none.
    pub fn by_vector(
        &self,
        vector: &[f32],
        metric: Metric,
        filters: &Filters,
        count: usize,
    ) -> Vec<Scored<'a>> {
        self.filled(self.search(vector, metric, filters, count), filters, count)
    }

    fn search(
        &self,
        vector: &[f32],
        metric: Metric,
        filters: &Filters,
        count: usize,
    ) -> Vec<Scored<'a>> {
        let (model, List { chain, boosts, .. }) = (self.model, self.list);
        let (search, within) = (&model.search, model.index.within(&filters.ranges));
        let mut allowed = model.allowed_but_for_ranges(self.unseen(search.all()), filters);
        allowed.remove_all(&model.low_support);
        // The items of a wide range are tested as the search meets them, which spares a pass over all.
        let tests_ranges =
            !filters.ranges.is_empty() && !model.index.is_narrow(&filters.ranges, NARROW);
        if !tests_ranges {
            model.index.narrow_to(&mut allowed, &filters.ranges);
        }
        let run = |allowed: Mask, greatest: f64, floor: Option<f64>| {
            let query = Query { vector: vector.to_vec(), metric, count, allowed };
            if chain.is_empty() && boosts.is_empty() && !tests_ranges {
                return search.search(query);
            }
            // Scores that never rise keep the search's bounds. A power of 2 changes no digit.
            let scale = greatest.log2().ceil().exp2();
            let score = |row, score| {
                let slot = model.slot(row);
                let score =
                    if chain.is_empty() { score } else { chain.score(model.item_id(row), score) };
                let is_within = !tests_ranges || within(slot);
                if is_within {
                    boosts.multiply(boosts.apply(slot, score), scale.recip())
                } else {
                    f64::NAN
                }
            };
            let rescore = Rescore { score: &score, may_raise: chain.may_raise() };
            let hits = match floor.map(|it| boosts.multiply(it, scale.recip())) {
                Some(floor) => search.search_above(query, rescore, floor),
                None => search.search_rescored(query, rescore),
            };
            hits.into_iter()
                .map(|hit| Hit { score: boosts.multiply(hit.score, scale), ..hit })
                .collect()
        };
        let raised = || boosts.raised().map(|(_, items)| items);
        let raised_count: usize = raised().map(|items| items.count()).sum();
        let mut hits: Vec<Hit>;
        if raised_count > 0 && raised_count * RARE < search.rows() {
            let mut few = allowed.clone();
            few.keep_any(raised());
            raised().for_each(|items| allowed.remove_all(items));
            hits = run(allowed, 1.0, None);
            let floor = hits.last().filter(|_| hits.len() == count).map(|worst| worst.score);
            hits.extend(run(few, boosts.greatest(), floor));
            hits.sort_by(|a, b| b.score.total_cmp(&a.score));
            hits.truncate(count);
        } else {
            hits = run(allowed, boosts.greatest(), None);
        }
        hits.into_iter().map(|hit| (model.item_id(hit.row), hit.score)).collect()
    }

    /// Fills a short list with what no vector could rank: the catalogue's new items, or all that a
    /// search has found.
    fn filled(&self, list: Vec<Scored<'a>>, filters: &Filters, count: usize) -> Vec<Scored<'a>> {
        let model = self.model;
        match &filters.among {
            _ if list.len() >= count => list,
            Some(found) => self.filled_from(found.clone(), list, filters, count),
            None if model.min_item_users > 1 => list,
            None => self.filled_from(model.index.new_items().clone(), list, filters, count),
        }
    }

    fn filled_from(
        &self,
        items: Mask,
        mut list: Vec<Scored<'a>>,
        filters: &Filters,
        count: usize,
    ) -> Vec<Scored<'a>> {
        let (model, chain, mut rest) = (self.model, &self.list.chain, self.allowed(items, filters));
        list.iter()
            .filter_map(|(id, _)| model.item_ids().find(id))
            .for_each(|it| rest.remove(model.slot(it)));
        let least = list.last().map_or(0.0, |last| last.1.min(0.0));
        let ids = model.ranked(&model.items_by_users, rest).map(|(row, _)| model.item_id(row));
        let kept = ids.filter(|id| !chain.score(id, least).is_nan());
        let missing = count.saturating_sub(list.len());
        list.extend(kept.take(missing).map(|id| (id, least)));
        list
    }

    /// The recently popular items, each with its share of the most popular one's weight.
    pub fn by_popularity(&self, filters: &Filters, count: usize) -> Vec<Scored<'a>> {
        // It holds the binary logarithms of the weights.
        let (model, popularity) = (self.model, &self.model.popularity);
        let top = popularity.descending().next().map(|(_, top)| top).filter(|it| it.is_finite());
        let ranked = model.ranked(popularity, self.allowed(model.search.all(), filters));
        let shares = ranked.map(|(row, level)| (row, (level - top.unwrap_or(0.0)).exp2()));
        self.filled(self.list.best_of(shares, count), filters, count)
    }

    /// The items that are most like some others, which have this mean `vector` if any has one.
    pub fn by_similarity(
        &self,
        vector: Option<&[f32]>,
        (catalogue, metas): (&Catalogue, &[&Meta]),
        filters: &Filters,
        count: usize,
    ) -> Vec<Scored<'a>> {
        let (model, chain) = (self.model, &self.list.chain);
        let by_content = |mut items: Mask| {
            items.remove_all(&model.low_support);
            let found = alike((catalogue, &model.index), metas, &self.allowed(items, filters));
            let rescored = |(slot, score)| (model.row(slot), chain.score(model.name(slot), score));
            let mut rows =
                Vec::from_iter(found.into_iter().map(rescored).filter(|it| !it.1.is_nan()));
            rows.sort_unstable_by_key(|&(row, _)| model.item_id(row));
            self.list.boosted(rows)
        };
        let Some(vector) = vector else {
            let list =
                self.filled_from(model.search.all(), by_content(model.every_row()), filters, count);
            return self.filled(list, filters, count);
        };
        let mut list = self.search(vector, Metric::Cosine, filters, count);
        if !metas.is_empty() && model.min_item_users == 1 {
            list.extend(
                by_content(model.index.new_items().clone()).into_iter().take(NEW_AMONG_SIMILAR),
            );
            list.sort_by(|a, b| b.1.total_cmp(&a.1));
            list.truncate(count);
        }
        self.filled(list, filters, count)
    }
}
