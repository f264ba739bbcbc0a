//! The search: which items are looked at, and which of them are scored exactly.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::codes::{BLOCK, BLOCKS, GREATEST_COSINE, Head, Probe, STRIPE, Span, length};
use super::kernel::{Filter, Scanner};
use super::part::Part;
use super::sets::bits;
use super::{Hit, Items, Mask, Metric, Query, Rescore, Slot};
use crate::simd::{Integers, WithIntegers};
use crate::vector::dot;

/// How many items ahead to prefetch when items are scored one by one.
const LOOKAHEAD: usize = 8;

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
pub(super) struct Search<'a> {
    items: &'a Items,
    query: Query,
    length: f64,
    rescore: Option<Rescore<'a>>,
    best: BinaryHeap<Ranked>,
    /// An item whose score before rescoring is below this cannot be among the best.
    threshold: f64,
}

impl<'a> Search<'a> {
    pub fn new(items: &'a Items, mut query: Query, rescore: Option<Rescore<'a>>) -> Self {
        assert_eq!(query.vector.len(), items.features(), "the length of a query");
        let length = length(&query.vector);
        if query.count == 0 || !length.is_finite() {
            query.allowed = Mask::default();
        }
        Search {
            items,
            query,
            length,
            rescore,
            best: BinaryHeap::new(),
            threshold: f64::NEG_INFINITY,
        }
    }

    /// Lets it skip the items that cannot score more than `floor`.
    pub fn above(self, floor: f64) -> Self {
        if self.is_bounded() { Self { threshold: floor, ..self } } else { self }
    }

    pub fn finish(self) -> Vec<Hit> {
        // For a long list this is several times as fast as emptying the heap.
        let mut best = self.best.into_vec();
        best.sort_unstable();
        best.into_iter().map(|ranked| ranked.hit).collect()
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

    /// Whether the scan of the index can stop at `entry`, after which no item is longer than `length`.
    #[inline(always)]
    fn can_stop(&self, entry: usize, length: f64) -> bool {
        let sampled_enough = entry >= self.items.sampled
            && self.query.metric == Metric::Dot
            && self.best.len() == self.query.count;
        // Later items lose ties, which ends the search for a zero vector at once.
        sampled_enough || self.reach(length) * GREATEST_COSINE <= self.threshold
    }

    /// An item of `span` with a lower cosine does not reach the threshold.
    fn least_cosine(&self, span: &Span) -> f64 {
        let reach = self.reach(if self.threshold > 0.0 { span.longest } else { span.shortest });
        if reach > 0.0 || self.threshold > 0.0 { self.threshold / reach } else { f64::NEG_INFINITY }
    }

    /// Scores an item exactly, and keeps it if it is among the best.
    #[inline(always)]
    fn offer(&mut self, slot: Slot, row: u32, length: f64, vector: &[f32]) {
        let mut score = dot(&self.query.vector, vector);
        if self.query.metric == Metric::Cosine && score != 0.0 {
            score /= self.length * length;
        }
        if score < self.threshold {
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
            let worst = self.best.peek().map_or(self.threshold, |worst| worst.hit.score);
            self.threshold = self.threshold.max(worst);
        }
    }

    /// Scores the allowed items one by one.
    #[inline(always)]
    fn visit(&mut self, lanes: impl Integers) {
        let (items, allowed) = (self.items, std::mem::take(&mut self.query.allowed));
        let (index, overlay) = (Part::index(items), Part::overlay(items));
        let mut slots = allowed.slots().filter(|&slot| !items.overlay.covered.contains(slot));
        // Three stages, each of which reads what the one before prefetched.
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
                if self.can_stop(slot.0 as usize, length) {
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

    /// Scores those items of a stripe that its filter could not rule out.
    #[inline(always)]
    fn follow_up(&mut self, filter: &Filter, part: Part<'_>, stripe: usize, head: &Head) {
        for (block, &above) in filter.above.iter().enumerate().filter(|(_, above)| **above != 0) {
            let number = stripe * BLOCKS + block;
            let entries = match part.slots {
                None => {
                    self.query.allowed.block(number) & !self.items.overlay.covered.block(number)
                }
                Some(_) => u32::MAX,
            };
            for lane in bits(above & entries) {
                let cosine = filter.probe.cosine_ceiling(filter.sums[block][lane], &head.span);
                if cosine * self.reach(head.lengths[block * BLOCK + lane]) < self.threshold {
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

impl Part<'_> {
    /// Filters each stripe for the searches that it could still improve.
    #[inline(always)]
    fn scan(self, lanes: impl Integers, searches: &mut [(&mut Search<'_>, Filter)]) {
        let (layout, sorted) = (self.items.layout, self.slots.is_none());
        let (mut open, mut scanner) = (Vec::from_iter(searches), Scanner::new(layout));
        for stripe in 0..self.stripes.len() / layout.stripe_words() {
            let (head, lines) = layout.stripe(self.stripes, stripe);
            open.retain(|(search, _)| {
                !(sorted && search.can_stop(stripe * STRIPE, head.span.longest))
            });
            if open.is_empty() {
                break;
            }
            let mut filters = Vec::with_capacity(open.len());
            for (search, filter) in &mut open {
                filter.above = [0; BLOCKS];
                if !sorted || search.query.allowed.touches_stripe(stripe) {
                    filter.cosine = search.least_cosine(&head.span);
                    filters.push(filter);
                }
            }
            scanner.filter(lanes, &head.span, lines, &mut filters);
            for (search, filter) in &mut open {
                search.follow_up(filter, self, stripe, head);
            }
        }
    }
}

/// Runs several searches in one pass over the items.
pub(super) struct Pass<'a, 'b> {
    pub items: &'a Items,
    pub searches: &'a mut [Search<'b>],
}

impl WithIntegers for Pass<'_, '_> {
    #[inline(always)]
    fn run<S: Integers>(self, lanes: S) {
        let mut scanning = Vec::new();
        for search in self.searches {
            if !search.is_bounded() || self.items.is_narrow(&search.query) {
                search.visit(lanes);
            } else {
                let probe = Probe::new(&search.query.vector, search.length);
                scanning.push((search, Filter::new(probe)));
            }
        }
        for part in [Part::index(self.items), Part::overlay(self.items)] {
            part.scan(lanes, &mut scanning);
        }
    }
}
