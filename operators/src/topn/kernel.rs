//! The inner loops: 8-bit sums for a stripe of items.

use std::array;

use super::codes::{BLOCK, BLOCKS, Line, Probe};
use crate::simd::Integers;

/// One query's part in the scan of a stripe.
pub(super) struct Filter {
    pub probe: Probe,
    /// Sums above this are reported.
    pub floor: i16,
    /// For each block, a bit for each item whose sum is above the floor.
    pub above: [u32; BLOCKS],
    pub sums: [[i16; BLOCK]; BLOCKS],
}

impl Filter {
    pub fn new(probe: Probe) -> Self {
        Filter { probe, floor: i16::MIN, above: [0; BLOCKS], sums: [[0; BLOCK]; BLOCKS] }
    }
}

/// Queries that share each load of a line; their sums fill half of AVX2's registers.
const GROUP: usize = 4;

/// Fills each filter from the `lines` of one stripe, and meanwhile fetches the memory from `next`.
#[inline(always)]
pub(super) fn filter_stripe(
    lanes: impl Integers,
    lines: &[Line],
    filters: &mut [&mut Filter],
    next: *const u8,
) {
    // The fetches are spread over all groups, so that memory and arithmetic overlap throughout.
    let step = size_of::<Line>().div_ceil(filters.len().div_ceil(GROUP).max(1));
    for (number, group) in filters.chunks_mut(GROUP).enumerate() {
        let next = next.wrapping_add(number * step * lines.len());
        match group {
            [a] => filter_group(lanes, lines, [a], next, step),
            [a, b] => filter_group(lanes, lines, [a, b], next, step),
            [a, b, c] => filter_group(lanes, lines, [a, b, c], next, step),
            [a, b, c, d] => filter_group(lanes, lines, [a, b, c, d], next, step),
            _ => unreachable!("a group has 1 to {GROUP} queries"),
        }
    }
}

#[inline(always)]
fn filter_group<L: Integers, const N: usize>(
    lanes: L,
    lines: &[Line],
    filters: [&mut Filter; N],
    mut next: *const u8,
    step: usize,
) {
    let pairs = lines.len() / BLOCKS;
    for block in 0..BLOCKS {
        let codes: [&[[i8; 4]]; N] = array::from_fn(|query| &filters[query].probe.pairs[..pairs]);
        let mut sums = [lanes.splat_sums(0); N];
        for query in 0..N {
            sums[query] = lanes.splat_sums(filters[query].probe.start);
        }
        let lines = &lines[block * pairs..][..pairs];
        for pair in 0..pairs {
            lanes.prefetch(next);
            next = next.wrapping_add(step);
            let line = lines[pair];
            for query in 0..N {
                sums[query] = lanes.add_products(sums[query], line, codes[query][pair]);
            }
        }
        for query in 0..N {
            filters[query].above[block] = lanes.above(sums[query], filters[query].floor);
            filters[query].sums[block] = bytemuck::cast(sums[query]);
        }
    }
}
