//! Directions rounded to 8 bits, their layout, and the bound that they put on a cosine.
//!
//! An item's code is `c = 127·u + r`, for its unit direction `u` and a rounding error `r`. A
//! query's is `k = T·v + s`. With `e = ‖r‖/127` and `f = ‖s‖/T`, Cauchy-Schwarz gives
//!
//! ```text
//! u·v ≤ k·c/(127·T) + e + f·(1 + e)
//! ```
//!
//! `e` and `f` are measured, not estimated. `T` is chosen so that `‖k‖·‖c‖` fits an `i16`, which
//! lets the kernel sum in 16-bit lanes: partial sums may wrap, and the total is still right.
//!
//! The same holds for the first features alone. The others add at most the product of the lengths
//! that `u` and `v` have in them, so a scan can often stop at a *checkpoint* within the codes.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut, from_bytes, from_bytes_mut};

use crate::vector::dot;

/// Items whose codes are interleaved, and scored together.
pub(super) const BLOCK: usize = crate::simd::SUMS;
/// Blocks that share one [`Span`], and are skipped together.
pub(super) const BLOCKS: usize = 8;
/// Items in a stripe.
pub(super) const STRIPE: usize = BLOCK * BLOCKS;
/// Evenly spaced places in a block's lines. The last is its end.
pub(super) const CHECKPOINTS: usize = 16;

const ITEM_SCALE: f64 = 127.0;
/// Added to each item code, since the multiplying instruction wants one unsigned operand.
const ITEM_OFFSET: u8 = 128;
/// Two neighbouring query codes may add up to this in size, or the instruction would saturate.
const PAIR_LIMIT: f64 = 128.0;
/// Covers rounding in the `f64` arithmetic of bounds and scores, with a wide margin.
const SLACK: f64 = 1e-9;

/// Two features of each item in a block.
pub(super) type Line = [u8; 2 * BLOCK];

/// What holds for every item that was ever written to a stripe.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    pub shortest: f64,
    pub longest: f64,
    /// The largest `e`.
    error: f64,
    written: u64,
    /// The least by which a direction's length after each checkpoint is below 1, as a share of
    /// `u16::MAX`. Zeros, which an index of the first release has here, claim nothing.
    shortfalls: [u16; CHECKPOINTS],
}

/// The start of a stripe; its lines follow, block by block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub rows: [u32; STRIPE],
    pub lengths: [f64; STRIPE],
    pub span: Span,
}

/// How the items of one width are laid out in 64-bit words. All zeros is an empty stripe.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub features: usize,
}

impl Layout {
    /// Lines in a block.
    pub fn pairs(self) -> usize {
        self.features.div_ceil(2)
    }

    /// Lines in a block up to `checkpoint`.
    pub fn pairs_before(self, checkpoint: usize) -> usize {
        (self.pairs() * (checkpoint + 1)).div_ceil(CHECKPOINTS)
    }

    /// The length of the direction of `vector` in the features after each checkpoint.
    fn tails(self, vector: &[f32], length: f64) -> [f64; CHECKPOINTS] {
        let (mut tails, mut squared, mut rest) = ([0.0; CHECKPOINTS], 0.0, vector);
        for (checkpoint, tail) in tails.iter_mut().enumerate().rev() {
            let added;
            (rest, added) = rest.split_at(rest.len().min(2 * self.pairs_before(checkpoint)));
            squared += dot(added, added);
            *tail = if squared > 0.0 { squared.sqrt() / length } else { 0.0 };
        }
        tails
    }

    pub fn stripe_words(self) -> usize {
        (size_of::<Head>() + BLOCKS * self.pairs() * size_of::<Line>()) / size_of::<u64>()
    }

    /// The words that `items` items take.
    pub fn words(self, items: usize) -> usize {
        items.div_ceil(STRIPE) * self.stripe_words()
    }

    pub fn stripe(self, words: &[u64], stripe: usize) -> (&Head, &[Line]) {
        let bytes: &[u8] =
            cast_slice(&words[stripe * self.stripe_words()..][..self.stripe_words()]);
        let (head, lines) = bytes.split_at(size_of::<Head>());
        (from_bytes(head), cast_slice(lines))
    }

    /// Stores the code of `vector`, which is that of `row`, as entry number `entry`.
    pub fn write(self, words: &mut [u64], entry: usize, row: u32, vector: &[f32]) {
        let (stripe, lane) = (entry / STRIPE, entry % STRIPE);
        let words = &mut words[stripe * self.stripe_words()..][..self.stripe_words()];
        let (head, lines) = cast_slice_mut::<_, u8>(words).split_at_mut(size_of::<Head>());
        let head: &mut Head = from_bytes_mut(head);
        let block = &mut cast_slice_mut::<_, Line>(lines)[lane / BLOCK * self.pairs()..];

        let length = length(vector);
        let mut codes = Rounding::new(length, ITEM_SCALE);
        for (line, pair) in block.iter_mut().zip(vector.chunks(2)) {
            let pair = codes.pair(pair).map(|code| ITEM_OFFSET.wrapping_add_signed(code));
            line[2 * (lane % BLOCK)..][..2].copy_from_slice(&pair);
        }

        (head.rows[lane], head.lengths[lane]) = (row, length);
        let span = &mut head.span;
        span.shortest = if span.written == 0 { length } else { span.shortest.min(length) };
        span.longest = span.longest.max(length);
        span.error = span.error.max(codes.error());
        for (least, tail) in span.shortfalls.iter_mut().zip(self.tails(vector, length)) {
            let shortfall = ((1.0 - tail) * f64::from(u16::MAX)) as u16;
            *least = if span.written == 0 { shortfall } else { shortfall.min(*least) };
        }
        span.written += 1;
    }
}

