//! The search: which items are looked at, and which of them are scored exactly.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::codes::{BLOCK, BLOCKS, GREATEST_COSINE, Head, Probe, STRIPE, Span, length};
use super::kernel::{Lanes, Sieve, WithLanes, dispatch, dot, sift};
use super::sets::bits;
use super::{Items, Mask, Slot};
use crate::simd::Level;

/// A query that allows fewer than one item in so many visits them, instead of scanning all codes.
const NARROW: usize = 16;
/// An index of fewer words is scanned in less time than it takes to wake a thread.
const WORTH_SHARING: usize = 1 << 17;
/// How many items ahead a visit asks for memory.
const LOOKAHEAD: usize = 8;

/// What is ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The dot product.
    Dot,
    /// The cosine of the angle; 0 where either vector is zero.
    Cosine,
}

/// A question to [`Items`].
#[derive(Clone, Debug)]
pub struct Query {
    /// As long as the items' vectors. Nothing matches one that is not finite.
    pub vector: Vec<f32>,
    /// What is ranked.
    pub metric: Metric,
    /// The most items to return.
    pub count: usize,
    /// [`Items::all`], or a part of it.
    pub allowed: Mask,
}

/// An item of an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// Which item.
    pub row: u32,
    /// Its exact score.
    pub score: f64,
}

/// A change of scores before ranking.
#[derive(Clone, Copy)]
pub struct Rescore<'a> {
    /// Maps a row and its score to the new score. NaN drops the item.
    pub score: &'a dyn Fn(u32, f64) -> f64,
    /// Whether a new score can exceed the old. If so no bound holds, and every item is scored.
    pub may_raise: bool,
}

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

    pub(super) fn search_at(
        &self,
        level: Level,
        queries: Vec<Query>,
        rescore: Option<Rescore<'_>>,
    ) -> Vec<Vec<Hit>> {
        let start = |query| Search::new(self, query, rescore);
        let mut searches: Vec<_> = queries.into_iter().map(start).collect();
        dispatch(level, Pass { items: self, searches: &mut searches });
        searches.into_iter().map(Search::finish).collect()
    }

    fn is_narrow(&self, query: &Query) -> bool {
        query.allowed.count() * NARROW < self.rows()
    }
}

/// Ordered so that the worse is the greater, and so on top of a heap.
struct Ranked {
    hit: Hit,
    rank: u64,
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        other.hit.score.total_cmp(&self.hit.score).then(self.rank.cmp(&other.rank))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}

/// One query under way.
struct Search<'a> {
    items: &'a Items,
    query: Query,
    length: f64,
    rescore: Option<Rescore<'a>>,
    best: BinaryHeap<Ranked>,
    /// An item whose score before rescoring is below this cannot be among the best.
    bar: f64,
}

impl<'a> Search<'a> {
    fn new(items: &'a Items, mut query: Query, rescore: Option<Rescore<'a>>) -> Self {
        assert_eq!(query.vector.len(), items.features(), "the length of a query");
        let length = length(&query.vector);
        if query.count == 0 || !length.is_finite() {
            query.allowed = Mask::default();
        }
        Search { items, query, length, rescore, best: BinaryHeap::new(), bar: f64::NEG_INFINITY }
    }

    fn finish(self) -> Vec<Hit> {
        self.best.into_sorted_vec().into_iter().map(|ranked| ranked.hit).collect()
    }

    fn is_bounded(&self) -> bool {
        !self.rescore.is_some_and(|rescore| rescore.may_raise)
    }

    /// The score of an item of `length` for each unit of cosine.
    #[inline(always)]
    fn reach(&self, length: f64) -> f64 {
        match self.query.metric {
            Metric::Dot => self.length * length,
            Metric::Cosine => f64::from(self.length > 0.0),
        }
    }

    /// Whether the index can be left at `entry`, from where no item is longer than `length`.
    #[inline(always)]
    fn is_settled(&self, entry: usize, length: f64) -> bool {
        let sampled_enough = entry >= self.items.sampled
            && self.query.metric == Metric::Dot
            && self.best.len() == self.query.count;
        // Later items lose ties, which ends the search for a zero vector at once.
        sampled_enough || self.reach(length) * GREATEST_COSINE <= self.bar
    }

