//! The entry points of a search, which choose between a shared pass and a pass of its own.

use super::search::{Pass, Search};
use super::{Hit, Items, Query, Rescore};
use crate::simd::Level;

/// A query that allows fewer than one item in so many visits them, instead of scanning all codes.
const NARROW: usize = 16;
/// An index of fewer words is scanned in less time than it takes to wake a thread.
const WORTH_SHARING: usize = 1 << 17;

impl Items {
    /// The best allowed items, best first. Ties fall the same way on every call.
    ///
    /// When more threads call this than there are cores, those that wait share one pass over the
    /// index, which costs little more than a pass for one.
    pub fn search(&self, query: Query) -> Vec<Hit> {
        let pass = |queries| self.search_all(queries);
        match self.index.len() >= WORTH_SHARING && !self.is_narrow(&query) {
            true => self.passes.run(query, pass),
            false => pass(vec![query]).swap_remove(0),
        }
    }

    /// The answers to several queries, from one pass on this thread.
    pub fn search_all(&self, queries: Vec<Query>) -> Vec<Vec<Hit>> {
        self.search_at(Level::current(), queries, None)
    }

    /// Like [`Items::search`], but ranks by the changed scores, and returns those.
    pub fn search_rescored(&self, query: Query, rescore: Rescore<'_>) -> Vec<Hit> {
        self.search_at(Level::current(), vec![query], Some(rescore)).swap_remove(0)
    }

    /// Those hits of [`Items::search_rescored`] that score more than `floor`, which it finds sooner.
    pub fn search_above(&self, query: Query, rescore: Rescore<'_>, floor: f64) -> Vec<Hit> {
        let mut searches = [Search::new(self, query, Some(rescore)).above(floor)];
        Level::current().dispatch_integers(Pass { items: self, searches: &mut searches });
        let hits = searches.into_iter().flat_map(Search::finish);
        hits.take_while(|hit| hit.score > floor).collect()
    }

    pub(super) fn search_at(
        &self,
        level: Level,
        queries: Vec<Query>,
        rescore: Option<Rescore<'_>>,
    ) -> Vec<Vec<Hit>> {
        let start = |query| Search::new(self, query, rescore);
        let mut searches: Vec<_> = queries.into_iter().map(start).collect();
        level.dispatch_integers(Pass { items: self, searches: &mut searches });
        searches.into_iter().map(Search::finish).collect()
    }

    pub(super) fn is_narrow(&self, query: &Query) -> bool {
        query.allowed.count() * NARROW < self.rows()
    }
}
