//! How the fixed side's vectors are held while the other side is solved.
//!
//! Training waits on memory and on the network, not on arithmetic. Until its last iteration it
//! therefore reads and sends each number as a bfloat16, the upper half of an `f32`. The vectors
//! that are being solved, and all sums, stay whole.

use pulp::Simd;

/// The bits of a word that hold its first bfloat16.
const UPPER: u32 = 0xffff_0000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Precision {
    /// A word holds an `f32`.
    Whole,
    /// Word `i` holds number `i` of each half of the vector, so the layout suits any SIMD width.
    Half,
}

impl Precision {
    /// The lowest precision at which a vector still fills whole cache lines.
    pub fn lowest(stride: usize) -> Self {
        if stride.is_multiple_of(32) { Self::Half } else { Self::Whole }
    }

    /// The words that stand for padded `vectors`.
    pub fn pack(self, vectors: &[f32], stride: usize) -> Vec<u32> {
        if self == Self::Whole {
            return bytemuck::cast_slice(vectors).to_vec();
        }
        let round = |value: &f32| value.to_bits().saturating_add(!UPPER / 2) & UPPER;
        let mut words = Vec::with_capacity(vectors.len() / 2);
        for vector in vectors.chunks_exact(stride) {
            let (front, back) = vector.split_at(stride / 2);
            words.extend(front.iter().zip(back).map(|(a, b)| round(a) | round(b) >> 16));
        }
        words
    }
}

/// The numbers in `words`, which hold `PARTS` each.
#[inline(always)]
pub(super) fn unpack<S: Simd, const PARTS: usize>(simd: S, words: S::u32s) -> [S::f32s; PARTS] {
    let mut parts = [simd.transmute_f32s_u32s(words); PARTS];
    if let [front, back] = &mut parts[..] {
        *front = simd.transmute_f32s_u32s(simd.and_u32s(words, simd.splat_u32s(UPPER)));
        *back = simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(words, simd.splat_u32s(16)));
    }
    parts
}
