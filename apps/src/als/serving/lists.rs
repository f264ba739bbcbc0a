//! What every list of items shares: paging, filters, rescoring and details.

use engine::{ApiError, Reply, Request};
use operators::topn::{Hit, Mask, Metric, Query, Rescore};

use super::Recommender;
use super::catalogue::Catalogue;
use super::ranking::Ranking;
use super::rescorer::Chain;
use super::shelves::TagFilter;

const MAX_LIST: usize = 100_000;
/// So few items are sorted, rather than looked for along a ranking.
const FEW: usize = 4096;

/// A request's wishes for a list.
#[derive(Default)]
pub(super) struct Wishes<'a> {
    offset: usize,
    count: usize,
    tags: TagFilter<'a>,
    excluded: Vec<&'a str>,
    has_details: bool,
}

/// Which lengths a route allows, as in Oryx.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Paging {
    Capped,
    Uncapped,
    /// Also an empty list.
    Any,
}

impl<'a> Wishes<'a> {
    pub fn top(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn read(request: &'a Request, paging: Paging) -> Result<Self, ApiError> {
        let (count, offset) =
            (request.integer("howMany")?.unwrap_or(10), request.integer("offset")?.unwrap_or(0));
        if count < i64::from(paging != Paging::Any) || offset < 0 {
            return Err(ApiError::bad_request(
                "howMany must be above 0, and offset must not be negative",
            ));
        }
        if paging == Paging::Capped && count.saturating_add(offset) > MAX_LIST as i64 {
            return Err(ApiError::bad_request(format_args!(
                "howMany and offset may add up to the limit of {MAX_LIST}"
            )));
        }
        let [all, any, none, excluded] =
            ["tag", "anyTag", "notTag", "exclude"].map(|name| request.values(name).collect());
        let (offset, count, has_details) =
            (offset as usize, count as usize, request.flag("details"));
        Ok(Self { offset, count, tags: TagFilter { all, any, none }, excluded, has_details })
    }

    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.offset).take(self.count)
    }

    pub fn detailed(&self, reply: Reply, catalogue: &Catalogue) -> Reply {
        if self.has_details { reply.with_details(|id| catalogue.details(id)) } else { reply }
    }
}

impl Recommender {
    /// Takes out of `items` those that are hidden, filtered out, excluded by the request, or `seen`.
    pub(super) fn allowed(
        &self,
        mut items: Mask,
        wishes: &Wishes,
        seen: impl IntoIterator<Item = u32>,
    ) -> Mask {
        self.shelves.narrow(&mut items, &wishes.tags);
        let excluded = wishes.excluded.iter().filter_map(|id| self.checkpoint.items.ids.find(id));
        excluded.chain(seen).for_each(|item| items.remove(self.search.slot(item)));
        items
    }

    /// The page of the items that suit `vector` best.
    pub(super) fn best(
        &self,
        vector: Vec<f32>,
        metric: Metric,
        wishes: &Wishes,
        seen: impl IntoIterator<Item = u32>,
        chain: &Chain,
    ) -> Vec<Hit> {
        let allowed = self.allowed(self.search.all(), wishes, seen);
        let query = Query { vector, metric, count: wishes.offset + wishes.count, allowed };
        let score = |item, score| chain.score(self.item_id(item), score);
        let hits = match chain.is_empty() {
            true => self.search.search(query),
            false => self
                .search
                .search_rescored(query, Rescore { score: &score, may_raise: chain.may_raise() }),
        };
        wishes.page(hits).collect()
    }

    /// The `allowed` items in the order of `ranking`, less those that `chain` excludes.
    pub(super) fn along<'a>(
        &'a self,
        ranking: &'a Ranking,
        allowed: &'a Mask,
        chain: &'a Chain,
    ) -> impl Iterator<Item = (u32, f64)> + 'a {
        let ranked: Box<dyn Iterator<Item = (u32, f64)>> = match allowed.count() {
            ..FEW => Box::new(
                ranking.descending_among(allowed.slots().map(|slot| self.search.row(slot))),
            ),
            _ => Box::new(
                ranking.descending().filter(|&(item, _)| allowed.contains(self.search.slot(item))),
            ),
        };
        ranked.filter(|&(item, _)| !chain.excludes(self.item_id(item)))
    }

    /// The page of recently popular items, each with its share of the most popular one's weight.
    pub(super) fn popular(
        &self,
        wishes: &Wishes,
        seen: impl IntoIterator<Item = u32>,
        chain: &Chain,
    ) -> Vec<Hit> {
        let top = self
            .popularity
            .descending()
            .next()
            .map(|(_, top)| top)
            .filter(|top| top.is_finite())
            .unwrap_or(0.0);
        let allowed = self.allowed(self.search.all(), wishes, seen);
        let hits = self
            .along(&self.popularity, &allowed, chain)
            .map(|(row, level)| Hit { row, score: (level - top).exp2() });
        wishes.page(hits).collect()
    }

    pub(super) fn scored(
        &self,
        hits: impl IntoIterator<Item = Hit>,
        wishes: &Wishes,
        catalogue: &Catalogue,
    ) -> Reply {
        wishes.detailed(
            Reply::scored(hits.into_iter().map(|hit| (self.item_id(hit.row), hit.score))),
            catalogue,
        )
    }

    pub(super) fn is_shown(&self, item: u32) -> bool {
        !self.shelves.is_hidden(self.search.slot(item))
    }
}
