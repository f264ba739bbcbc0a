//! The products of small integers, which [`Simd`] lacks.

use std::slice::from_mut;

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use pulp::Simd;

/// The 16-bit lanes in [`Integers::Sums`], on every instruction set.
pub const SUMS: usize = 32;

/// A kernel that is written once over [`Integers`].
pub trait WithIntegers {
    fn run<S: Integers>(self, simd: S);
}

/// The methods' bodies are the portable forms, and say what each instruction set must compute.
pub trait Integers: Simd {
    type Sums: Pod;

    /// Each lane holds two `i16`s. Gives the dot product of each lane of `a` with that of `b`.
    #[inline(always)]
    fn dot_pairs(self, mut a: Self::u32s, b: Self::u32s) -> Self::u32s {
        let lanes = cast_slice_mut::<_, [i16; 2]>(from_mut(&mut a)).iter_mut();
        for (a, b) in lanes.zip(cast_slice::<_, [i16; 2]>(&[b])) {
            let product = |at: usize| i32::from(a[at]) * i32::from(b[at]);
            *a = cast(product(0).wrapping_add(product(1)));
        }
        a
    }

    #[inline(always)]
    fn splat_sums(self, value: i16) -> Self::Sums {
        cast([value; SUMS])
    }

    /// Adds to each lane, with wrapping, its two bytes of `line` times the two of `query`, which
    /// holds them twice. The two products must add up within an `i16`.
    #[inline(always)]
    fn add_products(self, sums: Self::Sums, line: [u8; 2 * SUMS], query: [i8; 4]) -> Self::Sums {
        let mut sums: [i16; SUMS] = cast(sums);
        let (first, second) = (i16::from(query[0]), i16::from(query[1]));
        for (sum, &pair) in sums.iter_mut().zip(line.as_chunks::<2>().0) {
            let pair = u16::from_le_bytes(pair);
            *sum = sum.wrapping_add((pair & 0xff) as i16 * first + (pair >> 8) as i16 * second);
        }
        cast(sums)
    }

    /// A bit for each lane that is greater than `floor`.
    #[inline(always)]
    fn above(self, sums: Self::Sums, floor: i16) -> u32 {
        let sums: [i16; SUMS] = cast(sums);
        if sums.iter().fold(i16::MIN, |greatest, &sum| greatest.max(sum)) <= floor {
            return 0;
        }
        sums.iter().rev().fold(0, |bits, &sum| bits << 1 | u32::from(sum > floor))
    }

    /// A hint for a long scan, for which any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}
}

impl Integers for pulp::Scalar128b {
    type Sums = [i16; SUMS];
}

#[cfg(test)]
impl Integers for pulp::Scalar512b {
    type Sums = [i16; SUMS];
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256i, __m512i, _MM_HINT_T1};

    use bytemuck::cast;
    use pulp::x86::{V3, V4};

    use super::{Integers, SUMS};

    impl Integers for V3 {
        type Sums = [__m256i; 2];

        #[inline(always)]
        fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
            cast(self.multiply_wrapping_add_adjacent_i16x16(cast(a), cast(b)))
        }

        #[inline(always)]
        fn splat_sums(self, value: i16) -> Self::Sums {
            [self.avx._mm256_set1_epi16(value); 2]
        }

        #[inline(always)]
        fn add_products(
            self,
            sums: Self::Sums,
            line: [u8; 2 * SUMS],
            query: [i8; 4],
        ) -> Self::Sums {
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

    impl Integers for V4 {
        type Sums = __m512i;

        #[inline(always)]
        fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
            cast(self.multiply_wrapping_add_adjacent_i16x32(cast(a), cast(b)))
        }

        #[inline(always)]
        fn splat_sums(self, value: i16) -> Self::Sums {
            self.avx512f._mm512_set1_epi16(value)
        }

        #[inline(always)]
        fn add_products(
            self,
            sums: Self::Sums,
            line: [u8; 2 * SUMS],
            query: [i8; 4],
        ) -> Self::Sums {
            let query = self.avx512f._mm512_set1_epi32(cast(query));
            let products = self.avx512bw._mm512_maddubs_epi16(cast(line), query);
            self.avx512bw._mm512_add_epi16(sums, products)
        }

        #[inline(always)]
        fn above(self, sums: Self::Sums, floor: i16) -> u32 {
            self.avx512bw._mm512_cmpgt_epi16_mask(sums, self.splat_sums(floor))
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }
}
