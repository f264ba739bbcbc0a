//! Makes a page of a model's items: candidates, then filters, then scores.

use engine::Reply;
use operators::topn::{Hit, Items, Mask, Metric, Query, Rescore, SlotSet};

use super::{Chain, ListParams, Ranking};
use crate::catalogue::{Catalogue, TagIndex};
use crate::ids::Ids;

/// Fewer candidates than this are sorted, rather than looked for along a ranking.
const FEW: usize = 4096;

/// The parts of a model that lists are made from. An item has the same row in `ids` and `search`.
#[derive(Clone, Copy)]
pub(crate) struct ItemLists<'a> {
    pub ids: &'a Ids,
    pub search: &'a Items,
    pub tags: &'a TagIndex,
    /// Items with too few users for their vectors to be trusted.
    pub obscure: &'a SlotSet,
}

impl<'a> ItemLists<'a> {
    /// Takes out of `items` those that are hidden, filtered out, excluded by the request, or `seen`.
    pub fn allowed(
        self,
        mut items: Mask,
        params: &ListParams,
        seen: impl IntoIterator<Item = u32>,
    ) -> Mask {
        self.tags.narrow(&mut items, &params.tags);
        let excluded = params.excluded(self.ids).filter_map(|id| self.ids.find(id));
        excluded.chain(seen).for_each(|item| items.remove(self.search.slot(item)));
        items
    }

    /// The page of the items that suit `vector` best.
    pub fn best(
        self,
        vector: Vec<f32>,
        metric: Metric,
        params: &ListParams,
        seen: impl IntoIterator<Item = u32>,
        chain: &Chain,
    ) -> Vec<Hit> {
        let mut allowed = self.allowed(self.search.all(), params, seen);
        allowed.remove_all(self.obscure);
        let query = Query { vector, metric, count: params.offset + params.count, allowed };
        let score = |item, score| chain.score(self.ids.name(item), score);
        let hits = match chain.is_empty() {
            true => self.search.search(query),
            false => self
                .search
                .search_rescored(query, Rescore { score: &score, may_raise: chain.may_raise() }),
        };
        params.page(hits).collect()
    }

    /// The `allowed` items in the order of `ranking`, less those that `chain` excludes.
    pub fn ranked(
        self,
        ranking: &'a Ranking,
        allowed: &'a Mask,
        chain: &'a Chain,
    ) -> impl Iterator<Item = (u32, f64)> + 'a {
        let ranked: Box<dyn Iterator<Item = (u32, f64)>> = match allowed.count() {
            ..FEW => Box::new(
                ranking.descending_among(allowed.slots().map(|slot| self.search.row(slot))),
            ),
            _ => Box::new(
                ranking
                    .descending()
                    .filter(move |&(item, _)| allowed.contains(self.search.slot(item))),
            ),
        };
        ranked.filter(move |&(item, _)| !chain.excludes(self.ids.name(item)))
    }

    /// The page of recently popular items, each with its share of the most popular one's weight.
    /// `popularity` holds the binary logarithms of the weights.
    pub fn popular(
        self,
        popularity: &Ranking,
        params: &ListParams,
        seen: impl IntoIterator<Item = u32>,
        chain: &Chain,
    ) -> Vec<Hit> {
        let top = popularity
            .descending()
            .next()
            .map(|(_, top)| top)
            .filter(|top| top.is_finite())
            .unwrap_or(0.0);
        let allowed = self.allowed(self.search.all(), params, seen);
        let hits = self
            .ranked(popularity, &allowed, chain)
            .map(|(row, level)| Hit { row, score: (level - top).exp2() });
        params.page(hits).collect()
    }

    pub fn scored(
        self,
        hits: impl IntoIterator<Item = Hit>,
        params: &ListParams,
        catalogue: &Catalogue,
    ) -> Reply {
        params.detailed(
            Reply::scored(hits.into_iter().map(|hit| (self.ids.name(hit.row), hit.score))),
            catalogue,
        )
    }

    pub fn is_shown(self, item: u32) -> bool {
        !self.tags.is_hidden(self.search.slot(item))
    }
}
