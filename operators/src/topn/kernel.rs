//! The inner loops: 8-bit sums for a stripe of items.

use std::array;

use super::codes::{BLOCK, BLOCKS, CHECKPOINTS, Head, Layout, Line, Probe, Span};
use crate::simd::{Integers, Vnni};

/// One query's part in the scan of a stripe.
pub(super) struct Filter {
    pub probe: Probe,
    /// Items that may reach this cosine are reported.
    pub cosine: f64,
    /// The sum that such an item exceeds at the checkpoint.
    floor: i16,
    /// For each block, a bit for each of those items.
    pub above: [u32; BLOCKS],
    /// Valid for the blocks that have a bit.
    pub sums: [[i16; BLOCK]; BLOCKS],
}

impl Filter {
    pub fn new(probe: Probe) -> Self {
        let cosine = f64::NEG_INFINITY;
        Filter { probe, cosine, floor: i16::MIN, above: [0; BLOCKS], sums: [[0; BLOCK]; BLOCKS] }
    }
}

/// Queries that share each load of a line; their sums fill half of AVX2's registers.
const GROUP: usize = 4;
/// About how far ahead to prefetch: a third of the nearest cache.
const LINES_AHEAD: usize = 256;
const LAST: usize = CHECKPOINTS - 1;
/// How many blocks of a stripe a query should have to finish, on average. Their other lines were
/// not prefetched, so each costs about as much as a later checkpoint does for the whole stripe.
const UNFINISHED_BLOCKS: f32 = 0.25;
/// A gap of fewer lines saves no time, since the processor fetches across it.
const FEWEST_SKIPPED: usize = 12;

/// Filters stripe after stripe. It sums every block up to a checkpoint, and then finishes those
/// that are not ruled out yet. How many those were moves the checkpoint for the next stripe.
pub(super) struct Scanner {
    layout: Layout,
    vnni: Option<Vnni>,
    checkpoint: f32,
}

/// The first lines of a block, and what to prefetch while they are summed.
#[derive(Clone, Copy)]
struct Prefix<'a> {
    block: usize,
    lines: &'a [Line],
    checkpoint: usize,
    vnni: Option<Vnni>,
    upcoming: *const u8,
    step: usize,
}

impl Scanner {
    pub fn new(layout: Layout) -> Self {
        Self { layout, vnni: Vnni::detect(), checkpoint: LAST as f32 }
    }

    /// Fills each filter from one stripe, and meanwhile prefetches what follows it.
    #[inline(always)]
    pub fn filter(
        &mut self,
        lanes: impl Integers,
        span: &Span,
        lines: &[Line],
        filters: &mut [&mut Filter],
    ) {
        let (layout, vnni, wanted) = (self.layout, self.vnni, self.checkpoint as usize);
        let skipped = layout.pairs() - layout.pairs_before(wanted);
        let checkpoint = if skipped < FEWEST_SKIPPED { LAST } else { wanted };
        let (pairs, stripe_bytes) = (layout.pairs_before(checkpoint), 8 * layout.stripe_words());
        lanes.prefetch((&raw const *span).cast::<u8>().wrapping_add(stripe_bytes));
        for filter in filters.iter_mut() {
            filter.floor = filter.probe.sum_floor(filter.cosine, span, checkpoint);
        }
        // The fetches are spread over all groups, so that memory and arithmetic overlap throughout.
        let step = size_of::<Line>().div_ceil(filters.len().div_ceil(GROUP).max(1));
        let ahead = (LINES_AHEAD / layout.pairs()).clamp(1, BLOCKS);
        // All groups take one block in turn, which stays in the nearest cache.
        for (block, lines) in lines.chunks_exact(layout.pairs()).enumerate() {
            let heads = usize::from(block + ahead >= BLOCKS) * size_of::<Head>();
            let mut upcoming =
                lines.as_ptr().wrapping_add(ahead * lines.len()).cast::<u8>().wrapping_add(heads);
            let lines = &lines[..pairs];
            for group in filters.chunks_mut(GROUP) {
                let prefix = Prefix { block, lines, checkpoint, vnni, upcoming, step };
                match group {
                    [a] => prefix.sum(lanes, [a]),
                    [a, b] => prefix.sum(lanes, [a, b]),
                    [a, b, c] => prefix.sum(lanes, [a, b, c]),
                    [a, b, c, d] => prefix.sum(lanes, [a, b, c, d]),
                    _ => unreachable!("a group has 1 to {GROUP} queries"),
                }
                upcoming = upcoming.wrapping_add(step * pairs);
            }
        }
        let mut unfinished = 0;
        for filter in filters.iter_mut().filter(|filter| filter.above != [0; BLOCKS]) {
            unfinished += finish(lanes, span, lines, checkpoint, pairs, filter);
        }
        let excess = unfinished as f32 / filters.len().max(1) as f32 - UNFINISHED_BLOCKS;
        self.checkpoint = (self.checkpoint + 0.5 * excess).clamp(0.0, LAST as f32);
    }
}

impl Prefix<'_> {
    #[inline(always)]
    fn sum<L: Integers, const N: usize>(self, lanes: L, filters: [&mut Filter; N]) {
        let Self { block, lines, checkpoint, vnni, mut upcoming, step } = self;
        let mut prefetch = || {
            lanes.prefetch(upcoming);
            upcoming = upcoming.wrapping_add(step);
        };
        let mut sums = [lanes.splat_sums(0); N];
        for query in 0..N {
            sums[query] = lanes.splat_sums(filters[query].probe.starts[checkpoint]);
        }
        let mut done = 0;
        if let Some(vnni) = vnni {
            let quads = array::from_fn(|query| &filters[query].probe.quads[..]);
            done = lanes.add_leading_products(vnni, &mut sums, lines, quads, &mut prefetch);
        }
        let codes: [&[[i8; 4]]; N] =
            array::from_fn(|query| &filters[query].probe.pairs[..lines.len()]);
        for pair in done..lines.len() {
            prefetch();
            for query in 0..N {
                sums[query] = lanes.add_products(sums[query], lines[pair], codes[query][pair]);
            }
        }
        for query in 0..N {
            filters[query].above[block] = lanes.above(sums[query], filters[query].floor);
            filters[query].sums[block] = bytemuck::cast(sums[query]);
        }
    }
}

/// Adds the lines after the first `pairs` to the blocks that still have a bit, and counts those.
#[inline(always)]
fn finish(
    lanes: impl Integers,
    span: &Span,
    lines: &[Line],
    checkpoint: usize,
    pairs: usize,
    filter: &mut Filter,
) -> usize {
    let Filter { probe, cosine, above, sums, .. } = filter;
    let floor = probe.sum_floor(*cosine, span, LAST);
    let offset = probe.starts[LAST].wrapping_sub(probe.starts[checkpoint]);
    let blocks = above.iter_mut().zip(sums).zip(lines.chunks_exact(probe.pairs.len()));
    let mut finished = 0;
    for ((above, sums), lines) in blocks.filter(|((above, _), _)| **above != 0) {
        let mut whole = bytemuck::cast(sums.map(|sum| sum.wrapping_add(offset)));
        for (&line, &codes) in lines[pairs..].iter().zip(&probe.pairs[pairs..]) {
            whole = lanes.add_products(whole, line, codes);
        }
        (*above, *sums) = (*above & lanes.above(whole, floor), bytemuck::cast(whole));
        finished += 1;
    }
    finished
}