/// The Euclidean length.
pub(super) fn length(vector: &[f32]) -> f64 {
    dot(vector, vector).sqrt()
}

/// Rounds one vector's direction, and measures what is lost.
struct Rounding {
    scale: f64,
    factor: f64,
    squared_error: f64,
}

impl Rounding {
    fn new(length: f64, scale: f64) -> Self {
        let factor = if length > 0.0 { scale / length } else { 0.0 };
        Rounding { scale, factor, squared_error: 0.0 }
    }

    #[inline]
    fn pair(&mut self, values: &[f32]) -> [i8; 2] {
        let mut codes = [0; 2];
        for (code, &value) in codes.iter_mut().zip(values) {
            let exact = f64::from(value) * self.factor;
            *code = (exact + 0.5f64.copysign(exact)) as i8;
            self.squared_error += (exact - f64::from(*code)).powi(2);
        }
        codes
    }

    fn error(&self) -> f64 {
        self.squared_error.sqrt() / self.scale
    }
}

/// A query's code.
pub(super) struct Probe {
    /// Each pair of codes twice over, since a 32-bit broadcast is a plain load.
    pub pairs: Vec<[i8; 4]>,
    /// The codes of two whole pairs each.
    pub quads: Vec<[i8; 4]>,
    /// Where a sum up to each checkpoint starts, so that [`ITEM_OFFSET`] cancels.
    pub starts: [i16; CHECKPOINTS],
    /// The length of `v` after each checkpoint.
    tails: [f64; CHECKPOINTS],
    /// `127·T`: the sum that stands for a cosine of 1.
    unit: f64,
    /// `f`.
    error: f64,
}

impl Probe {
    pub fn new(vector: &[f32], length: f64) -> Self {
        let worst_rounding = 0.5 * (vector.len() as f64).sqrt();
        let fits_the_sum = f64::from(i16::MAX - 1) / (ITEM_SCALE + worst_rounding) - worst_rounding;
        let size = |pair: &[f32]| pair.iter().map(|&value| f64::from(value.abs())).sum();
        let largest_pair = vector.chunks(2).map(size).fold(0.0, f64::max);
        let fits_a_pair = (PAIR_LIMIT - 1.0) * length / largest_pair;
        // Below a half every code is 0, so even absurd widths stay exact, at a plain scan's speed.
        let scale = fits_the_sum.min(fits_a_pair).max(0.25);

        let mut codes = Rounding::new(length, scale);
        let pairs: Vec<_> =
            vector.chunks(2).map(|pair| codes.pair(pair)).map(|[a, b]| [a, b, a, b]).collect();
        let layout = Layout { features: vector.len() };
        let starts = std::array::from_fn(|checkpoint| {
            let summed = pairs[..layout.pairs_before(checkpoint)].iter();
            let total: i32 = summed.map(|pair| i32::from(pair[0]) + i32::from(pair[1])).sum();
            total.wrapping_mul(-i32::from(ITEM_OFFSET)) as i16
        });
        let tails = layout.tails(vector, length);
        let quads = pairs.as_chunks().0.iter().map(|[a, b]| [a[0], a[1], b[0], b[1]]).collect();
        Probe { pairs, quads, starts, tails, unit: ITEM_SCALE * scale, error: codes.error() }
    }

    /// No item of `span` whose code gives `sum` has a greater cosine with the query.
    #[inline]
    pub fn cosine_ceiling(&self, sum: i16, span: &Span) -> f64 {
        f64::from(sum) / self.unit + self.margin(span)
    }

    /// Every item of `span` whose cosine reaches `cosine` has a sum above this at `checkpoint`.
    #[inline]
    pub fn sum_floor(&self, cosine: f64, span: &Span, checkpoint: usize) -> i16 {
        let tail = 1.0 - f64::from(span.shortfalls[checkpoint]) * (1.0 / f64::from(u16::MAX));
        ((cosine - tail * self.tails[checkpoint] - self.margin(span)) * self.unit - 2.0) as i16
    }

    #[inline]
    fn margin(&self, span: &Span) -> f64 {
        span.error + self.error * (1.0 + span.error) + SLACK
    }
}

/// No computed cosine is greater.
pub(super) const GREATEST_COSINE: f64 = 1.0 + SLACK;
