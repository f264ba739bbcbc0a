//! The products of small integers, which [`Simd`] lacks.

use std::slice::from_mut;

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::Vnni;

/// The 16-bit lanes in [`Integers::Sums`], on every instruction set.
pub const SUMS: usize = 32;

/// A kernel that is written once over [`Integers`].
pub trait WithIntegers {
    fn run<S: Integers>(self, simd: S);
}

/// The methods' bodies are the portable forms, and say what each instruction set must compute.
pub trait Integers: Simd {
    type Sums: Pod;

    /// Each lane of `a` and `b` holds two `i16`s. Adds their dot product to that lane of `sums`.
    /// With `Some(vnni)` it is the same sum, in one instruction where the lanes are wide enough.
    #[inline(always)]
    fn add_dot_pairs(
        self,
        _vnni: Option<Vnni>,
        sums: Self::u32s,
        mut a: Self::u32s,
        b: Self::u32s,
    ) -> Self::u32s {
        let lanes = cast_slice_mut::<_, [i16; 2]>(from_mut(&mut a)).iter_mut();
        for (a, b) in lanes.zip(cast_slice::<_, [i16; 2]>(&[b])) {
            let product = |at: usize| i32::from(a[at]) * i32::from(b[at]);
            *a = cast(product(0).wrapping_add(product(1)));
        }
        self.add_u32s(sums, a)
    }

    /// The lanes of `a` and `b` in turn: `a[0]`, `b[0]`, `a[1]`, and so on.
    #[inline(always)]
    fn interleave(self, a: Self::u32s, b: Self::u32s) -> [Self::u32s; 2] {
        let (both, mut mixed) = ([a, b], [a, b]);
        let lanes: &[u32] = cast_slice(&both);
        for (at, lane) in cast_slice_mut::<_, u32>(&mut mixed).iter_mut().enumerate() {
            *lane = lanes[at / 2 + at % 2 * Self::U32_LANES];
        }
        mixed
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

    /// Does what [`add_products`](Self::add_products) would for each query with the first of `lines`,
    /// and returns how many it took. `quads` hold a query's codes for two lines each. It calls
    /// `each` for every line.
    #[inline(always)]
    fn add_leading_products<const N: usize>(
        self,
        _vnni: Vnni,
        _sums: &mut [Self::Sums; N],
        _lines: &[[u8; 2 * SUMS]],
        _quads: [&[[i8; 4]]; N],
        _each: impl FnMut(),
    ) -> usize {
        0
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
    use std::arch::x86_64::{__m256i, __m512i, _MM_HINT_T0};

    use bytemuck::cast;
    use pulp::x86::{V3, V4};
    use pulp::{Simd, u32x8, u32x16};

    use super::{Integers, SUMS, Vnni};

    impl Integers for V3 {
        type Sums = [__m256i; 2];

        #[inline(always)]
        fn add_dot_pairs(self, _: Option<Vnni>, sums: u32x8, a: u32x8, b: u32x8) -> u32x8 {
            self.add_u32s(sums, cast(self.multiply_wrapping_add_adjacent_i16x16(cast(a), cast(b))))
        }

        #[inline(always)]
        fn interleave(self, a: u32x8, b: u32x8) -> [u32x8; 2] {
            let (avx2, a, b) = (self.avx2, cast(a), cast(b));
            let (low, high) = (avx2._mm256_unpacklo_epi32(a, b), avx2._mm256_unpackhi_epi32(a, b));
            let first = avx2._mm256_permute2x128_si256::<0x20>(low, high);
            cast([first, avx2._mm256_permute2x128_si256::<0x31>(low, high)])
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
            self.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
        }
    }

    impl Integers for V4 {
        type Sums = __m512i;

        #[inline(always)]
        fn add_dot_pairs(self, vnni: Option<Vnni>, sums: u32x16, a: u32x16, b: u32x16) -> u32x16 {
            if let Some(vnni) = vnni {
                return cast(vnni.add_dot_pairs(cast(sums), cast(a), cast(b)));
            }
            self.add_u32s(sums, cast(self.multiply_wrapping_add_adjacent_i16x32(cast(a), cast(b))))
        }

        #[inline(always)]
        fn interleave(self, a: u32x16, b: u32x16) -> [u32x16; 2] {
            const LOW: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
            let (avx512, a, b) = (self.avx512f, cast(a), cast(b));
            let high = avx512._mm512_add_epi32(cast(LOW), avx512._mm512_set1_epi32(8));
            let first = avx512._mm512_permutex2var_epi32(a, cast(LOW), b);
            cast([first, avx512._mm512_permutex2var_epi32(a, high, b)])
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
        fn add_leading_products<const N: usize>(
            self,
            vnni: Vnni,
            sums: &mut [__m512i; N],
            lines: &[[u8; 2 * SUMS]],
            mut quads: [&[[i8; 4]]; N],
            mut each: impl FnMut(),
        ) -> usize {
            let (Self { avx512f, avx512bw, .. }, twos) = (self, lines.as_chunks::<2>().0);
            let mut wide = [[avx512f._mm512_setzero_si512(); 2]; N];
            for quads in &mut quads {
                *quads = &quads[..twos.len()];
            }
            for at in 0..twos.len() {
                each();
                each();
                let [first, second]: [__m512i; 2] = cast(twos[at]);
                let low = avx512bw._mm512_unpacklo_epi16(first, second);
                let high = avx512bw._mm512_unpackhi_epi16(first, second);
                for query in 0..N {
                    let codes = avx512f._mm512_set1_epi32(cast(quads[query][at]));
                    wide[query][0] = vnni.add_dot_quads(wide[query][0], low, codes);
                    wide[query][1] = vnni.add_dot_quads(wide[query][1], high, codes);
                }
            }
            // Packing restores the order of the lanes, and only the low bits count.
            let kept = avx512f._mm512_set1_epi32(0xffff);
            for query in 0..N {
                let low = avx512f._mm512_and_si512(wide[query][0], kept);
                let high = avx512f._mm512_and_si512(wide[query][1], kept);
                let packed = avx512bw._mm512_packus_epi32(low, high);
                sums[query] = avx512bw._mm512_add_epi16(sums[query], packed);
            }
            2 * twos.len()
        }

        #[inline(always)]
        fn above(self, sums: Self::Sums, floor: i16) -> u32 {
            self.avx512bw._mm512_cmpgt_epi16_mask(sums, self.splat_sums(floor))
        }

        #[inline(always)]
        fn prefetch(self, address: *const u8) {
            self.sse._mm_prefetch::<_MM_HINT_T0>(address.cast());
        }
    }
}