    /// An item of `span` with a lower cosine does not reach the bar.
    fn least_cosine(&self, span: &Span) -> f64 {
        let reach = self.reach(if self.bar > 0.0 { span.longest } else { span.shortest });
        if reach > 0.0 || self.bar > 0.0 { self.bar / reach } else { f64::NEG_INFINITY }
    }

    /// Scores an item exactly, and keeps it if it is among the best.
    #[inline(always)]
    fn offer(&mut self, slot: Slot, row: u32, length: f64, vector: &[f32]) {
        let mut score = dot(&self.query.vector, vector);
        if self.query.metric == Metric::Cosine && score != 0.0 {
            score /= self.length * length;
        }
        if score < self.bar {
            return;
        }
        if let Some(rescore) = self.rescore {
            // Adding zero turns -0.0 into 0.0, with which it must tie.
            score = (rescore.score)(row, score) + 0.0;
        }
        if !score.is_nan() {
            self.keep(Ranked { hit: Hit { row, score }, rank: self.items.rank(slot) });
        }
    }

    fn keep(&mut self, ranked: Ranked) {
        if self.best.len() < self.query.count {
            self.best.push(ranked);
        } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| ranked < **worst) {
            *worst = ranked;
        }
        if self.best.len() == self.query.count && self.is_bounded() {
            self.bar = self.best.peek().map_or(self.bar, |worst| worst.hit.score);
        }
    }

    /// Scores the allowed items one by one.
    #[inline(always)]
    fn visit(&mut self, lanes: impl Lanes) {
        let (items, allowed) = (self.items, std::mem::take(&mut self.query.allowed));
        let (index, overlay) = (Part::index(items), Part::overlay(items));
        let mut slots = allowed.slots().filter(|&slot| !items.overlay.covered.contains(slot));
        // Three steps, each on memory that the one before has asked for.
        let mut ring = [None::<Slot>; 2 * LOOKAHEAD];
        let (mut step, mut left) = (0, ring.len());
        while left > 0 {
            let entering = slots.next();
            match entering {
                Some(slot) => index.prefetch_entry(lanes, slot.0 as usize),
                None => left -= 1,
            }
            if let Some(slot) = ring[(step + LOOKAHEAD) % ring.len()] {
                index.prefetch_vector(lanes, slot.0 as usize);
            }
            if let Some(slot) = std::mem::replace(&mut ring[step % (2 * LOOKAHEAD)], entering) {
                let (row, length, vector) = index.entry(slot.0 as usize);
                if self.is_settled(slot.0 as usize, length) {
                    break;
                }
                self.offer(slot, row, length, vector);
            }
            step += 1;
        }
        for (entry, &slot) in items.overlay.slots.iter().enumerate() {
            if allowed.contains(slot) {
                let (row, length, vector) = overlay.entry(entry);
                self.offer(slot, row, length, vector);
            }
        }
    }

    /// Scores those items of a stripe that its sieve could not rule out.
    #[inline(always)]
    fn follow_up(&mut self, sieve: &Sieve, part: Part<'_>, stripe: usize, head: &Head) {
        for (block, &above) in sieve.above.iter().enumerate().filter(|(_, above)| **above != 0) {
            let number = stripe * BLOCKS + block;
            let entries = match part.slots {
                None => {
                    self.query.allowed.block(number) & !self.items.overlay.covered.block(number)
                }
                Some(_) => u32::MAX,
            };
            for lane in bits(above & entries) {
                let cosine = sieve.probe.cosine_ceiling(sieve.sums[block][lane], &head.span);
                if cosine * self.reach(head.lengths[block * BLOCK + lane]) < self.bar {
                    continue;
                }
                let entry = number * BLOCK + lane;
                if let Some(slot) =
                    part.slot(entry).filter(|&slot| self.query.allowed.contains(slot))
                {
                    let (row, length, vector) = part.entry(entry);
                    self.offer(slot, row, length, vector);
                }
            }
        }
    }
}

