//! The inner loops: 8-bit sums for a stripe of items.

use std::array;

use super::codes::{BLOCK, BLOCKS, Line, Probe};
use crate::simd::Level;

/// One query's part in the scan of a stripe.
pub(super) struct Sieve {
    pub probe: Probe,
    /// Sums above this are reported.
    pub floor: i16,
    /// For each block, a bit for each item whose sum is above the floor.
    pub above: [u32; BLOCKS],
    pub sums: [[i16; BLOCK]; BLOCKS],
}

impl Sieve {
    pub fn new(probe: Probe) -> Self {
        Sieve { probe, floor: i16::MIN, above: [0; BLOCKS], sums: [[0; BLOCK]; BLOCKS] }
    }
}

/// Work that is written once over [`Lanes`].
pub(super) trait WithLanes {
    fn run(self, lanes: impl Lanes);
}

/// Runs `work` compiled for `level`, or portably if the processor lacks it.
pub(super) fn dispatch(level: Level, work: impl WithLanes) {
    #[cfg(target_arch = "x86_64")]
    match (level, pulp::x86::V4::try_new(), pulp::x86::V3::try_new()) {
        (Level::Avx512, Some(simd), _) => return simd.vectorize(x86::Call(simd, work)),
        (Level::Avx2, _, Some(simd)) => return simd.vectorize(x86::Call(simd, work)),
        _ => {}
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = level;
    work.run(Portable);
}

/// Queries that share each load of a line; their sums fill half of AVX2's registers.
const GROUP: usize = 4;

/// Fills each sieve from the `lines` of one stripe, and meanwhile fetches the memory from `next`.
#[inline(always)]
pub(super) fn sift(lanes: impl Lanes, lines: &[Line], sieves: &mut [&mut Sieve], next: *const u8) {
    // The fetches are spread over all groups, so that memory and arithmetic overlap throughout.
    let step = size_of::<Line>().div_ceil(sieves.len().div_ceil(GROUP).max(1));
    for (number, group) in sieves.chunks_mut(GROUP).enumerate() {
        let next = next.wrapping_add(number * step * lines.len());
        match group {
            [a] => sift_group(lanes, lines, [a], next, step),
            [a, b] => sift_group(lanes, lines, [a, b], next, step),
            [a, b, c] => sift_group(lanes, lines, [a, b, c], next, step),
            [a, b, c, d] => sift_group(lanes, lines, [a, b, c, d], next, step),
            _ => unreachable!("a group has 1 to {GROUP} queries"),
        }
    }
}

#[inline(always)]
fn sift_group<L: Lanes, const N: usize>(
    lanes: L,
    lines: &[Line],
    sieves: [&mut Sieve; N],
    mut next: *const u8,
    step: usize,
) {
    let pairs = lines.len() / BLOCKS;
    for block in 0..BLOCKS {
        let codes: [&[[i8; 4]]; N] = array::from_fn(|query| &sieves[query].probe.pairs[..pairs]);
        let mut sums = [lanes.splat(0); N];
        for query in 0..N {
            sums[query] = lanes.splat(sieves[query].probe.start);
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
            sieves[query].above[block] = lanes.above(sums[query], sieves[query].floor);
            sieves[query].sums[block] = bytemuck::cast(sums[query]);
        }
    }
}

/// An instruction set, seen as one 16-bit lane for each item of a block.
pub(super) trait Lanes: Copy {
    type Sums: bytemuck::Pod;

    fn splat(self, value: i16) -> Self::Sums;
    /// Adds, with wrapping, each item's two codes times the query's two.
    fn add_products(self, sums: Self::Sums, line: Line, query: [i8; 4]) -> Self::Sums;
    /// A bit for each lane that is greater than `floor`.
    fn above(self, sums: Self::Sums, floor: i16) -> u32;
    /// A hint, for which any address will do.
    fn prefetch(self, address: *const u8);
}

#[derive(Clone, Copy)]
struct Portable;

impl Lanes for Portable {
    type Sums = [i16; BLOCK];

    #[inline(always)]
    fn splat(self, value: i16) -> Self::Sums {
        [value; BLOCK]
    }

    #[inline(always)]
    fn add_products(self, mut sums: Self::Sums, line: Line, query: [i8; 4]) -> Self::Sums {
        let (first, second) = (i16::from(query[0]), i16::from(query[1]));
        for (sum, &pair) in sums.iter_mut().zip(line.as_chunks::<2>().0) {
            let pair = u16::from_le_bytes(pair);
            *sum = sum.wrapping_add((pair & 0xff) as i16 * first + (pair >> 8) as i16 * second);
        }
        sums
    }

    #[inline(always)]
    fn above(self, sums: Self::Sums, floor: i16) -> u32 {
        if sums.iter().fold(i16::MIN, |greatest, &sum| greatest.max(sum)) <= floor {
            return 0;
        }
        sums.iter().rev().fold(0, |bits, &sum| bits << 1 | u32::from(sum > floor))
    }

    #[inline(always)]
    fn prefetch(self, _: *const u8) {}
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256i, __m512i, _MM_HINT_T1};

    use bytemuck::cast;
    use pulp::x86::{V3, V4};

    use super::{Lanes, Line, WithLanes};

    /// Unlike a closure, this is sure to be inlined where the instruction set is enabled.
    pub struct Call<L, W>(pub L, pub W);

    impl<L: Lanes, W: WithLanes> pulp::NullaryFnOnce for Call<L, W> {
        type Output = ();

        #[inline(always)]
        fn call(self) {
            self.1.run(self.0);
        }
    }

    impl Lanes for V3 {
        type Sums = [__m256i; 2];

        #[inline(always)]
        fn splat(self, value: i16) -> Self::Sums {
            [self.avx._mm256_set1_epi16(value); 2]
        }

        #[inline(always)]
        fn add_products(self, sums: Self::Sums, line: Line, query: [i8; 4]) -> Self::Sums {
            let (avx2, query) = (self.avx2, self.avx._mm256_set1_epi32(cast(query)));
            let [low, high]: [__m256i; 2] = cast(line);
            [
                avx2._mm256_add_epi16(sums[0], avx2._mm256_maddubs_epi16(low, query)),
                avx2._mm256_add_epi16(sums[1], avx2._mm256_maddubs_epi16(high, query)),
            ]
        }

        #[inline(always)]
        fn above(self, [low, high]: Self::Sums, floor: i16) -> u32 {
            let (avx2, floor) = (self.avx2, self.avx._mm256_set1_epi16(floor));
            let low = avx2._mm256_cmpgt_epi16(low, floor);
            let packed = avx2._mm256_packs_epi16(low, avx2._mm256_cmpgt_epi16(high, floor));
            // Packing interleaves the halves by 64 bits.
            let in_order = avx2._mm256_permute4x64_epi64::<0b11_01_10_00>(packed);
            avx2._mm256_movemask_epi8(in_order).cast_unsigned()
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }

    impl Lanes for V4 {
        type Sums = __m512i;

        #[inline(always)]
        fn splat(self, value: i16) -> Self::Sums {
            self.avx512f._mm512_set1_epi16(value)
        }

        #[inline(always)]
        fn add_products(self, sums: Self::Sums, line: Line, query: [i8; 4]) -> Self::Sums {
            let query = self.avx512f._mm512_set1_epi32(cast(query));
            let products = self.avx512bw._mm512_maddubs_epi16(cast(line), query);
            self.avx512bw._mm512_add_epi16(sums, products)
        }

        #[inline(always)]
        fn above(self, sums: Self::Sums, floor: i16) -> u32 {
            self.avx512bw._mm512_cmpgt_epi16_mask(sums, self.splat(floor))
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }
}