/// The index or the overlay.
#[derive(Clone, Copy)]
struct Part<'a> {
    items: &'a Items,
    stripes: &'a [u64],
    vectors: &'a [f32],
    /// The overlay's slots. In the index an entry's number is its slot, and vectors lie by row.
    slots: Option<&'a [Slot]>,
}

impl<'a> Part<'a> {
    fn index(items: &'a Items) -> Self {
        let stripes = &items.index[..items.layout.words(items.indexed)];
        Part { items, stripes, vectors: items.indexed_vectors(), slots: None }
    }

    fn overlay(items: &'a Items) -> Self {
        let overlay = &items.overlay;
        Part {
            items,
            stripes: &overlay.stripes,
            vectors: &overlay.vectors,
            slots: Some(&overlay.slots),
        }
    }

    /// None for the padding of the last stripe.
    #[inline(always)]
    fn slot(self, entry: usize) -> Option<Slot> {
        match self.slots {
            None => (entry < self.items.indexed).then_some(Slot(entry as u32)),
            Some(slots) => slots.get(entry).copied(),
        }
    }

    /// An entry's row, length and vector.
    #[inline(always)]
    fn entry(self, entry: usize) -> (u32, f64, &'a [f32]) {
        let (head, _) = self.items.layout.stripe(self.stripes, entry / STRIPE);
        let (row, features) = (head.rows[entry % STRIPE], self.items.features());
        let number = if self.slots.is_some() { entry } else { row as usize };
        (row, head.lengths[entry % STRIPE], &self.vectors[number * features..][..features])
    }

    #[inline(always)]
    fn prefetch_entry(self, lanes: impl Lanes, entry: usize) {
        let (head, _) = self.items.layout.stripe(self.stripes, entry / STRIPE);
        lanes.prefetch((&raw const head.rows[entry % STRIPE]).cast());
        lanes.prefetch((&raw const head.lengths[entry % STRIPE]).cast());
    }

    #[inline(always)]
    fn prefetch_vector(self, lanes: impl Lanes, entry: usize) {
        let (_, _, vector) = self.entry(entry);
        for value in vector.iter().step_by(16).chain(vector.last()) {
            lanes.prefetch((&raw const *value).cast());
        }
    }

    /// Sifts each stripe for the searches that it could still improve.
    #[inline(always)]
    fn scan(self, lanes: impl Lanes, searches: &mut [(&mut Search<'_>, Sieve)]) {
        let (layout, sorted) = (self.items.layout, self.slots.is_none());
        let mut open: Vec<_> = searches.iter_mut().collect();
        for stripe in 0..self.stripes.len() / layout.stripe_words() {
            let (head, lines) = layout.stripe(self.stripes, stripe);
            open.retain(|(search, _)| {
                !(sorted && search.is_settled(stripe * STRIPE, head.span.longest))
            });
            if open.is_empty() {
                break;
            }
            let mut sieves = Vec::with_capacity(open.len());
            for (search, sieve) in &mut open {
                sieve.above = [0; BLOCKS];
                if !sorted || search.query.allowed.touches_stripe(stripe) {
                    sieve.floor =
                        sieve.probe.sum_floor(search.least_cosine(&head.span), &head.span);
                    sieves.push(sieve);
                }
            }
            let next_span =
                (&raw const head.span).cast::<u64>().wrapping_add(layout.stripe_words());
            sift(lanes, lines, &mut sieves, next_span.cast());
            for (search, sieve) in &mut open {
                search.follow_up(sieve, self, stripe, head);
            }
        }
    }
}

/// Takes several searches to their end.
struct Pass<'a, 'b> {
    items: &'a Items,
    searches: &'a mut [Search<'b>],
}

impl WithLanes for Pass<'_, '_> {
    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let mut scanning = Vec::new();
        for search in self.searches {
            if !search.is_bounded() || self.items.is_narrow(&search.query) {
                search.visit(lanes);
            } else {
                let probe = Probe::new(&search.query.vector, search.length);
                scanning.push((search, Sieve::new(probe)));
            }
        }
        for part in [Part::index(self.items), Part::overlay(self.items)] {
            part.scan(lanes, &mut scanning);
        }
    }
}
